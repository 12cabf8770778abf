// Colouring a line of source.

/** Comments, strings, numbers and keywords, as C and its like have them, so far as one line can tell. */
const TOKENS =
  /(\/\/.*|\/\*.*?(?:\*\/|$)|^\s*\*(?:\s.*|\/|$))|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])')|(\b\d[\w.]*)|(^\s*#\s*\w+|\b(?:break|case|class|const|continue|default|defer|do|else|enum|fn|for|func|function|go|goto|if|impl|inline|let|loop|match|mut|pub|range|return|select|static|struct|switch|template|typedef|var|while)\b)/g;
const TOKEN_KINDS = ["", "comment", "string", "number", "keyword"];
const MAX_LINE_LENGTH = 500;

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
