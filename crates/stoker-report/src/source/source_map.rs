//! Lines from a source map. For WebAssembly, its one generated line is the module, and a column is an offset. It knows nothing
//! of inlining.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use stoker_module::Module;
use stoker_module::side::url_paths;

use super::SourceFiles;
use super::line_table::{Frame, LineTable};
use super::side_files::Problem;
use super::text::Position;

/// A map names no build, so it is held against the code. Another build's offsets are as often inside an instruction as not.
/// It is refused if more than one in so many are, either of all that it has or of one function's.
const TOLERANCE: usize = 10;
/// A function may have this many in any case, so that a tool's slip does not cost the whole map.
const SLIPS: usize = 2;

#[derive(Default)]
pub(crate) struct SourceMap {
    files: Vec<File>,
    /// The indices of the files that have each path.
    by_path: HashMap<String, Vec<usize>>,
    /// In order, and each within one function.
    rows: Vec<Row>,
}

struct File {
    path: String,
    /// That of the text in the map, if it has one.
    checksum: Option<[u8; 16]>,
    lines: BTreeSet<u32>,
}

struct Row {
    function: u32,
    offsets: Range<u32>,
    file: usize,
    line: u32,
    column: u32,
}

impl SourceMap {
    /// Reads the map that is at `path`.
    pub(super) fn new(module: &Module, json: &[u8], path: &Path, sources: &SourceFiles) -> Result<Self, Problem> {
        let json = encoding_rs::UTF_8.decode(json).0;
        let map = oxc_sourcemap::SourceMap::from_json_string(&json).map_err(|_| Problem::Damaged)?;
        let mut tokens: Vec<_> = map.get_tokens().collect();
        tokens.sort_by_key(|token| token.get_dst_col());
        let offsets: Vec<u32> = tokens.iter().map(|token| token.get_dst_col()).collect();
        if tokens.iter().any(|token| token.get_dst_line() != 0) || !fits(module, &offsets) {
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

        let mut rows = Vec::new();
        for (index, (token, &start)) in tokens.iter().zip(&offsets).enumerate() {
            let function = module.function_at(start);
            let file = token.get_source_id().map(|file| file as usize);
            let file = file.filter(|&file| files.get(file).is_some_and(|file| !file.path.is_empty()));
            let Some(file) = file.filter(|_| module.defined_functions().contains(&function)) else { continue };
            let body = module.body(function);
            let offsets = start.max(body.start)..offsets.get(index + 1).map_or(body.end, |&next| next.min(body.end));
            if !offsets.is_empty() {
                let [line, column] = [token.get_src_line(), token.get_src_col()].map(|it| it.saturating_add(1));
                files[file].lines.insert(line);
                rows.push(Row { function, offsets, file, line, column });
            }
        }
        let mut by_path: HashMap<_, Vec<_>> = HashMap::new();
        for (index, file) in files.iter().enumerate().filter(|(_, file)| !file.lines.is_empty()) {
            by_path.entry(file.path.clone()).or_default().push(index);
        }
        Ok(Self { files, by_path, rows })
    }

    fn named(&self, path: &str) -> impl Iterator<Item = &File> {
        self.by_path.get(path).into_iter().flatten().map(|&index| &self.files[index])
    }
}

/// Whether some offsets, which are in order, may be those of a module's instructions.
fn fits(module: &Module, offsets: &[u32]) -> bool {
    let code = module.dwarf_base()..=module.dwarf_base() + module.code_size();
    let mut all_misfits = 0;
    for offsets in offsets.chunk_by(|&a, &b| module.function_at(a) == module.function_at(b)) {
        let function = module.function_at(offsets[0]);
        let is_defined = module.defined_functions().contains(&function);
        let starts = if is_defined { module.instruction_offsets(function) } else { Vec::new() };
        // Tools begin a function at its size or its locals, and end the last at the end of the code.
        let is_start =
            |offset: &u32| starts.first().is_none_or(|first| offset < first) || starts.binary_search(offset).is_ok();
        let misfits = offsets.iter().filter(|offset| !code.contains(offset) || !is_start(offset)).count();
        if misfits > SLIPS && misfits * TOLERANCE > offsets.len() {
            return false;
        }
        all_misfits += misfits;
    }
    all_misfits * TOLERANCE <= offsets.len()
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

impl<'a> LineTable<'a> for SourceMap {
    fn rows(&self, function: u32) -> Box<dyn Iterator<Item = Range<u32>> + '_> {
        let rows = &self.rows[self.rows.partition_point(|row| row.function < function)..];
        Box::new(rows.iter().take_while(move |row| row.function == function).map(|row| row.offsets.clone()))
    }

    fn frames(&self, offset: u32) -> Vec<Frame<'_, 'a>> {
        let row = self.rows.get(self.rows.partition_point(|row| row.offsets.end <= offset));
        let frame = |&Row { file, line, column, .. }: &Row| Frame {
            file: &self.files[file].path,
            line,
            column: Some(column),
            symbol: None,
            scope: None,
        };
        row.filter(|row| row.offsets.contains(&offset)).map(frame).into_iter().collect()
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
}
