// Uses a library from npm through its own JavaScript, with another copy of its module.
//   node libraries.js sql MODULE GLUE       queries a database, on Node
//   node libraries.js resvg MODULE SCRIPT   draws in Chromium, and saves the counts that the page downloads
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { createRequire } from "node:module";
import { chromium } from "playwright-core";

const require = createRequire(import.meta.url);
const [library, module, script] = process.argv.slice(2);

if (library === "sql") {
  const { Database } = await require(script)({ locateFile: () => module });
  const database = new Database();
  database.create_function("twice", (/** @type {number} */ n) => 2 * n);
  const query =
    "with recursive r(n) as (select 1 union all select n + 1 from r where n < 1000) select sum(twice(n)) from r";
  console.log(database.exec(query)[0].values[0][0]);
} else {
  const executablePath = execSync("command -v chromium", { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
  try {
    const page = await browser.newPage({ offline: true });
    /** @type {string[]} */
    const troubles = [];
    page.on("pageerror", (error) => troubles.push(error.message));
    page.on("console", (message) => troubles.push(message.text()));
    /** @type {Record<string, { path?: string, body?: string, contentType: string }>} Nothing is fetched from elsewhere. */
    const files = {
      "/": { body: '<script src="stoker.js"></script><script src="resvg.js"></script>', contentType: "text/html" },
      "/stoker.js": { path: script, contentType: "text/javascript" },
      "/resvg.js": {
        path: require.resolve("@resvg/resvg-wasm").replace(/js$/, "min.js"),
        contentType: "text/javascript",
      },
      "/resvg.wasm": { path: module, contentType: "application/wasm" },
    };
    await page.route("**", (route) => route.fulfill(files[new URL(route.request().url()).pathname] ?? { status: 204 }));
    await page.goto("http://page.test/");
    const pixel = await page.evaluate(`(async () => {
      await resvg.initWasm(fetch("resvg.wasm"));
      const svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><circle r="7" fill="#123456"/></svg>';
      return [...new resvg.Resvg(svg).render().pixels.slice(0, 4)].join();
    })()`);
    console.log(pixel);
    const [download] = await Promise.all([page.waitForEvent("download"), page.evaluate("stoker.save()")]);
    await download.saveAs(download.suggestedFilename());
    assert.deepEqual(troubles, []);
  } finally {
    await browser.close();
  }
}
