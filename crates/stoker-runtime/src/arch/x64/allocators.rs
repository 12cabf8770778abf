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
        "push rax",
        "mov rax, [rdi + {store}]",
        "cmp qword ptr [rax + {open}], 0",
        "jne 2f",
        "mov [rax + {arguments} + 8 * rsi], rdx",
        "2:",
        "pop rax",
        "ret",
        store = const Header::STORE,
        open = const offset_of!(Shared, open_allocators),
        arguments = const offset_of!(Shared, allocator_arguments),
    )
}

/// A stub that runs some lines on the count of open allocators. If they set the zero flag and the kind has a role, it leaves.
macro_rules! stub {
    ($builtin:ident, $role:ident, $($line:literal),*) => {
        naked_asm!(
            "push rax",
            "mov rax, [rdi + {store}]",
            $($line,)*
            "pop rax",
            "jnz 2f",
            "test esi, {role}",
            "jnz {runtime}",
            "2:",
            "ret",
            store = const Header::STORE,
            open = const offset_of!(Shared, open_allocators),
            role = const AllocatorKind::NONE.with(Role::$role).0,
            runtime = sym exit::<D, { Builtin::$builtin as u32 }>,
        )
    };
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter<D: Dispatch>() {
    stub!(EnterAllocator, Free, "add qword ptr [rax + {open}], 1", "cmp qword ptr [rax + {open}], 1")
}

#[unsafe(naked)]
pub(crate) unsafe extern "C" fn leave<D: Dispatch>() {
    stub!(LeaveAllocator, Size, "sub qword ptr [rax + {open}], 1")
}
