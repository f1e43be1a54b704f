// The console's entry: signing in, and the forms that several pages have.

import "./confirming.js";
import "./film.js";
import { $, complain, debounced, latestOnly, sentence, tell, update } from "./dom.js";
import { askToSignIn, load, setParameters } from "./pages.js";
import * as server from "./server.js";
import { setUpTraining } from "./training.js";

let droppedFile; // on some other page than that which trains

async function open() {
  const code = location.hash.match(/^#code=(\w+)/)?.[1];
  if (code) {
    history.replaceState(null, "", "#/");
    try {
      await server.signIn("Code", code);
    } catch (error) {
      if (!server.hasSession()) return askToSignIn(sentence(error));
    }
  }
  load();
}

function setUpSigningIn(form) {
  form.addEventListener("submit", async () => {
    try {
      await server.signIn("Bearer", form.token.value.trim());
      load();
    } catch (error) {
      $("main .problem").textContent = error.status === 401 ? "That token is wrong, or revoked." : sentence(error);
    }
  });
}

/** A form whose fields are its page's parameters. A file chosen in it is uploaded, to be scored on. */
function setUpParameters(form) {
  const apply = () => form.isConnected && setParameters(form);
  const applySoon = debounced(apply);
  form.addEventListener("input", ({ target }) => target.type === "file" || applySoon());
  form.addEventListener("change", async ({ target }) => {
    const file = target.files?.[0];
    if (!file) return;
    try {
      form.elements.dataset.value = await server.upload(file, (percent) => tell(`Sending the file: ${percent}%`));
      form.elements.file.value = file.name;
      tell("");
      apply();
    } catch (error) {
      complain(error);
    }
  });
}

function setUpTrying(form) {
  const nextSignal = latestOnly();
  async function answer() {
    if (!form.isConnected) return;
    try {
      const body = Object.fromEntries(new FormData(form));
      const html = await server.pageWhenBack(form.getAttribute("data-answer"), { body, signal: nextSignal() }, complain);
      if (form.isConnected) update($("#answer"), html);
      tell("");
    } catch (error) {
      complain(error);
    }
  }
  form.addEventListener("submit", answer);
  form.addEventListener("input", debounced(answer));
  answer();
}

const FORMS = {
  "#sign-in": setUpSigningIn,
  "[data-parameters]": setUpParameters,
  "[data-answer]": setUpTrying,
  "#training": setUpTraining,
};
const ready = new WeakSet();

document.addEventListener("shown", () => {
  for (const [selector, setUp] of Object.entries(FORMS)) {
    const form = $(selector);
    if (form && !ready.has(form)) {
      ready.add(form);
      setUp(form);
    }
  }
  if (droppedFile) $("#training")?.dispatchEvent(new CustomEvent("filedropped", { detail: droppedFile }));
  droppedFile = null;
});

// No form is ever sent by the browser itself, which would put its fields in an address.
document.addEventListener("submit", (event) => event.preventDefault());

// A file may be dropped on any page.
document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  droppedFile = event.dataTransfer.files[0];
  if ($("#training")) document.dispatchEvent(new Event("shown"));
  else location.hash = "#/train";
});

$("#sign-out").addEventListener("click", () =>
  server.signOut().then(
    () => askToSignIn(""),
    (error) => askToSignIn(error.isOutage ? "This browser is signed out, but the server was not told." : ""),
  ),
);

addEventListener("hashchange", open);
open();
