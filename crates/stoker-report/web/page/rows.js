// The rows of source and of instructions, with their figures.

const STRUCTURE = /^ *(block|loop|else|end)$/;
/** How many of a row's destinations, targets or types it has room for. */
const MAX_PILLS = 3;
/** A row names a callee only if that has one part in this many of the cost of the hottest row. */
const RAREST_CALL = 100;

/**
 * The first few of some pills, and a sign of the rest.
 * @template T
 * @param {T[]} items @param {(item: T) => Child} pill
 */
function pills(items, pill) {
  const rest = items.length - MAX_PILLS;
  return [...items.slice(0, MAX_PILLS).map(pill), rest > 0 && el("span", "pill more", `${grouped(rest)} more`)];
}

/** @param {Way} way @param {number} all */
function wayText([destination, count], all) {
  return `${count === 0 ? "never" : percent(count, all)} to ${destination}`;
}

/** @param {Way[]} ways */
function wayPills(ways) {
  const all = sum(ways.map((way) => way[1]));
  return pills(ways, (way) => bar(way[1], all, wayText(way, all), way[1] === 0 ? "pill missed" : "pill way"));
}

/** @param {Branches} branches */
function branchPills({ ways: [taken, all], exits }) {
  const isShown = exits.slice(0, MAX_PILLS).some((way) => way[1] === 0);
  const missed = `${grouped(all - taken)} of ${grouped(all)} ways never taken`;
  return [...wayPills(exits), taken < all && !isShown && el("span", "pill missed", missed)];
}

/** @param {Call[]} calls */
function costliestFirst(calls) {
  return calls.toSorted((a, b) => b[1] - a[1]);
}

/** @param {Line} line @returns {CodeRow["coverage"]} */
function coverageOf({ runs, branches }) {
  if (runs === null) return undefined;
  if (runs === 0) return "never";
  return branches && branches.ways[0] < branches.ways[1] ? "partial" : "ran";
}

/** @param {Way[]} ways @param {number} at */
function branchDetails(ways, at) {
  const all = sum(ways.map((way) => way[1]));
  const way = (/** @type {Way} */ way) =>
    el("span", way[1] === 0 ? "unmet" : "", wayText(way, all), way[1] > 0 && ` (${grouped(way[1])})`);
  const outcome = all > 0 ? ways.map(way) : [el("span", "unmet", "never reached")];
  return el("p", "", el("span", "label", `Branch ${at + 1}`), ...outcome);
}

/**
 * All that is known of a line, with every digit.
 * @param {Profile} profile @param {number} number @param {Line | undefined} line
 */
function lineDetails(profile, number, line) {
  const title = el("b", "label", `Line ${number}`);
  if (!line) return [el("p", "", title, el("span", "faint", profile.isCounted ? "has no code" : "cost nothing"))];
  const { runs, own, withCallees, isEstimate, callees, branches } = line;
  const facts = [
    runs !== null && (runs === 0 ? "never ran" : `ran ${quantity(runs, "time")}`),
    runs !== 0 && profile.hasCosts && `own ${profile.inFull(own)}`,
    withCallees > own && `${profile.withCallees.toLowerCase()} ${profile.inFull(withCallees, isEstimate)}`,
  ];
  const call = (/** @type {Call} */ [func, cost, isEstimate]) =>
    el("p", "", el("span", "label", "Calls"), profile.functionLink(func), profile.inFull(cost, isEstimate));
  return [
    el("p", "", title, ...facts.map((fact) => fact && el("span", "", fact))),
    ...(branches?.listed.map(branchDetails) ?? []),
    Boolean(branches?.unlisted) && el("p", "faint", `and ${grouped(branches?.unlisted ?? 0)} more branches`),
    ...costliestFirst(callees).map(call),
    isEstimate && el("p", "faint", `≈ ${ESTIMATE_HELP}.`),
  ];
}

/** Source lines, which have the same columns under a function as in a file. */
class SourceListing {
  /** @type {CodeRow[]} */
  rows = [];
  #profile;
  #most = { cost: 0, runs: 0, line: 0 };

  /** @param {Profile} profile @param {"source" | "source file"} kind */
  constructor(profile, kind) {
    this.#profile = profile;
    this.kind = kind;
    const titles = this.#cells(
      el("span", { title: OWN_HELP }, "Own"),
      el("span", { title: WITH_CALLEES_HELP }, profile.withCallees),
      "Runs",
      el("span", { title: "How many of the ways of its branches were taken" }, "Ways"),
      "Line",
    );
    this.headings = el("div", "row headings", ...titles);
  }

  get style() {
    const { runs, line } = this.#most;
    return `--runs:${Math.max(grouped(runs).length, 4)}ch;--line:${Math.max(String(line).length, 4)}ch`;
  }

  /** @param {Child} own @param {Child} withCallees @param {Child} runs @param {Child} ways @param {Child} line */
  #cells(own, withCallees, runs, ways, line) {
    const { isCounted, hasCosts } = this.#profile;
    return [
      hasCosts && el("span", "own", own),
      hasCosts && el("span", "with-callees", withCallees),
      isCounted && el("span", "runs", runs),
      isCounted && this.kind === "source file" && el("span", "ways", ways),
      el("span", "line", line),
    ];
  }

  /** @param {Child[]} children */
  addCaption(...children) {
    this.rows.push({ anchor: "", heat: 0, render: () => el("div", "row caption", ...children) });
  }

  /** @param {number} number @param {string} text @param {Line | undefined} line @param {string} anchor @param {string} [alias] */
  addLine(number, text, line, anchor, alias) {
    const most = this.#most;
    most.cost = Math.max(most.cost, line?.withCallees ?? 0);
    most.runs = Math.max(most.runs, line?.runs ?? 0);
    most.line = Math.max(most.line, number);
    // In a file, the costliest line with its callees would nearly always be one of `main`.
    const isByOwn = this.kind === "source file" && this.#profile.isCounted;
    this.rows.push({
      anchor,
      alias,
      heat: (isByOwn ? line?.own : line?.withCallees) ?? 0,
      coverage: line && coverageOf(line),
      render: () => this.#render(number, text, line),
      details: () => lineDetails(this.#profile, number, line),
    });
  }

  /** @param {number} number @param {string} text @param {Line | undefined} line */
  #render(number, text, line) {
    const [profile, full] = [this.#profile, this.#most.cost];
    const { own = 0, withCallees = 0, isEstimate = false, callees = [], runs = null, branches } = line ?? {};
    const cells = this.#cells(
      own > 0 && profile.cost(own, "hot", false, full),
      withCallees > 0 && profile.cost(withCallees, "cool", isEstimate, full),
      runs !== null && grouped(runs),
      branches?.ways.join("/"),
      String(number),
    );
    const costly = costliestFirst(callees).filter(([, cost]) => cost >= full / RAREST_CALL);
    const calls = pills(costly, ([func, cost, isEstimate]) => {
      const text = el("span", "", `${profile.share(cost, isEstimate)} in `, profile.functionLink(func));
      return bar(cost, full, text, "pill cool");
    });
    const remarks = [...(branches && runs ? branchPills(branches) : []), ...calls];
    return el("div", "row", ...cells, el("code", "", ...highlighted(text), ...remarks));
  }
}

/** @param {Profile} profile @param {FunctionChunk} code */
function hasSource(profile, code) {
  return code.excerpts.some(({ file }) => file !== null && profile.index.files[file].source);
}

/** @param {Profile} profile @param {FunctionChunk} code @returns {Promise<Listing>} */
async function excerptListing(profile, code) {
  const listing = new SourceListing(profile, "source");
  const anyHasSource = hasSource(profile, code);
  /** @type {Map<number, string[]>} */
  const texts = new Map();
  for (const [place, { name, file, inlined, shown, lines }] of code.excerpts.entries()) {
    // The line of an inlined call has its cost already, and without source its own lines add little.
    if (file === null || (inlined && anyHasSource && !profile.index.files[file].source)) continue;
    const text = texts.get(file) ?? (await profile.text(profile.index.files[file])).text;
    texts.set(file, text);
    const figures = new Map(lines.map((line) => [line.line, line]));
    listing.addCaption(
      profile.lineLink(file, shown[0]),
      inlined && el("span", { class: "name", title: printable(name) }, `inlined: ${shortened(name, 80)}`),
      !text.length && el("span", "", "(no source)"),
    );
    for (const line of text.length ? shown : figures.keys()) {
      const anchor = place ? `${place}-${line}` : `${line}`;
      listing.addLine(line, text[line - 1] ?? "", figures.get(line), anchor, `${file}:${line}`);
    }
  }
  if (code.unlocated) listing.addCaption(`${profile.inFull(code.unlocated)} has no line`);
  return listing;
}

/** @param {Profile} profile @param {SourceFile} file @returns {Promise<Listing>} */
async function fileListing(profile, file) {
  const listing = new SourceListing(profile, "source file");
  const { text, lines } = await profile.text(file);
  const figures = new Map(lines.map((line) => [line.line, line]));
  if (file.chunk === null) listing.addCaption("To keep the page small, this file's lines are left out.");
  else if (!file.source) listing.addCaption("The source is not at hand. The notes on the overview say why.");
  for (const line of text.length ? text.map((_, at) => at + 1) : figures.keys()) {
    listing.addLine(line, text[line - 1] ?? "", figures.get(line), `${line}`);
  }
  return listing;
}

/** @param {Profile} profile @param {FunctionChunk} code @returns {Listing} */
function instructionListing(profile, code) {
  const [counts, choices, calls] = [new Map(code.counts), new Map(code.choices), new Map(code.calls)];
  const [casts, costs] = [new Map(code.casts), new Map(code.costs)];
  const places = new Map(code.locations.map(([row, file, line]) => [row, { file, line }]));
  const lines = code.text.split("\n");

  /** @template T @param {[T, number][]} counts @param {(item: T) => Child} name */
  const shares = (counts, name) => {
    const all = sum(counts.map(([, count]) => count));
    const pill = (/** @type {[T, number]} */ [item, count]) =>
      bar(count, all, el("span", "", name(item), ` ${percent(count, all)} (${grouped(count)})`), "pill way");
    const busiest = counts.toSorted((a, b) => b[1] - a[1]);
    return pills(busiest, pill);
  };
  /** @param {number} row */
  const text = (row) => {
    const targets = calls.get(row) ?? [];
    const direct = targets.length > 0 && /^ *(return_)?call /.exec(lines[row]);
    if (direct) return [direct[0], profile.functionLink(targets[0][0], 80)];
    const ways = choices.get(row) ?? [];
    return [
      lines[row],
      ...wayPills(ways),
      ...shares(targets, (func) => profile.functionLink(func)),
      ...shares(casts.get(row) ?? [], (type) => type),
    ];
  };

  let [offset, running] = [0, 0];
  const rows = code.gaps.map((gap, row) => {
    offset += gap;
    running = counts.get(row) ?? running;
    const [anchor, isStructure] = [`0x${offset.toString(16)}`, STRUCTURE.test(lines[row])];
    const count = isStructure ? 0 : running;
    const called = costs.get(row) ?? [];
    const cost = sum(called.map((call) => call[1]));
    const render = () => {
      const [place, isEstimate] = [places.get(row), called.some((call) => call[2])];
      const remarks = [
        cost > 0 && bar(cost, profile.total, `costs ${profile.inFull(cost, isEstimate)}`, "pill cool"),
        place && el("span", "place", profile.lineLink(place.file, place.line)),
      ];
      return el(
        "div",
        count || cost ? "row" : "row faint",
        el("span", "runs", (profile.isCounted ? !isStructure : count > 0) && profile.amount(count)),
        el("span", "line", anchor),
        el("code", "", ...text(row), ...remarks),
      );
    };
    return { anchor, heat: count + (profile.isCounted ? 0 : cost), render };
  });
  const titles = [el("span", "runs", profile.isCounted ? "Runs" : "Own"), el("span", "line", "Offset")];
  const widest = profile.isCounted ? Math.max(grouped(greatest([...counts.values()])).length, 4) : 8;
  const style = `--runs:${widest}ch;--line:${Math.max(rows.at(-1)?.anchor.length ?? 0, 6)}ch`;
  return { kind: "instructions", headings: el("div", "row headings", ...titles), rows, style };
}
