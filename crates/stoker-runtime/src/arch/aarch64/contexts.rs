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
        "stp x2, x3, [sp, -48]!",
        "stp x4, x5, [sp, 16]",
        "ldur x16, [x0, {store}]",
        "ldr x17, [x16, {current}]",
        "mov w2, {multiplier} & 0xffff",
        "movk w2, {multiplier} >> 16, lsl 16",
        "mul w2, w1, w2",
        "ldr w3, [x17, {mask}]",
        "and w2, w3, w2, lsr {shift}",
        "ldr x3, [x17, {table}]",
        "ldr x4, [x3, x2]",
        "ldur w5, [x0, {first_function}]",
        "add w5, w5, w1",
        "ldr w17, [x4, {key}]",
        "cmp w17, w5",
        "b.ne 4f",
        // The store is in `x16`, and the callee's node in `x4`.
        "3:",
        "ldr x2, [x4, {calls}]",
        "ldr x3, [x4, {inclusive}]",
        "add x2, x2, 1",
        "add x3, x3, x21",
        "str x2, [x4, {calls}]",
        "str x3, [x4, {inclusive}]",
        "str x4, [x16, {current}]",
        "ldp x4, x5, [sp, 16]",
        "ldp x2, x3, [sp], 48",
        "ret",
        // Linear probing for the key in `w5`, from the offset `x2` in the table at `x3`. The caller's node is in `x6`.
        "4:",
        "stp x6, x7, [sp, 32]",
        "ldr x6, [x16, {current}]",
        "mov x7, x2",
        "5:",
        "cmp w17, {no_key}",
        "b.eq 7f",
        "ldr w17, [x6, {mask}]",
        "add w7, w7, 8",
        "and w7, w7, w17",
        "ldr x4, [x3, x7]",
        "ldr w17, [x4, {key}]",
        "cmp w17, w5",
        "b.ne 5b",
        // It changes places with the first, which can still be found since no entry between them is empty.
        "ldr x17, [x3, x2]",
        "str x17, [x3, x7]",
        "str x4, [x3, x2]",
        "6:",
        "ldp x6, x7, [sp, 32]",
        "b 3b",
        "7:",
        "ldr x4, [x6, {sink}]",
        "cbz x4, 8f",
        "str x6, [x4, {parent}]",
        "b 6b",
        "8:",
        "ldp x6, x7, [sp, 32]",
        "ldp x4, x5, [sp, 16]",
        "ldp x2, x3, [sp], 48",
        "stp x0, x30, [sp, -16]!",
        "bl {runtime}",
        "mov x16, x0",
        "ldp x0, x30, [sp], 16",
        "cbz x16, 2b",
        "b {failed}",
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
        "ldur x16, [x0, {store}]",
        "ldr x16, [x16, {current}]",
        "ldr x17, [x16, {inclusive}]",
        "sub x17, x17, x21",
        "str x17, [x16, {inclusive}]",
        "ldr x17, [x16, {parent}]",
        "ldur x16, [x0, {store}]",
        "str x17, [x16, {current}]",
        "ret",
        store = const Header::STORE,
        current = const ContextNode::CURRENT,
        inclusive = const ContextNode::INCLUSIVE,
        parent = const ContextNode::PARENT,
    )
}
