// Uses a report in Chromium as a person would: node page.js SCENARIO REPORT
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import * as coverage from "./page/coverage.js";
import * as figures from "./page/figures.js";
import * as layout from "./page/layout.js";
import * as navigation from "./page/navigation.js";
import * as views from "./page/views.js";

const scenarios = Object.assign({}, ...[coverage, figures, layout, navigation, views].map((it) => it.scenarios));

const [scenario, report] = process.argv.slice(2);
const executablePath = execSync("command -v chromium", { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
try {
  const page = await browser.newPage({ offline: true, viewport: { width: 1400, height: 1200 } });
  /** @type {string[]} */
  const troubles = [];
  page.on("pageerror", (error) => troubles.push(error.message));
  page.on("console", (message) => troubles.push(message.text()));
  page.setDefaultTimeout(20_000);
  const url = pathToFileURL(report).href;
  await page.goto(url);
  // Keys and links do nothing until the profile is unpacked.
  await page.locator("main > *").waitFor();
  await scenarios[scenario](page, url);
  assert.deepEqual(troubles, []);
} finally {
  await browser.close();
}
