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
        "push rax",
        "mov rax, [rdi + {store}]",
        "sub qword ptr [rax + {left}], 1",
        "pop rax",
        "js {overflow}",
        "ret",
        store = const Header::STORE,
        left = const offset_of!(Shared, depth_left),
        overflow = sym exit::<D, { Builtin::EnterDepth as u32 }>,
    )
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn leave_depth() {
    naked_asm!(
        "push rax",
        "mov rax, [rdi + {store}]",
        "add qword ptr [rax + {left}], 1",
        "pop rax",
        "ret",
        store = const Header::STORE,
        left = const offset_of!(Shared, depth_left),
    )
}

/// The one search of a pair table, by linear probing.
///
/// `before` puts the site in `rcx`, the subject in `rdx`, and in `r8` an address that has the table's head at `head`. The
/// search uses `r9`, and leaves in `rax` the pair's row for `found`, or the empty row where it belongs for `absent`.
macro_rules! search {
    (before: [$($before:expr),*], found: [$($found:expr),*], absent: [$($absent:expr),*], head = $head:expr, $($operands:tt)*) => {
        naked_asm!(
            $($before,)*
            // Both multipliers fit an immediate. The low bits of a product are poorly mixed.
            "imul r9, rdx, 0x2545f491",
            "add r9, rcx",
            "imul r9, r9, 0x61c88647",
            "shr r9, 20",
            "3:",
            "and r9, [r8 + {mask}]",
            "mov rax, [r8 + {rows}]",
            "add rax, r9",
            "cmp [rax + {subject}], rdx",
            "jne 4f",
            "cmp [rax + {site}], rcx",
            "jne 4f",
            $($found,)*
            "4:",
            "add r9, {row_size}",
            "cmp qword ptr [rax + {site}], 0",
            "jne 3b",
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
    search!(before: ["mov r8, rdi", "mov rcx, rsi"], found: ["ret"], absent: ["ret"], head = 0,)
}

/// A stub that counts the pair (`rdi` and `esi`, `rdx`).
///
/// `before` may set `rdx`, and `check` finds the row at `rax`. If the pair is new, or `check` jumps to label 7, the stub calls the
/// runtime and starts again.
macro_rules! count_pair {
    ($builtin:ident, $head:ident, before: [$($before:literal),*], check: [$($check:literal),*], $($operands:tt)*) => {
        search!(
            before: [
                "2:",
                ".irp r, rax, rcx, rdx, r8, r9", "push \\r", ".endr",
                "mov r8, [rdi + {store}]",
                $($before,)*
                "mov rcx, rdi",
                "shl rcx, {shift}",
                "mov eax, esi",
                "or rcx, rax"
            ],
            found: [
                $($check,)*
                "add qword ptr [rax + {count}], 1",
                ".irp r, r9, r8, rdx, rcx, rax", "pop \\r", ".endr",
                "ret"
            ],
            absent: [
                "7:",
                ".irp r, r9, r8, rdx, rcx", "pop \\r", ".endr",
                "call {runtime}",
                "pop rax",
                "jmp 2b"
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
        check: ["cmp qword ptr [rax + {count}], {usual}", "jne 5f", "cmp qword ptr [rax + {value}], 0", "je 7f", "5:"],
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
            "test rdx, rdx", "jz 6f",
            "test dl, 1", "jnz 5f",
            "mov edx, [rdx + {type_id}]", "add rdx, {first_type}", "jmp 6f",
            "5:", "mov edx, {i31}",
            "6:"
        ],
        check: [],
        type_id = const Object::TYPE_ID,
        first_type = const PairRow::FIRST_TYPE,
        i31 = const PairRow::I31,
    )
}
