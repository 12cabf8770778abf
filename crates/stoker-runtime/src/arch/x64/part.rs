//! The stubs for counting one part of a program. Each counts only while a root of that part is on the stack.

use std::arch::naked_asm;
use std::mem::offset_of;

use stoker_abi::layout::Header;

use super::{contexts, counting};
use crate::arch::Dispatch;
use crate::shared::Shared;

/// A stub that has the store at `rax`, and may change only that and the flags.
macro_rules! stub {
    ($($line:literal),*; then $($last:literal),*; $($operands:tt)*) => {
        naked_asm!(
            "push rax",
            "mov rax, [rdi + {store}]",
            $($line,)*
            "pop rax",
            $($last,)*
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
        stub!("cmp qword ptr [rax + {open}], 0"; then "jne {inner}"; inner = sym $inner,)
    };
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter() {
    stub!("add qword ptr [rax + {open}], 1"; then;)
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn leave() {
    stub!("sub qword ptr [rax + {open}], 1"; then;)
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn count() {
    stub!("cmp qword ptr [rax + {open}], 0", "je 2f", "movsxd rax, esi", "add qword ptr [rdi + rax], 1", "2:"; then;)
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
