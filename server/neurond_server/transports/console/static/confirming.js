// Asks before promoting, rolling back or cancelling, and then calls the API.

import { $, sentence, tell } from "./dom.js";
import { load } from "./pages.js";
import * as server from "./server.js";

const dialog = $("dialog");
const form = $("form", dialog);
let asked; // the button's data, as it was when it was pressed

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-post]");
  if (!button) return;
  asked = { ...button.dataset, requestId: server.newRequestId() };
  form.reset();
  $("#question").textContent = asked.question;
  $("#detail").textContent = asked.detail;
  $("#confirm").textContent = asked.verb;
  $(".problem", form).textContent = "";
  $(".fields", form).hidden = !("noted" in asked);
  dialog.showModal();
  $("#decline").focus(); // so that a stray Enter changes nothing
});

$("#decline").addEventListener("click", () => dialog.close());

form.addEventListener("submit", async () => {
  const body = "noted" in asked ? { note: form.note.value, author: "console", request_id: asked.requestId } : {};
  try {
    await server.post(asked.post, body);
  } catch (error) {
    $(".problem", form).textContent = sentence(error);
    return;
  }
  dialog.close();
  await load("change");
  tell(asked.done);
  if (document.activeElement === document.body) $("main").focus({ preventScroll: true });
});
