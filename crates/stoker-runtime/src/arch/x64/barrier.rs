//! The slow path of the write barrier.

use std::arch::naked_asm;
use std::mem::offset_of;

use stoker_abi::layout::Header;

use crate::shared::{Card, Shared};

/// Sets the bit for the slot at `rsi`. A card that had none set joins the list of dirty ones.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn remember() {
    naked_asm!(
        ".irp r, rax, rcx, rdx", "push \\r", ".endr",
        "mov rcx, [rdi + {store}]",
        "mov rax, rsi",
        "shr rax, {span}",
        "shl rax, {card}",
        "add rax, [rcx + {origin}]",
        "cmp qword ptr [rax + {bits}], 0",
        "jne 2f",
        "mov rdx, [rcx + {dirty}]",
        "mov [rax + {link}], rdx",
        "mov [rcx + {dirty}], rax",
        "2:",
        // With a register, `bts` takes only the low six bits of the number.
        "mov rcx, rsi",
        "shr rcx, 3",
        "mov rdx, [rax + {bits}]",
        "bts rdx, rcx",
        "mov [rax + {bits}], rdx",
        ".irp r, rdx, rcx, rax", "pop \\r", ".endr",
        "ret",
        store = const Header::STORE,
        span = const Card::SPAN.ilog2(),
        card = const size_of::<Card>().ilog2(),
        origin = const offset_of!(Shared, cards.origin),
        dirty = const offset_of!(Shared, cards.dirty),
        bits = const offset_of!(Card, bits),
        link = const offset_of!(Card, link),
    )
}
