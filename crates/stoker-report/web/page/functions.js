// The table of functions, beside one function's code, callers and callees.

/** @param {Profile} profile @returns {View} */
function functionsView(profile) {
  const { functions, contexts, events } = profile.index;
  /** @type {Column<Func>[]} */
  const columns = [
    { title: "Self", width: "4.6rem", value: (func) => func.own, cell: (func) => bar(func.own, profile.total) },
    { title: profile.heading, width: "4rem", value: (func) => func.own, cell: (func) => profile.cost(func.own) },
    { title: capitalised(events), width: "4rem", value: (func) => func.calls, cell: (func) => compact(func.calls) },
    {
      title: "Function",
      width: "minmax(0,1fr)",
      value: (func) => func.name,
      cell: (func) => el("span", { class: "name", title: printable(func.name) }, func.name),
    },
  ];
  if (contexts) {
    const value = (/** @type {Func} */ func) => func.inclusive ?? 0;
    columns.splice(1, 0, {
      title: "Total",
      width: "4.6rem",
      value,
      cell: (func) => bar(value(func), profile.total, undefined, "cool"),
    });
  }
  const ran = functions.filter((func) => func.blocks[1] > 0 || !profile.isCounted);
  const table = new Table("functions", ran, columns, (func) => (location.hash = linkTo("function", func.key)));
  const detail = el("section", "panel detail");

  return {
    element: el("div", "split", table.element, detail),
    async show(_, key, tab, anchor) {
      const func = key === undefined ? functions[0] : functions.find((func) => func.key === key);
      if (!func) return detail.replaceChildren(el("p", "empty", "No such function ran."));
      table.select(func);
      await showFunction(profile, detail, func, tab, anchor);
    },
  };
}

/**
 * @param {Profile} profile @param {HTMLElement} detail @param {Func} func
 * @param {string | undefined} wanted @param {string | undefined} anchor
 */
async function showFunction(profile, detail, func, wanted, anchor) {
  const code = await profile.code(func);
  const hasText = code && hasSource(profile, code);
  const tabs = new Map([
    ["source", code?.excerpts.length && "Source"],
    ["instructions", code && "Instructions"],
    ["calls", "Callers and callees"],
  ]);
  const tab = wanted && tabs.get(wanted) ? wanted : hasText ? "source" : code ? "instructions" : "calls";
  const rows = !code
    ? []
    : tab === "source"
      ? await excerptRows(profile, func, code)
      : instructionRows(profile, func, code);

  const links = [...tabs].map(
    ([name, title]) =>
      title && el("a", { href: linkTo("function", func.key, name), "aria-current": name === tab }, title),
  );
  const each = `${profile.amount(Math.round(func.own / func.calls))}${profile.isCounted ? " instr." : ""} each`;
  const figures = [
    figure("Self", percent(func.own, profile.total), profile.amount(func.own)),
    func.inclusive !== null &&
      figure("With callees", percent(func.inclusive, profile.total), profile.amount(func.inclusive)),
    figure(capitalised(profile.index.events), compact(func.calls), func.calls > 0 && each),
    profile.isCounted && figure("Blocks run", percent(...func.blocks), func.blocks.map(grouped).join(" of ")),
  ];
  const hadFocus = detail.contains(document.activeElement);
  detail.replaceChildren(
    el("header", "", el("h2", "name", func.name), func.definition && profile.lineLink(...func.definition)),
    func.blocks[1] || !profile.isCounted
      ? el("div", "figures", ...figures)
      : el("p", "empty", "This function is imported, so it has no counts."),
    el("nav", { class: "tabs", "aria-label": "This function" }, ...links.map((link) => link || null)),
  );
  const link = linkTo("function", func.key, tab);
  if (tab === "source") showCode(profile, detail, code?.called ? "source with-calls" : "source", rows, link, anchor);
  else if (tab === "instructions") showCode(profile, detail, tab, rows, link, anchor);
  else detail.append(el("div", "scroll", callList(profile, func, "Callers"), callList(profile, func, "Callees")));
  if (hadFocus) detail.querySelector("a[aria-current=true]")?.closest("a")?.focus();
}

/** @param {Profile} profile @param {Func} func @param {"Callers" | "Callees"} side */
function callList(profile, func, side) {
  const { functions, calls, contexts } = profile.index;
  const [near, far] = side === "Callers" ? [1, 0] : [0, 1];
  const edges = calls.filter((edge) => functions[edge[near]] === func).sort((a, b) => b[3] - a[3] || b[2] - a[2]);
  const rows = edges.map((edge) =>
    el(
      "div",
      "row",
      el("span", "", bar(edge[3], profile.total, undefined, "cool")),
      el("span", "", profile.cost(edge[3])),
      el("span", "", profile.isCounted && compact(edge[2])),
      profile.functionLink(functions[edge[far]]),
    ),
  );
  const titles = [
    contexts ? "Share" : "Share ≈",
    contexts ? profile.heading : "Instr. ≈",
    profile.isCounted && "Calls",
    "",
  ];
  const headings = el("div", "row headings", ...titles.map((title) => el("span", "", title)));
  const estimated =
    !contexts &&
    el("p", "faint", "The calls are exact. Their costs are estimates, unless the profile is made with --stacks.");
  return card(
    side,
    ...(rows.length ? [el("div", "calls", headings, ...rows), estimated] : [el("p", "faint", "None.")]),
  );
}
