//! Go's own table of functions and lines, which every Go program has among its data for the sake of its tracebacks.
//!
//! The table is by **PC**, a number within a function that is no offset: it rises by one at each basic block, call and change of
//! inlined function. `stretches` works out which instructions have which.

mod jumps;
mod memory;
mod stretches;
mod table;

use std::collections::BTreeSet;
use std::ops::Range;

pub use self::jumps::GoJumps;
use self::stretches::Shape;
pub(super) use self::table::Table;
use self::table::{Values, word};
use crate::{ConstExpr, ConstOp, Module, Segment, ValType};

/// The slot of the first function in the module's first table.
const FIRST_SLOT: u32 = 0x1000;
/// How many PCs a function may have. A whole PC is a function's slot times this, plus one of them.
const MAX_PCS: u32 = 1 << 16;

/// The 32-bit words of a `_func`.
const NAME: usize = 1;
const FRAME_SIZES: usize = 4;
const FILES: usize = 5;
const LINES: usize = 6;
const VALUE_TABLE_COUNT: usize = 7;
const UNIT: usize = 8;
const START_LINE: usize = 9;
/// Its bytes are the function's kind, its flags, nothing, and how many `funcdata` it has.
const DETAILS: usize = 10;
const VALUE_TABLES: usize = 11;

const IS_ASSEMBLY: u8 = 4;
/// Among the tables of values, that of the inlined call at each PC.
const INLINED_CALL_INDEX: usize = 2;
/// Among the `funcdata`, the inlined calls.
const INLINED_CALLS: usize = 3;
const INLINED_CALL_SIZE: usize = 16;

/// Why Go's table gives no lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GoError {
    /// It is in a format from before Go 1.20.
    Old,
    /// It cannot be found, or makes no sense.
    Damaged,
    /// The code is not laid out as it says, as after `wasm-opt`.
    Foreign,
}

impl Module {
    /// Whether Go's linker made it. This reads none of its data.
    pub fn is_go(&self) -> bool {
        // Its registers are globals, of which every program needs these two: the goroutine and the closure.
        let registers = || self.globals.iter().filter(|global| global.content == ValType::I64).count();
        self.go_slots().is_some() && !self.data.is_empty() && registers() >= 2
    }

    fn go_slots(&self) -> Option<&Segment> {
        let is_at_first_slot = |segment: &&Segment| matches!(segment.active, Some((0, ConstExpr::One(ConstOp::Scalar(slot)))) if slot == FIRST_SLOT.into());
        self.elements.first().filter(is_at_first_slot)
    }

    fn go_table(&self) -> Option<Result<&Table, GoError>> {
        self.is_go().then(|| self.debug.go.get_or_init(|| Table::find(self)).as_ref().map_err(|&error| error))
    }

    /// Every source file in Go's table, or why that cannot be read. `None` if this is no Go program.
    pub fn go_files(&self) -> Option<Result<Vec<&str>, GoError>> {
        Some(self.go_table()?.map(|table| table.files().collect()))
    }

    /// What Go's table has on a defined function.
    pub fn go_function(&self, index: u32) -> Option<GoFunction<'_>> {
        let table = self.go_table()?.ok()?;
        let (slot, record) = table.record(index).filter(|_| self.defined_functions().contains(&index))?;
        Some(GoFunction { module: self, table, index, slot, record })
    }
}

/// A function in Go's table.
#[derive(Clone, Copy)]
pub struct GoFunction<'m> {
    module: &'m Module,
    table: &'m Table,
    index: u32,
    slot: u32,
    record: &'m [u8],
}

/// Where the instructions of a function came from.
pub struct GoLines<'m> {
    function: GoFunction<'m>,
    /// The offsets of each stretch of instructions that has a line, and its PC, in order.
    pub stretches: Vec<(Range<u32>, u32)>,
    files: Values,
    lines: Values,
    call_indices: Values,
    calls: Vec<InlinedCall<'m>>,
}

struct InlinedCall<'m> {
    name: &'m str,
    /// The PC whose line makes the call.
    caller: u32,
    start_line: u32,
}

/// A line of a function, which may have been inlined.
#[derive(Clone, Copy, Debug)]
pub struct GoFrame<'m> {
    /// The path of its file.
    pub file: &'m str,
    /// Its number.
    pub line: u32,
    /// The function's name.
    pub name: &'m str,
    /// The line of the function's `func`.
    pub start_line: u32,
    /// Which of the inlined calls this is in, if any.
    pub call: Option<u32>,
}

impl<'m> GoFunction<'m> {
    /// Its name as Go spells it, such as `main.(*Rec).encode`.
    pub fn name(&self) -> Option<&'m str> {
        self.table.name(word(self.record, NAME)?)
    }

    /// The bytes that its frame takes on a goroutine's stack at a PC, without the return address.
    pub fn frame_size(&self, pc: u32) -> Option<u32> {
        self.values(FRAME_SIZES)?.at(pc)
    }

    /// Reads its lines, and holds them against its code.
    pub fn lines(&self) -> Result<GoLines<'m>, GoError> {
        let mut lines = self.read_lines().ok_or(GoError::Damaged)?;
        let [_, flags, ..] = word(self.record, DETAILS).ok_or(GoError::Damaged)?.to_le_bytes();
        let shape = Shape {
            slot: self.slot,
            pc_count: lines.lines.len(),
            has_frame: self.values(FRAME_SIZES).ok_or(GoError::Damaged)?.max() > Some(0),
            is_assembly: flags & IS_ASSEMBLY != 0,
            inlined_at: BTreeSet::from_iter(lines.calls.iter().map(|call| call.caller)),
        };
        lines.stretches = stretches::find(self.module, self.index, &shape).ok_or(GoError::Foreign)?;
        Ok(lines)
    }

    fn read_lines(&self) -> Option<GoLines<'m>> {
        let table_count = word(self.record, VALUE_TABLE_COUNT)? as usize;
        let call_indices = match table_count > INLINED_CALL_INDEX {
            true => self.values(VALUE_TABLES + INLINED_CALL_INDEX)?,
            false => self.table.values(0)?,
        };
        // A call comes after the one that it is in, so none that matters is later than the last that has a PC.
        let calls = match call_indices.max() {
            Some(last) => self.inlined_calls(word(self.record, VALUE_TABLES + table_count + INLINED_CALLS)?, last)?,
            None => Vec::new(),
        };
        let (files, lines) = (self.values(FILES)?, self.values(LINES)?);
        Some(GoLines { function: *self, stretches: Vec::new(), files, lines, call_indices, calls })
    }

    fn inlined_calls(&self, offset: u32, last: u32) -> Option<Vec<InlinedCall<'m>>> {
        let count = Some(last as usize + 1).filter(|&count| count <= self.module.body(self.index).len())?;
        let bytes = self.table.funcdata(self.module, offset.into(), count * INLINED_CALL_SIZE);
        let read = |call: &[u8]| {
            let name = self.table.name(word(call, 1)?)?;
            Some(InlinedCall { name, caller: word(call, 2)?, start_line: word(call, 3)? })
        };
        bytes.chunks(INLINED_CALL_SIZE).map(read).collect()
    }

    fn values(&self, field: usize) -> Option<Values> {
        self.table.values(word(self.record, field)?)
    }
}

impl<'m> GoLines<'m> {
    /// The PC of the instruction at an offset, if it has a line.
    pub fn pc(&self, offset: u32) -> Option<u32> {
        let (offsets, pc) = self.stretches.get(self.stretches.partition_point(|stretch| stretch.0.end <= offset))?;
        offsets.contains(&offset).then_some(*pc)
    }

    /// The frames at a PC, from the innermost. `None` means that the table is damaged.
    pub fn frames(&self, mut pc: u32) -> Option<Vec<GoFrame<'m>>> {
        let GoFunction { table, record, .. } = self.function;
        let mut frames = Vec::new();
        loop {
            let (file, line) = (table.file(word(record, UNIT)?, self.files.at(pc)?)?, self.lines.at(pc)?);
            let call = self.call_indices.at(pc);
            if frames.last().is_some_and(|inner: &GoFrame<'_>| inner.call <= call) {
                return None;
            }
            let Some(index) = call else {
                let (name, start_line) = (self.function.name()?, word(record, START_LINE)?);
                frames.push(GoFrame { file, line, name, start_line, call });
                return Some(frames);
            };
            let &InlinedCall { name, caller, start_line } = self.calls.get(index as usize)?;
            frames.push(GoFrame { file, line, name, start_line, call });
            pc = caller;
        }
    }
}
