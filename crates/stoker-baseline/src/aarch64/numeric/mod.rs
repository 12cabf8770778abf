//! Scalar arithmetic.

mod convert;
mod divide;
mod float;
mod fused;
mod integer;
mod wide;

pub use self::float::canonical_nan;
pub use self::fused::Fused;
