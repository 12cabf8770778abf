// Making elements, and writing numbers. Text only ever becomes a text node, so none can be markup.

/** Characters that reorder the text around them, or hide in it. */
const UNPRINTABLE = /(?!\t)[\p{Cc}\u061c\u200b-\u200f\u2028-\u202e\u2060-\u206f\ufeff]/gu;

/** @param {string} text */
function printable(text) {
  return text.replace(UNPRINTABLE, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string | number | boolean>} attributes A string is the class.
 * @param {Child[]} children
 */
function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (value !== "") element.setAttribute(name, String(value));
  }
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? printable(child) : child);
  }
  return element;
}

const GROUPED = new Intl.NumberFormat("en");

/** @param {number} count */
function grouped(count) {
  return GROUPED.format(count);
}

/** @param {number} count @param {string} noun */
function quantity(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number[]} numbers */
function sum(numbers) {
  return numbers.reduce((sum, number) => sum + number, 0);
}

/** @param {number[]} numbers */
function greatest(numbers) {
  return numbers.reduce((most, number) => Math.max(most, number), 0);
}

/**
 * At least three digits, in the largest of some units of which each is `step` times the last.
 * @param {number} amount @param {number} step @param {string[]} units
 */
function scaled(amount, step, units) {
  let [value, unit] = [amount, 0];
  while (Math.round(value) >= step && unit + 1 < units.length) [value, unit] = [value / step, unit + 1];
  return `${value.toFixed(unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

/** @param {string} word */
function capitalised(word) {
  return word.charAt(0).toUpperCase() + word.slice(1);
}

/** @param {number} part @param {number} whole */
function percent(part, whole) {
  const share = (100 * part) / Math.max(whole, 1);
  if (share > 0 && share < 0.05) return "<0.1%";
  return share < 100 && share >= 99.95 ? ">99.9%" : `${share.toFixed(1)}%`;
}

/**
 * Text over a bar that fills `part` of `whole`.
 * @param {number} part @param {number} whole @param {Child} text
 */
function bar(part, whole, text = percent(part, whole), kind = "hot") {
  return el("span", { class: `bar ${kind}`, style: `--fill:${(100 * part) / Math.max(whole, 1)}%` }, text);
}

/** @param {string} title @param {Child[]} children */
function card(title, ...children) {
  return el("section", "card", el("h2", "", title), ...children);
}

/** @param {string} label @param {Child} value @param {Child} [detail] */
function figure(label, value, detail) {
  return el("div", "figure", el("span", "faint", label), el("b", "", value), el("span", "faint", detail));
}

/**
 * It is rounded down, as in text, so that it never reads as more than a threshold that it missed.
 * @param {Tally} tally
 */
function coveredShare([ran, all]) {
  return `${(Math.floor((1000 * ran) / all) / 10).toFixed(1)}%`;
}

/** @param {string} label @param {Tally} tally */
function tallyFigure(label, [ran, all]) {
  return all > 0 && figure(label, coveredShare([ran, all]), `${grouped(ran)} of ${grouped(all)}`);
}

/**
 * A button that a key presses too, while it is in sight.
 * @param {string} label @param {string} key As a keyboard event has it. @param {() => void} act
 */
function keyButton(label, key, act) {
  const legend = el("kbd", "", key === "Escape" ? "Esc" : key);
  const button = el("button", { class: "key", "aria-keyshortcuts": key }, label, legend);
  button.addEventListener("click", act);
  return button;
}

/** @param {string} label */
function searchBox(label) {
  return el("input", { type: "search", placeholder: `${label}  ( / )`, "aria-label": label, spellcheck: false });
}

/**
 * Whether some text has every word of a query, in any case.
 * @param {string} query
 * @returns {(text: string) => boolean}
 */
function matcher(query) {
  const words = query.toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}
