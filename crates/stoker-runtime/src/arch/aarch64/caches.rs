//! Getting instructions that have been written as data to where processors fetch them.
//!
//! These are the steps of "Concurrent modification and execution of instructions" in the Arm Architecture Reference Manual. The
//! writer [cleans](clean) the data cache and invalidates the instruction cache, which reaches every core. Then each thread that is
//! to run the code must [discard](refetch) what it has already fetched.

use std::arch::asm;
use std::ops::Range;
use std::sync::LazyLock;

/// Whether a thread may run new code with none of that.
pub(crate) const ARE_COHERENT: bool = false;

/// The size of the smallest line of each kind of cache, unless the processor keeps that kind in step by itself.
struct Lines {
    data: Option<usize>,
    instructions: Option<usize>,
}

/// Where cores differ, or one has an erratum, the kernel traps this read and gives a value that is right for all.
static LINES: LazyLock<Lines> = LazyLock::new(|| {
    const IDC: u32 = 28;
    const DIC: u32 = 29;
    let cache_type: u64;
    // SAFETY: Linux lets every process read the register.
    unsafe { asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack, preserves_flags)) };
    let line =
        |field: u32, is_automatic: u32| (cache_type >> is_automatic & 1 == 0).then(|| 4 << (cache_type >> field & 15));
    Lines { data: line(16, IDC), instructions: line(0, DIC) }
});

/// Sees that any later fetch from some addresses gets what has been written there.
///
/// They must be those at which the code runs. A data cache goes by physical addresses, so it does not matter that the code was
/// written at others. An instruction cache may not.
///
/// # Safety
/// The addresses must be readable.
pub(crate) unsafe fn clean(code: impl Iterator<Item = Range<usize>> + Clone) {
    let lines = |size: usize| code.clone().flat_map(move |range| (range.start & !(size - 1)..range.end).step_by(size));
    // SAFETY: promised by the caller. None of these changes what memory holds.
    unsafe {
        if let Some(size) = LINES.data {
            // Another thread may have written the code, and taking its lock orders only loads and stores.
            asm!("dmb ish", options(nostack, preserves_flags));
            lines(size).for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack, preserves_flags)));
        }
        asm!("dsb ish", options(nostack, preserves_flags));
        if let Some(size) = LINES.instructions {
            lines(size).for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack, preserves_flags)));
            asm!("dsb ish", options(nostack, preserves_flags));
        }
    }
}

/// Completes this thread's accesses, and then has it fetch its next instructions afresh.
pub(crate) fn refetch() {
    // SAFETY: barriers change nothing.
    unsafe { asm!("dsb ish", "isb", options(nostack, preserves_flags)) };
}
