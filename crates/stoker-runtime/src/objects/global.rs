//! Globals.

use stoker_module::{GlobalType, Repr};

use crate::pinned::Field;

#[derive(Clone, Copy)]
pub(crate) struct Global {
    pub ty: GlobalType,
    storage: Storage,
}

/// A context gives a scalar only 8 bytes.
#[derive(Clone, Copy)]
enum Storage {
    Scalar(Field<u64>),
    Vector(Field<u128>),
}

impl Global {
    /// # Safety
    /// As for [`Field::at`], with a `u128` if the global is a vector and a `u64` if not.
    pub unsafe fn at(ty: GlobalType, address: usize) -> Self {
        let is_vector = ty.content.repr() == Repr::V128;
        // SAFETY: promised by the caller.
        let storage = unsafe {
            if is_vector { Storage::Vector(Field::at(address)) } else { Storage::Scalar(Field::at(address)) }
        };
        Self { ty, storage }
    }

    pub fn address(self) -> usize {
        match self.storage {
            Storage::Scalar(field) => field.address(),
            Storage::Vector(field) => field.address(),
        }
    }

    pub fn get(self) -> u128 {
        match self.storage {
            Storage::Scalar(field) => field.get().into(),
            Storage::Vector(field) => field.get(),
        }
    }

    /// # Safety
    /// `raw` must be a value of its type, as this store's code holds it.
    pub unsafe fn set(self, raw: u128) {
        match self.storage {
            Storage::Scalar(field) => field.set(raw as u64),
            Storage::Vector(field) => field.set(raw),
        }
    }
}
