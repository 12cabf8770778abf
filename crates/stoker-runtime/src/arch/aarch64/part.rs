//! The stubs for counting one part of a program. Each counts only while a root of that part is on the stack.

use std::arch::naked_asm;
use std::mem::offset_of;

use stoker_abi::layout::Header;

use super::{contexts, counting};
use crate::arch::Dispatch;
use crate::shared::Shared;

/// A stub that has the store at `x16` and the number of open roots in `x17`. Label 2 returns.
macro_rules! stub {
    ($($line:literal),*; $($operands:tt)*) => {
        naked_asm!(
            "ldur x16, [x0, {store}]",
            "ldr x17, [x16, {open}]",
            $($line,)*
            "2:",
            "ret",
            store = const Header::STORE,
            open = const offset_of!(Shared, open_roots),
            $($operands)*
        )
    };
}

/// A stub that goes on to another within the part, and otherwise returns.
macro_rules! gate {
    ($inner:path) => {
        stub!("cbz x17, 2f", "b {inner}"; inner = sym $inner,)
    };
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter() {
    stub!("add x17, x17, 1", "str x17, [x16, {open}]";)
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn leave() {
    stub!("sub x17, x17, 1", "str x17, [x16, {open}]";)
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn count() {
    stub!("cbz x17, 2f", "ldr x17, [x0, w1, sxtw]", "add x17, x17, 1", "str x17, [x0, w1, sxtw]";)
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn count_target<D: Dispatch>() {
    gate!(counting::count_target::<D>)
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn count_type<D: Dispatch>() {
    gate!(counting::count_type::<D>)
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter_context<D: Dispatch>() {
    gate!(contexts::enter::<D>)
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn leave_context() {
    gate!(contexts::leave)
}
