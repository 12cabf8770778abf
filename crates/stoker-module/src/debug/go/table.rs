//! Finding the table in a module's data, and reading its parts. The names in backquotes are those of Go's runtime.

use std::ops::Range;

use wasmparser::BinaryReader;

use super::memory::Memory;
use super::{FIRST_SLOT, GoError, MAX_PCS};
use crate::{ConstOp, Module};

/// The first word of a `pcHeader` since Go 1.20: its magic number, and that PCs go in ones and pointers have 8 bytes.
const MAGIC: u64 = 0x0801_0000_ffff_fff1;
/// The same for Go 1.18, 1.16 and before.
const OLD_MAGICS: [u64; 3] = [0x0801_0000_ffff_fff0, 0x0801_0000_ffff_fffa, 0x0801_0000_ffff_fffb];
/// A program may have other Go programs among its data.
const MAX_HEADERS: usize = 16;
/// How many times larger than its module a table could be, if it were mostly zeros.
const MAX_EXPANSION: u64 = 4;

/// Words of `moduledata`.
const MODULE_NAMES: usize = 1;
const MODULE_RECORDS: usize = 13;
const MODULE_RECORDS_SIZE: usize = 14;
const MODULE_FUNCDATA: usize = 40;

/// Go's `pclntab`.
pub(crate) struct Table {
    memory: Memory,
    bytes: Vec<u8>,
    names: Range<usize>,
    units: Range<usize>,
    files: Range<usize>,
    values: Range<usize>,
    /// The address that the offsets of `funcdata` are from.
    funcdata: u64,
    /// For each of the module's functions, its slot in the module's first table, and where its `_func` is.
    records: Vec<Option<(u32, usize)>>,
}

impl Table {
    pub(super) fn find(module: &Module) -> Result<Self, GoError> {
        let memory = Memory::new(module);
        let found = memory.find(module, MAGIC).take(MAX_HEADERS).find_map(|address| {
            // The true header is the one that the runtime's `moduledata` points to.
            let header: [u64; 9] = memory.words(module, address);
            let mut places = memory.find(module, address).map(|at| memory.words::<{ MODULE_FUNCDATA + 1 }>(module, at));
            Some((address, header, places.find(|data| data[MODULE_NAMES] == address.wrapping_add(header[4]))?))
        });
        let Some((address, [_, count, _, _, names, units, files, values, records], data)) = found else {
            let is_old = OLD_MAGICS.iter().any(|&magic| memory.find(module, magic).next().is_some());
            return Err(if is_old { GoError::Old } else { GoError::Damaged });
        };
        let size = data[MODULE_RECORDS].wrapping_add(data[MODULE_RECORDS_SIZE]).wrapping_sub(address);
        let parts = [names, units, files, values, records, size];
        if !parts.is_sorted() || size > MAX_EXPANSION * module.bytes().len() as u64 {
            return Err(GoError::Damaged);
        }
        let [names, units, files, values, records, size] = parts.map(|offset| offset as usize);
        let bytes = memory.read(module, address, size);
        Ok(Self {
            records: index_records(module, &bytes, records, count as usize).ok_or(GoError::Damaged)?,
            memory,
            bytes,
            names: names..units,
            units: units..files,
            files: files..values,
            values: values..records,
            funcdata: data[MODULE_FUNCDATA],
        })
    }

    /// A function's slot, and the bytes from its `_func` on.
    pub(super) fn record(&self, function: u32) -> Option<(u32, &[u8])> {
        let (slot, start) = (*self.records.get(function as usize)?)?;
        Some((slot, self.bytes.get(start..)?))
    }

    pub(super) fn name(&self, offset: u32) -> Option<&str> {
        string(&self.bytes[self.names.clone()], offset)
    }

    /// The path of a file, by its number in the compilation unit whose files begin at `unit`.
    pub(super) fn file(&self, unit: u32, number: u32) -> Option<&str> {
        let offset = word(&self.bytes[self.units.clone()], unit as usize + number as usize)?;
        string(&self.bytes[self.files.clone()], offset)
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &str> {
        let paths = self.bytes[self.files.clone()].split(|&byte| byte == 0).filter(|path| !path.is_empty());
        paths.filter_map(|path| str::from_utf8(path).ok())
    }

    /// The table of a value for each PC that is at an offset. Offset 0 is that of an empty one.
    pub(super) fn values(&self, offset: u32) -> Option<Values> {
        let mut reader = BinaryReader::new(self.bytes[self.values.clone()].get(offset as usize..)?, 0);
        let (mut runs, mut end, mut value) = (Vec::new(), 0u32, -1i32);
        while offset != 0
            && let change = reader.read_var_u32().ok()?
            && (change != 0 || runs.is_empty())
        {
            // The lowest bit is the sign.
            value = value.checked_add((change >> 1).cast_signed() ^ -(change & 1).cast_signed())?;
            end = end.checked_add(reader.read_var_u32().ok()?).filter(|&next| next > end && next <= MAX_PCS)?;
            runs.push((end, value));
        }
        Some(Values(runs))
    }

    pub(super) fn funcdata(&self, module: &Module, offset: u64, len: usize) -> Vec<u8> {
        self.memory.read(module, self.funcdata.wrapping_add(offset), len)
    }
}

/// Reads the `count` pairs of a function's address and the place of its `_func` that are at `start`.
fn index_records(module: &Module, bytes: &[u8], start: usize, count: usize) -> Option<Vec<Option<(u32, usize)>>> {
    let pairs = bytes[start..].as_chunks::<8>().0.get(..count)?;
    // Addresses were once whole PCs, and are now only their upper part. The first is that of the first slot.
    let are_pcs = pairs.iter().all(|pair| word(pair, 0).is_some_and(|address| address % MAX_PCS == 0));
    let (slots, first) = (&module.go_slots()?.items, word(pairs.first()?, 0)?);
    let mut records = vec![None; module.functions.len()];
    for pair in pairs {
        let (address, record) = (word(pair, 0)?, start + word(pair, 1)? as usize);
        let slot = address.checked_sub(first)? / if are_pcs { MAX_PCS } else { 1 };
        if word(bytes.get(record..)?, 0)? != address {
            return None;
        }
        // An optimiser may have renumbered the functions, and joined equal ones.
        let &[ConstOp::Func(function)] = slots.get(slot as usize)?.ops() else { return None };
        records[function as usize].get_or_insert((FIRST_SLOT + slot, record));
    }
    Some(records)
}

/// One of some 32-bit words.
pub(super) fn word(bytes: &[u8], index: usize) -> Option<u32> {
    bytes.as_chunks().0.get(index).copied().map(u32::from_le_bytes)
}

/// The one that begins at an offset, among strings that each end in a zero.
fn string(strings: &[u8], offset: u32) -> Option<&str> {
    let (before, rest) = strings.split_at_checked(offset as usize)?;
    let text = std::ffi::CStr::from_bytes_until_nul(rest).ok()?.to_str().ok()?;
    (before.last().is_none_or(|&byte| byte == 0) && !text.is_empty()).then_some(text)
}

/// A number for each of a function's PCs, as the end and the value of each run of them.
pub(super) struct Values(Vec<(u32, i32)>);

impl Values {
    /// Go writes -1 for none.
    pub fn at(&self, pc: u32) -> Option<u32> {
        self.0.get(self.0.partition_point(|run| run.0 <= pc))?.1.try_into().ok()
    }

    /// How many PCs there are.
    pub fn len(&self) -> u32 {
        self.0.last().map_or(0, |run| run.0)
    }

    pub fn max(&self) -> Option<u32> {
        self.0.iter().map(|run| run.1).max()?.try_into().ok()
    }
}
