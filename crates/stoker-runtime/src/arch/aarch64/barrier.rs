//! The slow path of the write barrier.

use std::arch::naked_asm;
use std::mem::offset_of;

use stoker_abi::layout::Header;

use crate::shared::{Card, Shared};

/// Sets the bit for the slot at `x1`. A card that had none set joins the list of dirty ones.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn remember() {
    naked_asm!(
        "stp x2, x3, [sp, -16]!",
        "ldur x16, [x0, {store}]",
        "ldr x17, [x16, {origin}]",
        "lsr x2, x1, {span}",
        "add x17, x17, x2, lsl {card}",
        "ldr x2, [x17, {bits}]",
        "cbnz x2, 2f",
        "ldr x3, [x16, {dirty}]",
        "str x3, [x17, {link}]",
        "str x17, [x16, {dirty}]",
        "2:",
        // A shift takes only the low six bits of its count.
        "lsr x3, x1, 3",
        "mov x16, 1",
        "lsl x16, x16, x3",
        "orr x2, x2, x16",
        "str x2, [x17, {bits}]",
        "ldp x2, x3, [sp], 16",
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
