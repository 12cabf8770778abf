// Each view, for each kind of profile.
import assert from "node:assert/strict";
import { amount, codeRow, sees } from "./support.js";

/** @type {import("./support.js").Scenarios} */
export const scenarios = {
  async words(page, url) {
    await sees(page, ".opcode", "local.get");
    await page.getByRole("link", { name: "words.c:23" }).click();
    await sees(page, ".code [aria-selected=true]", "the hot line");
    await sees(page, ".code .never", "return 10;");

    await page.keyboard.press("2");
    await sees(page, ".detail h2", "same");
    await page.getByRole("button", { name: /^Function/ }).click();
    await sees(page, ".table .rows > :first-child", "__");
    await page.keyboard.press("/");
    await page.keyboard.type("REMEM");
    await sees(page, ".tools", "1 of ");
    await page.keyboard.press("Enter");
    await sees(page, ".code .pill", "99.8% to line 32");
    await page.getByRole("link", { name: "Instructions" }).click();
    await sees(page, ".instructions", "local.get");
    await page.getByRole("link", { name: "Callers and callees" }).click();
    await page.locator(".detail .sheet").getByRole("link", { name: "same" }).click();
    await sees(page, ".detail h2", "same");

    await page.locator(".code .rows:visible").press("ArrowDown");
    await page.keyboard.press("Enter");
    await page.reload();
    await sees(page, ".code [aria-selected=true]", "a++;");

    await page.goto(`${url}#/flame`);
    const box = page.locator(".flame div", { hasText: /^same$/ });
    const width = async () => (await box.boundingBox())?.width ?? 0;
    const before = await width();
    await box.click();
    await sees(page, ".flame .above", "remember");
    assert.ok((await width()) > before);
    await page.keyboard.press("ArrowUp");
    await page.keyboard.press("o");
    await sees(page, ".detail h2", "remember");

    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);
    await page.getByRole("button", { name: "light and dark" }).click();
    assert.equal(await background(), light);
  },

  async edited(page) {
    await sees(page, "main", "words.c changed since");
    await page.keyboard.press("2");
    await sees(page, ".instructions", "i32.load8_u");
    await page.getByRole("link", { name: "Source" }).click();
    await sees(page, ".code", "(no source)");
    assert.equal(await page.getByText("the hot line").count(), 0);
  },

  async casts(page) {
    await page.keyboard.press("2");
    for (const share of ["box 40.0%", "(null) 20.0%"])
      await sees(page, ".instructions .row:has-text('ref.test') .pill", share);
  },

  async calls(page) {
    const costliest = page.locator(".card:has-text('Costliest calls')");
    await costliest.getByRole("link", { name: "calls.c:13" }).click();
    await sees(page, ".code [aria-selected=true] .pill", "in dear");

    await page.keyboard.press("2");
    await page.locator(".table .rows").getByText("work", { exact: true }).click();
    await sees(page, ".code [aria-selected=true]", "the inlined call");
    /** @param {string} comment */
    const inCalls = async (comment) => {
      const row = codeRow(page, comment);
      assert.match(await row.locator(".with-callees").innerText(), /^≈/);
      return (await amount(row.locator(".with-callees"))) - (await amount(row.locator(".own")));
    };
    assert.ok((await inCalls("// once")) > 1000);
    assert.equal(await inCalls("// three times"), 3 * (await inCalls("// once")));
    await page.getByRole("link", { name: "Instructions" }).click();
    await sees(page, ".instructions .row:has-text('call dear') .pill", "costs");
  },

  async time(page, url) {
    await sees(page, ".top", "1.00 s processor time");
    await page.locator(".card:has-text('Hottest lines') a").first().click();
    await sees(page, ".code [aria-selected=true]:has-text('600 ms')", "// copies");

    await page.goto(`${url}#/flame`);
    await page.locator(".flame div", { hasText: /^copying$/ }).hover();
    await sees(page, ".status", "With callees 600 ms (60.0%)");
    await page.locator(".flame div", { hasText: /^copying$/ }).click();
    await sees(page, ".flame .above", "work");
    await page.keyboard.press("o");
    await sees(page, ".code [aria-selected=true] .pill", "60.0% in memcpy");
    await page.getByRole("link", { name: "Instructions" }).click();
    await sees(page, ".instructions [aria-selected=true]", "call memcpy");
    await page.getByRole("link", { name: "Callers and callees" }).click();
    await page.locator(".detail .sheet").getByRole("link", { name: "memcpy" }).click();
    await sees(page, ".detail h2", "memcpy");
  },

  async live(page, url) {
    await sees(page, ".top", "100 MiB live at the end");
    await page.goto(`${url}#/flame`);
    await sees(page, ".flame div", "leaking");
    assert.equal(await page.locator(".flame div", { hasText: "churning" }).count(), 0);
  },

  async hostile(page, url) {
    for (const tab of ["overview", "functions", "flame"]) {
      await page.goto(`${url}#/${tab}`);
      await sees(page, "main", "</script><b id=markup>");
      assert.equal(await page.locator("#markup").count(), 0);
    }
  },
};
