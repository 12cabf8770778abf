//! The source lines of a backtrace's frames.

use std::collections::HashMap;
use std::fmt;
use std::sync::OnceLock;

use stoker_report::{SourceFiles, printable};

use crate::{Binary, Module};

/// A line of a guest's source. Its names are the module's text, and may hold any character; its own text is safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    function: String,
    file: String,
    line: u32,
    column: Option<u32>,
    is_inlined: bool,
}

impl SourceLine {
    /// The demangled name of the function that the line is written in.
    pub fn function_name(&self) -> &str {
        &self.function
    }

    /// The path that the compiler recorded. For a module that was loaded from a file, one under the current folder is relative
    /// to that.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// Its number, from 1.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// The column, from 1, if the module says.
    pub fn column(&self) -> Option<u32> {
        self.column
    }

    /// Whether the guest's compiler inlined the function, so that it has no frame of its own.
    pub fn is_inlined(&self) -> bool {
        self.is_inlined
    }
}

/// As in `ratio (inlined) at src/ratio.c:2:16`.
impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inlined = if self.is_inlined { " (inlined)" } else { "" };
        write!(f, "{}{inlined} at {}:{}", printable(&self.function), printable(&self.file), self.line)?;
        self.column.map_or(Ok(()), |column| write!(f, ":{column}"))
    }
}

/// Some offsets in a module, whose lines are all looked up together when the first is wanted.
pub(super) struct Lookup {
    pub module: Module,
    offsets: Vec<u32>,
    found: OnceLock<Found>,
}

#[derive(Default)]
struct Found {
    lines: HashMap<u32, Vec<SourceLine>>,
    notes: Vec<String>,
}

impl Lookup {
    pub fn new(module: Module, offsets: Vec<u32>) -> Self {
        Self { module, offsets, found: OnceLock::new() }
    }

    pub fn lines(&self, offset: u32) -> &[SourceLine] {
        self.found().lines.get(&offset).map_or(&[], Vec::as_slice)
    }

    pub fn notes(&self) -> &[String] {
        &self.found().notes
    }

    fn found(&self) -> &Found {
        self.found.get_or_init(|| {
            let parsed = self.module.parsed();
            // A module that came as bytes leads to no file at all.
            let Some(path) = parsed.path() else { return self.find(parsed, &SourceFiles::default()) };
            if parsed.unread().is_empty() {
                return self.find(parsed, &SourceFiles::here());
            }
            // To open a pipe that has taken the file's place would be to wait for ever.
            let modules = path.is_file().then(|| Binary::read_whole(path)?.parse_modules()).and_then(Result::ok);
            match modules.iter().flatten().find(|whole| parsed.is_part_of(whole)) {
                Some(whole) => self.find(whole, &SourceFiles::here()),
                None => {
                    let note =
                        format!("{} has changed or gone since it was loaded, so its lines are missing", path.display());
                    Found { notes: vec![note], ..Found::default() }
                }
            }
        })
    }

    fn find(&self, module: &stoker_module::Module, sources: &SourceFiles) -> Found {
        let (places, notes) = sources.locate(module, &self.offsets);
        let lines = places.into_iter().map(|places| {
            let lines = places.into_iter().map(|it| SourceLine {
                function: it.function,
                file: it.file,
                line: it.line,
                column: it.column,
                is_inlined: it.is_inlined,
            });
            lines.collect()
        });
        Found { lines: self.offsets.iter().copied().zip(lines).collect(), notes }
    }
}
