// The data that `src/views/html` puts in the page. Functions and files are known by their positions in the index.
// Costs are in the index's metric. Only that of instructions has runs, branches and coverage.

/** How many ran, and how many there are. */
type Tally = [ran: number, all: number];
/** Where a branch sent control, in words, and how often. */
type Way = [destination: string, count: number];
/** What some calls of a function cost, with all that they called. */
type Call = [func: number, cost: number, isEstimate: boolean];

interface Index {
  title: string;
  /** If the page is of a suite's coverage, what ran. It then has only files and notes. */
  suite: string | null;
  metric: "instructions" | "time" | "allocated" | "peak" | "live";
  /** What the costs are, for a sentence. */
  subject: string;
  /** What a function's `calls` are: calls, samples or blocks. */
  events: string;
  total: number;
  estimated: boolean;
  defined: number;
  notes: string[];
  /** The own cost of each of a component's core modules, the costliest first. */
  modules: [name: string, own: number][];
  /** The costliest first. */
  functions: Func[];
  /** The chunk of `Others`. */
  others: number;
  calls: Edge[];
  contexts: [parent: number | null, func: number, withCallees: number, own: number][] | null;
  opcodes: [mnemonic: string, count: number][];
  files: SourceFile[];
  lines: (Figures & { file: number; line: number; name: string; others: number })[];
  costliest: [file: number, line: number, call: Call][];
}

interface Func {
  key: string;
  name: string;
  calls: number;
  own: number;
  withCallees: number | null;
  blocks: Tally;
  /** Where it begins, or if it was inlined its hottest line. */
  definition: [file: number, line: number] | null;
  chunk: number | null;
  /** If it was inlined: where, and what it cost there with its callees. */
  hosts?: [func: number, cost: number][];
}

interface Others {
  inlined: Func[];
  /** Those that never ran. */
  idle: Func[];
}

/** All the calls from one function to another. */
interface Edge {
  caller: number;
  callee: number;
  calls: number;
  /** Their part of the caller's cost with its callees. */
  ofCaller: number;
  /** Their part of the callee's. */
  ofCallee: number;
  isRecursive: boolean;
}

interface SourceFile {
  path: string;
  own: number;
  lines: Tally;
  branches: Tally;
  functions: Tally;
  source: boolean;
  chunk: number | null;
}

interface Figures {
  own: number;
  withCallees: number;
  isEstimate: boolean;
  callees: Call[];
}

interface Line extends Figures {
  line: number;
  runs: number | null;
  branches?: Branches;
}

interface Branches {
  ways: Tally;
  /** Where they sent control, taken together. The busiest comes first. */
  exits: Way[];
  listed: Way[][];
  unlisted: number;
}

interface FileChunk {
  text: string[];
  lines: Line[];
}

interface FunctionChunk {
  excerpts: { name: string; file: number | null; inlined: boolean; shown: number[]; lines: Line[] }[];
  unlocated: number;
  text: string;
  gaps: number[];
  counts: [row: number, count: number][];
  locations: [row: number, file: number, line: number][];
  choices: [row: number, ways: Way[]][];
  calls: [row: number, targets: [func: number, count: number][]][];
  costs: [row: number, calls: Call[]][];
  /** The commonest type first. */
  casts: [row: number, types: [name: string, count: number][]][];
}

// The page's own types.

type Child = Node | string | null | undefined | false;

/** A column of numbers. */
interface Column<T> {
  title: string;
  /** What it holds, in a sentence. */
  help?: string;
  width: string;
  value(item: T): number;
  cell(item: T): Child;
}

/** The column that says what each row is of. */
interface Subject<T> {
  title: string;
  /** What is searched and sorted. */
  text(item: T): string;
  /** How many characters it would like. */
  length(item: T): number;
  cell(item: T): Child[];
}

/** How a link was come to. */
interface Visit {
  /** What follows the tab's own part of it. */
  parts: string[];
  /** Whether the user is coming back to it, by the history or a tab, and so expects it as it was left. */
  isReturn: boolean;
}

/** A tab of the page. */
interface View {
  element: HTMLElement;
  show(visit: Visit): void | Promise<void>;
  /** Takes a key that nothing else wants, and says whether it did. */
  key?(key: string): boolean;
}

interface CodeRow {
  /** What a link to it ends with. */
  anchor: string;
  /** What else a link may call it. */
  alias?: string;
  /** Its cost, by which it is coloured. */
  heat: number;
  coverage?: "ran" | "partial" | "never";
  render(): HTMLElement;
  /** All that is known of it. */
  details?(): Child[];
}

/** Where a pane of code opens, and where it leads. */
interface Opening {
  /** What a link to a row begins with. */
  link: string;
  /** The row that the link names. `first` and `last` are among those that were not covered. */
  anchor?: string;
  isReturn: boolean;
  /** The anchor to go to in place of the hottest row. */
  start?: string;
  /** The link to the next pane in a direction that has something uncovered, if there is one. */
  onward?(step: 1 | -1): string | undefined;
}

/** Rows of source or of instructions. */
interface Listing {
  kind: "source" | "source file" | "instructions";
  headings: HTMLElement;
  rows: CodeRow[];
  /** The widths of its columns. */
  style: string;
}

interface FlameNode {
  place: number;
  func: Func | null;
  cost: number;
  own: number;
  parent: FlameNode | null;
  children: FlameNode[];
}
