// Shows the page that the address's fragment names, and keeps it fresh.

import { $, latestOnly, replace, sentence, tell, update } from "./dom.js";
import * as server from "./server.js";

const PATIENCE_SECONDS = 20; // for a refresh, after which the server counts as lost

const main = $("main");
const nextSignal = latestOnly();
let timer;
let shownPath = null; // of the page in `main`, if it came from the server
let shownAt;

const path = () => location.hash.replace(/^#\/?/, "");

/** Fetches the page. `how` is "open" for a new one, "change" for new parameters, or "refresh". */
export async function load(how = "open") {
  clearTimeout(timer);
  const wanted = path();
  const signals = [nextSignal(), ...(how === "refresh" ? [AbortSignal.timeout(1000 * PATIENCE_SECONDS)] : [])];
  main.ariaBusy = how !== "refresh";
  try {
    const html = await server.page(wanted, { signal: AbortSignal.any(signals) });
    const isNew = how === "open" || shownPath === null;
    (isNew ? replace : update)(main, html);
    [shownPath, shownAt] = [wanted, new Date()];
    settle(isNew);
    const seconds = Number($(".page").dataset.refresh);
    if (seconds) later("refresh", seconds);
  } catch (error) {
    if (error.name === "AbortError") return;
    if (error.isOutage) {
      const since = shownPath === null ? "" : ` This page is from ${shownAt.toLocaleTimeString()}.`;
      $("#offline").textContent = `The server cannot be reached, so the console keeps trying.${since}`;
      later(how, server.RETRY_SECONDS);
    } else if (error.status === 401) {
      askToSignIn(server.hasSession() ? "Your session has ended." : "");
      server.forgetSession();
    } else {
      showOwn("#failed", sentence(error));
    }
  }
  main.ariaBusy = false;
}

/** Changes the page's parameters, with no new entry in the browser's history. */
export function setParameters(form) {
  const base = path().split("?")[0];
  if (base !== shownPath?.split("?")[0]) return; // another page is on its way
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value)).toString();
  history.replaceState(null, "", `#/${base}${query && "?"}${query}`);
  load("change");
}

export function askToSignIn(problem) {
  nextSignal();
  clearTimeout(timer);
  $("dialog").close();
  showOwn("#signing-in", problem);
  $("#top nav").hidden = true;
  $("#viewer").textContent = "";
  $("#sign-out").hidden = true;
  $("#sign-in input").focus();
}

function showOwn(template, problem) {
  main.replaceChildren($(template).content.cloneNode(true));
  $(".problem", main).textContent = problem;
  shownPath = null;
  settle(true);
}

function later(how, seconds) {
  timer = setTimeout(() => (document.hidden ? later(how, 1) : load(how)), 1000 * seconds);
}

function settle(isNew) {
  const { title, section, viewer, role } = $(".page").dataset;
  document.title = `${title} · neurond`;
  $("#offline").textContent = "";
  $("#top nav").hidden = false;
  $("#sign-out").hidden = !server.hasSession();
  for (const link of document.querySelectorAll("#top nav a")) {
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
  }
  if (role) $("#viewer").textContent = viewer && `${viewer}${role === "read" ? ", read only" : ""}`;
  for (const box of main.querySelectorAll(".scroll")) {
    if (box.scrollWidth > box.clientWidth) box.tabIndex = 0; // so that the arrow keys can scroll it
  }
  if (isNew) {
    if ($("#message.error")) tell("");
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  document.dispatchEvent(new Event("shown"));
}
