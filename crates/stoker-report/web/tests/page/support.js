// What the scenarios share.

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Locator} Locator */
/** @typedef {Record<string, (page: Page, url: string) => Promise<void>>} Scenarios */

/** @param {Page} page @param {string} selector @param {string | RegExp} text */
export const sees = (page, selector, text) =>
  page.locator(selector, { hasText: text }).filter({ visible: true }).first().waitFor();

/** @param {Page} page @param {string} text */
export const codeRow = (page, text) => page.locator(".code .row", { hasText: text }).filter({ visible: true }).first();

/** The exact cost that a cell has. @param {Locator} cell */
export async function amount(cell) {
  return Number((await cell.locator(".amount").first().textContent())?.replace(/\D/g, ""));
}

/** Waits for what a resize, a scroll or a key has set off to be drawn. @param {Page} page */
export function drawn(page) {
  return page.evaluate(async () => {
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  });
}

/** Finds a function by search, and opens it. @param {Page} page @param {string} name */
export async function openFunction(page, name) {
  await page.getByRole("link", { name: "Functions", exact: true }).click();
  await page.getByRole("searchbox", { name: "Search functions" }).fill(name);
  await page.keyboard.press("Enter");
  await sees(page, ".detail h2", name);
}

/** Opens the first file, in a window that shows all its lines. @param {Page} page */
export async function openCoverage(page) {
  await page.setViewportSize({ width: 1600, height: 3000 });
  await page.getByRole("link", { name: "Coverage" }).click();
  await sees(page, ".file .row", "1");
}
