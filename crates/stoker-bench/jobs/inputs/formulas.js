// Everyday JavaScript: writes formulas, parses them into closures, and ranks them by their values.
let seed = 11;
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
const write = (depth) =>
  depth === 0 ? ["x", "y", String(below(90))][below(3)] : `(${write(depth - 1)} ${"+-*"[below(3)]} ${write(below(depth))})`;

const operators = new Map([["+", (a, b) => a + b], ["-", (a, b) => a - b], ["*", (a, b) => (a * b) % 1009]]);

class Parser {
  constructor(text) {
    this.tokens = text.match(/\d+|[^\s)]/g).reverse();
  }

  formula() {
    const token = this.tokens.pop();
    if (token === "(") {
      const [left, operator, right] = [this.formula(), operators.get(this.tokens.pop()), this.formula()];
      return (scope) => operator(left(scope), right(scope));
    }
    const number = Number(token);
    return Number.isNaN(number) ? (scope) => scope[token] : () => number;
  }
}

for (let sheet = 0; sheet < 60; sheet++) {
  const cells = Array.from({ length: 200 }, (_, index) => {
    const text = write(6);
    const formula = new Parser(text).formula();
    let total = 0;
    for (let x = 0; x < 40; x++) total += formula({ x, y: sheet });
    return { index, total, size: text.length };
  });
  const ranked = JSON.parse(JSON.stringify(cells)).sort((a, b) => b.total - a.total || a.index - b.index);
  console.log(ranked.slice(0, 3).map(({ index, total, size }) => `${index}:${total}:${size}`).join(" "));
}
