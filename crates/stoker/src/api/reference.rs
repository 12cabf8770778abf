//! References to what is in a store's heap.
//!
//! Objects move, so the host has **handles** for them, and a handle keeps its object alive. Two handles are equal if they
//! are for the same object.

use std::any::Any;

use stoker_module::Kind;
use stoker_runtime::{Bits, TagId};

use super::context::Parts;
use super::store::{StoreId, Stored};
use crate::{AsContext, Error, FuncType, Result, Val, ValType};

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        ///
        /// One that the host gets while a host function runs is released when that function returns, unless it is
        /// [kept](Self::keep). Any other lasts until it is [released](Self::release).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub(crate) Stored<u64>);

        impl $name {
            pub(crate) fn from_bits(store: StoreId, bits: Bits) -> Option<Self> {
                (bits != 0).then(|| Self(store.tag(bits as u64)))
            }

            #[track_caller]
            pub(crate) fn bits(self, store: StoreId) -> Bits {
                self.0.of(store).into()
            }

            /// Makes the handle outlast the host function that is running.
            pub fn keep(self, store: &mut impl AsContext) -> Self {
                let (core, state) = store.parts_mut();
                core.keep(self.bits(state.common.id));
                self
            }

            /// Lets the object be collected once no guest can reach it. To use any copy of the handle is then an error.
            pub fn release(self, store: &mut impl AsContext) {
                let (core, state) = store.parts_mut();
                core.release(self.bits(state.common.id));
            }
        }
    )*};
}

handles! {
    /// A handle for a value of the host's that a guest can hold and pass back, or for what a guest has made external.
    ExternRef,
    /// A handle for a struct, an array or an `i31`, or for a value of the host's that has been made internal.
    AnyRef,
    /// A handle for an exception.
    ExnRef,
}

impl ExternRef {
    /// Moves a value into a store's heap. It is dropped when it is collected, or with the store.
    pub fn new(store: &mut impl AsContext, value: impl Any + Send + Sync) -> Result<Self> {
        let (core, state) = store.parts_mut();
        let handle = core.new_host_value(state, Box::new(value))?;
        Ok(Self(state.common.id.tag(handle as u64)))
    }

    /// The host's value, unless this is a guest's or has been released.
    pub fn data(self, store: &impl AsContext) -> Option<&(dyn Any + Send + Sync)> {
        let (core, state) = store.parts();
        core.host_value(self.bits(state.common.id))
    }
}

impl AnyRef {
    /// The `i31` that is the low 31 bits of a number.
    pub fn from_i31(store: &impl AsContext, value: i32) -> Self {
        Self(store.parts().1.common.id.tag((value.cast_unsigned() << 1 | 1).into()))
    }

    /// Its value, with its sign extended, if it is an `i31`.
    pub fn as_i31(self, store: &impl AsContext) -> Option<i32> {
        let bits = self.bits(store.parts().1.common.id);
        (bits & 1 == 1).then_some(bits as i32 >> 1)
    }

    /// Whether it is a struct.
    pub fn is_struct(self, store: &impl AsContext) -> bool {
        self.kind(store) == Some(Kind::Struct)
    }

    /// Whether it is an array.
    pub fn is_array(self, store: &impl AsContext) -> bool {
        self.kind(store) == Some(Kind::Array)
    }

    fn kind(self, store: &impl AsContext) -> Option<Kind> {
        let (core, state) = store.parts();
        core.object_kind(self.bits(state.common.id)).ok()
    }

    /// A struct's fields or an array's elements. A packed one is zero-extended to an `i32`.
    pub fn values(self, store: &mut impl AsContext) -> Result<Vec<Val>> {
        match self.as_i31(store) {
            Some(_) => Ok(Vec::new()),
            None => values(store, self.0),
        }
    }
}

fn values(store: &mut impl AsContext, handle: Stored<u64>) -> Result<Vec<Val>> {
    let (core, state) = store.parts_mut();
    let values = core.object_values(handle.of(state.common.id).into())?;
    Ok(values.into_iter().map(|(ty, bits)| Val::from_bits(state.common.id, ty, bits)).collect())
}

/// `any.convert_extern`. The two are the same handle.
impl From<ExternRef> for AnyRef {
    fn from(reference: ExternRef) -> Self {
        Self(reference.0)
    }
}

/// `extern.convert_any`. The two are the same handle.
impl From<AnyRef> for ExternRef {
    fn from(reference: AnyRef) -> Self {
        Self(reference.0)
    }
}

impl ExnRef {
    /// An exception, which a host function can [throw](Error::throw).
    pub fn new(store: &mut impl AsContext, tag: Tag, payload: &[Val]) -> Result<Self> {
        let (id, types) = (store.parts().1.common.id, tag.payload_types(store));
        if payload.len() != types.len() {
            return Err(Error::usage(format!("expected a payload of {} values, found {}", types.len(), payload.len())));
        }
        let payload =
            payload.iter().zip(types).map(|(value, &ty)| value.to_bits(id, ty)).collect::<Result<Vec<_>>>()?;
        let (core, state) = store.parts_mut();
        Ok(Self(id.tag(core.new_exception(state, tag.0.of(id), &payload)? as u64)))
    }

    /// Its tag.
    pub fn tag(self, store: &impl AsContext) -> Result<Tag> {
        let (core, state) = store.parts();
        Ok(Tag(state.common.id.tag(core.exception_tag(self.bits(state.common.id))?)))
    }

    /// The values that it carries.
    pub fn payload(self, store: &mut impl AsContext) -> Result<Vec<Val>> {
        values(store, self.0)
    }
}

/// A kind of exception, which a handler can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag(pub(crate) Stored<TagId>);

impl Tag {
    /// A tag, unlike any other, whose exceptions carry values of these types.
    pub fn new(store: &mut impl AsContext, payload: impl IntoIterator<Item = ValType>) -> Self {
        let (core, state) = store.parts_mut();
        Self(state.common.id.tag(core.new_tag(&FuncType::new(payload, []))))
    }

    /// The types of the values that its exceptions carry.
    pub fn payload_types(self, store: &impl AsContext) -> &[ValType] {
        let (core, state) = store.parts();
        core.tag_type(self.0.of(state.common.id)).params()
    }
}
