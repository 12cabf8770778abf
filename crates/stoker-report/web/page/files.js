// The table of files, beside one file's lines with their coverage.

/** @param {string} title @param {"lines" | "branches" | "functions"} kind @returns {Column<SourceFile>} */
function tallyColumn(title, kind) {
  return {
    title,
    width: "4.3rem",
    value: (file) => (file[kind][1] ? file[kind][0] / file[kind][1] : 1),
    cell: (file) => (file[kind][1] ? bar(...file[kind], undefined, "covered") : el("span", "faint", "–")),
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
  return [
    cost,
    tallyColumn("Lines", "lines"),
    tallyColumn("Branches", "branches"),
    tallyColumn("Functions", "functions"),
  ];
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
    figure(fileColumns(profile)[0].title, profile.share(own), profile.amount(own)),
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

  return {
    element: split.element,
    async show(visit) {
      const [path, anchor] = visit.parts;
      const file = path === undefined ? (groups[0].items[0] ?? files[0]) : files.find((file) => file.path === path);
      if (!file) return split.detail.replaceChildren(el("p", "empty", "There is no such file."));
      split.table.select(file, path !== undefined);
      const listing = await fileListing(profile, file);
      split.detail.replaceChildren(el("header", "", el("h2", "name", file.path)), fileFigures(profile, file));
      showCode(split.detail, listing, linkTo("file", file.path), anchor, visit.isReturn);
      split.settle(visit);
    },
  };
}
