//! Linux on x86-64: the size of its pages, and the registers that it gives a signal handler.

use libc::{REG_RAX, REG_RBP, REG_RCX, REG_RIP, REG_RSP};

/// The size of a page.
#[inline]
pub(crate) fn page_size() -> usize {
    4096
}

/// What a walk can start from.
#[derive(Clone, Copy)]
pub(crate) struct FrameRegisters {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
}

/// A thread that a signal has interrupted.
pub(super) struct Interrupted<'a>(pub &'a mut libc::ucontext_t);

impl Interrupted<'_> {
    pub fn registers(&self) -> FrameRegisters {
        let [pc, sp, fp] =
            [REG_RIP, REG_RSP, REG_RBP].map(|register| self.0.uc_mcontext.gregs[register as usize] as usize);
        FrameRegisters { pc, sp, fp }
    }

    /// Whether a system call has failed for the signal's sake, or is about to start again. `syscall` leaves its end in `rcx`.
    pub fn was_asleep(&self) -> bool {
        const SYSCALL_SIZE: usize = 2;
        let [result, end] = [REG_RAX, REG_RCX].map(|register| self.0.uc_mcontext.gregs[register as usize]);
        let pc = self.registers().pc;
        end as usize == pc + SYSCALL_SIZE || end as usize == pc && result == -i64::from(libc::EINTR)
    }

    /// Makes the thread go on as if the first byte of its instruction had been a call of `stub`.
    ///
    /// # Safety
    /// Its frame must need nothing below its stack pointer, and the stub must not return.
    pub unsafe fn call(self, stub: usize) {
        let return_address = self.registers().pc + 1;
        let registers = &mut self.0.uc_mcontext.gregs;
        let sp = (registers[REG_RSP as usize] as usize & !15) - size_of::<usize>();
        // SAFETY: this is in the red zone, which the kernel leaves alone and the frame does not need.
        unsafe { (sp as *mut usize).write(return_address) };
        registers[REG_RSP as usize] = sp as i64;
        registers[REG_RIP as usize] = stub as i64;
    }
}
