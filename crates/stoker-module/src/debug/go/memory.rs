//! A module's memory as its data segments leave it. Go's linker leaves out runs of zeros, so one table is in thousands of them.

use crate::{DataPlace, Module};

pub(super) struct Memory {
    /// The address of each segment and its index, in order of address.
    segments: Vec<(u64, usize)>,
}

impl Memory {
    pub fn new(module: &Module) -> Self {
        let place = |(index, data): (usize, &crate::Data)| match data.place {
            DataPlace::Fixed(address) => Some((address.into(), index)),
            _ => None,
        };
        let mut segments: Vec<_> = module.data.iter().enumerate().filter_map(place).collect();
        segments.sort_unstable();
        Self { segments }
    }

    pub fn read(&self, module: &Module, address: u64, len: usize) -> Vec<u8> {
        let (mut bytes, end) = (vec![0; len], address.saturating_add(len as u64));
        let first = self.segments.partition_point(|segment| segment.0 <= address).saturating_sub(1);
        for &(start, index) in self.segments[first..].iter().take_while(|segment| segment.0 < end) {
            let source = contents(module, index).get(address.saturating_sub(start) as usize..).unwrap_or_default();
            let target = &mut bytes[start.saturating_sub(address) as usize..];
            let shared = source.len().min(target.len());
            target[..shared].copy_from_slice(&source[..shared]);
        }
        bytes
    }

    /// Some 64-bit words in a row.
    pub fn words<const N: usize>(&self, module: &Module, address: u64) -> [u64; N] {
        let bytes = self.read(module, address, 8 * N);
        std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]))
    }

    /// Each aligned address that holds a word, from the last.
    pub fn find<'a>(&'a self, module: &'a Module, word: u64) -> impl Iterator<Item = u64> + 'a {
        // The zeros at either end of it may be in no segment.
        let (low, high) = (word.trailing_zeros() as usize / 8, 8 - word.leading_zeros() as usize / 8);
        let finder = memchr::memmem::Finder::new(&word.to_le_bytes()[low.min(high)..high]).into_owned();
        let hits = self.segments.iter().rev().flat_map(move |&(start, index)| {
            Vec::from_iter(finder.find_iter(contents(module, index)).map(|at| start + at as u64))
        });
        let starts = hits.filter_map(move |hit| hit.checked_sub(low as u64));
        starts.filter(move |&address| address % 8 == 0 && self.words(module, address) == [word])
    }
}

fn contents(module: &Module, segment: usize) -> &[u8] {
    let bytes = &module.data[segment].bytes;
    &module.bytes()[bytes.start as usize..bytes.end as usize]
}
