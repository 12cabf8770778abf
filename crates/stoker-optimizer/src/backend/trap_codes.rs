//! Stoker's traps as Cranelift's trap codes.

use cranelift_codegen::ir::TrapCode;
use stoker_abi::Trap;

/// The codes from this one up to Cranelift's own all mean [`Trap::MemoryOutOfBounds`].
const FIRST_STORE_CODE: u8 = 64;
const STORE_CODES: u8 = 128;

pub fn encode(trap: Trap) -> TrapCode {
    TrapCode::unwrap_user(trap as u8 + 1)
}

/// A code for the `n`th store of a function, which differs from its neighbours'.
///
/// Cranelift deletes a store that the next overwrites, if both trap alike. The second would then trap in
/// place of the first, and the instructions between them would be counted though they should not have run.
pub fn for_store(n: u8) -> TrapCode {
    TrapCode::unwrap_user(FIRST_STORE_CODE + n % STORE_CODES)
}

pub fn decode(code: TrapCode) -> Trap {
    match code {
        TrapCode::INTEGER_DIVISION_BY_ZERO => Trap::DivisionByZero,
        TrapCode::INTEGER_OVERFLOW => Trap::IntegerOverflow,
        TrapCode::BAD_CONVERSION_TO_INTEGER => Trap::InvalidConversion,
        _ => *Trap::ALL.get(usize::from(code.as_raw().get()) - 1).unwrap_or(&Trap::MemoryOutOfBounds),
    }
}
