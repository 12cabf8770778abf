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
