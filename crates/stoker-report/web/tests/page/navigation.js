// The flame graph's keys, and keeping the user's place. The report is of `inventory.cpp`.
import assert from "node:assert/strict";
import { drawn, openFunction, sees } from "./support.js";

/** @typedef {import("./support.js").Page} Page */

/** How far each list in sight is scrolled, and where its cursor is. @param {Page} page */
async function place(page) {
  await drawn(page);
  const lists = page.locator(".list").filter({ visible: true });
  return lists.evaluateAll((lists) =>
    lists.map((list) => [list.scrollTop, list.querySelector("[aria-selected=true] :is(.line, .name)")?.textContent]),
  );
}

/** @type {import("./support.js").Scenarios} */
export const scenarios = {
  async flame(page) {
    await page.keyboard.press("3");
    await sees(page, ".status", "everything");
    await page.keyboard.press("ArrowDown");
    await sees(page, ".status", "_start");

    // The mouse and the keys move one cursor, so `o` opens what is named, whichever was used last.
    await page.locator(".flame div", { hasText: "find_by_name" }).hover();
    await page.keyboard.press("ArrowRight");
    await sees(page, ".status", "find_by_price");
    await page.keyboard.press("o");
    await sees(page, ".detail h2", "find_by_price");
    await page.goBack();
    await sees(page, ".status", "find_by_price");
    await page.locator(".flame div", { hasText: "count_reserved" }).hover();
    await page.keyboard.press("o");
    await sees(page, ".detail h2", "count_reserved");

    await page.goBack();
    await sees(page, ".status", "count_reserved");
    await page.keyboard.press("Enter");
    await sees(page, ".flame .above", "main");
    await page.keyboard.press("Escape");
    await page.locator(".flame .above").first().waitFor({ state: "detached" });
  },

  async place(page) {
    await page.setViewportSize({ width: 1280, height: 600 });
    await openFunction(page, "main");
    await page.getByRole("searchbox").fill("");
    await page.getByRole("link", { name: "Instructions" }).click();
    await sees(page, ".instructions", "local.get");
    const call = page.locator(".instructions .row:has-text('call ') a", { hasText: "ping" });
    await page.locator(".code .rows:visible").press("End");
    while ((await call.count()) === 0) await page.keyboard.press("PageUp");
    await call.scrollIntoViewIfNeeded();
    const [, [scrolled]] = await place(page);
    assert.ok(Number(scrolled) > 1000);

    await call.click();
    await sees(page, ".detail h2", "ping");
    await page.goBack();
    await sees(page, ".detail h2", "main");
    const before = await place(page);
    assert.equal(before[1][0], scrolled, "after Back");

    for (const [key, sign] of [
      ["4", ".file"],
      ["1", ".opcode"],
      ["2", ".instructions"],
    ]) {
      await page.keyboard.press(key);
      await sees(page, sign, /./);
    }
    assert.deepEqual(await place(page), before, "after other tabs");

    for (const column of [/^Function/, /^Calls/]) {
      await page.getByRole("button", { name: column }).click();
      await drawn(page);
      const [list, row] = await Promise.all(
        [".table .list", ".table [aria-selected=true]:has-text('main')"].map((it) =>
          page.locator(it).filter({ visible: true }).boundingBox(),
        ),
      );
      assert.ok(list && row && row.y > list.y && row.y < list.y + list.height, "after sorting");
      assert.deepEqual((await place(page))[1], before[1]);
    }
  },
};
