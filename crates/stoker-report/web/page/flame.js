// The flame graph: a box for each chain of calls, as wide as all that ran beneath it.

const FLAME_ROW = 22;
/** Narrower boxes wait for a zoom. */
const MIN_FLAME_SHARE = 1 / 1000;
const MAX_FLAME_BOXES = 8000;

/** @param {Profile} profile */
function flameTree({ index }) {
  /** @type {FlameNode} */
  const root = { place: 0, func: null, instructions: index.instructions, parent: null, children: [] };
  const nodes = [root];
  for (const [above, func, instructions] of index.contexts ?? []) {
    const parent = nodes[above === null ? 0 : above + 1];
    const node = { place: nodes.length, func: index.functions[func], instructions, parent, children: [] };
    parent.children.push(node);
    nodes.push(node);
  }
  return nodes;
}

/** @param {Profile} profile @returns {View} */
function flameView(profile) {
  if (!profile.index.contexts) {
    return {
      element: el("p", "panel empty", "A flame graph needs stacks. Run stoker profile with --stacks."),
      show() {},
    };
  }
  const nodes = flameTree(profile);
  let [focus, cursor] = [nodes[0], nodes[0]];
  /** @type {Map<FlameNode, HTMLElement>} */
  const boxes = new Map();
  const graph = el("div", { class: "flame", tabindex: 0, role: "application", "aria-label": "Flame graph" });
  const search = searchBox("Highlight functions");
  const matched = el("span", { class: "faint", role: "status" });
  const status = el("div", { class: "status", role: "status" });

  /** @param {FlameNode} node */
  function describe(node) {
    const cost = el("span", "faint", `${profile.amount(node.instructions)} ${profile.index.subject}`);
    const name = node.func ? profile.functionLink(node.func) : "everything";
    status.replaceChildren(el("b", "", percent(node.instructions, profile.total)), cost, name);
  }

  /** @param {FlameNode} node */
  function point(node) {
    boxes.get(cursor)?.classList.remove("cursor");
    boxes.get((cursor = node))?.classList.add("cursor");
    describe(node);
  }

  /** @param {FlameNode} node @param {number} depth @param {number} left @param {number} width */
  function addBox(node, depth, left, width) {
    const own = node.func ? Math.sqrt(node.func.own / Math.max(profile.index.functions[0].own, 1)) : 0;
    const style = `top:${depth * FLAME_ROW}px;left:${100 * left}%;width:${100 * width}%;--heat:${own}`;
    const box = el("div", { style, "data-place": node.place }, width > 0.015 && (node.func?.name ?? "everything"));
    boxes.set(node, box);
    return box;
  }

  function draw() {
    boxes.clear();
    const above = [];
    for (let node = focus.parent; node; node = node.parent) above.push(node);
    above.reverse().forEach((node, depth) => addBox(node, depth, 0, 1).classList.add("above"));
    const queue = [{ node: focus, depth: above.length, left: 0 }];
    const share = (/** @type {FlameNode} */ node) => node.instructions / Math.max(focus.instructions, 1);
    for (const { node, depth, left } of queue) {
      addBox(node, depth, left, share(node));
      let next = left;
      for (const child of node.children) {
        if (share(child) < MIN_FLAME_SHARE || queue.length >= MAX_FLAME_BOXES) break;
        queue.push({ node: child, depth: depth + 1, left: next });
        next += share(child);
      }
    }
    graph.replaceChildren(...boxes.values());
    graph.style.height = `${(queue[queue.length - 1].depth + 1) * FLAME_ROW}px`;
    highlight();
    point(focus);
    boxes.get(focus)?.scrollIntoView({ block: "nearest" });
  }

  function highlight() {
    const matches = matcher(search.value);
    const found = new Set(profile.index.functions.filter((func) => search.value.trim() && matches(func.name)));
    const isFound = (/** @type {FlameNode} */ node) => node.func !== null && found.has(node.func);
    boxes.forEach((box, node) => box.classList.toggle("found", isFound(node)));
    // A match beneath another is counted with that one.
    const beneath = new Set();
    let instructions = 0;
    for (const node of nodes) {
      if (isFound(node) && !beneath.has(node.parent)) instructions += node.instructions;
      if (isFound(node) || beneath.has(node.parent)) beneath.add(node);
    }
    matched.textContent = search.value.trim() && `${percent(instructions, profile.total)} matched`;
  }

  const zoom = (/** @type {FlameNode} */ node) => (location.hash = linkTo("flame", node.place));
  const under = (/** @type {Event} */ { target }) =>
    target instanceof HTMLElement && nodes[Number(target.dataset.place)];
  search.addEventListener("input", highlight);
  graph.addEventListener("mouseover", (event) => describe(under(event) || cursor));
  graph.addEventListener("mouseleave", () => describe(cursor));
  graph.addEventListener("click", (event) => zoom(under(event) || focus));
  graph.addEventListener("keydown", (event) => {
    const siblings = cursor.parent?.children ?? [];
    const [left, right] = [-1, 1].map((step) => siblings[siblings.indexOf(cursor) + step]);
    const next = { ArrowUp: cursor.parent, ArrowDown: cursor.children[0], ArrowLeft: left, ArrowRight: right }[
      event.key
    ];
    if (event.key === "Enter") zoom(cursor);
    else if (event.key === "Escape") zoom(nodes[0]);
    else if (event.key === "o" && cursor.func) location.hash = linkTo("function", cursor.func.key);
    else if (next && boxes.has(next)) {
      point(next);
      boxes.get(next)?.scrollIntoView({ block: "nearest" });
    }
    if (event.key.startsWith("Arrow")) event.preventDefault();
  });

  const help = el(
    "span",
    "faint help",
    "Click or Enter zooms · arrows move · O opens the function · Esc zooms out · redder has more cost of its own",
  );
  return {
    element: el("section", "panel", el("div", "tools", search, matched, help), status, el("div", "scroll", graph)),
    show(_, place) {
      focus = nodes[Number(place)] ?? nodes[0];
      draw();
    },
  };
}
