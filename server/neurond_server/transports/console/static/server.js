// Calls to the server. The session goes in a header: a cookie would reach every port of this host.

const KEY = "neurond session";
const GATEWAY_ERRORS = [502, 503, 504];

export const RETRY_SECONDS = 2;

/** An error that the server gave. With no `status`, the server could not be reached. */
export class Failure extends Error {
  constructor(message, status = 0, reason = "") {
    super(message);
    Object.assign(this, { status, reason });
  }

  get isOutage() {
    return !this.status || GATEWAY_ERRORS.includes(this.status);
  }
}

export const hasSession = () => KEY in localStorage;
export const forgetSession = () => localStorage.removeItem(KEY);

const credentials = () => (hasSession() ? { Authorization: `Bearer ${localStorage.getItem(KEY)}` } : {});
const unreachable = () => new Failure("the server cannot be reached");

function failureOf(status, text) {
  try {
    const { error, reason } = JSON.parse(text);
    return new Failure(error, status, reason);
  } catch {
    // It is a proxy's own page.
    if (GATEWAY_ERRORS.includes(status)) return unreachable();
    return new Failure(`the server answered with status ${status}`, status);
  }
}

/** The reply's text. `body` is sent as JSON. */
export async function request(path, { body, method = body ? "POST" : "GET", headers, signal } = {}) {
  let response, text;
  try {
    headers = { ...credentials(), ...(body && { "Content-Type": "application/json" }), ...headers };
    response = await fetch(path, { method, headers, signal, body: body && JSON.stringify(body) });
    text = await response.text();
  } catch (error) {
    throw error.name === "AbortError" ? error : unreachable();
  }
  if (!response.ok) throw failureOf(response.status, text);
  return text;
}

/** Refuses a path that climbs out with "..", since only the pages' own replies are safe as HTML. */
export async function page(path, options) {
  const pages = new URL("console/pages/", document.baseURI).href;
  const url = new URL(pages + path).href;
  if (!url.startsWith(pages)) throw new Failure("there is no such page", 404);
  return request(url, options);
}

/** Like `page`, but through an outage it calls `onOutage` and tries again, until `signal` aborts. */
export async function pageWhenBack(path, options, onOutage) {
  for (;;) {
    try {
      return await page(path, options);
    } catch (error) {
      if (!error.isOutage) throw error;
      onOutage(error);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000 * RETRY_SECONDS));
  }
}

export const post = async (path, body) => JSON.parse(await request(`v1/${path}`, { body }));

/** Lets a change be sent again after an outage, and still be made only once. */
export const newRequestId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** `scheme` is "Code" for a link's code, or "Bearer" for a token. */
export async function signIn(scheme, secret) {
  if (!/^[ -~]+$/.test(secret)) throw new Failure("that is not a token; copy it again", 401);
  const headers = { Authorization: `${scheme} ${secret}` };
  localStorage.setItem(KEY, JSON.parse(await request("console/session", { method: "POST", headers })).session);
}

export async function signOut() {
  await request("console/session", { method: "DELETE" }).finally(forgetSession);
}

/** Stores a file as a dataset, and gives its id. fetch() could not tell how much has gone. */
export function upload(file, onProgress) {
  return new Promise((resolve, reject) => {
    if (!file.size) throw new Failure("that file is empty", 400);
    const sending = new XMLHttpRequest();
    sending.open("POST", "v1/datasets");
    for (const header of Object.entries({ ...credentials(), "Content-Type": "application/octet-stream" })) {
      sending.setRequestHeader(...header);
    }
    sending.upload.onprogress = (event) => onProgress(Math.floor((100 * event.loaded) / event.total));
    sending.onerror = () => reject(unreachable());
    sending.onload = () => {
      if (sending.status === 200) resolve(JSON.parse(sending.responseText).dataset.id);
      else reject(failureOf(sending.status, sending.responseText));
    };
    sending.send(file);
  });
}
