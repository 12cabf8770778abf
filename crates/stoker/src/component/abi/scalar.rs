//! Numbers, booleans and characters, as bits.

use crate::Result;
use crate::component::AbiTrap;

/// A value that is one core value.
pub(crate) trait Scalar: Copy {
    const SIZE: u32 = size_of::<Self>() as u32;

    /// A core value may have more bits than the type has.
    fn decode(bits: u64) -> Result<Self>;

    fn encode(self) -> u64;
}

macro_rules! integers {
    ($($rust:ty as $core:ty),*) => {$(
        impl Scalar for $rust {
            #[inline(always)]
            fn decode(bits: u64) -> Result<Self> {
                Ok(bits as Self)
            }

            #[inline(always)]
            fn encode(self) -> u64 {
                self as $core as u64
            }
        }
    )*};
}

integers!(i8 as u32, u8 as u32, i16 as u32, u16 as u32, i32 as u32, u32 as u32, i64 as u64, u64 as u64);

/// The ABI lets a NaN arrive as any NaN, so it keeps its bits.
macro_rules! floats {
    ($($rust:ty),*) => {$(
        impl Scalar for $rust {
            #[inline(always)]
            fn decode(bits: u64) -> Result<Self> {
                Ok(Self::from_bits(bits as _))
            }

            #[inline(always)]
            fn encode(self) -> u64 {
                self.to_bits().into()
            }
        }
    )*};
}

floats!(f32, f64);

impl Scalar for bool {
    #[inline(always)]
    fn decode(bits: u64) -> Result<Self> {
        Ok(bits != 0)
    }

    #[inline(always)]
    fn encode(self) -> u64 {
        self.into()
    }
}

impl Scalar for char {
    #[inline(always)]
    fn decode(bits: u64) -> Result<Self> {
        Ok(Self::from_u32(bits as u32).ok_or(AbiTrap::InvalidChar(bits as u32))?)
    }

    #[inline(always)]
    fn encode(self) -> u64 {
        self.into()
    }
}
