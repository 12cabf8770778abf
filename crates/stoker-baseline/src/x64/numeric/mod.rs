//! The instructions on scalar numbers.

mod convert;
mod divide;
mod float;
mod integer;
mod wide;

pub use self::float::{float_bits, predicate, splat};
