// Saves the counts of the modules that `stoker instrument` has made. Load it before they are instantiated:
//
//     node --import ./THIS_FILE app.js      The counts are saved when the process exits.
//     <script src="THIS_FILE"></script>     stoker.save() downloads them.
//
// stoker.counts() gives the name and the text of each file, to be saved in some other way.

(() => {
  /**
   * @typedef {object} Counting What an instrumented module exports.
   * @property {(from: number) => number} stoker_next_slot
   * @property {(slot: number) => bigint} stoker_slot
   * @property {() => bigint} stoker_ending
   *
   * @typedef {object} Watched A module, and all its instances.
   * @property {string} header How its line begins.
   * @property {number} firstPair The first slot that is of an indirect call's target, and not of a probe.
   * @property {string} name The file for its counts.
   * @property {Counting[]} instances
   */

  // The hash of the module that this was written for, and its `--profile`. No file's name ever comes from a module.
  const MODULE = "{module}";
  const PROFILE = "{profile}";

  // The first script to be loaded does the work of all.
  const ADD_MODULE = Symbol.for("stoker.addModule");
  if (Object.hasOwn(globalThis, "stoker")) return Reflect.get(globalThis, "stoker")[ADD_MODULE](MODULE, PROFILE);

  const EXPORTS = ["stoker_next_slot", "stoker_slot", "stoker_ending"];
  /** How counts and profiles begin. */
  const MARKS = ["stoker-counts ", "\x89stoker-profile\n"];
  const HEAD_SIZE = 16;
  const NO_MODULE = "no instrumented module has been instantiated where Stoker's script can see it";
  const UNKNOWN_ENDING = 0n;
  const UNFINISHED = -1n;
  const CHECKSUM_BASIS = 0xcbf29ce484222325n;
  const CHECKSUM_PRIME = 0x100000001b3n;

  const node = globalThis.process?.versions?.node && {
    fs: process.getBuiltinModule("node:fs"),
    path: process.getBuiltinModule("node:path"),
    isMainThread: process.getBuiltinModule("node:worker_threads").isMainThread,
    folder: process.cwd(),
  };

  /** @type {Map<string, Watched>} By the text of the section that describes each. */
  const modules = new Map();

  /** @type {Map<string, string>} The `--profile` of each module whose script has been loaded, by its hash. */
  const profiles = new Map();

  /** @param {string} hash @param {string} name */
  function addModule(hash, name) {
    profiles.set(hash, name);
    if (!node || !node.isMainThread || name.endsWith("/")) return;
    try {
      // If this run saves nothing, an earlier one's counts must not pass for its own.
      removeEarlier(node.path.resolve(node.folder, name));
    } catch {
      // That must not stop the program. Saving will meet the same error, and report it.
    }
  }

  /** Removes counts or a profile. Anything else that has the name is an error. @param {string} path */
  function removeEarlier(path) {
    if (!node) return;
    const found = node.fs.lstatSync(path, { throwIfNoEntry: false });
    if (!found) return;
    if (!found.isFile()) throw new Error("a folder, a link or a device has that name");
    const [file, bytes] = [node.fs.openSync(path, "r"), new Uint8Array(HEAD_SIZE)];
    const head = String.fromCharCode(...bytes.subarray(0, node.fs.readSync(file, bytes)));
    node.fs.closeSync(file);
    if (head !== "" && !MARKS.some((mark) => head.startsWith(mark)))
      throw new Error("a file that Stoker did not write has that name");
    node.fs.rmSync(path, { force: true });
  }

  /** @param {WebAssembly.Instance} instance @param {WebAssembly.Module} module */
  function watch(instance, module) {
    const [section] = WebAssembly.Module.customSections(module, "stoker.counts");
    if (!section || !EXPORTS.every((name) => typeof instance.exports[name] === "function")) return;
    const text = new TextDecoder().decode(section);
    let watched = modules.get(text);
    if (!watched) {
      const [header, firstPair] = text.split("\n");
      const [, , hash] = header.split(" ");
      watched = { header, firstPair: Number(firstPair), name: claim(hash), instances: [] };
      modules.set(text, watched);
    }
    watched.instances.push(/** @type {Counting} */ (instance.exports));
  }

  /** The file for the module with a hash. No other module or thread has it. @param {string} hash */
  function claim(hash) {
    const name = profiles.get(hash) ?? PROFILE;
    const unique = `${Date.now()}-${Math.random().toString(36).slice(2)}.profile`;
    if (name.endsWith("/")) return name + unique;
    const isTaken = !profiles.has(hash) || [...modules.values()].some((other) => other.name === name);
    if (isTaken || (node && !node.isMainThread)) {
      console.warn(`note: ${name} is for another module or thread, so these counts go to ${name}.${unique}`);
      return `${name}.${unique}`;
    }
    return name;
  }

  /** The slots that are not zero, summed over a module's instances. @param {Watched} watched */
  function sum({ firstPair, instances }) {
    /** @type {Map<number, bigint>} */
    const slots = new Map();
    /** @type {Map<bigint, number>} Each instance has placed its pairs of a call and a target in its own way. */
    const pairs = new Map();
    /** @param {number} slot @param {bigint} count */
    const add = (slot, count) => slots.set(slot, (slots.get(slot) ?? 0n) + count);
    for (const { stoker_next_slot: next, stoker_slot: read } of instances) {
      for (let slot = next(0); slot >= 0; slot = next(slot + 1)) {
        const value = read(slot);
        if (slot < firstPair) {
          add(slot, value);
          continue;
        }
        const place = pairs.get(value) ?? firstPair + 2 * pairs.size;
        pairs.set(value, place);
        slots.set(place, value);
        add(place + 1, read(++slot));
      }
    }
    return slots;
  }

  /** @param {Watched} watched */
  function ending({ instances }) {
    const endings = new Set(instances.map((instance) => instance.stoker_ending()));
    if (endings.has(UNFINISHED)) return UNFINISHED;
    return endings.size === 1 ? [...endings][0] : UNKNOWN_ENDING;
  }

  /** @param {number | bigint} number */
  const hex = (number) => BigInt.asUintN(64, BigInt(number)).toString(16);

  /** @param {Watched} watched */
  function line(watched) {
    const fields = `${watched.header} ${[ending(watched), ...[...sum(watched)].flat()].map(hex).join(" ")}`;
    let checksum = CHECKSUM_BASIS;
    for (const byte of new TextEncoder().encode(fields)) {
      checksum = BigInt.asUintN(64, (checksum ^ BigInt(byte)) * CHECKSUM_PRIME);
    }
    return `${fields} ${hex(checksum)} end\n`;
  }

  /** Each module's counts so far. */
  const counts = () => [...modules.values()].map((watched) => ({ name: watched.name, text: line(watched) }));

  /** @param {{ name: string, text: string }} file */
  function write({ name, text }) {
    if (!node) {
      const link = document.createElement("a");
      link.href = URL.createObjectURL(new Blob([text]));
      link.download = name.slice(name.lastIndexOf("/") + 1);
      return link.click();
    }
    const path = node.path.resolve(node.folder, name);
    node.fs.mkdirSync(node.path.dirname(path), { recursive: true });
    removeEarlier(path);
    node.fs.writeFileSync(path, text, { flag: "wx" });
  }

  function save() {
    if (modules.size === 0) throw new Error(NO_MODULE);
    counts().forEach(write);
  }

  function saveAtExit() {
    if (modules.size === 0 && node && node.isMainThread) {
      console.warn(
        `warning: this process saved no counts, since ${NO_MODULE}; ` +
          "it misses one in another context, such as Jest's, and may miss one that is imported as an ES module",
      );
    }
    for (const file of counts()) {
      try {
        write(file);
      } catch (error) {
        console.error(`\nerror: cannot save the counts in ${JSON.stringify(file.name)}: ${error}\n${file.text}`);
        process.exitCode = 1;
      }
    }
  }

  // A toolchain's own JavaScript keeps its instance to itself, so each way of making one is watched.
  for (const name of /** @type {const} */ (["instantiate", "instantiateStreaming"])) {
    if (!WebAssembly[name]) continue;
    /** @type {ProxyHandler<Function>} */
    const handler = {
      async apply(instantiate, self, parameters) {
        const made = await Reflect.apply(instantiate, self, parameters);
        watch(made.instance ?? made, made.module ?? parameters[0]);
        return made;
      },
    };
    Object.assign(WebAssembly, { [name]: new Proxy(WebAssembly[name], handler) });
  }
  WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
    construct(Instance, parameters, subclass) {
      const instance = Reflect.construct(Instance, parameters, subclass);
      watch(instance, parameters[0]);
      return instance;
    },
  });

  addModule(MODULE, PROFILE);
  if (node) process.on("exit", saveAtExit);
  Object.assign(globalThis, { stoker: { counts, save, [ADD_MODULE]: addModule } });
})();
