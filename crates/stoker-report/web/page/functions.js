// The table of functions, beside one function's code, callers and callees.

const TAB_TITLES = {
  source: "Source",
  instructions: "Instructions",
  calls: "Callers and callees",
  hosts: "Inlined in",
};
/** How many characters a name has as a heading. */
const TITLE_WIDTH = 110;

/** @param {Profile} profile @returns {Promise<View>} */
async function functionsView(profile) {
  const { functions, contexts, events } = profile.index;
  const { inlined, idle } = await profile.others();
  const [all, neverRan] = [[...functions, ...inlined, ...idle], new Set(idle)];
  const ran = functions.filter((func) => func.blocks[1] > 0 || !profile.isCounted);
  const groups = [
    { title: profile.isCounted ? "Ran" : "In a stack", items: ran },
    { title: "Inlined", items: inlined },
    { title: "Never ran", items: idle },
  ];
  /** @type {Column<Func>[]} */
  const columns = costColumns(profile).slice(0, contexts ? 2 : 1);
  columns.push(countColumn(capitalised(events), all, (func) => func.calls));
  const tag = (/** @type {Func} */ func) =>
    func.hosts ? el("span", "tag", "inlined") : neverRan.has(func) && el("span", "tag never", "never ran");
  /** @type {Subject<Func>} */
  const subject = {
    title: "Function",
    text: (func) => func.name,
    length: (func) => func.name.length,
    cell: (func) => [fitted(func.name), tag(func)],
  };
  /** The tab that was last asked for, which the table opens for the next function too. @type {string[]} */
  let lastTab = [];
  const open = (/** @type {Func} */ func) => (location.hash = linkTo("function", func.key, ...lastTab));
  const split = new Split(new Table("functions", groups, columns, subject, open));

  return {
    element: split.element,
    async show(visit) {
      const [key] = visit.parts;
      const func = key === undefined ? all.at(0) : all.find((func) => func.key === key);
      if (!func) return split.detail.replaceChildren(el("p", "empty", "There is no such function."));
      lastTab = visit.parts.slice(1, 2);
      split.table.select(func, key !== undefined);
      await showFunction(profile, split.detail, func, tag(func), visit);
      split.settle(visit);
    },
  };
}

/** @param {Profile} profile @param {Func} func @param {Child} tag */
function functionHeader(profile, { name, definition }, tag) {
  const title = shortened(name, TITLE_WIDTH);
  const whole = el("details", "", el("summary", "", "Full name"), el("p", "name", name));
  const place = definition && profile.lineLink(...definition);
  return el("header", "", el("h2", "name", title), place, tag, title !== printable(name) && whole);
}

/** @param {Profile} profile @param {Func} func */
function functionFigures(profile, { own, withCallees, calls, blocks, hosts }) {
  const each = `${profile.amount(Math.round(own / calls))}${profile.isCounted ? " own" : ""} each`;
  return el(
    "div",
    "figures",
    figure("Own", profile.share(own), profile.amount(own)),
    withCallees !== null && figure(profile.withCallees, profile.share(withCallees), profile.amount(withCallees)),
    (calls > 0 || !hosts) && figure(capitalised(profile.index.events), grouped(calls), calls > 0 && each),
    tallyFigure("Blocks run", blocks),
  );
}

/**
 * @param {Profile} profile @param {HTMLElement} detail @param {Func} func
 * @param {Child} tag What marks one that was inlined or never ran. @param {Visit} visit
 */
async function showFunction(profile, detail, func, tag, { parts: [, wanted, anchor], isReturn }) {
  const code = await profile.code(func);
  // One that has no code of its own is shown in its file.
  const file = tag && func.definition && profile.index.files[func.definition[0]];
  const offered = { source: code?.excerpts.length || file, instructions: code, calls: !tag, hosts: func.hosts };
  const tabs = Object.entries(TAB_TITLES).filter(([name]) => Reflect.get(offered, name));
  const hasText = file ? file.source : code && hasSource(profile, code);
  const usual = tabs.find(([name]) => name !== "source" || hasText) ?? tabs.at(0);
  const tab = (tabs.find(([name]) => name === wanted) ?? usual)?.[0] ?? "";

  let listing;
  if (tab === "source") listing = await (file ? fileListing(profile, file) : code && excerptListing(profile, code));
  else if (tab === "instructions" && code) listing = instructionListing(profile, code);

  const hasCounts = func.blocks[1] > 0 || func.hosts || !profile.isCounted;
  const absence = tag ? "This function never ran." : "This function is imported, so it has no counts.";
  const links = tabs.map(([name, title]) =>
    el("a", { href: linkTo("function", func.key, name), "aria-current": name === tab }, title),
  );
  const lacksCode = profile.isCounted && hasCounts && !tag && !code;
  detail.replaceChildren(
    functionHeader(profile, func, tag),
    hasCounts ? functionFigures(profile, func) : el("p", "remark", absence),
    lacksCode ? el("p", "remark", "Its code is left out. The notes on the overview say why.") : "",
    el("nav", { class: "tabs", "aria-label": "This function" }, ...links),
  );
  const link = linkTo("function", func.key, tab);
  const start = file ? String(func.definition?.[1]) : undefined;
  if (listing) showCode(detail, listing, { link, anchor, isReturn, start });
  else if (tab === "calls") showScrolled(detail, link, callerCard(profile, func), calleeCard(profile, func));
  else if (tab === "hosts") showScrolled(detail, link, hostCard(profile, func));
}

/**
 * A part of a function's cost, and the function that it is laid at.
 * @typedef {{cost: number, calls: number, name: string, cell: () => Child[]}} Part
 */

/** @param {Profile} profile @param {Part[]} parts */
function partSheet(profile, parts) {
  const isEstimate = !profile.index.contexts && parts.some((part) => part.calls > 0);
  const cell = (/** @type {Part} */ { cost }) => profile.cost(cost, "cool", isEstimate);
  /** @type {Column<Part>[]} */
  const columns = [{ title: "Cost", width: "var(--cost)", value: (part) => part.cost, cell }];
  if (parts.some((part) => part.calls > 0)) columns.push(countColumn("Calls", parts, (part) => part.calls));
  return sheet(parts, columns, {
    title: "Function",
    text: (part) => part.name,
    length: (part) => part.name.length,
    cell: (part) => part.cell(),
  });
}

/** @param {Profile} profile @param {Edge[]} edges @param {"caller" | "callee"} end @returns {Part[]} */
function edgeParts(profile, edges, end) {
  const parts = edges.map((edge) => ({
    cost: end === "caller" ? edge.ofCallee : edge.ofCaller,
    calls: edge.calls,
    name: profile.index.functions[edge[end]].name,
    cell: () => [profile.fittedLink(edge[end]), edge.isRecursive && el("span", "tag", "recursive")],
  }));
  return parts.sort((a, b) => b.cost - a.cost || b.calls - a.calls);
}

/** @param {Profile} profile @param {Edge[]} edges @param {string} recursion What to say if there is any. */
function edgeRemarks(profile, edges, recursion) {
  const isRecursive = edges.some((edge) => edge.isRecursive);
  if (profile.index.contexts) return isRecursive && el("p", "faint", recursion);
  const estimates = "The calls are exact. Their costs are estimates, unless the profile is made with --stacks.";
  return el(
    "p",
    "faint",
    estimates,
    isRecursive && " A recursive call has none, as the call that began it has it all.",
  );
}

/** @param {Profile} profile @param {Func} func */
function callerCard(profile, func) {
  const edges = profile.index.calls.filter((edge) => profile.index.functions[edge.callee] === func);
  if (edges.length === 0) return card("Callers", el("p", "faint", "None."));
  const recursion = "A call that was made beneath this function costs nothing more, as the outermost call has it all.";
  const remarks = edgeRemarks(profile, edges, recursion);
  return card("Callers", partSheet(profile, edgeParts(profile, edges, "caller")), remarks);
}

/** @param {Profile} profile @param {Func} func */
function calleeCard(profile, func) {
  const edges = profile.index.calls.filter((edge) => profile.index.functions[edge.caller] === func);
  if (edges.length === 0) return card("Callees", el("p", "faint", "None."));
  const parts = edgeParts(profile, edges, "callee");
  if (func.withCallees !== null) {
    /** @param {number} cost @param {string} name */
    const part = (cost, name) => ({ cost, calls: 0, name, cell: () => [el("b", "", name)] });
    parts.push(part(func.own, "Own"), part(func.withCallees, "With callees"));
  }
  const recursion = "A call that leads back to this function is counted only up to there, so that the costs add up.";
  return card("Callees", partSheet(profile, parts), edgeRemarks(profile, edges, recursion));
}

/** @param {Profile} profile @param {Func} func */
function hostCard(profile, { hosts = [], definition }) {
  const within = definition ? ["source", definition.join(":")] : [];
  const parts = hosts.map(([host, cost]) => {
    const { name } = profile.index.functions[host];
    return { cost, calls: 0, name, cell: () => [profile.fittedLink(host, ...within)] };
  });
  const remark = "Its own cost is also part of the own cost of these functions.";
  return card("Inlined in", partSheet(profile, parts), el("p", "faint", remark));
}
