//! Tuples, options and results, and the steps that derived records and variants take too.

use super::{ComponentNamedList, ComponentType, Lift, Lower, Mismatch, check_members, member};
use crate::Result;
use crate::component::abi::{Fields, LiftContext, LowerContext, Place};
use crate::component::types::layout::Layout;
use crate::component::{ResourceType, Type};

impl Fields<'_> {
    /// Reads the next field.
    #[inline(always)]
    pub fn lift<T: Lift>(&mut self, cx: &mut LiftContext<'_>) -> Result<T> {
        T::lift(cx, member::<T>(self.ty, self.index), self.advance(T::LAYOUT))
    }

    /// Writes the next field.
    #[inline(always)]
    pub fn lower<T: Lower>(&mut self, cx: &mut LowerContext<'_>, value: &T) -> Result<()> {
        value.lower(cx, member::<T>(self.ty, self.index), self.advance(T::LAYOUT))
    }
}

/// Reads the payload of one case of the variant `V`.
#[inline(always)]
pub fn lift_payload<V: ComponentType, T: Lift>(
    cx: &mut LiftContext<'_>,
    ty: &Type,
    from: Place,
    case: usize,
) -> Result<T> {
    T::lift(cx, member::<T>(ty, case), from.payload(V::LAYOUT))
}

/// Writes one of the `cases` of the variant `V`.
#[inline(always)]
pub fn lower_case<V: ComponentType, T: Lower>(
    cx: &mut LowerContext<'_>,
    ty: &Type,
    to: Place,
    (case, cases): (usize, usize),
    payload: &T,
) -> Result<()> {
    cx.case(to, cases, case);
    payload.lower(cx, member::<T>(ty, case), to.payload(V::LAYOUT))
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => { tuples!(@one $first $($rest)*); tuples!($($rest)*); };
    (@one $($A:ident)*) => {
        impl<$($A: ComponentType),*> ComponentNamedList for ($($A,)*) {}

        impl<$($A: ComponentType),*> ComponentType for ($($A,)*) {
            const LAYOUT: Layout = Layout::record(&[$($A::LAYOUT),*]);

            fn check(ty: &Type, resources: &[ResourceType]) -> Result<(), Mismatch> {
                check_members::<Self>(matches!(ty, Type::Tuple(_)), ty, &[], &[$($A::check),*], resources)
            }
        }

        #[allow(unused)]
        impl<$($A: Lift),*> Lift for ($($A,)*) {
            #[inline]
            fn lift(cx: &mut LiftContext<'_>, ty: &Type, from: Place) -> Result<Self> {
                let mut fields = Fields::new(ty, from);
                Ok(($(fields.lift::<$A>(cx)?,)*))
            }
        }

        #[allow(unused, non_snake_case)]
        impl<$($A: Lower),*> Lower for ($($A,)*) {
            #[inline]
            fn lower(&self, cx: &mut LowerContext<'_>, ty: &Type, to: Place) -> Result<()> {
                let (($($A,)*), mut fields) = (self, Fields::new(ty, to));
                $(fields.lower(cx, $A)?;)*
                Ok(())
            }
        }
    };
}

tuples!(A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12 A13 A14 A15 A16);

impl<T: ComponentType> ComponentType for Option<T> {
    const LAYOUT: Layout = Layout::variant(2, &[T::LAYOUT]);

    fn check(ty: &Type, resources: &[ResourceType]) -> Result<(), Mismatch> {
        check_members::<Self>(matches!(ty, Type::Option(_)), ty, &[], &[<()>::check, T::check], resources)
    }
}

impl<T: Lift> Lift for Option<T> {
    #[inline]
    fn lift(cx: &mut LiftContext<'_>, ty: &Type, from: Place) -> Result<Self> {
        match cx.case(from, 2)? {
            0 => Ok(None),
            _ => lift_payload::<Self, T>(cx, ty, from, 1).map(Some),
        }
    }
}

impl<T: Lower> Lower for Option<T> {
    #[inline]
    fn lower(&self, cx: &mut LowerContext<'_>, ty: &Type, to: Place) -> Result<()> {
        match self {
            None => lower_case::<Self, ()>(cx, ty, to, (0, 2), &()),
            Some(value) => lower_case::<Self, T>(cx, ty, to, (1, 2), value),
        }
    }
}

impl<T: ComponentType, E: ComponentType> ComponentType for Result<T, E> {
    const LAYOUT: Layout = Layout::variant(2, &[T::LAYOUT, E::LAYOUT]);

    fn check(ty: &Type, resources: &[ResourceType]) -> Result<(), Mismatch> {
        check_members::<Self>(matches!(ty, Type::Result(_)), ty, &[], &[T::check, E::check], resources)
    }
}

impl<T: Lift, E: Lift> Lift for Result<T, E> {
    #[inline]
    fn lift(cx: &mut LiftContext<'_>, ty: &Type, from: Place) -> Result<Self> {
        match cx.case(from, 2)? {
            0 => lift_payload::<Self, T>(cx, ty, from, 0).map(Ok),
            _ => lift_payload::<Self, E>(cx, ty, from, 1).map(Err),
        }
    }
}

impl<T: Lower, E: Lower> Lower for Result<T, E> {
    #[inline]
    fn lower(&self, cx: &mut LowerContext<'_>, ty: &Type, to: Place) -> Result<()> {
        match self {
            Ok(value) => lower_case::<Self, T>(cx, ty, to, (0, 2), value),
            Err(error) => lower_case::<Self, E>(cx, ty, to, (1, 2), error),
        }
    }
}
