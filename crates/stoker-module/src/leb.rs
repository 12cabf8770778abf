//! Reading LEB128 numbers with no branch on their length, which is as good as random.
//!
//! Each reader takes the eight bytes from a number's first, and gives its value and its length. It gives nothing for a number
//! that is malformed or longer, and the caller then leaves it to `wasmparser`.

/// The eight bytes from an offset, if there are so many.
#[inline(always)]
pub(crate) fn word(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// The length is 9 if the number does not end.
#[inline(always)]
fn unsigned(word: u64) -> (u64, usize) {
    let ends = !word & 0x8080_8080_8080_8080;
    let groups = word & (ends ^ ends.wrapping_sub(1)) & 0x7f7f_7f7f_7f7f_7f7f;
    let pairs = groups & 0x007f_007f_007f_007f | (groups & 0x7f00_7f00_7f00_7f00) >> 1;
    let quads = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
    (quads & 0x0fff_ffff | quads >> 32 << 28, ends.trailing_zeros() as usize / 8 + 1)
}

#[inline(always)]
pub(crate) fn u32(word: u64) -> Option<(u32, usize)> {
    let (value, len) = unsigned(word);
    (len <= 5).then_some((value.try_into().ok()?, len))
}

/// The same for a number that nearly always is one byte.
#[inline(always)]
pub(crate) fn small_u32(word: u64) -> Option<(u32, usize)> {
    if word & 0x80 == 0 { Some((word as u32 & 0x7f, 1)) } else { u32(word) }
}

#[inline(always)]
pub(crate) fn i64(word: u64) -> Option<(i64, usize)> {
    let (bits, len) = unsigned(word);
    let unused = 64 - 7 * len;
    (len <= 8).then_some(((bits << unused).cast_signed() >> unused, len))
}

#[inline(always)]
pub(crate) fn i32(word: u64) -> Option<(i32, usize)> {
    let (value, len) = i64(word)?;
    (len <= 5).then_some((value.try_into().ok()?, len))
}

#[cfg(test)]
mod tests {
    use wasmparser::BinaryReader;

    fn theirs<'a, T>(bytes: &'a [u8], read: fn(&mut BinaryReader<'a>) -> wasmparser::Result<T>) -> Option<(T, usize)> {
        let mut reader = BinaryReader::new(bytes, 0);
        Some((read(&mut reader).ok()?, reader.current_position()))
    }

    #[test]
    fn every_length_and_last_byte_reads_as_in_wasmparser() {
        for (filler, len) in [0x80, 0xd5, 0xff].into_iter().flat_map(|filler| (0..8).map(move |len| (filler, len))) {
            for last in 0..=u8::MAX {
                let mut bytes = [filler; 8];
                bytes[len] = last;
                let word = super::word(&bytes, 0).unwrap();
                assert_eq!(super::u32(word), theirs(&bytes, BinaryReader::read_var_u32), "{bytes:x?}");
                assert_eq!(super::small_u32(word), super::u32(word), "{bytes:x?}");
                assert_eq!(super::i32(word), theirs(&bytes, BinaryReader::read_var_i32), "{bytes:x?}");
                assert_eq!(super::i64(word), theirs(&bytes, BinaryReader::read_var_i64), "{bytes:x?}");
            }
        }
    }
}
