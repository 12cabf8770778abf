//! A module's compilation units, for what `addr2line` does not tell: the files that they name, and their entries.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{AttributeValue, ColumnType, DwAt, DwoId, UnitOffset, UnitRef};
use stoker_module::dwarf::Reader;

use super::Sections;
use crate::source::Entry;
use crate::source::side_files::Problem;
use crate::source::text::Position;

/// How many entries may lie between a function's code and its declaration. Compilers need two.
const MAX_REFERENCES: usize = 8;

pub(super) struct Units<'a> {
    pub dwarf: Arc<Sections<'a>>,
    /// In order of offset.
    units: Vec<Unit<'a>>,
    /// The index of each that has been completed, by the id that its two parts share.
    completed: HashMap<DwoId, usize>,
    /// Whether any could not be read.
    pub is_damaged: bool,
    /// For each path, the index of each unit that names it, and the file's number there.
    files: OnceCell<BTreeMap<String, Vec<(usize, u64)>>>,
}

struct Unit<'a> {
    unit: gimli::Unit<Reader<'a>>,
    /// If that is a skeleton, the rest of it.
    split: Option<(Arc<Sections<'a>>, gimli::Unit<Reader<'a>>)>,
    /// The positions in its line table, by the number of their file.
    positions: OnceCell<HashMap<u64, BTreeSet<Position>>>,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: Arc<Sections<'a>>) -> Self {
        let (mut headers, mut units, mut is_damaged) = (dwarf.units(), Vec::new(), false);
        while let Ok(Some(header)) = headers.next() {
            match dwarf.unit(header) {
                Ok(unit) => units.push(Unit { unit, split: None, positions: OnceCell::new() }),
                Err(_) => is_damaged = true,
            }
        }
        Self { dwarf, units, completed: HashMap::default(), is_damaged, files: OnceCell::new() }
    }

    /// The index and the id of each unit that is only a skeleton.
    pub fn skeletons(&self) -> Vec<(usize, DwoId)> {
        self.units.iter().enumerate().filter_map(|(index, it)| Some((index, it.unit.dwo_id?))).collect()
    }

    /// The part of a unit that has its line table.
    pub fn skeleton(&self, index: usize) -> UnitRef<'_, Reader<'a>> {
        self.units[index].unit.unit_ref(&self.dwarf)
    }

    /// Gives a skeleton the sections that have the rest of it.
    pub fn complete(&mut self, index: usize, sections: Sections<'a>) -> Result<(), Problem> {
        let header = sections.units().next().ok().flatten().ok_or(Problem::Damaged)?;
        let (mut rest, unit) = (sections.unit(header).map_err(|_| Problem::Damaged)?, &mut self.units[index]);
        let id = rest.dwo_id.filter(|&id| Some(id) == unit.unit.dwo_id).ok_or(Problem::Foreign)?;
        rest.copy_relocated_attributes(&unit.unit);
        // Damage that was met later would cost the skeleton's lines too.
        let mut entries = rest.entries();
        while entries.next_entry().map_err(|_| Problem::Damaged)? {}
        unit.split = Some((Arc::new(sections), rest));
        self.completed.insert(id, index);
        Ok(())
    }

    /// The sections that have the rest of a skeleton, if they were found.
    pub fn split(&self, id: DwoId) -> Option<Arc<Sections<'a>>> {
        Some(self.units[*self.completed.get(&id)?].split.as_ref()?.0.clone())
    }

    /// The part of a unit that has its functions.
    fn body<'u>(&'u self, unit: &'u Unit<'a>) -> UnitRef<'u, Reader<'a>> {
        unit.split.as_ref().map_or(unit.unit.unit_ref(&self.dwarf), |(sections, rest)| rest.unit_ref(sections))
    }

    /// Every source file, as the compiler recorded it.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files().keys().map(String::as_str)
    }

    /// The MD5 checksums that DWARF 5 has for a file. There are several if it was edited in the course of the build.
    pub fn checksums(&self, path: &str) -> BTreeSet<[u8; 16]> {
        let checksum =
            |(unit, file): (&Unit<'a>, u64)| Some(*unit.unit.line_program.as_ref()?.header().file(file)?.md5());
        self.mentions(path).filter_map(checksum).filter(|&checksum| checksum != [0; 16]).collect()
    }

    /// Where in a file the line tables have code.
    pub fn positions(&self, path: &str) -> BTreeSet<Position> {
        self.mentions(path).filter_map(|(unit, file)| unit.positions().get(&file)).flatten().copied().collect()
    }

    /// The line and the bare name of each function that is defined in a file.
    pub fn functions(&self, path: &str) -> Vec<(u32, &'a str)> {
        let mut functions = Vec::new();
        for unit in self.mentions(path).map(|(unit, _)| self.body(unit)) {
            let mut entries = unit.entries();
            while let Ok(Some(entry)) = entries.next_dfs() {
                let is_written =
                    entry.tag() == gimli::DW_TAG_subprogram && entry.attr_value(gimli::DW_AT_decl_line).is_some();
                let function = entry_at(unit, entry.offset()).filter(|_| is_written);
                functions.extend(function.and_then(|function| self.named_line(function, path)));
            }
        }
        functions
    }

    fn named_line(&self, function: Entry, path: &str) -> Option<(u32, &'a str)> {
        let (_, line) = self.declared_at(function).filter(|(file, _)| file == path)?;
        let name = str::from_utf8(self.string(function, gimli::DW_AT_name)?).ok()?;
        let is_artificial = self.attribute(function, gimli::DW_AT_artificial).is_some();
        (!is_artificial && !name.starts_with("operator")).then_some((line, name.split('<').next()?))
    }

    fn mentions(&self, path: &str) -> impl Iterator<Item = (&Unit<'a>, u64)> {
        self.files().get(path).into_iter().flatten().map(|&(unit, file)| (&self.units[unit], file))
    }

    fn files(&self) -> &BTreeMap<String, Vec<(usize, u64)>> {
        self.files.get_or_init(|| {
            let mut files: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (index, Unit { unit, .. }) in self.units.iter().enumerate() {
                // DWARF 5 numbers them from 0, and earlier versions from 1.
                let count = unit.line_program.as_ref().map_or(0, |program| program.header().file_names().len());
                for file in 0..=count as u64 {
                    if let Some(path) = path(unit.unit_ref(&self.dwarf), file) {
                        files.entry(path).or_default().push((index, file));
                    }
                }
            }
            files
        })
    }

    /// The entry that all the copies of a function share, and whether this copy was inlined.
    pub fn origin(&self, entry: Entry) -> Option<(Entry, bool)> {
        let (unit, found) = self.entry(entry)?;
        let origin = found.attr_value(gimli::DW_AT_abstract_origin).and_then(|it| reference(unit, it));
        Some((origin.unwrap_or(entry), found.tag() == gimli::DW_TAG_inlined_subroutine))
    }

    /// An attribute of a function that is a string.
    pub fn string(&self, function: Entry, name: DwAt) -> Option<&'a [u8]> {
        let (unit, value) = self.attribute(function, name)?;
        Some(unit.attr_string(value).ok()?.slice())
    }

    /// The file and the line at which a function is defined.
    pub fn declared_at(&self, function: Entry) -> Option<(String, u32)> {
        let line = self.attribute(function, gimli::DW_AT_decl_line)?.1.udata_value()?;
        let (unit, AttributeValue::FileIndex(file)) = self.attribute(function, gimli::DW_AT_decl_file)? else {
            return None;
        };
        let skeleton = split_id(unit).and_then(|id| self.completed.get(&id)).map(|&index| self.skeleton(index));
        Some((path(skeleton.unwrap_or(unit), file)?, u32::try_from(line).ok().filter(|&line| line != 0)?))
    }

    /// An entry takes what it does not say from the one that it completes.
    fn attribute(&self, mut entry: Entry, name: DwAt) -> Option<(UnitRef<'_, Reader<'a>>, AttributeValue<Reader<'a>>)> {
        for _ in 0..MAX_REFERENCES {
            let (unit, found) = self.entry(entry)?;
            if let Some(value) = found.attr_value(name) {
                return Some((unit, value));
            }
            let next = found.attr_value(gimli::DW_AT_abstract_origin).or(found.attr_value(gimli::DW_AT_specification));
            entry = reference(unit, next?)?;
        }
        None
    }

    fn entry(&self, entry: Entry) -> Option<(UnitRef<'_, Reader<'a>>, gimli::DebuggingInformationEntry<Reader<'a>>)> {
        let Entry::Dwarf(split, offset) = entry else { return None };
        let unit = match split {
            Some(id) => self.body(&self.units[*self.completed.get(&id)?]),
            None => {
                self.skeleton(self.units.partition_point(|it| it.unit.header.offset().0 <= offset.0).checked_sub(1)?)
            }
        };
        Some((unit, unit.unit.entry(offset.to_unit_offset(&unit.header)?).ok()?))
    }
}

impl Unit<'_> {
    fn positions(&self) -> &HashMap<u64, BTreeSet<Position>> {
        self.positions.get_or_init(|| {
            let mut positions: HashMap<_, BTreeSet<_>> = HashMap::default();
            let Some(mut rows) = self.unit.line_program.clone().map(|program| program.rows()) else { return positions };
            let narrow = |number: u64| u32::try_from(number).unwrap_or(u32::MAX);
            while let Ok(Some((_, row))) = rows.next_row() {
                let column = if let ColumnType::Column(column) = row.column() { column.get() } else { 0 };
                if let Some(line) = row.line().filter(|_| !row.end_sequence()) {
                    positions.entry(row.file_index()).or_default().insert((narrow(line.get()), narrow(column)));
                }
            }
            positions
        })
    }
}

/// The id of a unit that is the rest of a skeleton.
fn split_id(unit: UnitRef<'_, Reader<'_>>) -> Option<DwoId> {
    unit.dwo_id.filter(|_| unit.dwarf.file_type == gimli::DwarfFileType::Dwo)
}

pub(super) fn entry_at(unit: UnitRef<'_, Reader<'_>>, offset: UnitOffset) -> Option<Entry> {
    Some(Entry::Dwarf(split_id(unit), offset.to_debug_info_offset(&unit.header)?))
}

/// Link-time optimisation makes references between units.
fn reference(unit: UnitRef<'_, Reader<'_>>, value: AttributeValue<Reader<'_>>) -> Option<Entry> {
    match value {
        AttributeValue::UnitRef(offset) => entry_at(unit, offset),
        AttributeValue::DebugInfoRef(offset) => Some(Entry::Dwarf(split_id(unit), offset)),
        _ => None,
    }
}

/// The path of one of a unit's files, spelt as `addr2line` spells it. The compiler may have run on Windows.
fn path(unit: UnitRef<'_, Reader<'_>>, file: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(file)?;
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    let is_rooted =
        |path: &str, slash| path.starts_with(slash) || path.get(1..3).is_some_and(|it| it.chars().eq([':', slash]));
    let mut path = unit.comp_dir.map(|folder| folder.to_string_lossy().into_owned()).unwrap_or_default();
    for part in folder.into_iter().chain([file.path_name()]) {
        let part = unit.attr_string(part).ok()?.to_string_lossy();
        let slash = if is_rooted(&path, '\\') { '\\' } else { '/' };
        if is_rooted(&part, '/') || is_rooted(&part, '\\') {
            path.clear();
        } else if !path.is_empty() && !path.ends_with(slash) {
            path.push(slash);
        }
        path.push_str(&part);
    }
    Some(path)
}
