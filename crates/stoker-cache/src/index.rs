//! A module cache's index: a run of entries, of which the last for a function and kind is the one that counts.
//!
//! | Bytes | Field, little-endian |
//! |---|---|
//! | 4 | The function |
//! | 4 | The [`Kind`] |
//! | 4, 4 | The offset and the length of the record in the data file |
//! | 8 | The start of the key of what the record was made from |
//! | 8 | A checksum of the above and of the module cache's key |

use foldhash::HashMap;

use crate::Key;

pub(crate) const ENTRY_SIZE: usize = 32;

/// What a record says of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Its optimised code.
    Code,
    /// Its method profile.
    Profile,
    /// That it was hot.
    Hot,
    /// That its code was found damaged. New code clears this.
    Rejected,
    /// That its code has proved to be made for other input. New code clears this too.
    Misjudged,
    /// Its baseline code, in a batch that it shares with other functions.
    Baseline,
}

const KINDS: [Kind; 6] = [Kind::Code, Kind::Profile, Kind::Hot, Kind::Rejected, Kind::Misjudged, Kind::Baseline];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub offset: u32,
    pub len: u32,
    pub source: u64,
}

pub(crate) fn abbreviate(key: &Key) -> u64 {
    word(key, 0)
}

fn word(bytes: &[u8], index: usize) -> u64 {
    u64::from_le_bytes(bytes.as_chunks().0[index])
}

#[derive(Debug, Default)]
pub(crate) struct Index {
    /// Each with its own offset in the file.
    pub entries: HashMap<(u32, Kind), (Entry, u32)>,
    /// How much of the file has been read.
    pub len: u64,
}

/// This only has to tell an entry from rubbish, quickly: a record has a strong hash of its own.
fn checksum(cache: &Key, words: [u64; 3]) -> u64 {
    words
        .into_iter()
        .fold(abbreviate(cache) | 1, |sum, word| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
}

pub(crate) fn encode(cache: &Key, (function, kind): (u32, Kind), entry: Entry) -> [u8; ENTRY_SIZE] {
    let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
    let [a, b, c] = [pair(function, kind as u32), pair(entry.offset, entry.len), entry.source];
    let words = [a, b, c, checksum(cache, [a, b, c])].map(u64::to_le_bytes);
    words.as_flattened().try_into().expect("an entry is four words")
}

impl Index {
    pub fn get(&self, function: u32, kind: Kind) -> Option<Entry> {
        self.entries.get(&(function, kind)).map(|listed| listed.0)
    }

    /// How many bytes of both files are still of use.
    pub fn live_size(&self) -> u64 {
        let lengths: HashMap<u32, u32> =
            self.entries.values().map(|(entry, _)| (entry.offset, entry.len)).filter(|it| it.1 > 0).collect();
        lengths.into_values().map(u64::from).sum::<u64>() + (self.entries.len() * ENTRY_SIZE) as u64
    }

    /// Reads more of the file. After an entry that was cut short, the next may start at any byte.
    pub fn extend(&mut self, cache: &Key, mut bytes: &[u8]) {
        self.entries.reserve(bytes.len() / ENTRY_SIZE);
        while bytes.len() >= ENTRY_SIZE {
            let [a, b, c, sum] = [0, 1, 2, 3].map(|index| word(bytes, index));
            let kind = KINDS.get((a >> 32) as usize).filter(|_| sum == checksum(cache, [a, b, c]));
            if let Some(&kind) = kind {
                let entry = Entry { offset: b as u32, len: (b >> 32) as u32, source: c };
                self.entries.insert((a as u32, kind), (entry, self.len as u32));
                if kind == Kind::Code {
                    self.entries.remove(&(a as u32, Kind::Rejected));
                    self.entries.remove(&(a as u32, Kind::Misjudged));
                }
            }
            let step = if kind.is_some() { ENTRY_SIZE } else { 1 };
            bytes = &bytes[step..];
            self.len += step as u64;
        }
    }
}
