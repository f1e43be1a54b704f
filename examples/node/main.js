// Uploads a CSV file, follows the training and classifies a row. See docs/languages.md.
import { createReadStream, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const network = "penguins-node";
const { NEUROND_SERVER, NEUROND_TOKEN, NEUROND_CA } = process.env;

const headers = new grpc.Metadata();
if (NEUROND_TOKEN) headers.set("authorization", `Bearer ${NEUROND_TOKEN}`);

function connect() {
  const includeDirs = [fileURLToPath(new URL("../../proto", import.meta.url))];
  const options = { includeDirs, longs: String, enums: String, defaults: true };
  const { neurond } = grpc.loadPackageDefinition(loadSync("neurond/v1/service.proto", options));
  const { createSsl, createInsecure } = grpc.credentials;
  const credentials = NEUROND_CA ? createSsl(readFileSync(NEUROND_CA)) : createInsecure();
  return new neurond.v1.NetworkService(NEUROND_SERVER || "127.0.0.1:50051", credentials);
}

// Sends a file in pieces, and gives its dataset's id.
function upload(client, path) {
  return new Promise((resolve, reject) => {
    const call = client.uploadDataset(headers, (error, reply) =>
      error ? reject(error) : resolve(reply.dataset.id),
    );
    createReadStream(path, { highWaterMark: 1 << 20 })
      .map((file) => ({ table: { file } }))
      .on("error", (error) => {
        reject(error);
        call.cancel(); // so that a part of a file never passes for all of it
      })
      .pipe(call);
  });
}

// Follows a job to its end, and gives the version that it made, as NAME@NUMBER.
async function train(client, dataset) {
  const request = { network, inputs: { dataset }, settings: { target: ["species"] } };
  let job;
  // A failed job ends its stream with an error. The first message and heartbeats have no event.
  for await (const { event } of client.train(request, headers)) {
    if (event?.remark) console.error(event.remark);
    if (event?.progress) console.error(`epoch ${event.progress.epoch}: loss ${event.progress.loss.toFixed(4)}`);
    if (event?.finished) job = event.finished;
  }
  if (job.state !== "JOB_STATE_SUCCEEDED") throw new Error(`the job ended as ${job.state}`);
  if (!job.publication.live) console.error(job.publication.heldBack);
  return `${network}@${job.publication.version.number}`;
}

// A google.protobuf.Value, which the loader does not make from plain values by itself.
function toValue(value) {
  if (value === null || value === undefined) return { nullValue: "NULL_VALUE" };
  if (typeof value === "number") return { numberValue: value };
  if (typeof value === "boolean") return { boolValue: value };
  if (value instanceof Date) return { stringValue: value.toISOString() };
  if (typeof value !== "object") return { stringValue: String(value) };
  if (Symbol.iterator in value) return { listValue: { values: Array.from(value, toValue) } };
  const fields = Object.entries(value).map(([name, cell]) => [name, toValue(cell)]);
  return { structValue: { fields: Object.fromEntries(fields) } };
}

async function classify(client, version) {
  const row = {
    island: "Biscoe", bill_length_mm: 47, bill_depth_mm: 14.5,
    flipper_length_mm: 215, body_mass_g: 5100, sex: null, year: 2008,
  };
  const request = { network: version, inputs: { rows: [toValue(row)] } };
  const reply = await promisify(client.classify).call(client, request, headers, { deadline: Date.now() + 30_000 });
  const [{ label, probability }] = reply.classifications.rows;
  console.log(`${version} says ${label}, with probability ${probability.toFixed(3)}`);
}

let client;
try {
  if (process.argv.length !== 3) throw new Error("usage: node main.js ../penguins.csv");
  client = connect();
  const dataset = await upload(client, process.argv[2]);
  await classify(client, await train(client, dataset));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  client?.close();
}
