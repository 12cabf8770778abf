//! Finding a module's DWARF before its file is read. That is often most of the file, and to run it takes none.

use std::ops::Range;

use wasmparser::BinaryReader;

use crate::Module;

pub(super) const CUSTOM_SECTION: u8 = 0;
pub(super) const CODE_SECTION: u8 = 10;
pub(super) const HEADER_SIZE: usize = 8;
/// A module with more sections is read whole from there on.
const MAX_SECTIONS: usize = 64;

/// Where the contents of each DWARF section are, after its name. `read_at` fills a buffer from an offset in the file, if it can.
pub fn dwarf_sections(read_at: impl Fn(&mut [u8], usize) -> bool) -> Vec<Range<usize>> {
    let (mut found, mut offset, mut head) = (Vec::new(), HEADER_SIZE, [0; 48]);
    if !read_at(&mut head, 0) || !wasmparser::Parser::is_core_wasm(&head) {
        return found;
    }
    for _ in 0..MAX_SECTIONS {
        if !read_at(&mut head, offset) {
            break;
        }
        let mut reader = BinaryReader::new(&head, offset as u64);
        let (Ok(id), Ok(size)) = (reader.read_u8(), reader.read_var_u32()) else { break };
        offset = reader.original_position() as usize + size as usize;
        if id == CUSTOM_SECTION && reader.read_string().is_ok_and(|name| name.starts_with(".debug_")) {
            found.push((reader.original_position() as usize).min(offset)..offset);
        }
    }
    found
}

impl Module {
    /// Records that the contents of these [`dwarf_sections`] were not read.
    pub fn set_unread(&self, sections: Vec<Range<usize>>) {
        self.debug.unread.get_or_init(|| sections);
    }

    /// The parts of its file that were left unread.
    pub fn unread(&self) -> &[Range<usize>] {
        self.debug.unread.get().map_or(&[], Vec::as_slice)
    }

    /// Whether another module has the same bytes, as far as this one was read.
    pub fn is_part_of(&self, whole: &Module) -> bool {
        let (bytes, mut start) = (self.bytes(), 0);
        let end = bytes.len()..bytes.len();
        bytes.len() == whole.bytes().len()
            && self.unread().iter().chain([&end]).all(|gap| {
                let read = std::mem::replace(&mut start, gap.end)..gap.start;
                bytes.get(read.clone()) == whole.bytes().get(read)
            })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_contents_of_dwarf_sections_are_named() {
        let text = format!(
            r#"(@custom ".debug_info" "one") (func) (@custom ".debug_line" "two") (@custom "other" "{}")"#,
            "x".repeat(60)
        );
        let bytes = wat::parse_str(format!("(module {text})")).unwrap();
        let read_at = |buffer: &mut [u8], at: usize| {
            bytes.get(at..at + buffer.len()).map(|part| buffer.copy_from_slice(part)).is_some()
        };
        assert_eq!(
            Vec::from_iter(super::dwarf_sections(read_at).into_iter().map(|range| &bytes[range])),
            [b"one", b"two"]
        );
    }
}
