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

class Profile {
  #chunks = PARSED.then(() => embedded("chunks").split(" "));

  /** @param {Index} index */
  constructor(index) {
    this.index = index;
    this.total = index.instructions;
    /** Whether its costs are instructions. If not, they are time or bytes. */
    this.isCounted = index.metric === "instructions";
    /** The heading of a column of costs. */
    this.heading = this.isCounted ? "Instr." : index.metric === "time" ? "Time" : "Bytes";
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
   * A cost in a few characters, with all its digits on hover.
   * @param {number} cost
   */
  cost(cost) {
    return this.isCounted ? compact(cost) : el("span", { title: grouped(cost) }, this.amount(cost));
  }

  /** @param {Func} func @returns {Promise<FunctionChunk | null>} */
  async code(func) {
    return func.chunk === null ? null : unpack((await this.#chunks)[func.chunk]);
  }

  /** @param {SourceFile} file @returns {Promise<FileChunk>} */
  async text(file) {
    return file.chunk === null ? { text: [], lines: [] } : unpack((await this.#chunks)[file.chunk]);
  }

  /** @param {Func} func */
  functionLink(func) {
    return el("a", { class: "name", href: linkTo("function", func.key), title: printable(func.name) }, func.name);
  }

  /** @param {number} file @param {number} line */
  lineLink(file, line) {
    const { path } = this.index.files[file];
    const attributes = { class: "name", href: linkTo("file", path, line), title: printable(path) };
    return el("a", attributes, `${path.split("/").pop()}:${line}`);
  }
}
