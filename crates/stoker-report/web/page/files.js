// The table of files, beside one file's lines with their coverage.

/** @param {string} title @param {"lines" | "branches" | "functions"} kind @returns {Column<SourceFile>} */
function tallyColumn(title, kind) {
  return {
    title,
    width: "4.3rem",
    value: (file) => (file[kind][1] ? file[kind][0] / file[kind][1] : 1),
    cell: (file) =>
      file[kind][1] ? bar(...file[kind], coveredShare(file[kind]), "covered") : el("span", "faint", "–"),
  };
}

/** @param {Profile} profile @returns {Column<SourceFile>[]} */
function fileColumns(profile) {
  /** @type {Column<SourceFile>} */
  const cost = {
    title: profile.isCounted ? "Own" : "With libraries",
    help: profile.isCounted ? OWN_HELP : "What its lines cost with the code that they call and that has no source",
    width: "var(--cost)",
    value: (file) => file.own,
    cell: (file) => profile.cost(file.own, "hot"),
  };
  if (!profile.isCounted) return [cost];
  const missed = countColumn("Missed", profile.index.files, ({ lines }) => lines[1] - lines[0]);
  return [
    profile.hasCosts ? cost : { ...missed, help: "How many of its lines never ran", width: "var(--cost)" },
    tallyColumn("Lines", "lines"),
    tallyColumn("Branches", "branches"),
    tallyColumn("Functions", "functions"),
  ];
}

/**
 * Files whose source is not at hand are left out. They are libraries, whose coverage would drown that of the program.
 * @param {SourceFile[]} files @param {"lines" | "branches" | "functions"} kind @returns {Tally}
 */
function totalTally(files, kind) {
  const tallies = files.filter((file) => file.source).map((file) => file[kind]);
  return [sum(tallies.map(([ran]) => ran)), sum(tallies.map(([, all]) => all))];
}

/**
 * The link to what is uncovered in the next of some files, going round their ends.
 * @param {SourceFile[]} files @param {SourceFile} from @param {1 | -1} step
 */
function nextUncoveredFile(files, from, step) {
  const ordered = step > 0 ? files : files.toReversed();
  const place = ordered.indexOf(from);
  const others = place < 0 ? [] : [...ordered.slice(place + 1), ...ordered.slice(0, place)];
  const next = others.find(({ lines, branches }) => lines[0] < lines[1] || branches[0] < branches[1]);
  return next && linkTo("file", next.path, step > 0 ? "first" : "last");
}

/** @type {Subject<SourceFile>} */
const FILE_SUBJECT = {
  title: "File",
  text: (file) => file.path,
  length: (file) => fileName(file.path).length,
  cell({ path }) {
    const name = fileName(path);
    const folder = path.slice(0, Math.max(path.length - name.length - 1, 0));
    return [el("span", { class: "name", title: printable(path) }, name), el("span", "folder", el("bdi", "", folder))];
  },
};

/** @param {Profile} profile @param {SourceFile} file */
function fileFigures(profile, { own, lines, branches, functions }) {
  return el(
    "div",
    "figures",
    tallyFigure("Lines run", lines),
    tallyFigure("Branch ways taken", branches),
    tallyFigure("Functions run", functions),
    profile.hasCosts && figure(fileColumns(profile)[0].title, profile.share(own), profile.amount(own)),
  );
}

/** @param {Profile} profile @returns {View} */
function filesView(profile) {
  const { files, notes } = profile.index;
  if (files.length === 0) {
    const reasons = notes.map((note) => el("p", "", capitalised(note)));
    return { element: el("div", "panel empty", el("h2", "", "There are no source lines"), ...reasons), show() {} };
  }
  const groups = [
    { title: "With source", items: files.filter((file) => file.source) },
    { title: "Without", items: files.filter((file) => !file.source) },
  ];
  const open = (/** @type {SourceFile} */ file) => (location.hash = linkTo("file", file.path));
  const split = new Split(new Table("files", groups, fileColumns(profile), FILE_SUBJECT, open));
  const [first] = split.table.list.items;

  return {
    element: split.element,
    async show(visit) {
      const [path, anchor] = visit.parts;
      const file = path === undefined ? first : files.find((file) => file.path === path);
      if (!file) return split.detail.replaceChildren(el("p", "empty", "There is no such file."));
      split.table.select(file, path !== undefined);
      const listing = await fileListing(profile, file);
      const header = el("header", "", el("h2", "name", file.path), !file.source && el("span", "tag", "no source"));
      split.detail.replaceChildren(header, fileFigures(profile, file));
      showCode(split.detail, listing, {
        link: linkTo("file", file.path),
        anchor,
        isReturn: visit.isReturn,
        start: profile.hasCosts ? undefined : "first",
        onward: (step) => nextUncoveredFile(split.table.list.items, file, step),
      });
      split.settle(visit);
    },
  };
}

/**
 * The files, below their totals and the notes.
 * @param {Profile} profile @returns {View}
 */
function suiteView(profile) {
  const { files, notes } = profile.index;
  const view = filesView(profile);
  const totals = el(
    "div",
    "card figures totals",
    tallyFigure("Lines run", totalTally(files, "lines")),
    tallyFigure("Branch ways taken", totalTally(files, "branches")),
    tallyFigure("Functions run", totalTally(files, "functions")),
    figure("Files", grouped(files.length)),
    notes.length > 0 && el("ul", "faint", ...notes.map((note) => el("li", "", note))),
  );
  return files.length === 0 ? view : { ...view, element: el("div", "suite", totals, view.element) };
}
