//! Stand-ins for instructions that the oldest x86-64 processors lack.

use std::arch::x86_64::__m128i;
use std::mem::transmute;

use stoker_abi::Builtin;

/// The address of such a builtin.
pub(crate) fn stand_in(builtin: Builtin) -> usize {
    let code = match builtin {
        Builtin::CeilF32 => ceil_f32 as *const (),
        Builtin::CeilF64 => ceil_f64 as *const (),
        Builtin::FloorF32 => floor_f32 as *const (),
        Builtin::FloorF64 => floor_f64 as *const (),
        Builtin::TruncF32 => trunc_f32 as *const (),
        Builtin::TruncF64 => trunc_f64 as *const (),
        Builtin::NearestF32 => nearest_f32 as *const (),
        Builtin::NearestF64 => nearest_f64 as *const (),
        Builtin::ShuffleBytes => shuffle_bytes as *const (),
        _ => unreachable!("{builtin:?} stands in for no instruction"),
    };
    code as usize
}

macro_rules! roundings {
    ($($name:ident = $ty:ident::$round:ident;)*) => {$(
        extern "C" fn $name(x: $ty) -> $ty {
            // The C library may return a signalling NaN as it is, and arithmetic makes it quiet.
            if x.is_nan() { x + x } else { x.$round() }
        }
    )*};
}

roundings! {
    ceil_f32 = f32::ceil;
    ceil_f64 = f64::ceil;
    floor_f32 = f32::floor;
    floor_f64 = f64::floor;
    trunc_f32 = f32::trunc;
    trunc_f64 = f64::trunc;
    nearest_f32 = f32::round_ties_even;
    nearest_f64 = f64::round_ties_even;
}

/// `pshufb`.
#[expect(improper_ctypes_definitions, reason = "the System V convention passes these in `xmm` registers")]
extern "C" fn shuffle_bytes(bytes: __m128i, indices: __m128i) -> __m128i {
    // SAFETY: both types are 16 bytes, and any bits are valid in each.
    let [bytes, indices] = unsafe { transmute::<[__m128i; 2], [[u8; 16]; 2]>([bytes, indices]) };
    let shuffled = indices.map(|index| if index < 0x80 { bytes[usize::from(index % 16)] } else { 0 });
    // SAFETY: as above.
    unsafe { transmute::<[u8; 16], __m128i>(shuffled) }
}
