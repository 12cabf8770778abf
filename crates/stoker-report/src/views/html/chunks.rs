//! The parts of the page that are unpacked on demand, and the room that they may take.

use serde::Serialize;

use super::function::FunctionChunk;
use super::lines::FileChunk;
use super::pack;
use crate::Report;
use crate::numbers::quantity;

/// The bytes that files may take, and then files and functions together. A page under 10 MB can be sent by mail.
const FILES_LIMIT: usize = 4 << 20;
const CHUNKS_LIMIT: usize = 7 << 20;

#[derive(Default)]
pub(super) struct Chunks {
    pub packed: Vec<String>,
    size: usize,
    /// How many functions found no room.
    left_out: u64,
}

impl Chunks {
    pub fn add_file(&mut self, report: &Report<'_>, make: impl FnOnce() -> FileChunk) -> Option<usize> {
        let chunk = self.add(FILES_LIMIT, || Some(make()));
        if chunk.is_none() {
            report.note("to keep the page small, the text of the coldest files is left out");
        }
        chunk
    }

    /// Once one does not fit, trying each of the rest would take longer than all that came before.
    pub fn add_function(&mut self, make: impl FnOnce() -> Option<FunctionChunk>) -> Option<usize> {
        let chunk = (self.left_out == 0).then(|| self.add(CHUNKS_LIMIT, make)).flatten();
        self.left_out += u64::from(chunk.is_none());
        chunk
    }

    /// Adds one that may not be left out.
    pub fn push(&mut self, chunk: &impl Serialize) -> usize {
        self.add(usize::MAX, || Some(chunk)).expect("there is no limit")
    }

    pub fn note_left_out(&self, report: &Report<'_>) {
        if self.left_out != 0 {
            let functions = quantity(self.left_out, "coldest function");
            report.note(format!("to keep the page small, the code of the {functions} is left out"));
        }
    }

    /// Adds a chunk and gives its number, unless the chunks have grown to `limit` bytes.
    fn add<T: Serialize>(&mut self, limit: usize, make: impl FnOnce() -> Option<T>) -> Option<usize> {
        if self.size >= limit {
            return None;
        }
        let packed = pack(&make()?);
        if self.size + packed.len() > limit {
            return None;
        }
        self.size += packed.len();
        self.packed.push(packed);
        Some(self.packed.len() - 1)
    }
}
