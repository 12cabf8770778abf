// Calls an export of a module whose imports all throw, in an instance for each way of making one that is named:
// node counting.js MODULE EXPORT WAY...
import { readFileSync } from "node:fs";
import { Worker } from "node:worker_threads";

const [path, name, ...ways] = process.argv.slice(2);
const bytes = readFileSync(path);
const fail = () => {
  throw new Error("on purpose");
};
const imports = { env: { fail, exit: fail }, gojs: { "runtime.wasmExit": fail } };
const response = () => new Response(bytes, { headers: { "content-type": "application/wasm" } });

/** @type {Record<string, () => Promise<WebAssembly.Instance>>} */
const makers = {
  bytes: async () => (await WebAssembly.instantiate(bytes, imports)).instance,
  module: async () => WebAssembly.instantiate(await WebAssembly.compile(bytes), imports),
  stream: async () => (await WebAssembly.instantiateStreaming(response(), imports)).instance,
  new: async () => new WebAssembly.Instance(new WebAssembly.Module(bytes), imports),
};

for (const [turn, way] of ways.entries()) {
  if (way === "kill") process.kill(process.pid, "SIGKILL");
  if (way === "worker") {
    new Worker(new URL(import.meta.url), { argv: [path, name, "new"] });
    continue;
  }
  const instance = await makers[way]();
  if (!(instance instanceof WebAssembly.Instance)) throw new Error(`${way} gave no instance`);
  console.log(/** @type {Function} */ (instance.exports[name])(turn));
}
