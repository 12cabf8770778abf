// The flame graph: a box for each chain of calls, as wide as all that ran beneath it.

const FLAME_ROW = 22;
/** Narrower boxes wait for a zoom. */
const MIN_FLAME_SHARE = 1 / 1000;
const MAX_FLAME_BOXES = 8000;
/** The pixels of a box that its label cannot have, and the fewest characters that make one. */
const [FLAME_PADDING, MIN_FLAME_LABEL] = [7, 4];

/** @param {Profile} profile */
function flameTree({ index }) {
  /** @type {FlameNode} */
  const root = { place: 0, func: null, cost: index.total, own: 0, parent: null, children: [] };
  const nodes = [root];
  for (const [above, func, cost, own] of index.contexts ?? []) {
    const parent = nodes[above === null ? 0 : above + 1];
    const node = { place: nodes.length, func: index.functions[func], cost, own, parent, children: [] };
    parent.children.push(node);
    nodes.push(node);
  }
  return nodes;
}

/** @param {Profile} profile @returns {View} */
function flameView(profile) {
  if (profile.index.contexts) return new Flame(profile);
  const advice = el("p", "", "Run stoker profile with --stacks.");
  return { element: el("div", "panel empty", el("h2", "", "A flame graph needs stacks"), advice), show() {} };
}

class Flame {
  #profile;
  #nodes;
  /** The node that is zoomed to. */
  #focus;
  /** The node that the status names and the keys act on. The mouse moves it too, so those are never two. */
  #cursor;
  /** @type {Map<FlameNode, HTMLElement>} */
  #boxes = new Map();
  /** The nodes that the search matches and that are beneath no other such, the costliest first. @type {FlameNode[]} */
  #matches = [];
  #graph = el("div", { class: "flame", tabindex: 0, role: "application", "aria-label": "Flame graph" });
  #search = searchBox("Highlight functions");
  #matched = el("span", { class: "faint", role: "status" });
  #status = el("div", { class: "status", role: "status" });

  /** @param {Profile} profile */
  constructor(profile) {
    this.#profile = profile;
    this.#nodes = flameTree(profile);
    this.#focus = this.#cursor = this.#nodes[0];

    const under = (/** @type {Event} */ { target }) =>
      target instanceof HTMLElement ? this.#nodes[Number(target.dataset.place)] : undefined;
    this.#graph.addEventListener("mousemove", (event) => this.#point(under(event) ?? this.#cursor));
    this.#graph.addEventListener("click", (event) => this.#zoom(under(event) ?? this.#focus));
    this.#search.addEventListener("input", () => this.#highlight());
    this.#search.addEventListener("keydown", ({ key }) => {
      if (key === "Enter" && this.#matches.length > 0) this.#zoom(this.#matches[0]);
      if (key === "Enter" || (key === "Escape" && !this.#search.value)) this.#graph.focus({ preventScroll: true });
    });
    new ResizeObserver(() => this.#label()).observe(this.#graph);

    const help = el("span", "faint help", "Arrows move · click or Enter zooms · redder has more cost of its own");
    const open = keyButton("Open", "o", () => this.#open(this.#cursor));
    const out = keyButton("Zoom out", "Escape", () => this.#zoom(this.#nodes[0]));
    const tools = el("div", "tools", this.#search, this.#matched, help, open, out);
    this.element = el("section", "panel", tools, this.#status, el("div", "scroll", this.#graph));
  }

  /** @param {Visit} visit */
  show({ parts: [place] }) {
    const focus = this.#nodes[Number(place)] ?? this.#nodes[0];
    if (focus !== this.#focus || this.#boxes.size === 0) {
      const left = this.#focus;
      this.#focus = focus;
      this.#draw();
      // After zooming out, the cursor shows where the user has been.
      this.#go(left.place > focus.place && this.#boxes.has(left) ? left : focus);
    }
    this.#graph.focus({ preventScroll: true });
  }

  /** @param {string} key */
  key(key) {
    const cursor = this.#cursor;
    const siblings = cursor.parent?.children ?? [];
    const [left, right] = [-1, 1].map((step) => siblings[siblings.indexOf(cursor) + step]);
    const below = cursor.children.find((child) => this.#boxes.has(child));
    const next = { ArrowUp: cursor.parent, ArrowDown: below, ArrowLeft: left, ArrowRight: right }[key];
    if (key === "Enter") this.#zoom(cursor);
    else if (next && this.#boxes.has(next)) this.#go(next);
    return key === "Enter" || key.startsWith("Arrow");
  }

  /** @param {FlameNode} node */
  #zoom(node) {
    if (node !== this.#focus) location.hash = linkTo("flame", node.place);
  }

  /** @param {FlameNode} node */
  #open({ func }) {
    if (func) location.hash = linkTo("function", func.key);
  }

  /** @param {FlameNode} node */
  #go(node) {
    this.#point(node);
    this.#boxes.get(node)?.scrollIntoView({ block: "nearest" });
  }

  /** @param {FlameNode} node */
  #point(node) {
    if (this.#boxes.get(node)?.classList.contains("cursor")) return;
    this.#boxes.get(this.#cursor)?.classList.remove("cursor");
    this.#boxes.get(node)?.classList.add("cursor");
    this.#cursor = node;
    const [profile, { func, cost, own }] = [this.#profile, node];
    const costs = [`With callees ${profile.inFull(cost)}`, func && `Own ${profile.inFull(own)}`];
    this.#status.replaceChildren(
      el("div", "subject", func ? fitted(func.name, linkTo("function", func.key)) : el("span", "name", "everything")),
      el("p", "faint", ...costs.map((text) => el("span", "", text))),
    );
  }

  /** @param {FlameNode} node @param {number} depth @param {number} left @param {number} width */
  #addBox(node, depth, left, width) {
    const heat = node.func ? Math.sqrt(node.func.own / Math.max(this.#profile.index.functions[0].own, 1)) : 0;
    const style = `top:${depth * FLAME_ROW}px;left:${100 * left}%;width:${100 * width}%;--heat:${heat}`;
    const box = el("div", { style, "data-place": node.place });
    this.#boxes.set(node, box);
    return box;
  }

  #draw() {
    const focus = this.#focus;
    this.#boxes.clear();
    const above = [];
    for (let node = focus.parent; node; node = node.parent) above.push(node);
    above.reverse().forEach((node, depth) => this.#addBox(node, depth, 0, 1).classList.add("above"));
    const queue = [{ node: focus, depth: above.length, left: 0 }];
    const share = (/** @type {FlameNode} */ node) => node.cost / Math.max(focus.cost, 1);
    for (const { node, depth, left } of queue) {
      this.#addBox(node, depth, left, share(node));
      let next = left;
      for (const child of node.children) {
        if (share(child) < MIN_FLAME_SHARE || queue.length >= MAX_FLAME_BOXES) break;
        queue.push({ node: child, depth: depth + 1, left: next });
        next += share(child);
      }
    }
    this.#graph.replaceChildren(...this.#boxes.values());
    this.#graph.style.height = `${(queue[queue.length - 1].depth + 1) * FLAME_ROW}px`;
    this.#label();
    this.#highlight();
  }

  #label() {
    const { clientWidth } = this.#graph;
    for (const [node, box] of this.#boxes) {
      const room = Math.floor(((parseFloat(box.style.width) / 100) * clientWidth - FLAME_PADDING) / CHARACTER_WIDTH);
      box.textContent = room < MIN_FLAME_LABEL ? "" : shortened(node.func?.name ?? "everything", room);
    }
  }

  #highlight() {
    const query = this.#search.value.trim();
    const matches = matcher(query);
    const found = new Set(this.#profile.index.functions.filter((func) => query && matches(func.name)));
    const isFound = (/** @type {FlameNode} */ node) => node.func !== null && found.has(node.func);
    this.#boxes.forEach((box, node) => box.classList.toggle("found", isFound(node)));
    // A match beneath another is counted with that one.
    const beneath = new Set();
    this.#matches = [];
    for (const node of this.#nodes) {
      if (isFound(node) && !beneath.has(node.parent)) this.#matches.push(node);
      if (isFound(node) || beneath.has(node.parent)) beneath.add(node);
    }
    this.#matched.textContent = query && `${this.#profile.share(sum(this.#matches.map((node) => node.cost)))} matched`;
  }
}
