//! A module's DWARF sections, and the names that they give its functions.

use std::collections::HashMap;
use std::convert::Infallible;

use gimli::{AttributeValue, EndianSlice, LittleEndian, UnitOffset, UnitRef};

use crate::Module;

/// The bytes of a section.
pub type Reader<'m> = EndianSlice<'m, LittleEndian>;

/// How many entries may lie between a definition and the one that holds its name. Compilers need two.
const MAX_REFERENCES: usize = 8;

impl Module {
    /// The module's debugging information, if it has any. Nothing in it has been checked.
    pub fn dwarf(&self) -> Option<gimli::Dwarf<Reader<'_>>> {
        let section = |id: gimli::SectionId| Reader::new(self.custom_section(id.name()), LittleEndian);
        let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, Infallible>(section(id)));
        (!section(gimli::SectionId::DebugInfo).is_empty()).then_some(dwarf)
    }

    /// The offset that DWARF calls address 0: that of the code section's contents.
    pub fn dwarf_base(&self) -> u32 {
        self.code.start
    }
}

/// The symbol of each function that DWARF describes. Damage costs the rest of its unit.
pub(crate) fn function_names(module: &Module) -> HashMap<u32, Box<str>> {
    let mut names = HashMap::new();
    let Some(dwarf) = module.dwarf() else { return names };
    let mut headers = dwarf.units();
    while let Ok(Some(header)) = headers.next() {
        _ = dwarf.unit(header).and_then(|unit| read_unit(module, unit.unit_ref(&dwarf), &mut names));
    }
    names
}

fn read_unit(module: &Module, unit: UnitRef<'_, Reader<'_>>, names: &mut HashMap<u32, Box<str>>) -> gimli::Result<()> {
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let place = entries.next_offset();
        let Some(entry) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(entry.attributes())?;
        if entry.tag() == gimli::DW_TAG_subprogram
            && let Some(low_pc) = unit.entry(place)?.attr_value(gimli::DW_AT_low_pc)
            && let Some(function) = unit.attr_address(low_pc)?.and_then(|address| function_starting(module, address))
            && let Some(symbol) = symbol(unit, place)?
        {
            names.insert(function, symbol.to_string_lossy().into());
        }
    }
    Ok(())
}

/// Any other address is that of code which the linker dropped, or which a later tool has moved.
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
