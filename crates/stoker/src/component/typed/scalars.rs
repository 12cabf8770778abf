//! Numbers, booleans and characters.

use super::{ComponentType, Lift, Lower, Mismatch};
use crate::Result;
use crate::component::abi::{LiftContext, LowerContext, Place, Scalar, Span};
use crate::component::types::layout::Layout;
use crate::component::{ResourceType, Type};

macro_rules! scalar {
    ($rust:ty, $wit:ident, { $($lift_all:item)? }, { $($lower_all:item)? }) => {
        impl ComponentType for $rust {
            const LAYOUT: Layout = Layout::scalar(<$rust>::SIZE);

            fn check(ty: &Type, _: &[ResourceType]) -> Result<(), Mismatch> {
                Mismatch::unless::<Self>(matches!(ty, Type::$wit), ty)
            }
        }

        impl Lift for $rust {
            #[inline(always)]
            fn lift(cx: &mut LiftContext<'_>, _: &Type, from: Place) -> Result<Self> {
                cx.scalar(from)
            }

            $($lift_all)?
        }

        impl Lower for $rust {
            #[inline(always)]
            fn lower(&self, cx: &mut LowerContext<'_>, _: &Type, to: Place) -> Result<()> {
                cx.scalar(to, *self);
                Ok(())
            }

            $($lower_all)?
        }
    };
}

scalar!(bool, Bool, {}, {});
scalar!(char, Char, {}, {});
scalar!(
    u8,
    U8,
    {
        #[inline]
        fn lift_all(cx: &mut LiftContext<'_>, _: &Type, from: Span) -> Result<Vec<Self>> {
            Ok(cx.memory[from.bytes()].to_vec())
        }
    },
    {
        #[inline]
        fn lower_all(items: &[Self], cx: &mut LowerContext<'_>, _: &Type, to: Span) -> Result<()> {
            cx.memory()[to.bytes()].copy_from_slice(items);
            Ok(())
        }
    }
);

/// These loops over a list compile to one copy.
macro_rules! numbers {
    ($($rust:ty = $wit:ident),*) => {$(
        scalar!($rust, $wit, {
            fn lift_all(cx: &mut LiftContext<'_>, _: &Type, from: Span) -> Result<Vec<Self>> {
                Ok(cx.memory[from.bytes()].as_chunks().0.iter().map(|&bytes| Self::from_le_bytes(bytes)).collect())
            }
        }, {
            fn lower_all(items: &[Self], cx: &mut LowerContext<'_>, _: &Type, to: Span) -> Result<()> {
                let room = cx.memory()[to.bytes()].as_chunks_mut().0;
                room.iter_mut().zip(items).for_each(|(bytes, item)| *bytes = item.to_le_bytes());
                Ok(())
            }
        });
    )*};
}

numbers!(i8 = S8, i16 = S16, u16 = U16, i32 = S32, u32 = U32, i64 = S64, u64 = U64, f32 = Float32, f64 = Float64);
