//! Linux on AArch64: the size of its pages, and the registers that it gives a signal handler.

use std::sync::LazyLock;

const FP: usize = 29;
const LR: usize = 30;

/// The size of a page: 4, 16 or 64 KiB, as the kernel was built.
#[inline]
pub(crate) fn page_size() -> usize {
    // SAFETY: the call takes no pointer, and always knows this answer.
    static SIZE: LazyLock<usize> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);
    *SIZE
}

/// What a walk can start from.
#[derive(Clone, Copy)]
pub(crate) struct FrameRegisters {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    pub lr: usize,
}

/// A thread that a signal has interrupted.
pub(super) struct Interrupted<'a>(pub &'a mut libc::ucontext_t);

impl Interrupted<'_> {
    pub fn registers(&self) -> FrameRegisters {
        let context = &self.0.uc_mcontext;
        let [pc, sp, fp, lr] = [context.pc, context.sp, context.regs[FP], context.regs[LR]].map(|value| value as usize);
        FrameRegisters { pc, sp, fp, lr }
    }

    /// Whether a system call has failed for the signal's sake, or is about to start again.
    pub fn was_asleep(&self) -> bool {
        const SVC: u32 = 0xd400_0001;
        const SMALLEST_PAGE: usize = 4096;
        let pc = self.registers().pc;
        let may_have_failed = self.0.uc_mcontext.regs[0] as i64 == -i64::from(libc::EINTR);
        // SAFETY: both are in the page of code that the thread is running.
        let is_system_call = |address: usize| unsafe { (address as *const u32).read_volatile() } == SVC;
        is_system_call(pc)
            || may_have_failed && !pc.is_multiple_of(SMALLEST_PAGE) && is_system_call(pc - size_of::<u32>())
    }

    /// Makes the thread go on as if the first byte of its instruction had been a call of `stub`.
    ///
    /// # Safety
    /// Its frame must have saved its own return address, and the stub must not return.
    pub unsafe fn call(self, stub: usize) {
        let context = &mut self.0.uc_mcontext;
        context.regs[LR] = context.pc + 1;
        context.pc = stub as u64;
    }
}
