//! Every form of every instruction, read back by an independent decoder.

mod constant;
mod control;
mod integer;
mod memory;
mod vector;

use super::Width::{W32, W64};
use super::*;

/// Numbers for four registers. No two in a row are alike, and each bit of each is both set and clear in some row.
const NUMBERS: [[u8; 4]; 4] = [[0, 30, 21, 10], [30, 1, 10, 21], [21, 10, 1, 30], [10, 21, 30, 1]];

const CONDITIONS: [(Cond, &str); 14] = [
    (Cond::EQ, "eq"),
    (Cond::NE, "ne"),
    (Cond::HS, "hs"),
    (Cond::LO, "lo"),
    (Cond::MI, "mi"),
    (Cond::PL, "pl"),
    (Cond::VS, "vs"),
    (Cond::VC, "vc"),
    (Cond::HI, "hi"),
    (Cond::LS, "ls"),
    (Cond::GE, "ge"),
    (Cond::LT, "lt"),
    (Cond::GT, "gt"),
    (Cond::LE, "le"),
];

/// Each row of register numbers with each width, and that width's letter.
fn cases() -> impl Iterator<Item = (Width, char, [u8; 4])> {
    NUMBERS.into_iter().flat_map(|numbers| [(W32, 'w', numbers), (W64, 'x', numbers)])
}

/// The mnemonic that a variant is named for.
fn name(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn hex(value: i32) -> String {
    format!("#{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}

fn assemble(reach: Reach, emit: impl FnOnce(&mut Assembler)) -> Result<Vec<u8>, OutOfReach> {
    let mut asm = Assembler::new(Vec::new(), reach);
    emit(&mut asm);
    asm.finish()
}

fn text_at(code: &[u8], at: usize) -> String {
    instruction_text(u32::from_le_bytes(*code[at..].first_chunk().unwrap()), at)
}

fn lines(emit: impl FnOnce(&mut Assembler)) -> Vec<String> {
    let code = assemble(Reach::Short, emit).unwrap();
    (0..code.len()).step_by(4).map(|at| text_at(&code, at)).collect()
}

/// Checks that a call of an assembler's method makes this text.
macro_rules! check {
    ($method:ident $arguments:tt, $($text:tt)*) => {
        assert_eq!(lines(|asm| asm.$method $arguments).join("; "), format!($($text)*))
    };
}
use check;
