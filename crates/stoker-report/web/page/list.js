// Lists that hold only the rows in sight, so that their length costs nothing.

const ROW_HEIGHT = 24;
const SPARE_ROWS = 12;

/** @template T */
class List {
  /** @type {T[]} */
  items = [];
  /** The place of the row that the keys act on. */
  cursor = -1;
  /** @type {Map<number, HTMLElement>} */
  #drawn = new Map();
  #rows = el("div", "rows");
  #render;
  static #made = 0;

  /**
   * @param {string} label
   * @param {(item: T) => HTMLElement} render
   * @param {(item: T) => void} open What a click or Enter does.
   */
  constructor(label, render, open) {
    this.#render = render;
    const attributes = { class: "list", id: `list-${List.#made++}`, role: "listbox", tabindex: 0, "aria-label": label };
    this.element = el("div", attributes, this.#rows);
    this.element.addEventListener("scroll", () => this.#draw());
    new ResizeObserver(() => this.#draw()).observe(this.element);
    this.#rows.addEventListener("click", (event) => {
      if (event.target instanceof HTMLAnchorElement) return;
      this.moveTo(Math.floor((event.clientY - this.#rows.getBoundingClientRect().top) / ROW_HEIGHT));
      open(this.items[this.cursor]);
    });
    this.element.addEventListener("keydown", (event) => {
      const page = Math.floor(this.element.clientHeight / ROW_HEIGHT) - 1;
      const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -1e9, End: 1e9 }[event.key];
      if (step) this.moveTo(this.cursor + step);
      else if (event.key === "Enter" && event.target === this.element && this.cursor >= 0)
        open(this.items[this.cursor]);
      else return;
      event.preventDefault();
    });
  }

  /** @param {T[]} items */
  setItems(items) {
    this.items = items;
    this.cursor = -1;
    this.#drawn.clear();
    this.#rows.replaceChildren();
    this.#rows.style.height = `${items.length * ROW_HEIGHT}px`;
    this.element.scrollTop = 0;
    this.#draw();
  }

  /** @param {number} place @param {boolean} centre Whether a row that is out of sight, or nearly, is brought to the middle. */
  moveTo(place, centre = false) {
    this.cursor = Math.min(Math.max(place, 0), this.items.length - 1);
    const { scrollTop, clientHeight } = this.element;
    const top = this.cursor * ROW_HEIGHT;
    const nearest = Math.min(Math.max(scrollTop, top + ROW_HEIGHT - clientHeight), top);
    const isNearEdge = Math.abs(top - scrollTop - clientHeight / 2) > 0.4 * clientHeight;
    this.element.scrollTop = centre && isNearEdge ? top - clientHeight / 2 : nearest;
    this.element.setAttribute("aria-activedescendant", `${this.element.id}-${this.cursor}`);
    this.#draw();
  }

  #draw() {
    const { scrollTop, clientHeight, id } = this.element;
    const first = Math.max(Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
    const end = Math.min(Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS, this.items.length);
    for (const [place, row] of this.#drawn) {
      if (place < first || place >= end) {
        row.remove();
        this.#drawn.delete(place);
      }
    }
    for (let place = end - 1; place >= first; place--) {
      let row = this.#drawn.get(place);
      if (!row) {
        row = Object.assign(this.#render(this.items[place]), { id: `${id}-${place}`, role: "option" });
        row.style.top = `${place * ROW_HEIGHT}px`;
        this.#drawn.set(place, this.#rows.insertBefore(row, this.#drawn.get(place + 1) ?? null));
      }
      row.ariaSelected = String(place === this.cursor);
    }
  }
}

/**
 * A list with columns to sort by, and a box to search in. The last column is what is searched.
 * @template T
 */
class Table {
  /**
   * @param {string} noun
   * @param {T[]} items In order of the first column.
   * @param {Column<T>[]} columns
   * @param {(item: T) => void} open
   */
  constructor(noun, items, columns, open) {
    /** @param {T} item */
    const render = (item) => el("div", "row", ...columns.map((column) => el("span", "", column.cell(item))));
    this.list = new List(noun, render, open);
    const search = searchBox(`Search ${noun}`);
    const tally = el("span", { class: "faint", role: "status" });
    let [sortedBy, direction] = [columns[0], -1];

    const update = () => {
      const matches = matcher(search.value);
      const found = items.filter((item) => matches(String(columns[columns.length - 1].value(item))));
      found.sort(
        (a, b) =>
          direction * (Number(sortedBy.value(a) > sortedBy.value(b)) - Number(sortedBy.value(a) < sortedBy.value(b))),
      );
      this.list.setItems(found);
      tally.textContent = `${grouped(found.length)} of ${grouped(items.length)}`;
      buttons.forEach(
        (button, at) => (button.dataset.sort = columns[at] !== sortedBy ? "" : direction < 0 ? "↓" : "↑"),
      );
    };
    const buttons = columns.map((column) => {
      const button = el("button", "", column.title);
      button.addEventListener("click", () => {
        const isText = items.length > 0 && typeof column.value(items[0]) === "string";
        [sortedBy, direction] = [column, column === sortedBy ? -direction : isText ? 1 : -1];
        update();
      });
      return button;
    });
    search.addEventListener("input", update);
    search.addEventListener("keydown", (event) => {
      if ((event.key !== "ArrowDown" && event.key !== "Enter") || this.list.items.length === 0) return;
      event.preventDefault();
      this.list.element.focus();
      this.list.moveTo(0);
      if (event.key === "Enter") open(this.list.items[0]);
    });

    const style = `--columns:${columns.map((column) => column.width).join(" ")}`;
    const headings = el("div", "row headings", ...buttons);
    this.element = el(
      "section",
      { class: "panel table", style },
      el("div", "tools", search, tally),
      headings,
      this.list.element,
    );
    update();
  }

  /** @param {T} item */
  select(item) {
    const place = this.list.items.indexOf(item);
    if (place >= 0 && place !== this.list.cursor) this.list.moveTo(place, true);
  }
}
