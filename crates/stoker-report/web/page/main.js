// The frame of the page: its tabs, its links, its theme and its keys.

/**
 * The first of a tab's kinds of link leads to the tab itself.
 * @typedef {{title: string, kinds: string[], make: (profile: Profile) => View | Promise<View>}} Tab
 */

/** @type {Tab[]} */
const PROFILE_TABS = [
  { title: "Overview", kinds: ["overview"], make: overview },
  { title: "Functions", kinds: ["functions", "function"], make: functionsView },
  { title: "Flame graph", kinds: ["flame"], make: flameView },
  { title: "Coverage", kinds: ["coverage", "file"], make: filesView },
];

/** @type {Tab[]} */
const SUITE_TABS = [{ title: "Coverage", kinds: ["coverage", "file"], make: suiteView }];

/** @param {Tab[]} tabs @param {string} link */
function parseLink(tabs, link) {
  let [kind, parts] = ["", /** @type {string[]} */ ([])];
  try {
    [kind, ...parts] = link.split("/").slice(1).map(decodeURIComponent);
  } catch {
    // One that was damaged on its way leads to the first tab.
  }
  const tab = tabs.findIndex(({ kinds }) => kinds.includes(kind));
  return tab < 0 ? { tab: 0, parts: [] } : { tab, parts };
}

function themeButton() {
  const button = el("button", { class: "theme", "aria-label": "Switch between light and dark" }, "◐");
  button.addEventListener("click", () => {
    const { style } = document.documentElement;
    const isDark = style.colorScheme
      ? style.colorScheme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
  });
  return button;
}

/**
 * Switches the narrow columns of costs between shares and amounts.
 * @param {Profile} profile
 */
function amountsButton(profile) {
  const button = keyButton(profile.isCounted ? "Counts" : "Amounts", "c", () => {
    button.ariaPressed = String(document.body.classList.toggle("amounts"));
  });
  button.ariaPressed = "false";
  button.title = "Show costs as they are, in place of shares of the run";
  return button;
}

/** Shows the view that the address names. Each tab stays as it was left. */
class Router {
  main = el("main", "");
  /** @type {View[]} */
  #views = [];
  #tab = -1;
  /** How far the window was scrolled at each link, when that was left. @type {Map<string, number>} */
  #scrolls = new Map();
  #isByTab = false;
  #profile;
  #tabs;

  /** @param {Profile} profile */
  constructor(profile) {
    this.#profile = profile;
    this.#tabs = profile.hasCosts ? PROFILE_TABS : SUITE_TABS;
    this.links = this.#tabs.map(({ title, kinds }, at) => {
      const name = title === "Coverage" && !profile.isCounted ? "Files" : title;
      const link = el("a", { href: linkTo(kinds[0]), title: `Key: ${at + 1}` }, name);
      link.addEventListener("click", (event) => {
        if (at === this.#tab) event.preventDefault();
        else this.#isByTab = true;
      });
      return link;
    });
  }

  /** @returns {View | undefined} */
  get view() {
    return this.#views[this.#tab];
  }

  start() {
    history.scrollRestoration = "manual";
    // A view takes a moment to unpack, and a later link must not be overtaken by an earlier one.
    let routed = this.#route();
    addEventListener("hashchange", ({ oldURL }) => {
      const { hash } = new URL(oldURL);
      this.#scrolls.set(hash, scrollY);
      if (hash) this.links[parseLink(this.#tabs, hash).tab].href = hash;
      const route = () => this.#route();
      routed = routed.then(route, route);
    });
  }

  async #route() {
    const { hash } = location;
    const { tab, parts } = parseLink(this.#tabs, hash);
    // Only an entry of the history that has been shown has a state.
    const isReturn = history.state !== null || this.#isByTab;
    this.#isByTab = false;
    history.replaceState({}, "");

    const view = (this.#views[tab] ??= await this.#tabs[tab].make(this.#profile));
    const isSwitch = tab !== this.#tab;
    this.#tab = tab;
    this.links.forEach((link, at) => (link.ariaCurrent = String(at === tab)));
    this.#views.forEach(({ element }, at) => (element.hidden = at !== tab));
    if (!view.element.isConnected) this.main.append(view.element);
    if (isSwitch) scrollTo(0, 0);
    await view.show({ parts, isReturn });
    if (isReturn) scrollTo(0, this.#scrolls.get(hash) ?? (tab === 0 ? this.#scrolls.get("") : 0) ?? 0);
  }

  /** @param {KeyboardEvent} event @returns {boolean} Whether it was taken. */
  key({ key, target }) {
    if (key === "Enter" && (target instanceof HTMLAnchorElement || target instanceof HTMLButtonElement)) return false;
    const controls = [...document.querySelectorAll("input, button")].filter((it) => !it.closest("[hidden]"));
    const search = key === "/" && controls.find((control) => control instanceof HTMLInputElement);
    const button = controls.find((control) => control.ariaKeyShortcuts?.toLowerCase() === key.toLowerCase());
    const pressed = this.links[Number(key) - 1] ?? button;
    if (search) search.focus();
    else if (pressed) pressed.click();
    else return this.view?.key?.(key) ?? false;
    return true;
  }
}

async function start() {
  const profile = new Profile(await unpack(embedded("index")));
  const router = new Router(profile);
  const widest = profile.isCounted ? profile.amount(profile.total).length : "1023 MiB".length;
  document.body.style.setProperty("--amount", `${widest + 1}ch`);
  const unit = profile.index.subject + (profile.index.estimated ? ", estimated by sampling" : "");
  const total = el("span", "faint total", profile.index.suite ?? `${profile.amount(profile.total)} ${unit}`);
  const title = el("div", "title", el("span", "brand", "Stoker"), el("h1", "", profile.index.title), total);
  const nav = el("nav", { class: "tabs", "aria-label": "Views" }, ...router.links);
  const controls = profile.hasCosts ? [nav, amountsButton(profile)] : [];
  document.body.append(el("header", "top", title, ...controls, themeButton()), router.main);

  router.start();
  addEventListener("keydown", (event) => {
    const isTaken = event.target instanceof HTMLInputElement || event.defaultPrevented;
    if (!isTaken && !event.ctrlKey && !event.metaKey && !event.altKey && router.key(event)) event.preventDefault();
  });
}

start();
