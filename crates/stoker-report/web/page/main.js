// The frame of the page: its tabs, its links, its theme and its keys.

/** The first of a tab's kinds of link leads to the tab itself. */
const TABS = [
  { title: "Overview", kinds: ["overview"], make: overview },
  { title: "Functions", kinds: ["functions", "function"], make: functionsView },
  { title: "Flame graph", kinds: ["flame"], make: flameView },
  { title: "Coverage", kinds: ["coverage", "file"], make: coverageView },
];

function linkParts() {
  try {
    return location.hash.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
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

async function start() {
  const profile = new Profile(await unpack(embedded("index")));
  const links = TABS.map(({ title, kinds }, at) => {
    const name = title === "Coverage" && !profile.isCounted ? "Files" : title;
    return el("a", { href: linkTo(kinds[0]), title: `Key: ${at + 1}` }, name);
  });
  document.body.classList.toggle("traced", !profile.isCounted);
  const main = el("main", "");
  const unit = profile.index.subject + (profile.index.estimated ? ", estimated by sampling" : "");
  const total = el("span", "faint", `${profile.amount(profile.total)} ${unit}`);
  const nav = el("nav", { class: "tabs", "aria-label": "Views" }, ...links);
  document.body.append(
    el("header", "top", el("span", "brand", "Stoker"), el("h1", "", profile.index.title), total, nav, themeButton()),
    main,
  );

  /** @type {View[]} */
  const views = [];
  async function route() {
    const [kind = "", ...parts] = linkParts();
    const tab = Math.max(
      TABS.findIndex(({ kinds }) => kinds.includes(kind)),
      0,
    );
    const view = (views[tab] ??= TABS[tab].make(profile));
    links.forEach((link, at) => (link.ariaCurrent = String(at === tab)));
    if (!view.element.isConnected) main.replaceChildren(view.element);
    await view.show(kind, ...parts);
  }
  // A view takes a moment to unpack, and a later link must not be overtaken by an earlier one.
  let routed = route();
  addEventListener("hashchange", () => (routed = routed.then(route, route)));

  addEventListener("keydown", (event) => {
    if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
    const search = main.querySelector("input");
    if (event.key === "/" && search) {
      event.preventDefault();
      search.focus();
    }
    links[Number(event.key) - 1]?.click();
  });
}

start();
