//! The stubs that count calls' depth, their targets, and the types at casts.
//!
//! They run at every call of a profiled program. Each does its usual work in a few registers, and leaves through [`exit`]
//! only when it meets something new.

use std::arch::naked_asm;
use std::mem::offset_of;

use stoker_abi::Builtin;
use stoker_abi::layout::{Header, Object};

use super::stubs::exit;
use crate::arch::Dispatch;
use crate::shared::{PairRow, PairTableHead, Shared};

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter_depth<D: Dispatch>() {
    naked_asm!(
        "ldur x16, [x0, {store}]",
        "ldr x17, [x16, {left}]",
        "sub x17, x17, 1",
        "str x17, [x16, {left}]",
        "tbnz x17, 63, 2f",
        "ret",
        "2:",
        "b {overflow}",
        store = const Header::STORE,
        left = const offset_of!(Shared, depth_left),
        overflow = sym exit::<D, { Builtin::EnterDepth as u32 }>,
    )
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn leave_depth() {
    naked_asm!(
        "ldur x16, [x0, {store}]",
        "ldr x17, [x16, {left}]",
        "add x17, x17, 1",
        "str x17, [x16, {left}]",
        "ret",
        store = const Header::STORE,
        left = const offset_of!(Shared, depth_left),
    )
}

/// The one search of a pair table, by linear probing.
///
/// `before` puts the site in `x1`, the subject in `x2`, and in `x0` an address that has the table's head at `head`. The
/// search uses `x3` and `x17`, and leaves in `x16` the pair's row for `found`, or the empty row where it belongs for `absent`.
macro_rules! search {
    (before: [$($before:expr),*], found: [$($found:expr),*], absent: [$($absent:expr),*], head = $head:expr, $($operands:tt)*) => {
        naked_asm!(
            $($before,)*
            // The low bits of a product are poorly mixed.
            "mov w17, 0x8647",
            "movk w17, 0x61c8, lsl 16",
            "madd x3, x2, x17, x1",
            "mul x3, x3, x17",
            "lsr x3, x3, 20",
            "3:",
            "ldr x17, [x0, {mask}]",
            "ldr x16, [x0, {rows}]",
            "and x3, x3, x17",
            "add x16, x16, x3",
            "ldr x17, [x16, {subject}]",
            "cmp x17, x2",
            "ldr x17, [x16, {site}]",
            "ccmp x17, x1, 0, eq",
            "b.ne 4f",
            $($found,)*
            "4:",
            "add x3, x3, {row_size}",
            "cbnz x17, 3b",
            $($absent,)*
            mask = const $head + offset_of!(PairTableHead, mask),
            rows = const $head + offset_of!(PairTableHead, rows),
            site = const offset_of!(PairRow, site),
            subject = const offset_of!(PairRow, subject),
            row_size = const size_of::<PairRow>(),
            $($operands)*
        )
    };
}

/// The address of a pair's row, or else of the empty one where it belongs.
///
/// # Safety
/// The head must describe a table that has an empty row.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn find_row(head: &PairTableHead, site: u64, subject: u64) -> usize {
    search!(before: [], found: ["mov x0, x16", "ret"], absent: ["mov x0, x16", "ret"], head = 0,)
}

/// A stub that counts the pair (`x0` and `w1`, `x2`).
///
/// `before` may set `x2`, and `check` finds the row at `x16` and its count in `x17`. If the pair is new, or `check` jumps to
/// label 7, the stub calls the runtime and starts again.
macro_rules! count_pair {
    ($builtin:ident, $head:ident, before: [$($before:literal),*], check: [$($check:literal),*], $($operands:tt)*) => {
        search!(
            before: [
                "2:",
                "stp x0, x1, [sp, -32]!",
                "stp x2, x3, [sp, 16]",
                $($before,)*
                "mov w1, w1",
                "orr x1, x1, x0, lsl {shift}",
                "ldur x0, [x0, {store}]"
            ],
            found: [
                "ldr x17, [x16, {count}]",
                $($check,)*
                "add x17, x17, 1",
                "str x17, [x16, {count}]",
                "ldp x2, x3, [sp, 16]",
                "ldp x0, x1, [sp], 32",
                "ret"
            ],
            absent: [
                "7:",
                "ldp x2, x3, [sp, 16]",
                "ldp x0, x1, [sp], 32",
                "str x30, [sp, -16]!",
                "bl {runtime}",
                "ldr x30, [sp], 16",
                "b 2b"
            ],
            head = offset_of!(Shared, $head),
            store = const Header::STORE,
            shift = const PairRow::CONTEXT_SHIFT,
            count = const offset_of!(PairRow, count),
            runtime = sym exit::<D, { Builtin::$builtin as u32 }>,
            $($operands)*
        )
    };
}

/// A target that has become usual is shown to the runtime once more.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn count_target<D: Dispatch>() {
    count_pair!(
        CountTarget,
        targets,
        before: [],
        check: ["cmp x17, {usual}", "b.ne 5f", "ldr x3, [x16, {value}]", "cbz x3, 7f", "5:"],
        usual = const PairRow::USUAL,
        value = const offset_of!(PairRow, value),
    )
}

/// The subject is the reference's type.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn count_type<D: Dispatch>() {
    count_pair!(
        CountType,
        casts,
        before: [
            "cbz x2, 6f",
            "tbnz x2, 0, 5f",
            "ldr w2, [x2, {type_id}]", "add x2, x2, {first_type}", "b 6f",
            "5:", "mov x2, {i31}",
            "6:"
        ],
        check: [],
        type_id = const Object::TYPE_ID,
        first_type = const PairRow::FIRST_TYPE,
        i31 = const PairRow::I31,
    )
}
