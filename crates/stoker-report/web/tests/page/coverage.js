// The marks of coverage, and where branches went. The report is of `inventory.cpp`, or of a suite.
import assert from "node:assert/strict";
import { codeRow, openCoverage, sees } from "./support.js";

/** @type {import("./support.js").Scenarios} */
export const scenarios = {
  async marks(page) {
    await openCoverage(page);
    for (const label of ["Ran", "A way never taken", "Never ran"]) await sees(page, ".legend span", label);
    for (const [comment, mark, ways] of [
      ["// the long loop", "ran", "2/2"],
      ["// never true", "partial", "1/2"],
      ["// the body", "never", ""],
      ["// never reached", "never", "0/2"],
    ]) {
      assert.equal(await codeRow(page, comment).getAttribute("class"), `row ${mark}`);
      assert.equal(await codeRow(page, comment).locator(".ways").innerText(), ways);
    }
    const pills = (/** @type {string} */ comment) => codeRow(page, comment).locator(".pill").allInnerTexts();
    assert.deepEqual(await pills("// never true"), ["100.0% to line 51", "never to line 47"]);
    assert.match((await pills("// seven ways")).join(), /,4 more,1 of 7 ways never taken$/);

    await codeRow(page, "// seven branches").locator(".line").click();
    await sees(page, ".details", "Branch 7");
    await codeRow(page, "// never reached").locator(".line").click();
    await sees(page, ".details .unmet", "never reached");

    const cells = (await page.locator(".rows .ways").allInnerTexts()).filter((text) => text);
    const [taken, all] = [0, 1].map((at) => cells.reduce((sum, text) => sum + Number(text.split("/")[at]), 0));
    await sees(page, ".detail .figure:has-text('Branch ways taken')", `${taken} of ${all}`);
    await sees(page, ".table [aria-selected=true]", `${(Math.floor((1000 * taken) / all) / 10).toFixed(1)}%`);
  },

  async suite(page) {
    await sees(page, ".top", "3 runs of 3 modules");
    await sees(page, ".totals .figure", /Lines run\s*81.8%\s*9 of 11/);
    await sees(page, ".totals .figure", /Branch ways taken\s*66.6%\s*4 of 6/);
    await sees(page, ".totals li", "`nothing` matches no source file");
    await sees(page, ".legend span", "A way never taken");
    assert.equal(await page.locator(".cost, .own, nav").count(), 0);

    // It opens at what is uncovered, and the keys go on through the files.
    await sees(page, ".code .partial[aria-selected=true]", "if (n > 0)");
    assert.deepEqual(await codeRow(page, "if (n < 0)").locator(".pill").allInnerTexts(), [
      "50.0% to line 3",
      "50.0% to line 4",
    ]);
    for (const [key, file, text] of [
      ["n", "sign.c", "return 0;"],
      ["n", "spare.c", "count > 9"],
      ["p", "sign.c", "return 0;"],
    ]) {
      await page.keyboard.press(key);
      await sees(page, ".detail h2", file);
      await sees(page, ".code [aria-selected=true]", text);
    }
  },

  async uncovered(page) {
    await openCoverage(page);
    await page.setViewportSize({ width: 1280, height: 700 });
    await page.locator(".code .rows:visible").press("Home");
    // The three lines of the body are one stop.
    for (const [key, comment] of [
      ["n", "// never true"],
      ["n", "// the body"],
      ["n", "// seven branches"],
      ["p", "// the body"],
    ]) {
      await page.keyboard.press(key);
      await sees(page, ".code [aria-selected=true]", comment);
    }
    await page.reload();
    await sees(page, ".code [aria-selected=true]", "// the body");
  },
};
