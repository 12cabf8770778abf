//! The stubs that watch a program's own allocator. Only the outermost call of one leaves for the runtime, so a wrapper counts once.

use std::arch::naked_asm;
use std::mem::offset_of;

use stoker_abi::Builtin;
use stoker_abi::allocator::{AllocatorKind, Role};
use stoker_abi::layout::Header;

use super::stubs::exit;
use crate::arch::Dispatch;
use crate::shared::Shared;

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn argument() {
    naked_asm!(
        "ldur x16, [x0, {store}]",
        "ldr x17, [x16, {open}]",
        "cbnz x17, 2f",
        "add x16, x16, x1, lsl 3",
        "str x2, [x16, {arguments}]",
        "2:",
        "ret",
        store = const Header::STORE,
        open = const offset_of!(Shared, open_allocators),
        arguments = const offset_of!(Shared, allocator_arguments),
    )
}

/// A stub that changes the count of open allocators. If that is then `outermost` and the kind has a role, it leaves.
macro_rules! stub {
    ($builtin:ident, $role:ident, $change:literal, outermost = $outermost:literal) => {
        naked_asm!(
            "ldur x16, [x0, {store}]",
            "ldr x17, [x16, {open}]",
            concat!($change, " x17, x17, 1"),
            "str x17, [x16, {open}]",
            "cmp x17, {outermost}",
            "b.ne 2f",
            "tbz w1, {role}, 2f",
            "b {runtime}",
            "2:",
            "ret",
            store = const Header::STORE,
            open = const offset_of!(Shared, open_allocators),
            outermost = const $outermost,
            role = const AllocatorKind::NONE.with(Role::$role).0.ilog2(),
            runtime = sym exit::<D, { Builtin::$builtin as u32 }>,
        )
    };
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter<D: Dispatch>() {
    stub!(EnterAllocator, Free, "add", outermost = 1)
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn leave<D: Dispatch>() {
    stub!(LeaveAllocator, Size, "sub", outermost = 0)
}
