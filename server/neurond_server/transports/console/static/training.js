// The page that trains: uploads a file, shows how it is read as the choices change, and starts the job.

import { $, complain, latestOnly, replace, tell, update } from "./dom.js";
import * as server from "./server.js";

const READ_OPTIONS = ["sheet", "encoding", "date_order", "decimal_mark"];
const WATCHED = { epochs: 400, learning_rate: 0.02 }; // for the small plain network that the page offers
const REPORTS = 400; // from a plain network, whose training may be over in a moment

export function setUpTraining(form) {
  const nextPreview = latestOnly();
  const nextUpload = latestOnly();
  const value = (name) => (form.elements[name]?.disabled ? "" : (form.elements[name]?.value.trim() ?? ""));
  const readOptions = () => Object.fromEntries(READ_OPTIONS.map((name) => [name, value(name)]));
  let isNamedByHand = Boolean(value("network"));
  let file, dataset, requestId, chosen;

  async function take(dropped) {
    if (!dropped) return;
    const signal = nextUpload();
    const show = (text) => signal.aborted || ($("#dropped", form).textContent = text);
    $("#plan").hidden = true;
    try {
      const id = await server.upload(dropped, (percent) => show(`Sending ${dropped.name}: ${percent}%`));
      if (signal.aborted) return;
      [file, dataset, chosen, requestId] = [dropped, id, { columns: {} }, server.newRequestId()];
    } catch (error) {
      show("Drop a table here, or choose a file");
      return complain(error);
    }
    if (!isNamedByHand) form.elements.network.value = nameFor(file.name);
    show(`Reading ${file.name}…`);
    await preview(replace);
    show(file.name);
    $("#plan", form).hidden = false;
  }

  async function preview(put) {
    form.ariaBusy = true;
    const body = { dataset, network: value("network"), choices: JSON.stringify(chosen), ...readOptions() };
    try {
      const html = await server.pageWhenBack("train/columns", { body, signal: nextPreview() }, complain);
      put($("#preview", form), html);
      tell("");
    } catch (error) {
      if (error.name === "AbortError") return;
      complain(error);
    }
    form.ariaBusy = false;
  }

  function readChoices() {
    const rows = [...form.querySelectorAll("[data-column]")].map((row) => ({
      name: JSON.parse(row.dataset.column),
      kind: $("select", row).value,
      isTarget: $("input", row).checked,
    }));
    return {
      target: rows.filter((row) => row.isTarget).map((row) => row.name),
      columns: Object.fromEntries(rows.filter((row) => row.kind).map((row) => [row.name, row.kind])),
    };
  }

  async function start() {
    const network = value("network");
    const layers = value("layers");
    const settings = { ...readChoices(), ...(value("task") && { task: value("task") }) };
    for (const name of ["time_limit", "epochs", "learning_rate"]) {
      if (value(name)) settings[name] = Number(value(name));
    }
    if (settings.epochs && (layers || "plain" in $("#go").dataset)) {
      settings.report_epochs = Math.ceil(settings.epochs / REPORTS);
    }
    const common = { author: "console", request_id: requestId };
    if (layers) await server.post("networks", { name: network, layers, ...common });
    const job = await server.post(`networks/${encodeURIComponent(network)}/train`, {
      inputs: { dataset, options: readOptions() },
      settings,
      file_name: file.name,
      note: value("note"),
      ...(form.elements.keep_back.checked && { promote: false }),
      ...common,
    });
    location.hash = `#/jobs/${job.job_id}`;
  }

  form.addEventListener("change", ({ target }) => {
    requestId = server.newRequestId(); // or the server would answer as it did to the earlier choices
    if (target.type === "file") {
      take(target.files[0]);
      target.value = ""; // so that the same file can be chosen again
    } else if (target.dataset.layers) {
      for (const [name, given] of Object.entries({ layers: target.dataset.layers, ...WATCHED })) {
        form.elements[name].value = target.checked ? given : "";
      }
      $("#more").open ||= target.checked;
    } else if (target.closest("[data-column]")) {
      chosen = readChoices();
      preview(update);
    } else if (!target.closest("#more")) {
      isNamedByHand ||= target.name === "network";
      preview(update);
    }
  });
  form.addEventListener("submit", () =>
    start().catch(async (error) => {
      if (value("layers") && !error.isOutage) await preview(update); // the network may exist by now
      complain(error);
    }),
  );

  const area = form.closest(".page");
  area.addEventListener("dragover", () => form.classList.add("dragged"));
  area.addEventListener("dragleave", () => form.classList.remove("dragged"));
  form.addEventListener("filedropped", ({ detail }) => {
    form.classList.remove("dragged");
    take(detail);
  });
}

/** A network's name, from a file's. */
function nameFor(fileName) {
  const stem = fileName.replace(/\..*/s, "").replace(/[^A-Za-z0-9_-]+/g, "-");
  return stem.replace(/^[-_]+|-+$/g, "").slice(0, 100) || "model";
}
