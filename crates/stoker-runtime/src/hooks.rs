//! The assembly that counts calls, their targets and their contexts.
//!
//! These hooks run at every call of a profiled program. Each does its usual work in a few registers, and leaves through
//! [`exit`] only when it meets something new.

use std::arch::naked_asm;
use std::mem::offset_of;

use stoker_abi::Builtin;
use stoker_abi::layout::{Header, Object};

use crate::contexts::Node;
use crate::store::Shared;
use crate::stubs::exit;
use crate::tally::{self, Row, TallyHead};

#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn enter_depth() {
    naked_asm!(
        "push rax",
        "mov rax, [rdi + {store}]",
        "sub qword ptr [rax + {left}], 1",
        "pop rax",
        "js {overflow}",
        "ret",
        store = const Header::STORE,
        left = const offset_of!(Shared, depth_left),
        overflow = sym exit::<{ Builtin::EnterDepth as u32 }>,
    )
}

#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn leave_depth() {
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

/// A hook that counts the pair (`rdi` and `esi`, `rdx`) in a [`Tally`](tally::Tally), searching as that does.
///
/// `before` may set `rdx`, and `after` finds the row at `rax`. Both have the store at `r8`. If the pair is new, the
/// runtime adds its row, and the hook starts again.
macro_rules! tally_hook {
    ($builtin:ident, $head:ident, before: [$($before:literal),*], after: [$($after:literal),*], $($operands:tt)*) => {
        naked_asm!(
            "2:",
            ".irp r, rax, rcx, rdx, r8, r9", "push \\r", ".endr",
            "mov r8, [rdi + {store}]",
            $($before,)*
            "mov rcx, rdi",
            "shl rcx, {shift}",
            "mov eax, esi",
            "or rcx, rax",
            "imul r9, rdx, {mix_subject}",
            "add r9, rcx",
            "imul r9, r9, {mix}",
            "shr r9, {discard}",
            "3:",
            "and r9, [r8 + {head} + {mask}]",
            "mov rax, [r8 + {head} + {rows}]",
            "add rax, r9",
            "cmp [rax + {subject}], rdx",
            "jne 4f",
            "cmp [rax + {site}], rcx",
            "jne 4f",
            "add qword ptr [rax + {count}], 1",
            $($after,)*
            ".irp r, r9, r8, rdx, rcx, rax", "pop \\r", ".endr",
            "ret",
            "4:",
            "add r9, {row_size}",
            "cmp qword ptr [rax + {site}], 0",
            "jne 3b",
            ".irp r, r9, r8, rdx, rcx", "pop \\r", ".endr",
            "call {add_row}",
            "pop rax",
            "jmp 2b",
            store = const Header::STORE,
            shift = const tally::CONTEXT_SHIFT,
            mix_subject = const tally::MIX_SUBJECT,
            mix = const tally::MIX,
            discard = const tally::DISCARDED_BITS,
            head = const offset_of!(Shared, $head),
            mask = const offset_of!(TallyHead, mask),
            rows = const offset_of!(TallyHead, rows),
            site = const offset_of!(Row, site),
            subject = const offset_of!(Row, subject),
            count = const offset_of!(Row, count),
            row_size = const size_of::<Row>(),
            add_row = sym exit::<{ Builtin::$builtin as u32 }>,
            $($operands)*
        )
    };
}

#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn count_target() {
    tally_hook!(CountTarget, targets, before: [], after: [],)
}

/// Reduces the reference as [`tally::type_subject`] does.
#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn count_type() {
    tally_hook!(
        CountType,
        casts,
        before: [
            "test rdx, rdx", "jz 6f",
            "test dl, 1", "jnz 5f",
            "mov edx, [rdx + {type_id}]", "add rdx, {first_type}", "jmp 6f",
            "5:", "mov edx, {i31}",
            "6:"
        ],
        after: [],
        type_id = const Object::TYPE_ID,
        first_type = const tally::FIRST_TYPE,
        i31 = const tally::I31,
    )
}

/// Pushes the callee's context, or overflows the stack if there is no room for it.
///
/// The meter falls, so a context is charged its reading on arrival less that on leaving.
#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn enter_context() {
    tally_hook!(
        EnterContext,
        context_edges,
        before: [
            "mov rdx, [r8 + {top}]",
            "cmp rdx, [r8 + {limit}]",
            "jb 5f",
            ".irp r, r9, r8, rdx, rcx, rax", "pop \\r", ".endr",
            "jmp {overflow}",
            "5:",
            "mov rdx, [rdx]"
        ],
        after: [
            "mov rax, [rax + {child}]",
            "sub [rdx + {own}], r15",
            "add [rax + {own}], r15",
            "mov rcx, [r8 + {top}]",
            "add rcx, 8",
            "mov [rcx], rax",
            "mov [r8 + {top}], rcx"
        ],
        top = const offset_of!(Shared, context_top),
        limit = const offset_of!(Shared, context_limit),
        overflow = sym exit::<{ Builtin::EnterDepth as u32 }>,
        child = const offset_of!(Row, value),
        own = const offset_of!(Node, own),
    )
}

#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn leave_context() {
    naked_asm!(
        "push rax",
        "push rcx",
        "mov rcx, [rdi + {store}]",
        "mov rax, [rcx + {top}]",
        "sub rax, 8",
        "mov [rcx + {top}], rax",
        "mov rcx, [rax + 8]",
        "sub [rcx + {own}], r15",
        "mov rcx, [rax]",
        "add [rcx + {own}], r15",
        "pop rcx",
        "pop rax",
        "ret",
        store = const Header::STORE,
        top = const offset_of!(Shared, context_top),
        own = const offset_of!(Node, own),
    )
}
