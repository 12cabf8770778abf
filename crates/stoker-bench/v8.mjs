// Makes Node an engine like the others: node v8.mjs MODULE [ARG...], with the current folder preopened.
import fs from "node:fs";
import path from "node:path";
import { WASI } from "node:wasi";

const [file, ...rest] = process.argv.slice(2);
const module = new WebAssembly.Module(fs.readFileSync(file));
const host = new WASI({ version: "preview1", args: [path.basename(file), ...rest], preopens: { ".": "." } });
const status = host.start(new WebAssembly.Instance(module, host.getImportObject()));
// At once, so that compilations still under way are not waited for.
process.exit(status);
