// Fitting a function's name to its room. The rules are those of `src/printable.rs`, and `tests/names.json` tests both.

/** A function's name loses its module's, if that would leave it fewer characters than this. */
const MIN_WIDTH_BESIDE_MODULE = 24;

/** The width of a character of a name, in pixels. */
const CHARACTER_WIDTH = (() => {
  const sample = document.body.appendChild(el("code", { style: "position:absolute" }, "0".repeat(100)));
  const { width } = sample.getBoundingClientRect();
  sample.remove();
  return width / 100 || 7.25;
})();

/** @param {string} text */
function characters(text) {
  return [...text].length;
}

/**
 * Replaces whatever is in more than `kept` pairs of brackets by an ellipsis, if all the brackets close.
 * @param {string} name @param {number} kept
 */
function collapsed(name, kept) {
  const result = [];
  let depth = 0;
  for (let at = 0; at < name.length; at++) {
    const follows = (/** @type {string} */ text) => name.endsWith(text, at);
    const opens =
      name[at] === "(" ? !follows(".") : name[at] === "<" && at > 0 && !follows("operator") && !follows("operator<");
    const closes = name[at] === ")" || (name[at] === ">" && !follows("-"));
    if (closes && depth > 0) depth--;
    if (depth <= kept) result.push(name[at]);
    else if (result.at(-1) !== "…") result.push("…");
    if (opens) depth++;
  }
  return depth === 0 ? result.join("") : name;
}

/**
 * Drops the type that the name of a C++ function template begins with, unless the name fits.
 * @param {string} name @param {number} width
 */
function withoutResult(name, width) {
  if (characters(name) <= width || !name.includes("<…>(")) return name;
  const scopes = name.split("<…>(")[0].split("operator")[0];
  return name.slice(scopes.lastIndexOf(" ") + 1);
}

/**
 * Drops scopes such as `std::` from the left, until the name fits. The function's nearest stays, as does a closure's.
 * @param {string} name @param {number} width
 */
function withoutOuterScopes(name, width) {
  const parts = name.split("::");
  let [kept, excess] = ["", characters(name) - width];
  for (const [at, part] of parts.entries()) {
    const before = part.replace(/\b\w+$/, "");
    const isOuter = at + 2 < parts.length && !parts[at + 1].startsWith("{");
    if (excess <= 0 || !isOuter || before === part) {
      kept += at + 1 < parts.length ? `${part}::` : part;
      continue;
    }
    const mark = (kept + before).endsWith("…") ? "" : "…";
    kept += before + mark;
    excess -= part.length - before.length + "::".length - mark.length;
  }
  return kept;
}

/**
 * A name in at most `width` characters. What says least goes first, and the function's own name last.
 * @param {string} long @param {number} width
 */
function shortened(long, width) {
  const name = printable(long);
  const [, own, module] = /^(.*)( \[[^ ]*\])$/s.exec(name) ?? [];
  if (characters(name) <= width || !module) return shortenedAlone(name, width);
  const room = width - characters(module);
  return room >= MIN_WIDTH_BESIDE_MODULE ? shortenedAlone(own, room) + module : shortenedAlone(own, width);
}

/**
 * The same for one that is printable, and is not followed by its module's.
 * @param {string} long @param {number} width
 */
function shortenedAlone(long, width) {
  const fits = (/** @type {string} */ name) => characters(name) <= width;
  if (fits(long)) return long;
  const whole = long.replace(/\[abi:[^\]]*\]/g, "");
  for (const depth of [Infinity, 2, 1]) {
    const name = collapsed(whole, depth);
    if (fits(name)) return name;
  }
  const scoped = withoutOuterScopes(withoutResult(collapsed(whole, 0), width), width);
  if (fits(scoped)) return scoped;
  const name = scoped.replace(/\(…\)[a-z &]*$/, "");
  if (fits(name)) return name;
  const [own, kept] = [[...(name.split(/[:./]/).at(-1) ?? "")], Math.max(width - 1, 0)];
  if (own.length < width) return `…${[...name].slice(characters(name) - kept).join("")}`;
  if (own.length === width) return own.join("");
  return [...own.slice(0, Math.floor(kept / 2)), "…", ...own.slice(own.length - Math.ceil(kept / 2))].join("");
}

/** @type {WeakMap<Element, string>} */
const FITTED_NAMES = new WeakMap();
const FITTER = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries.filter((entry) => entry.contentRect.width > 0)) {
    target.textContent = shortened(FITTED_NAMES.get(target) ?? "", Math.floor(contentRect.width / CHARACTER_WIDTH));
  }
});

/**
 * A name that takes the rest of its row, and is shortened to fit it.
 * @param {string} name @param {string} [href]
 */
function fitted(name, href = "") {
  const element = el(href ? "a" : "span", { class: "name fitted", href, title: printable(name) }, name);
  FITTED_NAMES.set(element, name);
  FITTER.observe(element);
  return element;
}
