// Tables of numbers beside names. Where the names would lack room there, each goes on a line above its numbers.

/** The most and the fewest characters that names ask for beside the numbers. */
const [MOST_ROOM, LEAST_ROOM] = [44, 22];
/** How many of a table's first rows have a say in that. */
const LEADING_ROWS = 40;

/**
 * The style that lays out a table's rows.
 * @template T
 * @param {T[]} items @param {Column<T>[]} columns @param {Subject<T>} subject
 */
function tableStyle(items, columns, subject) {
  const longest = greatest(items.slice(0, LEADING_ROWS).map(subject.length));
  const room = Math.min(Math.max(longest, LEAST_ROOM), MOST_ROOM) * CHARACTER_WIDTH;
  return `--columns:${columns.map((column) => column.width).join(" ")};--room:${Math.ceil(room)}px`;
}

/** @param {string} kind @param {Child[]} cells @param {Child[]} subject */
function tableRow(kind, cells, subject) {
  const numbers = el("span", "cells", ...cells.map((cell) => el("span", "", cell)));
  return el("div", `row ${kind}`, numbers, el("span", "subject", ...subject));
}

/** @template T @param {Column<T>[]} columns @param {Subject<T>} subject @param {T} item */
function itemRow(columns, subject, item) {
  const cells = columns.map((column) => column.cell(item));
  return tableRow("", cells, subject.cell(item));
}

/**
 * A column of exact counts.
 * @template T
 * @param {string} title @param {T[]} items @param {(item: T) => number} value @returns {Column<T>}
 */
function countColumn(title, items, value) {
  const width = `${Math.max(grouped(greatest(items.map(value))).length, title.length)}ch`;
  return { title, width, value, cell: (item) => value(item) > 0 && grouped(value(item)) };
}

const OWN_HELP = "What it cost by itself, as a share of the whole run";
const WITH_CALLEES_HELP = "What it cost with all that it called, as a share of the whole run";

/**
 * The columns of own cost and cost with callees.
 * @template {{own: number, withCallees: number | null, isEstimate?: boolean}} T
 * @param {Profile} profile @returns {Column<T>[]}
 */
function costColumns(profile) {
  /** @type {Column<T>} */
  const own = {
    title: "Own",
    help: OWN_HELP,
    width: "var(--cost)",
    value: (item) => item.own,
    cell: (item) => (item.own > 0 || item.withCallees !== null) && profile.cost(item.own, "hot"),
  };
  /** @type {Column<T>} */
  const withCallees = {
    title: profile.withCallees,
    help: WITH_CALLEES_HELP,
    width: "var(--cost)",
    value: (item) => item.withCallees ?? 0,
    cell: (item) => item.withCallees !== null && profile.cost(item.withCallees, "cool", item.isEstimate),
  };
  return [own, withCallees];
}

/**
 * A table that is short enough to be drawn whole. Its costs are both amounts and shares.
 * @template T
 * @param {T[]} items @param {Column<T>[]} columns @param {Subject<T>} subject
 */
function sheet(items, columns, subject) {
  const titles = columns.map(({ title, help = "" }) => el("span", { title: help }, title));
  return el(
    "div",
    { class: "sheet", style: tableStyle(items, columns, subject) },
    tableRow("headings", titles, [subject.title]),
    ...items.map((item) => itemRow(columns, subject, item)),
  );
}

/**
 * A list with columns to sort by. It shows one group of its items at a time, and searches all.
 * @template T
 */
class Table {
  #groups;
  #group;
  #subject;
  #search;
  #tally = el("span", { class: "faint", role: "status" });
  #switches;
  /** The headings' buttons, by what each sorts by. @type {Map<(item: T) => number | string, HTMLElement>} */
  #sorters = new Map();
  /** @type {(item: T) => number | string} */
  #sortedBy;
  #direction = -1;
  /** @type {T | undefined} The one that is open. */
  #selected;
  #wasChosen = false;

  /**
   * @param {string} noun @param {{title: string, items: T[]}[]} groups
   * @param {Column<T>[]} columns @param {Subject<T>} subject @param {(item: T) => void} open
   */
  constructor(noun, groups, columns, subject, open) {
    this.#groups = groups.filter((group) => group.items.length > 0);
    this.#group = this.#groups.at(0);
    this.#subject = subject;
    this.#sortedBy = columns[0].value;
    this.#search = searchBox(`Search ${noun}`);
    this.#switches = this.#groups.map((group) => {
      const button = el("button", "", group.title, el("span", "faint", grouped(group.items.length)));
      button.addEventListener("click", () => this.#showGroup(group));
      return button;
    });
    const sorters = columns.map((column) => this.#sorter(column.title, column.help, column.value, -1));
    const headings = tableRow("headings", sorters, [this.#sorter(subject.title, "", subject.text, 1)]);
    this.list = new List(noun, headings, (item) => itemRow(columns, subject, item), open);

    this.#search.addEventListener("input", () => this.#update(this.#search.value ? null : this.#middle));
    this.#search.addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !this.#search.value) this.list.focus();
      if ((event.key !== "ArrowDown" && event.key !== "Enter") || this.list.items.length === 0) return;
      event.preventDefault();
      this.list.focus();
      const named = this.list.items.findIndex((item) => subject.text(item) === this.#search.value.trim());
      this.list.moveTo(event.key === "Enter" ? named : 0);
      if (event.key === "Enter") open(this.list.items[this.list.cursor]);
    });
    this.element = el(
      "section",
      { class: "panel table", style: tableStyle(this.#group?.items ?? [], columns, subject) },
      el("div", "tools", this.#search, this.#tally),
      this.#groups.length > 1 && el("div", "switches", ...this.#switches),
      this.list.element,
    );
    this.#update(null);
  }

  /** @param {T} item @param {boolean} wasChosen Whether the user asked for it. */
  select(item, wasChosen) {
    const isNew = item !== this.#selected;
    [this.#selected, this.#wasChosen] = [item, wasChosen];
    if (!isNew) return;
    const group = this.#groups.find((group) => group.items.includes(item));
    if (group !== this.#group) {
      this.#group = group;
      if (!this.#search.value) this.#update(null);
    }
    const place = this.list.items.indexOf(item);
    if (place < 0) this.list.setItems(this.list.items);
    else if (place !== this.list.cursor) this.list.moveTo(place, true);
  }

  get #middle() {
    return this.list.element.clientHeight / 3;
  }

  /** @param {{title: string, items: T[]}} group */
  #showGroup(group) {
    this.#group = group;
    this.#search.value = "";
    this.#update(this.#middle);
  }

  /**
   * @param {string} title @param {string | undefined} help
   * @param {(item: T) => number | string} value @param {number} direction At the first click.
   */
  #sorter(title, help, value, direction) {
    const button = el("button", { title: help ?? "" }, title);
    this.#sorters.set(value, button);
    button.addEventListener("click", () => {
      this.#direction = value === this.#sortedBy ? -this.#direction : direction;
      this.#sortedBy = value;
      // The row that the user chose stays where it is, and the others move around it.
      this.#update(this.#wasChosen ? this.list.cursorOffset : null);
    });
    return button;
  }

  /** @param {number | null} offset Where to show the item that is open, if it is listed. */
  #update(offset) {
    const query = this.#search.value.trim();
    const matches = matcher(query);
    const items = query ? this.#groups.flatMap((group) => group.items) : (this.#group?.items ?? []);
    const found = items.filter((item) => !query || matches(this.#subject.text(item)));
    const value = this.#sortedBy;
    found.sort((a, b) => this.#direction * (Number(value(a) > value(b)) - Number(value(a) < value(b))));
    this.list.setItems(found, this.#selected, offset);

    this.#tally.textContent = query && `${grouped(found.length)} of ${grouped(items.length)}`;
    this.#switches.forEach((button, at) => (button.ariaPressed = String(!query && this.#groups[at] === this.#group)));
    this.#sorters.forEach((button, sortsBy) => {
      button.dataset.sort = sortsBy !== value ? "" : this.#direction < 0 ? "↓" : "↑";
    });
  }
}

/**
 * A table, beside or above the item that is open.
 * @template T
 */
class Split {
  detail = el("section", "panel detail");

  /** @param {Table<T>} table */
  constructor(table) {
    this.table = table;
    this.element = el("div", "split", table.element, this.detail);
  }

  /**
   * Once the detail is filled, this brings it into sight and gives the keys somewhere to go.
   * @param {Visit} visit
   */
  settle({ parts, isReturn }) {
    const isBelow = this.detail.offsetTop > this.table.element.offsetTop;
    const reveals = isBelow && parts.length > 0 && !isReturn;
    if (reveals) this.detail.scrollIntoView();
    if (!reveals && this.element.contains(document.activeElement)) return;
    const main = parts.length > 0 && this.detail.querySelector("[tabindex='0']");
    if (main instanceof HTMLElement) main.focus({ preventScroll: true });
    else this.table.list.focus();
  }
}
