//! How the file holds what postcard alone would hold badly.

use crate::{Block, Branch, CallSite, Loop, Stop, Switch};

/// Appends to a vector byte by byte. Most numbers take one or two, for which a call of `memcpy` is far dearer.
pub(crate) struct Append<'a>(pub(crate) &'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// A record about one offset in a module's code.
pub(crate) trait AtOffset {
    fn offset(&self) -> u32;
    fn set_offset(&mut self, offset: u32);
}

macro_rules! at_offset {
    ($($record:ty),*) => {$(
        impl AtOffset for $record {
            fn offset(&self) -> u32 {
                self.offset
            }

            fn set_offset(&mut self, offset: u32) {
                self.offset = offset;
            }
        }
    )*};
}

at_offset!(Block, Stop, Branch, Switch, Loop, CallSite);

/// A list in which each record has its distance from the one before, in place of its offset. That takes one byte as a rule,
/// where an offset in a large module takes four.
pub(crate) mod by_offset {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::AtOffset;

    pub(crate) fn serialize<T, S>(records: &[T], to: S) -> Result<S::Ok, S::Error>
    where
        T: AtOffset + Clone + Serialize,
        S: Serializer,
    {
        let mut previous = 0;
        to.collect_seq(records.iter().cloned().map(|mut record| {
            let offset = record.offset();
            record.set_offset(offset.wrapping_sub(previous));
            previous = offset;
            record
        }))
    }

    pub(crate) fn deserialize<'de, T, D>(from: D) -> Result<Vec<T>, D::Error>
    where
        T: AtOffset + Deserialize<'de>,
        D: Deserializer<'de>,
    {
        let mut records = Vec::<T>::deserialize(from)?;
        let mut offset = 0u32;
        for record in &mut records {
            offset = offset.wrapping_add(record.offset());
            record.set_offset(offset);
        }
        Ok(records)
    }
}

/// A list that needs no allocation for its first item.
pub(crate) mod small_list {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use smallvec::SmallVec;

    pub(crate) fn serialize<T: Serialize, S: Serializer>(items: &[T], to: S) -> Result<S::Ok, S::Error> {
        items.serialize(to)
    }

    pub(crate) fn deserialize<'de, T, D>(from: D) -> Result<SmallVec<[T; 1]>, D::Error>
    where
        T: Deserialize<'de>,
        D: Deserializer<'de>,
    {
        Ok(Vec::deserialize(from)?.into_iter().collect())
    }
}

/// A path as its bytes, which need not be UTF-8.
pub(crate) mod path_bytes {
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    use crate::path_bytes::{from_bytes, to_bytes};

    pub(crate) fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(to_bytes(path))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        Ok(from_bytes(&Vec::deserialize(from)?))
    }
}
