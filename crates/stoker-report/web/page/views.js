// The overview, and coverage by file.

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
      { class: "opcode", title: grouped(count) },
      el("code", "", mnemonic),
      el("span", "", el("i", { style: `${colour(kindOf(mnemonic))};width:${(100 * count) / opcodes[0][1]}%` })),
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

/** @param {Profile} profile @returns {View} */
function overview(profile) {
  const { functions, files, lines, costliest, notes, defined, subject, events } = profile.index;
  // The rest are libraries, whose coverage would drown that of the program.
  const ours = files.filter((file) => file.source);
  /** @param {number} cost @param {Child[]} links */
  const row = (cost, ...links) =>
    el(
      "div",
      "row",
      el("span", "", bar(cost, profile.total)),
      el("span", "", profile.cost(cost)),
      el("span", "", ...links),
    );
  /** @param {"lines" | "branches"} kind @param {string} label */
  const covered = (kind, label) => {
    const [ran, all] = [0, 1].map((side) => ours.reduce((sum, file) => sum + file[kind][side], 0));
    return all > 0 && figure(label, percent(ran, all), `${grouped(ran)} of ${grouped(all)}`);
  };

  const ran = functions.filter((func) => func.blocks[1] > 0);
  const figures = [
    figure(capitalised(subject), profile.cost(profile.total), profile.isCounted && grouped(profile.total)),
    figure(capitalised(events), compact(functions.reduce((sum, func) => sum + func.calls, 0))),
    profile.isCounted && figure("Functions run", grouped(ran.length), `of ${grouped(defined)}`),
    covered("lines", "Lines run"),
    covered("branches", "Branches taken"),
  ];
  const hottest = functions.slice(0, OVERVIEW_ROWS).filter((func) => func.own > 0);
  const hotLines = lines.map(([func, file, line, cost]) =>
    row(cost, profile.lineLink(file, line), el("span", "faint", ` ${func}`)),
  );
  const calls = costliest.map(([file, line, [func, cost, isEstimate]]) =>
    row(cost, isEstimate && "≈ ", profile.lineLink(file, line), " calls ", profile.functionLink(functions[func])),
  );
  const element = el(
    "div",
    "overview scroll",
    el("div", "card figures wide", ...figures),
    card("Hottest functions", ...hottest.map((func) => row(func.own, profile.functionLink(func)))),
    hotLines.length > 0 && card("Hottest lines", ...hotLines),
    calls.length > 0 && card("Costliest calls", ...calls),
    profile.isCounted && opcodeChart(profile),
    notes.length > 0 && card("Notes", el("ul", "", ...notes.map((note) => el("li", "", note)))),
  );
  return { element, show() {} };
}

/** @param {Profile} profile @returns {View} */
function coverageView(profile) {
  const { files } = profile.index;
  if (files.length === 0) {
    return {
      element: el("p", "panel empty", "This tab needs the module, with DWARF. Compile it with -g."),
      show() {},
    };
  }
  /** @param {string} title @param {"lines" | "branches" | "functions"} kind @returns {Column<SourceFile>} */
  const tally = (title, kind) => ({
    title,
    width: "4.5rem",
    value: (file) => file[kind][0] / Math.max(file[kind][1], 1),
    cell: (file) => coverageBar(file[kind]),
  });
  /** @param {SourceFile} file */
  const path = ({ path, source }) => {
    const name = path.lastIndexOf("/") + 1;
    return el(
      "span",
      { class: source ? "name" : "name faint", title: printable(path) },
      path.slice(name),
      el("span", "faint", ` ${path.slice(0, name)}`),
    );
  };
  /** @type {Column<SourceFile>[]} */
  const columns = [
    { title: "Self", width: "4.6rem", value: (file) => file.own, cell: (file) => bar(file.own, profile.total) },
    ...(profile.isCounted
      ? [tally("Lines", "lines"), tally("Branches", "branches"), tally("Functions", "functions")]
      : []),
    { title: "File", width: "minmax(0,1fr)", value: (file) => file.path, cell: path },
  ];
  const table = new Table("files", files, columns, (file) => (location.hash = linkTo("file", file.path)));
  const detail = el("section", "panel detail");

  return {
    element: el("div", "split", table.element, detail),
    async show(_, path, anchor) {
      const file =
        path === undefined ? (files.find((file) => file.source) ?? files[0]) : files.find((file) => file.path === path);
      if (!file) return detail.replaceChildren(el("p", "empty", "There is no such file."));
      table.select(file);
      const { text, lines } = await profile.text(file);
      const counts = new Map(lines.map((line) => [line[0], line]));
      const numbers = text.length ? text.map((_, at) => at + 1) : [...counts.keys()];
      const scale = { whole: profile.total, withCalls: false };
      const rows = numbers.map((line) =>
        sourceRow(profile, line, text[line - 1] ?? "", counts.get(line), scale, `${line}`),
      );
      const what = profile.isCounted
        ? `${file.lines.map(grouped).join(" of ")} lines ran`
        : `${profile.amount(file.own)} ${profile.index.subject}, with that of the library code that it calls`;
      const summary = `${what}${file.source ? "" : "; the source was not found"}`;
      detail.replaceChildren(el("header", "", el("h2", "name", file.path), el("span", "faint", summary)));
      showCode(profile, detail, "source", rows, linkTo("file", file.path), anchor);
    },
  };
}
