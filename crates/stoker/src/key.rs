//! Hashes that stand for values, in the code cache and among counter sites.

use std::hash::{Hash, Hasher};

use stoker_cache::Key;

/// Lets anything that is `Hash` into a key. That encoding may change from build to build, as the key does anyway.
#[derive(Default)]
struct KeyHasher(Vec<u8>);

impl Hasher for KeyHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only `key` finishes it")
    }
}

pub(crate) fn key(bytes: &[u8], rest: impl Hash) -> Key {
    let mut encoded = KeyHasher::default();
    (rest, bytes.len()).hash(&mut encoded);
    blake3::Hasher::new().update(bytes).update(&encoded.0).finalize().into()
}
