//! The registers that Linux on x86-64 gives a signal handler.

use libc::{REG_RBP, REG_RIP, REG_RSP};

/// A thread that a signal has interrupted.
pub(super) struct Interrupted<'a>(pub &'a mut libc::ucontext_t);

impl Interrupted<'_> {
    pub fn pc(&self) -> usize {
        self.0.uc_mcontext.gregs[REG_RIP as usize] as usize
    }

    pub fn sp(&self) -> usize {
        self.0.uc_mcontext.gregs[REG_RSP as usize] as usize
    }

    pub fn fp(&self) -> usize {
        self.0.uc_mcontext.gregs[REG_RBP as usize] as usize
    }

    /// Makes the thread go on as if the first byte of its instruction had been a call of `stub`.
    ///
    /// # Safety
    /// Its frame must need nothing below its stack pointer, and the stub must not return.
    pub unsafe fn call(self, stub: usize) {
        let return_address = self.pc() + 1;
        let registers = &mut self.0.uc_mcontext.gregs;
        let sp = (registers[REG_RSP as usize] as usize & !15) - size_of::<usize>();
        // SAFETY: this is in the red zone, which the kernel leaves alone and the frame does not need.
        unsafe { (sp as *mut usize).write(return_address) };
        registers[REG_RSP as usize] = sp as i64;
        registers[REG_RIP as usize] = stub as i64;
    }
}
