// The data that `src/views/html` puts in the page. Functions and files are known by their positions in the index.
// What is named for instructions is a cost in the index's metric. Only that of instructions has executions and coverage.

/** How many ran, and how many there are. */
type Tally = [ran: number, all: number];
/** How often a branch went each way. The first of two is the one taken when the condition holds. */
type Ways = number[];
/** What some calls of a function executed, with all that they called. */
type Call = [func: number, instructions: number, isEstimate: boolean];
type Line = [line: number, executions: number, instructions: number, choices: Ways[], calls: Call[]];

interface Index {
  title: string;
  metric: "instructions" | "time" | "allocated" | "peak" | "live";
  /** What the costs are, for a sentence. */
  subject: string;
  /** What a function's `calls` are: calls, samples or blocks. */
  events: string;
  instructions: number;
  estimated: boolean;
  defined: number;
  notes: string[];
  /** The costliest first. */
  functions: Func[];
  calls: [caller: number, callee: number, calls: number, instructions: number][];
  contexts: [parent: number | null, func: number, instructions: number][] | null;
  opcodes: [mnemonic: string, count: number][];
  files: SourceFile[];
  lines: [func: string, file: number, line: number, instructions: number][];
  costliest: [file: number, line: number, call: Call][];
}

interface Func {
  key: string;
  name: string;
  calls: number;
  own: number;
  inclusive: number | null;
  blocks: Tally;
  definition: [file: number, line: number] | null;
  chunk: number | null;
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

interface FileChunk {
  text: string[];
  lines: Line[];
}

interface FunctionChunk {
  excerpts: { name: string; file: number | null; inlined: boolean; shown: number[]; lines: Line[] }[];
  called: number;
  unlocated: number;
  text: string;
  gaps: number[];
  counts: [row: number, count: number][];
  locations: [row: number, file: number, line: number][];
  choices: [row: number, ways: Ways][];
  calls: [row: number, targets: [func: number, count: number][]][];
  costs: [row: number, calls: Call[]][];
  /** The commonest type first. */
  casts: [row: number, types: [name: string, count: number][]][];
}

// The page's own types.

type Child = Node | string | null | undefined | false;

interface Column<T> {
  title: string;
  /** Numbers sort downwards at first, and text upwards. */
  value(item: T): number | string;
  cell(item: T): Child;
  width: string;
}

/** A tab of the page. `show` takes the parts of the link that follow the tab's own. */
interface View {
  element: HTMLElement;
  show(kind: string, ...parts: string[]): void | Promise<void>;
}

interface FlameNode {
  place: number;
  func: Func | null;
  instructions: number;
  parent: FlameNode | null;
  children: FlameNode[];
}
