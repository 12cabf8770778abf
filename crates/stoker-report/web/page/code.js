// A pane of source or instructions: its rows, the details of one, and the keys that find what was not covered.

/** Where the user was in each pane, by its link. @type {Map<string, {anchor?: string, cursor: number, top: number, left: number}>} */
const PLACES = new Map();

const COVERAGE_LEGEND = { ran: "Ran", partial: "A way never taken", never: "Never ran" };

/**
 * The places of the rows at which something was not covered. Lines in a row that never ran are one stop.
 * @param {CodeRow[]} rows
 */
function uncoveredStops(rows) {
  const stops = [];
  let previous;
  for (const [place, { coverage, anchor }] of rows.entries()) {
    if (coverage === "partial" || (coverage === "never" && previous !== "never")) stops.push(place);
    if (coverage || !anchor) previous = coverage;
  }
  return stops;
}

/** @param {boolean} hasStops @param {(step: 1 | -1) => void} seek */
function coverageBar(hasStops, seek) {
  const legend = Object.entries(COVERAGE_LEGEND).map(([kind, label]) => el("span", kind, label));
  const buttons = [keyButton("Previous", "p", () => seek(-1)), keyButton("Next uncovered", "n", () => seek(1))];
  for (const button of buttons) button.disabled = !hasStops;
  return el("div", "coverage-bar", el("div", "legend", ...legend), ...buttons);
}

/**
 * Adds a listing to `parent`. It goes to where the user left it, or to the row that the link names, or else to the hottest.
 * @param {HTMLElement} parent @param {Listing} listing @param {Opening} opening
 */
function showCode(parent, { kind, headings, rows, style }, { link, anchor, isReturn, start, onward }) {
  const stops = uncoveredStops(rows);
  const hottest = Math.max(greatest(rows.map((row) => row.heat)), 1);
  /** @param {CodeRow} row */
  const render = (row) => {
    const element = row.render();
    element.style.setProperty("--heat", String(Math.sqrt(row.heat / hottest)));
    if (row.coverage) element.classList.add(row.coverage);
    return element;
  };
  let linked = anchor;
  /** @param {CodeRow} row */
  const putInLink = (row) => {
    if (!row.anchor) return;
    linked = row.anchor;
    history.replaceState(history.state, "", `${link}/${linked}`);
    remember();
  };
  const list = new List(kind.split(" ")[0], headings, render, putInLink);
  const remember = () => {
    const { scrollTop: top, scrollLeft: left, clientHeight } = list.element;
    if (clientHeight > 0) PLACES.set(link, { anchor: linked, cursor: list.cursor, top, left });
  };
  /** @param {1 | -1} step */
  const seek = (step) => {
    const ahead = step > 0 ? stops : stops.toReversed();
    const next = ahead.find((place) => step * (place - list.cursor) > 0);
    const elsewhere = next === undefined && onward?.(step);
    if (elsewhere) return void (location.hash = elsewhere);
    list.moveTo(next ?? ahead[0], true);
    list.focus();
    putInLink(rows[list.cursor]);
  };

  const details = el("div", { class: "details", role: "status" });
  const isSource = kind !== "instructions";
  const bar = rows.some((row) => row.coverage) && coverageBar(stops.length > 0 || Boolean(onward?.(1)), seek);
  parent.append(el("div", { class: `code ${kind}`, style }, list.element, isSource && details, bar));
  list.setItems(rows);

  const left = PLACES.get(link);
  list.moved = () => {
    details.replaceChildren(el("div", "", ...(rows[list.cursor]?.details?.() ?? [])));
    remember();
  };
  if (left && (anchor === undefined || (isReturn && anchor === left.anchor))) {
    list.moveTo(left.cursor);
    list.element.scrollTo(left.left, left.top);
  } else {
    const wanted = anchor ?? start;
    const named = rows.findIndex((row) => wanted && (row.anchor === wanted || row.alias === wanted));
    const stop = wanted === "first" ? stops.at(0) : wanted === "last" ? stops.at(-1) : undefined;
    list.moveTo(stop ?? (named >= 0 ? named : rows.findIndex((row) => row.heat === hottest)), true);
  }
  remember();
  list.element.addEventListener("scroll", remember);
}

/**
 * A pane of anything else, which is scrolled to where the user left it.
 * @param {HTMLElement} parent @param {string} link @param {Child[]} children
 */
function showScrolled(parent, link, ...children) {
  const pane = parent.appendChild(el("div", { class: "scroll", tabindex: 0 }, ...children));
  pane.scrollTop = PLACES.get(link)?.top ?? 0;
  pane.addEventListener("scroll", () => PLACES.set(link, { cursor: 0, top: pane.scrollTop, left: 0 }));
}
