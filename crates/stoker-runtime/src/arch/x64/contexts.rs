//! The stubs that move up and down the calling-context tree. Optimised code does the usual case by itself.

use std::arch::naked_asm;

use stoker_abi::layout::Header;
use stoker_abi::{Builtin, ContextNode};

use super::stubs::exit;
use crate::arch::{Dispatch, SINK, reason};

/// Makes the callee's node the current one.
///
/// If there is none, the stub calls the runtime, and starts again if that gives zero. If not, it leaves once more, with the guest's
/// frame on top so that it can be unwound.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter<D: Dispatch>() {
    naked_asm!(
        "2:",
        ".irp r, rax, rcx, rdx, r8", "push \\r", ".endr",
        "mov rcx, [rdi + {store}]",
        "mov rdx, [rcx + {current}]",
        "imul eax, esi, {multiplier}",
        "shr eax, {shift}",
        "and eax, [rdx + {mask}]",
        "add rax, [rdx + {table}]",
        "mov r8, [rax]",
        "mov edx, [rdi + {first_function}]",
        "add edx, esi",
        "cmp [r8 + {key}], edx",
        "jne 4f",
        // The store is in `rcx`, and the callee's node in `r8`.
        "3:",
        "add qword ptr [r8 + {calls}], 1",
        "add [r8 + {inclusive}], r15",
        "mov [rcx + {current}], r8",
        ".irp r, r8, rdx, rcx, rax", "pop \\r", ".endr",
        "ret",
        // Linear probing, from the entry at `rax`.
        "4:",
        "push r9",
        "push r10",
        "mov r10, [rcx + {current}]",
        "mov r9, rax",
        "5:",
        "cmp dword ptr [r8 + {key}], {no_key}",
        "je 7f",
        "sub r9, [r10 + {table}]",
        "add r9d, 8",
        "and r9d, [r10 + {mask}]",
        "add r9, [r10 + {table}]",
        "mov r8, [r9]",
        "cmp [r8 + {key}], edx",
        "jne 5b",
        // It changes places with the first, which can still be found since no entry between them is empty.
        "mov rdx, [rax]",
        "mov [r9], rdx",
        "mov [rax], r8",
        "6:",
        "pop r10",
        "pop r9",
        "jmp 3b",
        "7:",
        "mov r8, [r10 + {sink}]",
        "test r8, r8",
        "jz 8f",
        "mov [r8 + {parent}], r10",
        "jmp 6b",
        "8:",
        ".irp r, r10, r9, r8, rdx, rcx", "pop \\r", ".endr",
        "call {runtime}",
        "test rax, rax",
        "pop rax",
        "jz 2b",
        "jmp {failed}",
        store = const Header::STORE,
        first_function = const Header::FIRST_FUNCTION,
        current = const ContextNode::CURRENT,
        multiplier = const ContextNode::MULTIPLIER,
        shift = const ContextNode::SHIFT,
        mask = const ContextNode::MASK,
        table = const ContextNode::TABLE,
        key = const ContextNode::KEY,
        no_key = const ContextNode::NO_KEY.cast_signed(),
        calls = const ContextNode::CALLS,
        inclusive = const ContextNode::INCLUSIVE,
        parent = const ContextNode::PARENT,
        sink = const SINK,
        runtime = sym exit::<D, { Builtin::EnterContext as u32 }>,
        failed = sym exit::<D, { reason::COUNTING_FAILED }>,
    )
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn leave() {
    naked_asm!(
        "push rax",
        "push rcx",
        "mov rcx, [rdi + {store}]",
        "mov rax, [rcx + {current}]",
        "sub [rax + {inclusive}], r15",
        "mov rax, [rax + {parent}]",
        "mov [rcx + {current}], rax",
        "pop rcx",
        "pop rax",
        "ret",
        store = const Header::STORE,
        current = const ContextNode::CURRENT,
        inclusive = const ContextNode::INCLUSIVE,
        parent = const ContextNode::PARENT,
    )
}
