//! Lines from a source map. For WebAssembly, its one generated line is the module, and a column is an offset. It knows nothing
//! of inlining.

mod stretches;
mod unlisted;

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use stoker_module::Module;
use stoker_module::side::url_paths;

use self::stretches::{Origin, Segment, Stretch};
use super::SourceFiles;
use super::line_table::{Entry, Frame, LineTable};
use super::side_files::Problem;
use super::text::Position;

pub(crate) struct SourceMap<'a> {
    module: &'a Module,
    files: Vec<File>,
    /// The indices of the files that have each path, and code.
    by_path: HashMap<String, Vec<usize>>,
    /// In order.
    stretches: Vec<Stretch>,
    /// Whether it refers to sources that it does not list, until that has been told.
    lacks_sources: Cell<bool>,
}

struct File {
    /// Empty if the map has `null` for it.
    path: String,
    /// That of the text in the map, if it has one.
    checksum: Option<[u8; 16]>,
    lines: BTreeSet<u32>,
}

impl<'a> SourceMap<'a> {
    /// One that gives no line.
    pub(super) fn empty(module: &'a Module) -> Self {
        Self { module, files: Vec::new(), by_path: HashMap::new(), stretches: Vec::new(), lacks_sources: false.into() }
    }

    /// Reads the map that is at `path`.
    pub(super) fn new(module: &'a Module, json: &[u8], path: &Path, sources: &SourceFiles) -> Result<Self, Problem> {
        let json = encoding_rs::UTF_8.decode(json).0;
        let (map, lacks_sources) = match oxc_sourcemap::SourceMap::from_json_string(&json) {
            Err(oxc_sourcemap::Error::BadSourceReference(_)) => (unlisted::decode(&json), true),
            decoded => (decoded.ok(), false),
        };
        let map = map.ok_or(Problem::Damaged)?;
        let places = lacks_sources.then(|| unlisted::places(&map));
        // Only the map of a script has more lines.
        if map.get_tokens().any(|token| token.get_dst_line() != 0) {
            return Err(Problem::Foreign);
        }

        let (folder, root) = (path.parent().unwrap_or(path), map.get_source_root().unwrap_or_default());
        let file = |(index, source): (u32, Option<&str>)| {
            // A tool that could not decode a file has not kept its bytes.
            let text = map.get_source_content(index).filter(|text| !text.is_empty() && !text.contains('\u{fffd}'));
            let path = source.map(|source| resolve(source, root, folder, sources)).unwrap_or_default();
            File { path, checksum: text.map(|text| md5::compute(text).0), lines: BTreeSet::new() }
        };
        let mut files: Vec<File> = (0..).zip(map.get_sources()).map(file).collect();

        let segment = |token: oxc_sourcemap::Token| {
            let place = |index: u32| places.as_ref().map_or(Some(index), |places| places.get(&index).copied());
            let file = token.get_source_id().and_then(place).map(|file| file as usize);
            let file = file.filter(|&file| files.get(file).is_some_and(|file| !file.path.is_empty()));
            let [line, column] = [token.get_src_line(), token.get_src_col()].map(|it| it.saturating_add(1));
            (token.get_dst_col(), file.map(|file| Origin { file, line, column }))
        };
        let mut segments: Vec<Segment> = map.get_tokens().map(segment).collect();
        segments.sort_by_key(|segment| segment.0);
        let stretches = stretches::find(module, &segments).ok_or(Problem::Foreign)?;

        for Stretch { origin, .. } in &stretches {
            files[origin.file].lines.insert(origin.line);
        }
        let mut by_path: HashMap<_, Vec<_>> = HashMap::new();
        for (index, file) in files.iter().enumerate().filter(|(_, file)| !file.lines.is_empty()) {
            by_path.entry(file.path.clone()).or_default().push(index);
        }
        Ok(Self { module, files, by_path, stretches, lacks_sources: lacks_sources.into() })
    }

    fn named(&self, path: &str) -> impl Iterator<Item = &File> {
        self.by_path.get(path).into_iter().flatten().map(|&index| &self.files[index])
    }

    fn stretches_of(&self, function: u32) -> &[Stretch] {
        let Range { start, end } = self.module.body(function);
        let [first, last] = [start, end].map(|at| self.stretches.partition_point(|it| it.offsets.start < at));
        &self.stretches[first..last]
    }

    fn frame(&self, stretch: &Stretch) -> Frame<'_, 'a> {
        let Origin { file, line, column } = stretch.origin;
        let scope = Some(Entry::Mapped(self.module.function_at(stretch.offsets.start)));
        Frame { file: &self.files[file].path, line, column: Some(column), symbol: None, scope }
    }
}

/// The path of a source. By the standard, it is from the map's `root`, which is from the map's `folder`. But AssemblyScript's
/// is from where the compiler ran, under a root that only a server has. So it is the first reading that is at hand.
fn resolve(source: &str, root: &str, folder: &Path, sources: &SourceFiles) -> String {
    let is_absolute = source.starts_with('/') || source.contains("://");
    let rooted =
        if root.is_empty() || is_absolute { source.into() } else { format!("{}/{source}", root.trim_end_matches('/')) };
    let from_folder =
        |url: &str| url_paths(url).into_iter().map(|path| folder.join(path).to_string_lossy().into_owned());
    let mut readings = from_folder(&rooted).chain(from_folder(source)).chain(url_paths(source));
    readings.find(|path| sources.find(&sources.remapped(path)).next().is_some()).unwrap_or_else(|| {
        let leaves_folder = rooted.starts_with("../") || rooted.starts_with('/') || rooted.starts_with("file://");
        from_folder(&rooted).next().filter(|_| leaves_folder).unwrap_or_else(|| source.into())
    })
}

impl<'a> LineTable<'a> for SourceMap<'a> {
    fn rows(&self, function: u32) -> Box<dyn Iterator<Item = Range<u32>> + '_> {
        Box::new(self.stretches_of(function).iter().map(|stretch| stretch.offsets.clone()))
    }

    fn frames(&self, offset: u32) -> Vec<Frame<'_, 'a>> {
        let stretch = self.stretches.get(self.stretches.partition_point(|stretch| stretch.offsets.end <= offset));
        stretch.filter(|it| it.offsets.contains(&offset)).map(|stretch| self.frame(stretch)).into_iter().collect()
    }

    /// A function often begins with code that was inlined from another file, and seldom ends with any.
    fn definition(&self, function: u32) -> Option<Frame<'_, 'a>> {
        let stretches = self.stretches_of(function);
        let file = stretches.last()?.origin.file;
        stretches.iter().find(|stretch| stretch.origin.file == file).map(|stretch| self.frame(stretch))
    }

    fn paths(&self) -> Vec<&str> {
        self.by_path.keys().map(String::as_str).collect()
    }

    /// Emscripten writes the first column for an unknown one, so only lines are given.
    fn positions(&self, path: &str) -> BTreeSet<Position> {
        self.named(path).flat_map(|file| &file.lines).map(|&line| (line, 0)).collect()
    }

    fn checksums(&self, path: &str) -> BTreeSet<[u8; 16]> {
        self.named(path).filter_map(|file| file.checksum).collect()
    }

    fn origin(&self, entry: Entry) -> Option<(Entry, bool)> {
        Some((entry, false))
    }

    fn declared_at(&self, function: Entry) -> Option<(String, u32)> {
        let Entry::Mapped(function) = function else { return None };
        self.definition(function).map(|frame| (frame.file.into(), frame.line))
    }

    fn take_damage(&self) -> Option<&'static str> {
        self.lacks_sources.take().then_some("it refers to sources that it does not list, so some lines are missing")
    }
}
