// The overview.

const OVERVIEW_ROWS = 10;
const OPCODE_ROWS = 12;

/** The kinds of opcode. One is of the first kind whose pattern it matches. */
const OPCODE_KINDS = Object.entries({
  Calls: /call/,
  Control: /^(br|if$|return|unreachable|nop|select|drop)/,
  Memory: /load|store|^memory|^data|^table|^elem/,
  Variables: /^(local|global)\./,
  Constants: /\.const$/,
  Vector: /^(v128|.\d+x\d+)\./,
  Float: /^f(32|64)\./,
  Integer: /^i(32|64)\./,
  Other: /^/,
});

/** @param {Profile} profile */
function opcodeChart({ index: { opcodes }, total }) {
  const kindOf = (/** @type {string} */ mnemonic) => OPCODE_KINDS.findIndex(([, pattern]) => pattern.test(mnemonic));
  const colour = (/** @type {number} */ kind) => `--colour:var(--kind-${kind})`;
  const kinds = OPCODE_KINDS.map(([name], kind) => ({ name, kind, count: 0 }));
  for (const [mnemonic, count] of opcodes) kinds[kindOf(mnemonic)].count += count;
  const present = kinds.filter(({ count }) => count > 0).sort((a, b) => b.count - a.count);

  const slices = present.map(({ kind, count }) => el("i", { style: `${colour(kind)};flex:${count / total}` }));
  const legend = present.map(({ name, kind, count }) =>
    el("span", { style: colour(kind) }, `${name} ${percent(count, total)}`),
  );
  const rows = opcodes.map(([mnemonic, count]) =>
    el(
      "div",
      "opcode",
      el("code", "", mnemonic),
      el("span", "", el("i", { style: `${colour(kindOf(mnemonic))};width:${(100 * count) / opcodes[0][1]}%` })),
      el("span", "faint", grouped(count)),
      el("span", "", percent(count, total)),
    ),
  );
  const rest = rows.slice(OPCODE_ROWS);
  return card(
    "Opcode mix",
    el("div", "slices", ...slices),
    el("div", "legend", ...legend),
    el("div", "opcodes", ...rows.slice(0, OPCODE_ROWS)),
    rest.length > 0 && el("details", "", el("summary", "", `${rest.length} more`), el("div", "opcodes", ...rest)),
  );
}

/** @param {Profile} profile */
function overviewFigures(profile) {
  const { functions, files, defined, subject, events } = profile.index;
  const ran = functions.filter((func) => func.blocks[1] > 0);
  return el(
    "div",
    "card figures wide",
    figure(capitalised(subject), profile.amount(profile.total)),
    figure(capitalised(events), grouped(sum(functions.map((func) => func.calls)))),
    profile.isCounted && figure("Functions run", grouped(ran.length), `of ${grouped(defined)}`),
    tallyFigure("Lines run", totalTally(files, "lines")),
    tallyFigure("Branch ways taken", totalTally(files, "branches")),
  );
}

/** @param {Profile} profile */
function hottestFunctions(profile) {
  const hottest = profile.index.functions.slice(0, OVERVIEW_ROWS).filter((func) => func.own > 0);
  const table = sheet(hottest, costColumns(profile).slice(0, profile.index.contexts ? 2 : 1), {
    title: "Function",
    text: (func) => func.name,
    length: (func) => func.name.length,
    cell: (func) => [fitted(func.name, linkTo("function", func.key))],
  });
  return card("Hottest functions", table);
}

/** @param {Profile} profile */
function coreModules(profile) {
  const modules = profile.index.modules.map(([name, own]) => ({ name, own, withCallees: null }));
  /** @type {Column<(typeof modules)[number]>[]} */
  const columns = costColumns(profile);
  const table = sheet(modules, columns.slice(0, 1), {
    title: "Core module",
    text: ({ name }) => name,
    length: ({ name }) => name.length,
    cell: ({ name }) => [fitted(name)],
  });
  return modules.length > 0 && card("Core modules", table);
}

/** @param {Profile} profile */
function hottestLines(profile) {
  /** @param {number} others */
  const more = (others) => (others > 0 ? `and ${quantity(others, "other")}` : "");
  const table = sheet(profile.index.lines, costColumns(profile), {
    title: "Line, and its function",
    text: ({ name }) => name,
    length: ({ file, line, name, others }) => `${profile.lineName(file, line)} ${name} ${more(others)}`.trim().length,
    cell: ({ file, line, name, others }) => [
      profile.lineLink(file, line),
      fitted(name),
      others > 0 && el("span", "faint", more(others)),
    ],
  });
  const ranking = !profile.isCounted && el("p", "faint", "Ranked with the code that they call and that has no source.");
  return profile.index.lines.length > 0 && card("Hottest lines", table, ranking);
}

/** @param {Profile} profile */
function costliestCalls(profile) {
  const { functions, costliest } = profile.index;
  const calls = costliest.map(([file, line, [func, withCallees, isEstimate]]) => {
    return { file, line, func, own: 0, withCallees, isEstimate };
  });
  /** @type {Column<(typeof calls)[number]>[]} */
  const columns = costColumns(profile);
  const table = sheet(calls, columns.slice(1), {
    title: "Line, and what it calls",
    text: ({ func }) => functions[func].name,
    length: ({ file, line, func }) => profile.lineName(file, line).length + functions[func].name.length + 3,
    cell: ({ file, line, func }) => [profile.lineLink(file, line), el("span", "faint", "→"), profile.fittedLink(func)],
  });
  return calls.length > 0 && card("Costliest calls", table);
}

/** @param {Profile} profile @returns {View} */
function overview(profile) {
  const notes = profile.index.notes.map((note) => el("li", "", note));
  const element = el(
    "div",
    "overview",
    overviewFigures(profile),
    hottestFunctions(profile),
    hottestLines(profile),
    costliestCalls(profile),
    coreModules(profile),
    profile.isCounted && opcodeChart(profile),
    notes.length > 0 && card("Notes", el("ul", "", ...notes)),
  );
  return { element, show() {} };
}
