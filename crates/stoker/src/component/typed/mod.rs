//! Rust's types as a component's. A type is checked once, and its layout is then a constant.

mod compound;
mod lists;
mod scalars;
mod views;

use std::any::type_name;
use std::fmt;

pub use self::compound::{lift_payload, lower_case};
pub use self::views::{ByteList, FillBytes, WasmList, WasmStr};
use super::abi::{LiftContext, LowerContext, Place, Span};
use super::types::layout::Layout;
use super::types::{ComponentFunc, abridged};
use super::{ResourceType, Type};
use crate::Result;

/// A Rust type that stands for a type of the component model.
///
/// | WIT | [`Lift`] and [`Lower`] | Only `Lower` | Only `Lift`, for a host function's parameters |
/// |---|---|---|---|
/// | Numbers, `bool`, `char` | The same | | |
/// | `string` | `String`, `Box<str>`, `Arc<str>` | `&str`, `Cow<str>` | [`WasmStr`] |
/// | `list<T>` | `Vec<T>`, `Box<[T]>`, `Arc<[T]>` | `&[T]`; for bytes, [`ByteList`] and [`FillBytes`] | [`WasmList<T>`] |
/// | `option`, `result`, `tuple` | `Option`, `Result` with `()` for no payload, tuples of up to 16 | | |
/// | `own`, `borrow` | [`Resource<T>`](super::Resource), [`ResourceAny`](super::ResourceAny) | | |
/// | `record`, `variant`, `enum` | A struct or an enum that [derives](macro@super::ComponentType) these traits | | |
/// | `flags` | What [`flags!`](super::flags) makes | | |
pub trait ComponentType {
    #[doc(hidden)]
    const LAYOUT: Layout;

    /// `resources` says what the abstract resource types in `ty` stand for.
    #[doc(hidden)]
    fn check(ty: &Type, resources: &[ResourceType]) -> Result<(), Mismatch>;
}

/// A [`ComponentType`] that can be read from a guest.
pub trait Lift: ComponentType + Sized {
    /// `ty` is needed only for handles. For a type that has none, it may be any.
    #[doc(hidden)]
    fn lift(cx: &mut LiftContext<'_>, ty: &Type, from: Place) -> Result<Self>;

    #[doc(hidden)]
    #[inline]
    fn lift_all(cx: &mut LiftContext<'_>, ty: &Type, from: Span) -> Result<Vec<Self>> {
        let mut items = Vec::with_capacity(from.len);
        for index in 0..from.len {
            items.push(Self::lift(cx, ty, from.place(index))?);
        }
        Ok(items)
    }
}

/// A [`ComponentType`] that can be written to a guest.
pub trait Lower: ComponentType {
    /// `ty` is as for [`Lift::lift`].
    #[doc(hidden)]
    fn lower(&self, cx: &mut LowerContext<'_>, ty: &Type, to: Place) -> Result<()>;

    #[doc(hidden)]
    #[inline]
    fn lower_all(items: &[Self], cx: &mut LowerContext<'_>, ty: &Type, to: Span) -> Result<()>
    where
        Self: Sized,
    {
        items.iter().enumerate().try_for_each(|(index, item)| item.lower(cx, ty, to.place(index)))
    }
}

/// A function's parameters or its results: a tuple of up to 16 [`ComponentType`]s.
pub trait ComponentNamedList: ComponentType {}

/// The type of a member of `ty` that is a `T`. Finding it is skipped unless it is needed.
#[inline(always)]
fn member<T: ComponentType + ?Sized>(ty: &Type, index: usize) -> &Type {
    if T::LAYOUT.has_handles { &ty.member_types()[index] } else { ty }
}

/// The innermost Rust type that is not what a component has in its place.
pub struct Mismatch {
    rust: &'static str,
    ty: Type,
}

impl Mismatch {
    pub(super) fn unless<T: ?Sized>(matches: bool, ty: &Type) -> Result<(), Self> {
        if matches { Ok(()) } else { Err(Self { rust: type_name::<T>(), ty: ty.clone() }) }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` does not match {}", self.rust, abridged(&self.ty))
    }
}

type Check = fn(&Type, &[ResourceType]) -> Result<(), Mismatch>;

pub(super) type CheckFunc = fn(&ComponentFunc, &[ResourceType]) -> Result<(), Mismatch>;

pub(super) fn check_func<Params: ComponentType, Results: ComponentType>(
    ty: &ComponentFunc,
    resources: &[ResourceType],
) -> Result<(), Mismatch> {
    Params::check(&ty.params, resources)?;
    Results::check(&ty.results, resources)
}

/// Checks a compound type, given whether it is of the right kind.
pub fn check_members<T: ?Sized>(
    is_of_kind: bool,
    ty: &Type,
    names: &[&str],
    checks: &[Check],
    resources: &[ResourceType],
) -> Result<(), Mismatch> {
    let has_names = ty.members().is_some_and(|members| members.names().eq(names.iter().copied()));
    Mismatch::unless::<T>(is_of_kind && has_names && ty.member_types().len() == checks.len(), ty)?;
    checks.iter().zip(ty.member_types()).try_for_each(|(check, ty)| check(ty, resources))
}
