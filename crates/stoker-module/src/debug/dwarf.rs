//! DWARF, in a module or in a file of its own, and the names that it gives the module's functions.

use std::collections::HashMap;
use std::convert::Infallible;

use gimli::{AttributeValue, Dwarf, EndianSlice, LittleEndian, SectionId, UnitOffset, UnitRef};
use wasmparser::BinaryReader;

use super::sections::{CODE_SECTION, CUSTOM_SECTION, HEADER_SIZE};
use crate::Module;

/// The bytes of a section.
pub type Reader<'m> = EndianSlice<'m, LittleEndian>;

/// How many entries may lie between a definition and the one that holds its name. Compilers need two.
const MAX_REFERENCES: usize = 8;
/// How many functions tell whether DWARF fits the code. A tool that rewrites a module moves nearly all of them.
const SAMPLE: usize = 256;

impl Module {
    /// The debugging information in the module itself, if it has any. Nothing in it has been checked.
    pub fn dwarf(&self) -> Option<Dwarf<Reader<'_>>> {
        load(|id| self.custom_section(id.name()))
    }

    /// The offset that DWARF calls address 0: that of the code section's contents.
    pub fn dwarf_base(&self) -> u32 {
        self.code.start
    }

    /// Whether most of the first functions that some DWARF describes are where it says.
    pub fn fits(&self, dwarf: &Dwarf<Reader<'_>>) -> bool {
        let (misfits, all) = self.count_misfits(dwarf, SAMPLE);
        2 * misfits <= all
    }

    /// How many of the first `limit` functions in some DWARF begin where none of the module's does, and how many were kept.
    fn count_misfits(&self, dwarf: &Dwarf<Reader<'_>>, limit: usize) -> (usize, usize) {
        // LLVM begins a function at its locals. Another compiler may begin it at its size, or at its first instruction.
        let is_head = |offset: u32| {
            let function = self.function_at(offset);
            self.defined_functions().contains(&function)
                && self.operators(function).next().is_some_and(|first| offset <= first.1)
        };
        let (mut misfits, mut all) = (0, 0);
        for_each_function(dwarf, limit, |_, _, address| {
            misfits += usize::from(!u32::try_from(address + u64::from(self.code.start)).is_ok_and(is_head));
            all += 1;
            Ok(())
        });
        (misfits, all)
    }
}

fn load<'a>(section: impl Fn(SectionId) -> &'a [u8]) -> Option<Dwarf<Reader<'a>>> {
    let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(Reader::new(section(id), LittleEndian)));
    (!section(SectionId::DebugInfo).is_empty()).then_some(dwarf)
}

/// A file in WebAssembly's format that is wanted for its DWARF: a module's debug file, a `.dwo` or a `.dwp`. It need not be a
/// valid module.
#[derive(Default)]
pub struct DebugFile<'a> {
    custom_sections: HashMap<&'a str, &'a [u8]>,
    code: &'a [u8],
}

impl<'a> DebugFile<'a> {
    /// `None` if it is in another format, or is cut short.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = BinaryReader::new(bytes, 0);
        reader.read_bytes(HEADER_SIZE).ok().filter(|header| wasmparser::Parser::is_core_wasm(header))?;
        let mut file = Self::default();
        while !reader.eof() {
            let (id, mut section) = (reader.read_u8().ok()?, reader.read_reader().ok()?);
            let name = if id == CUSTOM_SECTION { Some(section.read_string().ok()?) } else { None };
            let contents = section.read_bytes(section.bytes_remaining()).ok()?;
            match name {
                Some(name) => _ = file.custom_sections.insert(name, contents),
                None if id == CODE_SECTION => file.code = contents,
                None => {}
            }
        }
        Some(file)
    }

    fn section(&self, name: Option<&str>) -> &'a [u8] {
        name.and_then(|name| self.custom_sections.get(name).copied()).unwrap_or_default()
    }

    /// The DWARF of a debug file.
    pub fn dwarf(&self) -> Option<Dwarf<Reader<'a>>> {
        load(|id| self.section(Some(id.name())))
    }

    /// The DWARF of a `.dwo`.
    pub fn split_dwarf(&self) -> Option<Dwarf<Reader<'a>>> {
        load(|id| self.section(id.dwo_name()))
    }

    /// The DWARF of a `.dwp`.
    pub fn package(&self) -> Option<gimli::DwarfPackage<Reader<'a>>> {
        let section = |id: SectionId| Ok::<_, gimli::Error>(Reader::new(self.section(id.dwo_name()), LittleEndian));
        gimli::DwarfPackage::load(section, Reader::new(&[], LittleEndian)).ok()
    }

    /// Whether a debug file describes a module's code.
    pub fn is_of(&self, module: &Module) -> bool {
        let ids = [self.section(Some("build_id")), module.custom_section("build_id")];
        if ids.iter().all(|id| !id.is_empty()) && ids[0] != ids[1] {
            return false;
        }
        // An id that agrees proves nothing, since a tool that rewrites the code keeps it.
        if !self.code.is_empty() {
            return self.code == &module.bytes()[module.code.start as usize..module.code.end as usize];
        }
        self.dwarf().is_some_and(|dwarf| module.count_misfits(&dwarf, usize::MAX).0 == 0)
    }
}

/// The symbol of each function that DWARF describes.
pub(crate) fn function_names(module: &Module) -> HashMap<u32, Box<str>> {
    let mut names = HashMap::new();
    let debug_file = module.debug.find_debug_file.get().and_then(|find| find(module));
    let Some(dwarf) = debug_file.or_else(|| module.dwarf()) else { return names };
    for_each_function(&dwarf, usize::MAX, |unit, place, address| {
        if let Some(function) = function_starting(module, address)
            && let Some(symbol) = symbol(unit, place)?
        {
            names.insert(function, symbol.to_string_lossy().into());
        }
        Ok(())
    });
    names
}

/// Visits the entry and the address of each of the first `limit` functions, if the linker kept it.
/// Damage costs the rest of its unit.
fn for_each_function<'m>(
    dwarf: &Dwarf<Reader<'m>>,
    mut limit: usize,
    mut visit: impl FnMut(UnitRef<'_, Reader<'m>>, UnitOffset, u64) -> gimli::Result<()>,
) {
    // Linkers and Binaryen give dropped code the address 0, -1 or -2.
    let is_kept = |address: &u64| (1..u64::from(u32::MAX - 1)).contains(address);
    let mut read_unit = |unit: UnitRef<'_, Reader<'m>>, limit: &mut usize| {
        let mut entries = unit.entries_raw(None)?;
        while *limit != 0 && !entries.is_empty() {
            let place = entries.next_offset();
            let Some(entry) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(entry.attributes())?;
            if entry.tag() == gimli::DW_TAG_subprogram
                && let Some(low_pc) = unit.entry(place)?.attr_value(gimli::DW_AT_low_pc)
            {
                *limit -= 1;
                if let Some(address) = unit.attr_address(low_pc)?.filter(is_kept) {
                    visit(unit, place, address)?;
                }
            }
        }
        Ok(())
    };
    let mut headers = dwarf.units();
    while limit != 0
        && let Ok(Some(header)) = headers.next()
    {
        _ = dwarf.unit(header).and_then(|unit| read_unit(unit.unit_ref(dwarf), &mut limit));
    }
}

/// Any other address is that of code which a later tool has moved.
fn function_starting(module: &Module, address: u64) -> Option<u32> {
    let offset = u32::try_from(address).ok()?.checked_add(module.code.start)?;
    let function = module.function_at(offset);
    (module.defined_functions().contains(&function) && module.body(function).start == offset).then_some(function)
}

fn symbol<'m>(unit: UnitRef<'_, Reader<'m>>, mut place: UnitOffset) -> gimli::Result<Option<Reader<'m>>> {
    for _ in 0..MAX_REFERENCES {
        let entry = unit.entry(place)?;
        let either = |first, second| entry.attr_value(first).or_else(|| entry.attr_value(second));
        if let Some(name) = either(gimli::DW_AT_linkage_name, gimli::DW_AT_name) {
            return unit.attr_string(name).map(Some);
        }
        match either(gimli::DW_AT_specification, gimli::DW_AT_abstract_origin) {
            Some(AttributeValue::UnitRef(next)) => place = next,
            _ => break,
        }
    }
    Ok(None)
}
