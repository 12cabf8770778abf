//! Short ways through the two sections that may have 100,000 entries. Each takes only what is plainly valid, and otherwise
//! changes nothing, so that `wasmparser` can read the section and say what is wrong.

use wasmparser as wp;

use crate::{Data, DataPlace, Module, leb};

/// The validator's limits.
const MAX_BODY_SIZE: u32 = 7_654_321;
const MAX_DATA_SEGMENTS: u32 = 100_000;

const ACTIVE_IN_FIRST_MEMORY: u8 = 0;
const PASSIVE: u8 = 1;
const I32_CONST: u8 = 0x41;
const END: u8 = 0x0b;

/// The eight bytes from an offset, with zeros for any that are past the end.
#[inline(always)]
fn word(bytes: &[u8], offset: usize) -> u64 {
    let last = || bytes.iter().skip(offset).rfold(0, |word, &byte| word << 8 | u64::from(byte));
    leb::word(bytes, offset).unwrap_or_else(last)
}

/// Where the bytes are whose length is at an offset.
#[inline(always)]
fn contents(bytes: &[u8], offset: usize) -> Option<std::ops::Range<u32>> {
    let (size, len) = leb::u32(word(bytes, offset))?;
    let start = (offset + len) as u32;
    Some(start..start.checked_add(size).filter(|&end| end as usize <= bytes.len())?)
}

impl Module {
    /// Locates the bodies after the first, and returns the end of their section.
    pub(super) fn find_other_bodies(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut bodies = Vec::with_capacity(self.defined_functions().len());
        bodies.push(self.bodies[0].clone());
        let mut end = self.bodies[0].end;
        for _ in self.defined_functions().skip(1) {
            let body = contents(bytes, end as usize).filter(|body| body.len() <= MAX_BODY_SIZE as usize)?;
            end = body.end;
            bodies.push(body);
        }
        (end == self.code.end).then(|| {
            self.bodies = bodies;
            end as usize
        })
    }

    /// Reads the data section, if each segment is passive or has a constant place in a first memory of 32 bits.
    pub(super) fn read_plain_data(&mut self, bytes: &[u8], section: &wp::DataSectionReader<'_>) -> bool {
        self.plain_data(bytes, section).map(|data| self.data = data).is_some()
    }

    fn plain_data(&self, bytes: &[u8], section: &wp::DataSectionReader<'_>) -> Option<Vec<Data>> {
        let has_memory = self.memories.first().is_some_and(|memory| !memory.is_64);
        let count = Some(section.count()).filter(|&count| count <= MAX_DATA_SEGMENTS)?;
        let (mut data, mut offset) = (Vec::with_capacity(count as usize), section.original_position() as usize);
        for _ in 0..count {
            let (place, len) = match *bytes.get(offset..)?.first_chunk()? {
                [PASSIVE, _] => (DataPlace::Passive, 1),
                [ACTIVE_IN_FIRST_MEMORY, I32_CONST] if has_memory => {
                    let (at, len) = leb::i32(word(bytes, offset + 2))?;
                    bytes.get(offset + 2 + len).filter(|&&byte| byte == END)?;
                    (DataPlace::Fixed(at.cast_unsigned()), 3 + len)
                }
                _ => return None,
            };
            let segment = Data { place, bytes: contents(bytes, offset + len)? };
            offset = segment.bytes.end as usize;
            data.push(segment);
        }
        (offset as u64 == section.range().end).then_some(data)
    }
}

#[cfg(test)]
mod tests {
    use crate::error::FEATURES;
    use crate::{DataPlace, Module};

    #[test]
    fn a_module_with_any_byte_of_these_sections_changed_is_judged_as_by_wasmparser() {
        let text = r#"(memory 1) (func) (func nop) (func nop nop) (data (i32.const 300) "ab") (data "c") (data (i32.const -1))"#;
        let bytes = wat::parse_str(text).unwrap();
        let module = Module::parse(Box::new(bytes.clone())).unwrap();
        let places = Vec::from_iter(
            module.data.iter().map(|it| (it.place, &bytes[it.bytes.start as usize..it.bytes.end as usize])),
        );
        assert_eq!(
            places,
            [(DataPlace::Fixed(300), &b"ab"[..]), (DataPlace::Passive, b"c"), (DataPlace::Fixed(u32::MAX), b"")]
        );
        for (at, byte) in
            (module.code.start as usize - 2..bytes.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte)))
        {
            let mut changed = bytes.clone();
            changed[at] = byte;
            let is_valid = wasmparser::Validator::new_with_features(FEATURES).validate_all(&changed).is_ok();
            let ours = Module::parse(Box::new(changed)).and_then(|module| module.validate_bodies());
            assert_eq!(ours.is_ok(), is_valid, "{byte:#x} at {at}: {ours:?}");
        }
    }
}
