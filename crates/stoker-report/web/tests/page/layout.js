// The page in windows of every size. The report is of `inventory.cpp`.
/* global shortened */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { drawn, openFunction, sees } from "./support.js";

const OWN_NAMES = ["find_by_name", "find_by_price", "count_reserved"];

/**
 * The text of each element that is drawn whole: within its own box, and within the window's width.
 * @param {import("./support.js").Page} page @param {string} selector
 */
async function readable(page, selector) {
  await drawn(page);
  const visible = page.locator(selector).filter({ visible: true });
  return visible.evaluateAll((elements) => {
    const isWhole = (/** @type {Element} */ element) => {
      const range = document.createRange();
      range.selectNodeContents(element);
      const [text, box] = [range.getBoundingClientRect(), element.getBoundingClientRect()];
      return text.left >= 0 && text.right <= Math.min(box.right + 1, innerWidth);
    };
    return elements.filter(isWhole).map((element) => element.textContent ?? "");
  });
}

/** @type {import("./support.js").Scenarios} */
export const scenarios = {
  async names(page, url) {
    for (const width of [390, 960, 1280]) {
      await page.setViewportSize({ width, height: 900 });
      /** @param {string} selector @param {string[]} names */
      const reads = async (selector, names) => {
        await sees(page, selector, names[0]);
        const texts = await readable(page, selector);
        for (const name of names) {
          assert.ok(
            texts.some((text) => text.includes(name)),
            `${name} in ${selector} at ${width} px: ${texts}`,
          );
        }
        const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
        assert.ok(overflow <= 0, `${selector} is too wide for ${width} px`);
      };
      await page.goto(`${url}#/overview`);
      for (const card of ["Hottest functions", "Hottest lines", "Costliest calls"])
        await reads(`.card:has-text('${card}') .fitted`, OWN_NAMES);
      await page.goto(`${url}#/functions`);
      await page.getByRole("searchbox").fill("");
      await reads(".table .fitted", OWN_NAMES);
      await openFunction(page, "main");
      await page.getByRole("link", { name: "Callers and callees" }).click();
      await reads(".detail .fitted", OWN_NAMES);
      await page.goto(`${url}#/flame`);
      await reads(".flame div", OWN_NAMES.slice(0, 1));
      await page.goto(`${url}#/coverage`);
      await reads(".table .name", ["inventory.cpp"]);
    }
  },

  async shortening(page) {
    /** @type {[string, [number, string][]][]} */
    const cases = JSON.parse(readFileSync(new URL("../names.json", import.meta.url), "utf8"));
    for (const [name, results] of cases) {
      for (const [width, expected] of results)
        assert.equal(await page.evaluate(({ name, width }) => shortened(name, width), { name, width }), expected);
    }
  },

  async short(page, url) {
    // The first is a window of 1280 by 720 at 200%.
    for (const size of [
      { width: 640, height: 300 },
      { width: 1280, height: 260 },
    ]) {
      await page.setViewportSize(size);
      for (const tab of ["functions", "coverage"]) {
        await page.goto(`${url}#/${tab}`);
        await page.reload();
        await sees(page, ".code [aria-selected=true]", "the hot line");
        const list = page.locator(".code .list");
        const top = async () => (await list.boundingBox())?.y ?? NaN;
        await page.mouse.move(2, 100);
        await page.mouse.wheel(0, await top());
        await page.waitForFunction(() => scrollY > 0);
        await drawn(page);
        const height = (await list.boundingBox())?.height ?? 0;
        const inSight = Math.min((await top()) + height, size.height) - Math.max(await top(), 0);
        assert.ok(inSight >= 150, `${inSight} px of code in ${tab}`);
      }
    }
  },
};
