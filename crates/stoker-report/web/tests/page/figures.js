// That figures agree and add up, and that search finds every function. The report is of `inventory.cpp`.
import assert from "node:assert/strict";
import { amount, codeRow, openCoverage, openFunction, sees } from "./support.js";

/** The shares of a row's own cost and its cost with callees. @param {import("./support.js").Locator} row */
async function shares(row) {
  await row.waitFor();
  return row.locator(".cost .share").allTextContents();
}

/** @type {import("./support.js").Scenarios} */
export const scenarios = {
  /** The report is of three copies of a template, and a `main` with many lines. */
  async copies(page) {
    const rows = page.locator(".card:has-text('Hottest lines') .row:has(a)");
    await rows.first().waitFor();
    const texts = await rows.allTextContents();
    assert.equal(texts.length, 10);
    assert.match(texts[0] ?? "", /copies\.cpp:3.*spin<300>.*and 2 others/);
    assert.match(texts[9] ?? "", /copies\.cpp:\d+\s*main$/);
  },

  async columns(page) {
    const hottest = page.locator(".card:has-text('Hottest lines')");
    await sees(page, ".card:has-text('Hottest lines') .headings", /Own\s*With callees/);
    const onOverview = await shares(hottest.locator(".row", { hasText: "inventory.cpp:13" }));

    await openCoverage(page);
    await sees(page, ".code .headings", /Own\s*With callees/);
    assert.deepEqual(await shares(codeRow(page, "// the hot line")), onOverview);
    const call = await shares(codeRow(page, "// own and callees"));
    assert.ok(parseFloat(call[1]) > parseFloat(onOverview[0]) && call[0] === "<0.1%", `${call}`);
    const inlined = await shares(codeRow(page, "// the inlined call"));

    await openFunction(page, "find_by_name");
    await sees(page, ".code .headings", /Own\s*With callees/);
    assert.deepEqual(await shares(codeRow(page, "// the hot line")), onOverview);
    await openFunction(page, "main");
    assert.deepEqual(await shares(codeRow(page, "// own and callees")), call);
    assert.deepEqual(await shares(codeRow(page, "// the inlined call")), inlined);
  },

  async exact(page) {
    await openFunction(page, "find_by_name");
    const own = codeRow(page, "// the hot line").locator(".own");
    const exact = (await amount(own)).toLocaleString("en");
    await sees(page, ".details", new RegExp(`ran 10,800 times\\s*own ${exact} `));
    await page.keyboard.press("c");
    assert.equal(await own.innerText(), exact);
  },

  async recursion(page) {
    await openFunction(page, "ping");
    await page.getByRole("link", { name: "Callers and callees" }).click();
    await sees(page, ".card:has(h2:text-is('Callees'))", "leads back to this function");
    /** @param {string} title */
    const costs = async (title) => {
      const rows = await page.locator(`.card:has(h2:text-is('${title}')) .row:not(.headings)`).all();
      return Promise.all(rows.map(amount));
    };
    const sum = (/** @type {number[]} */ costs) => costs.reduce((sum, cost) => sum + cost);
    const callees = await costs("Callees");
    const whole = callees.pop();
    assert.equal(callees.length, 3, "pong, ping and its own");
    assert.deepEqual([sum(callees), sum(await costs("Callers"))], [whole, whole]);
  },

  async search(page) {
    await openFunction(page, "restock");
    await sees(page, ".table .rows .tag", "inlined");
    await sees(page, ".code [aria-selected=true]", "// hot and inlined");
    await sees(page, ".detail .figure:has-text('Calls') b", /^12$/);
    await page.getByRole("link", { name: "Inlined in" }).click();
    await page.locator(".detail .sheet a").click();
    await sees(page, ".detail h2", "main");
    await sees(page, ".code [aria-selected=true]", "// hot and inlined");

    await openFunction(page, "write_off");
    await sees(page, ".table .rows .tag", "never ran");
    await sees(page, ".code .never[aria-selected=true]", "// never called");
  },
};
