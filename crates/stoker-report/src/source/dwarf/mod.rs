//! Lines from DWARF. Each unit is read when an address in it is first asked about.

mod split;
mod units;

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult};
use stoker_module::Module;
use stoker_module::dwarf::Reader;

use self::units::Units;
use super::line_table::{Entry, Frame, LineTable};
use super::side_files::SideFiles;
use super::text::Position;

pub(super) type Sections<'a> = gimli::Dwarf<Reader<'a>>;

pub(crate) struct Dwarf<'a> {
    module: &'a Module,
    units: Units<'a>,
    context: OnceCell<Option<addr2line::Context<Reader<'a>>>>,
    is_damaged: Cell<bool>,
}

impl<'a> Dwarf<'a> {
    /// Reads only the first entry of each unit and the header of its line table.
    pub(super) fn new(module: &'a Module, sections: Sections<'a>, side_files: &mut SideFiles<'a, '_>) -> Self {
        let mut units = Units::new(Arc::new(sections));
        split::complete(&mut units, side_files);
        // The context passes over a unit that it cannot read, without a word.
        Self { module, is_damaged: units.is_damaged.into(), units, context: OnceCell::new() }
    }

    fn context(&self) -> Option<&addr2line::Context<Reader<'a>>> {
        self.context.get_or_init(|| self.checked(addr2line::Context::from_arc_dwarf(self.units.dwarf.clone()))).as_ref()
    }

    /// Gives a lookup the split units that it asks for.
    fn finish<L: LookupContinuation<Buf = Reader<'a>>>(&self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            lookup = match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => continuation.resume(self.units.split(load.dwo_id)),
            };
        }
    }

    fn checked<T, E>(&self, result: Result<T, E>) -> Option<T> {
        result.inspect_err(|_| self.is_damaged.set(true)).ok()
    }
}

impl<'a> LineTable<'a> for Dwarf<'a> {
    fn rows(&self, function: u32) -> Box<dyn Iterator<Item = Range<u32>> + '_> {
        let (base, body) = (self.module.dwarf_base(), self.module.body(function));
        let (start, end) = ((body.start - base).into(), (body.end - base).into());
        let rows = self.context().and_then(|context| {
            // The rows of a damaged unit simply end. Asking for one address is what tells why.
            self.checked(context.find_location(start));
            self.checked(context.find_location_range(start, end))
        });
        let offset = move |address: u64| address.clamp(start, end) as u32 + base;
        Box::new(rows.into_iter().flatten().map(move |(at, len, _)| offset(at)..offset(at.saturating_add(len))))
    }

    fn frames(&self, offset: u32) -> Vec<Frame<'_, 'a>> {
        let mut found = Vec::new();
        let address = offset.saturating_sub(self.module.dwarf_base()).into();
        let Some(context) = self.context() else { return found };
        let Some(mut frames) = self.checked(self.finish(context.find_frames(address))) else { return found };
        let unit = self.finish(context.find_dwarf_and_unit(address));
        while let Some(frame) = self.checked(frames.next()).flatten() {
            if let Some(addr2line::Location { file: Some(file), line: Some(line @ 1..), column }) = frame.location {
                let symbol = frame.function.map(|function| function.name.slice());
                let scope = frame.dw_die_offset.zip(unit).and_then(|(offset, unit)| units::entry_at(unit, offset));
                found.push(Frame { file, line, column: column.filter(|&column| column != 0), symbol, scope });
            }
        }
        found
    }

    fn paths(&self) -> Vec<&str> {
        self.units.paths().collect()
    }

    fn positions(&self, path: &str) -> BTreeSet<Position> {
        self.units.positions(path)
    }

    fn checksums(&self, path: &str) -> BTreeSet<[u8; 16]> {
        self.units.checksums(path)
    }

    fn functions(&self, path: &str) -> Vec<(u32, &'a str)> {
        self.units.functions(path)
    }

    fn origin(&self, entry: Entry) -> Option<(Entry, bool)> {
        self.units.origin(entry)
    }

    fn plain_name(&self, function: Entry) -> Option<&'a [u8]> {
        self.units.string(function, gimli::DW_AT_name)
    }

    fn declared_at(&self, function: Entry) -> Option<(String, u32)> {
        self.units.declared_at(function)
    }

    fn take_damage(&self) -> Option<&'static str> {
        self.is_damaged.take().then_some("its DWARF is damaged, so some source lines are missing")
    }
}
