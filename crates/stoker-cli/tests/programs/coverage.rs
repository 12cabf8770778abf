//! Each function's line says how often it is called, for tests/cli/coverage.rs.
use std::hint::black_box;

#[rustfmt::skip]
fn untested(n: u32) -> u32 { // 0 calls
    black_box(n) * 3
}

macro_rules! halved {
    ($n:expr) => {
        black_box($n) / 2
    };
}

#[rustfmt::skip]
#[inline(always)]
fn generic<T: Into<u32>>(n: T) -> u32 { // 2 calls
    if black_box(true) { black_box(n.into()) } else { 0 }
}

#[rustfmt::skip]
#[unsafe(no_mangle)]
pub extern "C" fn run() -> u32 { // 1 calls
    let some = black_box(Some(4u32));
    let a = some.map_or(0, |n| black_box(n) + 1); // 1 calls
    let b = some.unwrap_or_else(|| black_box(7)); // 0 calls
    let c = generic(1u8) + generic(2u16) + halved!(a);
    if black_box(false) { untested(c) } else { a + b + c }
}
