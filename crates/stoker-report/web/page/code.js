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

/**
 * @param {number} number @param {string} text @param {Line | undefined} counts
 * @param {number} whole What its share is of.
 * @param {string} anchor
 * @returns {CodeRow}
 */
function sourceRow(number, text, counts, whole, anchor) {
  const [, executions, instructions, choices] = counts ?? [number, 0, 0, []];
  const render = () =>
    el(
      "div",
      counts && executions === 0 ? "row never" : "row",
      el("span", "", instructions > 0 && percent(instructions, whole)),
      el("span", "", instructions > 0 && compact(instructions)),
      el("span", "", counts && compact(executions)),
      el("span", "faint", String(number)),
      el("code", "", ...highlighted(text), ...choices.map(branchShares)),
    );
  return { anchor, heat: instructions, render };
}

/** @param {Child[]} children @returns {CodeRow} */
function captionRow(...children) {
  return { anchor: "", heat: 0, render: () => el("div", "row caption", el("span", "", ...children)) };
}

/** @param {Profile} profile @param {Func} func @param {FunctionChunk} code */
async function excerptRows(profile, func, code) {
  const rows = [];
  for (const [place, { name, file, inlined, shown, lines }] of code.excerpts.entries()) {
    if (file === null) continue;
    const { text } = await profile.text(profile.index.files[file]);
    const counts = new Map(lines.map((line) => [line[0], line]));
    rows.push(
      captionRow(profile.lineLink(file, shown[0]), inlined && ` inlined: ${name}`, !text.length && " (no source)"),
    );
    for (const line of shown) {
      rows.push(
        sourceRow(line, text[line - 1] ?? "", counts.get(line), func.own, place ? `${place}-${line}` : `${line}`),
      );
    }
  }
  if (code.unlocated) rows.push(captionRow(`${percent(code.unlocated, func.own)} of the instructions have no line`));
  return rows;
}

/** @param {Profile} profile @param {FunctionChunk} code @returns {CodeRow[]} */
function instructionRows(profile, code) {
  const [counts, choices, calls] = [new Map(code.counts), new Map(code.choices), new Map(code.calls)];
  const casts = new Map(code.casts);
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
        el("span", "", !isStructure && grouped(count)),
        el("span", "faint", anchor),
        el("code", "", ...text, place && el("span", "place", profile.lineLink(place.file, place.line))),
      );
    };
    return { anchor, heat: count, render };
  });
}

/**
 * Fills `parent` with rows, and goes to the one with an anchor, or else to the hottest.
 * @param {HTMLElement} parent @param {"source" | "instructions"} kind @param {CodeRow[]} rows
 * @param {string} link What a link to a row begins with.
 * @param {string | undefined} anchor
 */
function showCode(parent, kind, rows, link, anchor) {
  const hottest = rows.reduce((most, row) => Math.max(most, row.heat), 1);
  /** @param {CodeRow} row */
  const render = (row) => {
    const element = row.render();
    element.style.setProperty("--heat", String(Math.sqrt(row.heat / hottest)));
    return element;
  };
  const list = new List(kind, render, (row) => row.anchor && history.replaceState(null, "", `${link}/${row.anchor}`));
  const titles = kind === "source" ? ["Share", "Instr.", "Runs", "Line", ""] : ["Runs", "Offset", ""];
  const headings = el("div", "row headings", ...titles.map((title) => el("span", "", title)));
  parent.append(el("div", `code ${kind}`, headings, list.element));
  list.setItems(rows);
  list.moveTo(
    rows.findIndex((row) => (anchor ? row.anchor === anchor : row.heat === hottest)),
    true,
  );
}
