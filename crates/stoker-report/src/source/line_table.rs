//! What DWARF, a source map and Go's table can each be asked. Paths are as they were recorded.

use std::collections::BTreeSet;
use std::ops::Range;

use super::text::Position;

/// A function, or one inlined call of it, in one module's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    /// A debugging information entry: the split unit that it is in, if any, and its offset in the section.
    Dwarf(Option<gimli::DwoId>, gimli::DebugInfoOffset),
    /// The number of one of Go's functions among those met so far. For a copy, also the module's function that it is or is in,
    /// and which of the inlined calls there it is.
    Go(usize, Option<(u32, Option<u32>)>),
    /// One of the module's functions, since a source map has none of its own.
    Mapped(u32),
}

/// A line of a function, which may have been inlined.
pub(crate) struct Frame<'t, 'a> {
    pub file: &'t str,
    /// From 1.
    pub line: u32,
    /// From 1.
    pub column: Option<u32>,
    /// The function's symbol, if the table has it.
    pub symbol: Option<&'a [u8]>,
    pub scope: Option<Entry>,
}

/// Each method that has a default is for what only some tables know.
pub(crate) trait LineTable<'a> {
    /// The offsets of each stretch of a defined function that has the same frames, in order.
    fn rows(&self, function: u32) -> Box<dyn Iterator<Item = Range<u32>> + '_>;

    /// The frames at an offset, from the innermost. Those without a line are left out.
    fn frames(&self, offset: u32) -> Vec<Frame<'_, 'a>>;

    /// Where a defined function begins.
    fn definition(&self, function: u32) -> Option<Frame<'_, 'a>> {
        self.rows(function).find_map(|row| self.frames(row.start).pop())
    }

    /// Every source file.
    fn paths(&self) -> Vec<&str>;

    /// Whether a file is known to be the toolchain's or a package manager's, which nobody edits.
    fn is_installed(&self, _path: &str) -> bool {
        false
    }

    /// Where in a file there is code.
    fn positions(&self, path: &str) -> BTreeSet<Position>;

    /// The MD5 checksums of a file as it was compiled. There are several if it was edited in the course of the build.
    fn checksums(&self, _path: &str) -> BTreeSet<[u8; 16]> {
        BTreeSet::new()
    }

    /// The line and the bare name of each function that is defined in a file.
    fn functions(&self, _path: &str) -> Vec<(u32, &'a str)> {
        Vec::new()
    }

    /// The entry that all the copies of a function share, and whether this copy was inlined.
    fn origin(&self, _entry: Entry) -> Option<(Entry, bool)> {
        None
    }

    /// A function's name without its scope.
    fn plain_name(&self, _function: Entry) -> Option<&'a [u8]> {
        None
    }

    /// The file and the line at which a function is defined.
    fn declared_at(&self, _function: Entry) -> Option<(String, u32)> {
        None
    }

    /// What has been found wrong with it since this was last asked, as a sentence about the file that holds it.
    fn take_damage(&self) -> Option<&'static str> {
        None
    }
}
