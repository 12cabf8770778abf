// Lists that hold only the rows in sight, so that their length costs nothing.

const SPARE_ROWS = 12;

/** @template T */
class List {
  /** @type {T[]} */
  items = [];
  /** The place of the row that the keys act on. */
  cursor = -1;
  /** Called when the cursor has moved. */
  moved = () => {};
  /** @type {Map<number, HTMLElement>} */
  #drawn = new Map();
  /** All rows have one height, which depends on whether they wrap. */
  #rowHeight = 24;
  #rows;
  #headings;
  #render;
  static #made = 0;

  /**
   * @param {string} label
   * @param {HTMLElement} headings
   * @param {(item: T) => HTMLElement} render
   * @param {(item: T) => void} open What a click or Enter does.
   */
  constructor(label, headings, render, open) {
    const attributes = { class: "rows", id: `list-${List.#made++}`, role: "listbox", tabindex: 0, "aria-label": label };
    this.#rows = el("div", attributes);
    this.#headings = headings;
    this.#render = render;
    this.element = el("div", "list", headings, this.#rows);
    this.element.addEventListener("scroll", () => this.#draw());
    // The headings wrap when the rows do.
    const observer = new ResizeObserver(() => this.#measure());
    [this.element, headings].forEach((element) => observer.observe(element));
    this.#rows.addEventListener("click", (event) => {
      this.moveTo(Math.floor((event.clientY - this.#rows.getBoundingClientRect().top) / this.#rowHeight));
      if (!(event.target instanceof HTMLAnchorElement)) open(this.items[this.cursor]);
    });
    this.#rows.addEventListener("keydown", (event) => {
      const page = Math.floor(this.#height / this.#rowHeight) - 1;
      const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -1e9, End: 1e9 }[event.key];
      if (step) this.moveTo(this.cursor + step);
      else if (event.key === "Enter" && event.target === this.#rows && this.cursor >= 0) open(this.items[this.cursor]);
      else return;
      event.preventDefault();
    });
  }

  /** The height of what is in sight of the rows. */
  get #height() {
    return this.element.clientHeight - this.#headings.offsetHeight;
  }

  /** How far the cursor is below the headings, if it is in sight. */
  get cursorOffset() {
    const offset = this.cursor * this.#rowHeight - this.element.scrollTop;
    return this.cursor >= 0 && offset > -this.#rowHeight && offset < this.#height ? offset : null;
  }

  focus() {
    this.#rows.focus({ preventScroll: true });
  }

  /**
   * @param {T[]} items @param {T} [current] The one for the cursor.
   * @param {number | null} offset Where to show that one. Without this, the list is shown from its start.
   */
  setItems(items, current, offset = null) {
    this.items = items;
    this.#clear();
    this.#setCursor(current === undefined ? -1 : items.indexOf(current));
    this.element.scrollTop = offset === null ? 0 : this.cursor * this.#rowHeight - offset;
    this.#measure();
  }

  /** Lays the rows out afresh if their height has changed, with the same one at the top. */
  #measure() {
    this.#draw();
    const height = this.#rows.firstElementChild?.getBoundingClientRect().height;
    if (!height || Math.abs(height - this.#rowHeight) < 0.1) return;
    const top = this.element.scrollTop / this.#rowHeight;
    this.#rowHeight = height;
    this.#clear();
    this.element.scrollTop = top * height;
    this.#draw();
  }

  /** @param {number} place @param {boolean} centre Whether a row that is out of sight, or nearly, is brought to the middle. */
  moveTo(place, centre = false) {
    this.#measure();
    this.#setCursor(Math.min(Math.max(place, 0), this.items.length - 1));
    const [{ scrollTop }, height] = [this.element, this.#height];
    const top = this.cursor * this.#rowHeight;
    const nearest = Math.min(Math.max(scrollTop, top + this.#rowHeight - height), top);
    const isNearEdge = Math.abs(top - scrollTop - height / 2) > 0.4 * height;
    this.element.scrollTop = centre && isNearEdge ? top - height / 2 : nearest;
    this.#draw();
    this.moved();
  }

  /** @param {number} place */
  #setCursor(place) {
    this.cursor = place;
    this.#rows.setAttribute("aria-activedescendant", place < 0 ? "" : `${this.#rows.id}-${place}`);
  }

  #clear() {
    this.#drawn.clear();
    this.#rows.replaceChildren();
    this.#rows.style.height = `${this.items.length * this.#rowHeight}px`;
  }

  #draw() {
    const { scrollTop, scrollLeft, clientHeight } = this.element;
    if (clientHeight === 0) return;
    // A short row's colour must reach as far as the longest is scrolled.
    this.element.style.setProperty("--scrolled", `${scrollLeft}px`);
    const first = Math.max(Math.floor(scrollTop / this.#rowHeight) - SPARE_ROWS, 0);
    const end = Math.min(Math.ceil((scrollTop + clientHeight) / this.#rowHeight) + SPARE_ROWS, this.items.length);
    for (const [place, row] of this.#drawn) {
      if (place < first || place >= end) {
        row.remove();
        this.#drawn.delete(place);
      }
    }
    for (let place = end - 1; place >= first; place--) {
      let row = this.#drawn.get(place);
      if (!row) {
        row = Object.assign(this.#render(this.items[place]), { id: `${this.#rows.id}-${place}`, role: "option" });
        row.style.top = `${place * this.#rowHeight}px`;
        this.#drawn.set(place, this.#rows.insertBefore(row, this.#drawn.get(place + 1) ?? null));
      }
      row.ariaSelected = String(place === this.cursor);
    }
  }
}
