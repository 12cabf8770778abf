//! Globals.

use stoker_module::{GlobalType, Repr};

use crate::mapping::Field;
use crate::{Bits, Error, GlobalId, Store};

#[derive(Clone, Copy)]
pub(crate) struct Global {
    pub ty: GlobalType,
    place: Place,
}

/// A context gives a scalar only 8 bytes.
#[derive(Clone, Copy)]
enum Place {
    Scalar(Field<u64>),
    Vector(Field<u128>),
}

impl Global {
    /// # Safety
    /// As for [`Field::at`], with a `u128` if the global is a vector and a `u64` if not.
    pub unsafe fn at(ty: GlobalType, address: usize) -> Self {
        let is_vector = ty.content.repr() == Repr::V128;
        // SAFETY: promised by the caller.
        let place =
            unsafe { if is_vector { Place::Vector(Field::at(address)) } else { Place::Scalar(Field::at(address)) } };
        Self { ty, place }
    }

    pub fn address(self) -> usize {
        match self.place {
            Place::Scalar(field) => field.address(),
            Place::Vector(field) => field.address(),
        }
    }

    pub fn get(self) -> u128 {
        match self.place {
            Place::Scalar(field) => field.get().into(),
            Place::Vector(field) => field.get(),
        }
    }

    pub fn set(self, raw: u128) {
        match self.place {
            Place::Scalar(field) => field.set(raw as u64),
            Place::Vector(field) => field.set(raw),
        }
    }
}

impl Store {
    /// Makes a global that belongs to no instance.
    pub fn new_global(&mut self, ty: GlobalType, value: Bits) -> Result<GlobalId, Error> {
        let raw = self.lower(ty.content, value)?;
        let global = Global { ty, place: Place::Vector(self.new_field()) };
        global.set(raw);
        Ok(self.globals.push(global))
    }

    /// A global's type.
    pub fn global_type(&self, id: GlobalId) -> GlobalType {
        self.globals[id].ty
    }

    /// A global's value.
    pub fn global_get(&mut self, id: GlobalId) -> Bits {
        self.lift(self.globals[id].ty.content, self.globals[id].get())
    }

    /// Sets a mutable global.
    pub fn global_set(&mut self, id: GlobalId, value: Bits) -> Result<(), Error> {
        let global = self.globals[id];
        if !global.ty.mutable {
            return Err(Error::Immutable);
        }
        global.set(self.lower(global.ty.content, value)?);
        Ok(())
    }
}
