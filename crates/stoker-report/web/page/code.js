// Source and instructions, with their counts and heat.

/**
 * @typedef {object} CodeRow
 * @property {string} anchor What a link to it ends with.
 * @property {number} heat Its cost, by which it is coloured.
 * @property {() => HTMLElement} render
 */

/** Comments, strings, numbers and keywords, as C, C++ and Rust have them, so far as one line can tell. */
const TOKENS =
  /(\/\/.*|\/\*.*?(?:\*\/|$)|^\s*\*(?:\s.*|\/|$))|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])')|(\b\d[\w.]*)|(^\s*#\s*\w+|\b(?:break|case|class|const|continue|default|do|else|enum|fn|for|goto|if|impl|inline|let|loop|match|mut|pub|return|static|struct|switch|template|typedef|while)\b)/g;
const TOKEN_KINDS = ["", "comment", "string", "number", "keyword"];
const STRUCTURE = /^ *(block|loop|else|end)$/;
const MAX_LINE_LENGTH = 500;
/** How many targets of a call, or types at a cast, a row has room for. */
const MAX_SHARES = 4;
/** After a line's costliest callee, one is named only if it has one instruction in this many. */
const RAREST_CALL = 100;

/**
 * The headings of each kind of list.
 * @param {Profile} profile
 */
function codeTitles({ heading, isCounted }) {
  const own = isCounted ? [heading, "Runs"] : [heading];
  return {
    source: ["Share", ...own, "Line", ""],
    "source with-calls": ["Share", "With calls", ...own, "Line", ""],
    instructions: [isCounted ? "Runs" : heading, "Offset", ""],
  };
}

/** @param {string} line */
function highlighted(line) {
  const text = line.slice(0, MAX_LINE_LENGTH);
  /** @type {Child[]} */
  const parts = [];
  let done = 0;
  for (const token of text.matchAll(TOKENS)) {
    const kind = TOKEN_KINDS[token.findLastIndex((group) => group !== undefined)];
    parts.push(text.slice(done, token.index), el("span", kind, token[0]));
    done = token.index + token[0].length;
  }
  return [...parts, text.slice(done)];
}

/** @param {Ways} ways */
function branchShares(ways) {
  const all = ways.reduce((sum, count) => sum + count, 0);
  const busiest = ways.indexOf(ways.reduce((most, count) => Math.max(most, count)));
  const [count, label] = ways.length === 2 ? [ways[0], "taken"] : [ways[busiest], `arm ${busiest} of ${ways.length}:`];
  const pill = bar(count, all, `${label} ${percent(count, all)}`, "pill");
  pill.title =
    ways.length === 2 ? `taken ${grouped(ways[0])}, not taken ${grouped(ways[1])}` : ways.map(grouped).join(" · ");
  return pill;
}

/** @param {[string, number][]} types */
function typeShares(types) {
  const all = types.reduce((sum, [, count]) => sum + count, 0);
  const title = types.map(([name, count]) => `${name} ${grouped(count)}`).join(" · ");
  return types
    .slice(0, MAX_SHARES)
    .map(([name, count]) => Object.assign(bar(count, all, `${name} ${percent(count, all)}`, "pill"), { title }));
}

/** @param {Call[]} calls */
function costOf(calls) {
  return calls.reduce((sum, [, cost]) => sum + cost, 0);
}

/**
 * A cost, with a mark if any of the calls in it is an estimate.
 * @param {Profile} profile @param {number} cost @param {Call[]} calls
 */
function callCost(profile, cost, calls) {
  const title = "An estimate: the callee's cost is shared among the places that call it, by their numbers of calls";
  return el("span", "", calls.some(([, , isEstimate]) => isEstimate) && el("span", { title }, "≈"), profile.cost(cost));
}

/**
 * A link to each of the costliest callees.
 * @param {Profile} profile @param {Call[]} calls @param {number} whole
 */
function callShares(profile, calls, whole) {
  const costliest = calls.toSorted((a, b) => b[1] - a[1]).slice(0, MAX_SHARES);
  return costliest
    .filter(([, cost], place) => place === 0 || cost >= whole / RAREST_CALL)
    .map((call) => {
      const [func, cost] = call;
      const link = profile.functionLink(profile.index.functions[func]);
      return bar(
        cost,
        whole,
        el("span", "", callCost(profile, cost, [call]), ` (${percent(cost, whole)}) in `, link),
        "pill",
      );
    });
}

/**
 * @typedef {object} Scale
 * @property {number} whole What shares are of.
 * @property {boolean} withCalls Whether a line's cost includes that of its calls. In a whole file it cannot, since a closure
 * may be on the line that calls it.
 */

/**
 * @param {Profile} profile @param {number} number @param {string} text @param {Line | undefined} counts
 * @param {Scale} scale @param {string} anchor
 * @returns {CodeRow}
 */
function sourceRow(profile, number, text, counts, { whole, withCalls }, anchor) {
  const [, executions, instructions, choices, calls] = counts ?? [number, 0, 0, [], []];
  const cost = instructions + (withCalls ? costOf(calls) : 0);
  const render = () =>
    el(
      "div",
      profile.isCounted && counts && executions === 0 ? "row never" : "row",
      el("span", "", cost > 0 && percent(cost, whole)),
      withCalls && el("span", "", cost > 0 && callCost(profile, cost, calls)),
      el("span", "", instructions > 0 && profile.cost(instructions)),
      profile.isCounted && el("span", "", counts && compact(executions)),
      el("span", "faint", String(number)),
      el("code", "", ...highlighted(text), ...callShares(profile, calls, whole), ...choices.map(branchShares)),
    );
  return { anchor, heat: cost, render };
}

/** @param {Child[]} children @returns {CodeRow} */
function captionRow(...children) {
  return { anchor: "", heat: 0, render: () => el("div", "row caption", el("span", "", ...children)) };
}

/** @param {Profile} profile @param {FunctionChunk} code */
function hasSource(profile, code) {
  return code.excerpts.some(({ file }) => file !== null && profile.index.files[file].source);
}

/** @param {Profile} profile @param {Func} func @param {FunctionChunk} code */
async function excerptRows(profile, func, code) {
  const scale = { whole: func.own + code.called, withCalls: code.called > 0 };
  const anyHasSource = hasSource(profile, code);
  const rows = [];
  for (const [place, { name, file, inlined, shown, lines }] of code.excerpts.entries()) {
    // The line of an inlined call has its cost already, and without source its own lines add little.
    if (file === null || (inlined && anyHasSource && !profile.index.files[file].source)) continue;
    const { text } = await profile.text(profile.index.files[file]);
    const counts = new Map(lines.map((line) => [line[0], line]));
    rows.push(
      captionRow(profile.lineLink(file, shown[0]), inlined && ` inlined: ${name}`, !text.length && " (no source)"),
    );
    for (const line of text.length ? shown : counts.keys()) {
      const anchor = place ? `${place}-${line}` : `${line}`;
      rows.push(sourceRow(profile, line, text[line - 1] ?? "", counts.get(line), scale, anchor));
    }
  }
  if (code.unlocated) rows.push(captionRow(`${percent(code.unlocated, scale.whole)} of the cost has no line`));
  return rows;
}

/** @param {Profile} profile @param {Func} func @param {FunctionChunk} code @returns {CodeRow[]} */
function instructionRows(profile, func, code) {
  const [counts, choices, calls] = [new Map(code.counts), new Map(code.choices), new Map(code.calls)];
  const [casts, costs] = [new Map(code.casts), new Map(code.costs)];
  const places = new Map(code.locations.map(([row, file, line]) => [row, { file, line }]));
  const lines = code.text.split("\n");
  let [offset, running] = [0, 0];

  /** @param {[number, number][]} targets */
  const targetLinks = (targets) => {
    const all = targets.reduce((sum, [, count]) => sum + count, 0);
    const busiest = targets.toSorted((a, b) => b[1] - a[1]).slice(0, MAX_SHARES);
    return busiest.flatMap(([func, count]) => [
      "  ",
      profile.functionLink(profile.index.functions[func]),
      ` ${percent(count, all)}`,
    ]);
  };
  /** @param {Call[]} calls */
  const costShare = (calls) => {
    const [cost, whole] = [costOf(calls), func.own + code.called];
    const text = el("span", "", "costs ", callCost(profile, cost, calls), ` (${percent(cost, whole)})`);
    return cost > 0 && bar(cost, whole, text, "pill");
  };
  return code.gaps.map((gap, row) => {
    offset += gap;
    running = counts.get(row) ?? running;
    const [anchor, isStructure] = [`0x${offset.toString(16)}`, STRUCTURE.test(lines[row])];
    const count = isStructure ? 0 : running;
    const render = () => {
      const [ways, targets, place] = [choices.get(row), calls.get(row), places.get(row)];
      const direct = targets && /^ *(return_)?call /.exec(lines[row]);
      const text = direct
        ? [direct[0], profile.functionLink(profile.index.functions[targets[0][0]])]
        : [lines[row], ways && branchShares(ways), ...targetLinks(targets ?? []), ...typeShares(casts.get(row) ?? [])];
      return el(
        "div",
        count ? "row" : "row faint",
        el("span", "", (profile.isCounted ? !isStructure : count > 0) && profile.amount(count)),
        el("span", "faint", anchor),
        el(
          "code",
          "",
          ...text,
          costShare(costs.get(row) ?? []),
          place && el("span", "place", profile.lineLink(place.file, place.line)),
        ),
      );
    };
    return { anchor, heat: count + (profile.isCounted ? 0 : costOf(costs.get(row) ?? [])), render };
  });
}

/**
 * Fills `parent` with rows, and goes to the one with an anchor, or else to the hottest.
 * @param {Profile} profile @param {HTMLElement} parent
 * @param {keyof ReturnType<typeof codeTitles>} kind @param {CodeRow[]} rows
 * @param {string} link What a link to a row begins with.
 * @param {string | undefined} anchor
 */
function showCode(profile, parent, kind, rows, link, anchor) {
  const hottest = rows.reduce((most, row) => Math.max(most, row.heat), 1);
  /** @param {CodeRow} row */
  const render = (row) => {
    const element = row.render();
    element.style.setProperty("--heat", String(Math.sqrt(row.heat / hottest)));
    return element;
  };
  const [label] = kind.split(" ");
  const list = new List(label, render, (row) => row.anchor && history.replaceState(null, "", `${link}/${row.anchor}`));
  const headings = el("div", "row headings", ...codeTitles(profile)[kind].map((title) => el("span", "", title)));
  parent.append(el("div", `code ${kind}`, headings, list.element));
  list.setItems(rows);
  list.moveTo(
    rows.findIndex((row) => (anchor ? row.anchor === anchor : row.heat === hottest)),
    true,
  );
}
