// The profile's data, and links to its parts.

const PARSED = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

/** @param {string} packed */
async function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw"))).json();
}

/** @param {string} id */
function embedded(id) {
  return document.getElementById(id)?.textContent ?? "";
}

/** @param {(string | number)[]} parts */
function linkTo(...parts) {
  return `#/${parts.map(encodeURIComponent).join("/")}`;
}

/** How many characters a name gets among other text. */
const INLINE_NAME_WIDTH = 40;
const ESTIMATE_HELP = "An estimate: a callee's cost is shared among the places that call it";

class Profile {
  #chunks = PARSED.then(() => embedded("chunks").split(" "));

  /** @param {Index} index */
  constructor(index) {
    this.index = index;
    this.total = index.total;
    /** Whether its costs are instructions. If not, they are time or bytes. */
    this.isCounted = index.metric === "instructions";
    /** A suite's page has only coverage. */
    this.hasCosts = index.suite === null;
    /** The heading of the cost that includes calls. Without stacks, only those that were inlined are known. */
    this.withCallees = index.contexts ? "With callees" : "With inlined";
  }

  /**
   * A cost with its unit. Instructions have all their digits, and no unit.
   * @param {number} cost
   */
  amount(cost) {
    if (this.isCounted) return grouped(cost);
    const isTime = this.index.metric === "time";
    return isTime ? scaled(cost, 1000, ["ns", "µs", "ms", "s"]) : scaled(cost, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
  }

  /**
   * Every share of a cost is of the whole run.
   * @param {number} cost
   */
  share(cost, isEstimate = false) {
    const share = percent(cost, this.total);
    return isEstimate && /^\d/.test(share) ? `≈${share}` : share;
  }

  /**
   * A cost as an amount and as a share, for a sentence.
   * @param {number} cost
   */
  inFull(cost, isEstimate = false) {
    return `${isEstimate ? "≈" : ""}${this.amount(cost)} (${this.share(cost)})`;
  }

  /**
   * A cell of a column of costs. It has both the amount and the share, and the style shows either or both.
   * @param {number} cost @param {"hot" | "cool"} colour @param {number} full The cost that would fill it.
   */
  cost(cost, colour, isEstimate = false, full = this.total) {
    const amount = el("span", "amount", isEstimate && "≈", this.amount(cost));
    const cell = bar(cost, full, amount, `cost ${colour}`);
    cell.append(el("span", "share", this.share(cost, isEstimate)));
    cell.title = isEstimate ? ESTIMATE_HELP : "";
    return cell;
  }

  /** @param {number} chunk */
  async #chunk(chunk) {
    return unpack((await this.#chunks)[chunk]);
  }

  /** @returns {Promise<Others>} */
  async others() {
    return this.#chunk(this.index.others);
  }

  /** @param {Func} func @returns {Promise<FunctionChunk | null>} */
  async code(func) {
    return func.chunk === null ? null : this.#chunk(func.chunk);
  }

  /** @param {SourceFile} file @returns {Promise<FileChunk>} */
  async text(file) {
    return file.chunk === null ? { text: [], lines: [] } : this.#chunk(file.chunk);
  }

  /**
   * A link to a function, among other text.
   * @param {number} func
   */
  functionLink(func, width = INLINE_NAME_WIDTH) {
    const { key, name } = this.index.functions[func];
    return el("a", { class: "name", href: linkTo("function", key), title: printable(name) }, shortened(name, width));
  }

  /**
   * The same, for the rest of a row.
   * @param {number} func @param {string[]} within A tab of the function's, and a row there.
   */
  fittedLink(func, ...within) {
    const { key, name } = this.index.functions[func];
    return fitted(name, linkTo("function", key, ...within));
  }

  /** @param {number} file @param {number} line */
  lineName(file, line) {
    return `${fileName(this.index.files[file].path)}:${line}`;
  }

  /** @param {number} file @param {number} line */
  lineLink(file, line) {
    const { path } = this.index.files[file];
    const attributes = { class: "name", href: linkTo("file", path, line), title: printable(path) };
    return el("a", attributes, this.lineName(file, line));
  }
}

/** @param {string} path */
function fileName(path) {
  return path.split(/[/\\]/).at(-1) ?? "";
}
