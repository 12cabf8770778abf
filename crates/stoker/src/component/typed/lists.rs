//! Strings and lists, and the pointers that stand for what they point to.

use std::borrow::Cow;
use std::sync::Arc;

use super::{ComponentType, Lift, Lower, Mismatch, check_members, member};
use crate::Result;
use crate::component::abi::{LiftContext, LowerContext, Place, Text};
use crate::component::types::layout::Layout;
use crate::component::{ResourceType, Type};

impl ComponentType for str {
    const LAYOUT: Layout = Layout::STRING;

    fn check(ty: &Type, _: &[ResourceType]) -> Result<(), Mismatch> {
        Mismatch::unless::<Self>(matches!(ty, Type::String), ty)
    }
}

impl Lower for str {
    #[inline]
    fn lower(&self, cx: &mut LowerContext<'_>, _: &Type, to: Place) -> Result<()> {
        cx.string(to, Text::Utf8(self))
    }
}

impl Lift for String {
    #[inline]
    fn lift(cx: &mut LiftContext<'_>, _: &Type, from: Place) -> Result<Self> {
        cx.string(from)
    }
}

impl<T: ComponentType> ComponentType for [T] {
    const LAYOUT: Layout = Layout::list(T::LAYOUT);

    fn check(ty: &Type, resources: &[ResourceType]) -> Result<(), Mismatch> {
        check_members::<Self>(matches!(ty, Type::List(_)), ty, &[], &[T::check], resources)
    }
}

impl<T: Lower> Lower for [T] {
    #[inline]
    fn lower(&self, cx: &mut LowerContext<'_>, ty: &Type, to: Place) -> Result<()> {
        let span = cx.list(to, self.len(), T::LAYOUT)?;
        T::lower_all(self, cx, member::<T>(ty, 0), span)
    }
}

impl<T: Lift> Lift for Vec<T> {
    #[inline]
    fn lift(cx: &mut LiftContext<'_>, ty: &Type, from: Place) -> Result<Self> {
        let span = cx.list(from, T::LAYOUT)?;
        // An element that takes no room in Rust still takes time.
        cx.charge(span.len.saturating_mul(size_of::<T>().max(T::LAYOUT.size as usize)))?;
        T::lift_all(cx, member::<T>(ty, 0), span)
    }
}

impl<T: Lift> Lift for Box<T> {
    fn lift(cx: &mut LiftContext<'_>, ty: &Type, from: Place) -> Result<Self> {
        cx.charge(size_of::<T>())?;
        T::lift(cx, ty, from).map(Box::new)
    }
}

macro_rules! pointers {
    ($($(<$T:ident $(: ?$Sized:ident)?>)? for $pointer:ty => $target:ty;)*) => {$(
        impl$(<$T: ComponentType $(+ ?$Sized)?>)? ComponentType for $pointer {
            const LAYOUT: Layout = <$target>::LAYOUT;

            fn check(ty: &Type, resources: &[ResourceType]) -> Result<(), Mismatch> {
                <$target>::check(ty, resources)
            }
        }

        impl$(<$T: Lower $(+ ?$Sized)?>)? Lower for $pointer {
            #[inline]
            fn lower(&self, cx: &mut LowerContext<'_>, ty: &Type, to: Place) -> Result<()> {
                <$target>::lower(self, cx, ty, to)
            }
        }
    )*};
}

pointers! {
    <T: ?Sized> for &T => T;
    <T: ?Sized> for Box<T> => T;
    <T: ?Sized> for Arc<T> => T;
    <T> for Vec<T> => [T];
    for String => str;
    for Cow<'_, str> => str;
}

macro_rules! conversions {
    ($($(<$T:ident>)? for $pointer:ty => $owned:ty;)*) => {$(
        impl$(<$T: Lift>)? Lift for $pointer {
            fn lift(cx: &mut LiftContext<'_>, ty: &Type, from: Place) -> Result<Self> {
                <$owned>::lift(cx, ty, from).map(Self::from)
            }
        }
    )*};
}

conversions! {
    <T> for Box<[T]> => Vec<T>;
    <T> for Arc<[T]> => Vec<T>;
    for Box<str> => String;
    for Arc<str> => String;
}
