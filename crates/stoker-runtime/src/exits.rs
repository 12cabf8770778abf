//! What the runtime does for each way out of generated code.

use std::slice;

use stoker_abi::layout::Header;
use stoker_abi::{Builtin, Trap};

use crate::mapping::Field;
use crate::stubs::{Registers, reason};
use crate::tally::{Operand, type_subject};
use crate::walk::Top;
use crate::{Cause, Host, Resume, Store};

impl Store {
    /// # Safety
    /// `registers` and `why` must be those of an exit from this store's generated code, which is waiting.
    pub(crate) unsafe fn serve(
        &mut self,
        host: &mut dyn Host,
        registers: &mut Registers,
        why: u32,
    ) -> Result<(), Cause> {
        // SAFETY: promised by the caller.
        let top = unsafe { Top::at(registers.caller_sp()) };
        if why == reason::FAULT {
            return Err(self.trap_at(top.pc).into());
        }
        let context = registers.rdi as usize;
        // SAFETY: every other exit is passed a context.
        let instance = unsafe { self.instance_at(context) };
        let module = &self.modules[self.instances[instance].module];
        if why == reason::FIRST_CALL {
            let function = registers.rax as u32;
            module.driver.first_call(function).map_err(Cause::Error)?;
            self.release_evicted();
            registers.rax = module.code.best_code(function) as u64;
            return Ok(());
        }

        let argument = registers.rsi as u32;
        match Builtin::ALL[why as usize] {
            Builtin::EntryExpired => module.driver.entry_expired(argument),
            Builtin::LoopExpired => {
                let function = module.code.module().function_at(argument);
                let resume = module.driver.loop_expired(function, argument, top.fp);
                self.release_evicted();
                registers.rax = 0;
                if resume == Resume::InBaseline {
                    // SAFETY: all baseline code for a function has the same frame at the same loop.
                    unsafe { top.redirect(module.code.rejoin(function, argument, top.pc), top.fp) };
                } else if resume == Resume::Optimized
                    && let Some(entry) = module.code.loop_entry(function, argument)
                {
                    module.driver.loop_transferred(function, argument);
                    registers.rax = entry as u64;
                    let (end, size) = (registers.rdx as usize, registers.rcx as u32 as usize);
                    // SAFETY: the calling frame passed the bounds of its own image.
                    self.hand_over(unsafe { slice::from_raw_parts((end - size) as *const u8, size) });
                }
            }
            Builtin::ProfileTarget => {
                let target = self.owner(registers.rdx as usize).filter(|owner| owner.0 == instance);
                stoker_profile::record_id(module.code.profile_slots(argument), target.map(|own| own.1));
            }
            Builtin::GuardMissed => {
                // A null is about to trap.
                let owner = (registers.rdx != 0).then(|| self.owner(registers.rdx as usize)).flatten();
                let (function, target) = ((registers.rsi >> 32) as u32, owner.filter(|owner| owner.0 == instance));
                let pause = module.driver.guard_missed(function, argument, target.map(|own| own.1));
                // SAFETY: a context has a header.
                unsafe { Field::at(context.wrapping_add_signed(Header::MISSES as isize)) }.set(i64::from(pause));
            }
            Builtin::ProfileType => {
                let slots = module.code.profile_slots(argument);
                // SAFETY: the hook is passed the operand of a cast.
                match self.operand(instance, unsafe { type_subject(registers.rdx) }) {
                    Operand::Null => stoker_profile::record_null(slots),
                    Operand::Type(index) => stoker_profile::record_id(slots, Some(index)),
                    Operand::I31 | Operand::Foreign => stoker_profile::record_id(slots, None),
                }
            }
            Builtin::CountType => {
                // SAFETY: as above.
                self.casts.insert(&self.shared.casts, (context, argument), unsafe { type_subject(registers.rdx) }, 0);
            }
            Builtin::Reserve => self.reserve_for(instance, argument, registers.rdx)?,
            Builtin::Throw if registers.rsi == 0 => Err(Trap::NullException)?,
            // SAFETY: generated code has called with an exception.
            Builtin::Throw => unsafe { self.throw(registers, registers.rsi as usize) }?,
            Builtin::Yield => self.attend(host, top.sp)?,
            Builtin::Observe => module.driver.observe(argument, registers.rdx),
            Builtin::CountCrossing => {
                // SAFETY: the frames that called the hook are waiting for it.
                if unsafe { self.crosses_tiers(top) } {
                    self.instances[instance].count(argument);
                }
            }
            Builtin::EnterDepth => Err(Trap::StackOverflow)?,
            Builtin::CountTarget => self.targets.insert(&self.shared.targets, (context, argument), registers.rdx, 0),
            Builtin::EnterContext => {
                let contexts = self.contexts.as_mut().expect("the store was told that its code has this hook");
                contexts.add_edge(&self.shared, context, (self.instances[instance].module, argument));
            }
            instruction => {
                let immediates = [argument, (registers.rsi >> 32) as u32];
                let operands = [registers.rdx, registers.rcx, registers.r8, registers.r9];
                // SAFETY: generated code passes an instruction's own operands.
                registers.rax = unsafe { self.execute(instruction, instance, immediates, operands) }?;
            }
        }
        Ok(())
    }

    /// Keeps a frame image for the code that takes over its loop.
    fn hand_over(&mut self, image: &[u8]) {
        self.image.clear();
        self.image.extend_from_slice(image);
        self.buffer(0).set((self.image.as_ptr_range().end as usize) as u128);
    }

    /// A yieldpoint has found its stack pointer below the limit: truly, or because the limit was raised.
    fn attend(&mut self, host: &mut dyn Host, sp: usize) -> Result<(), Trap> {
        if sp < self.stack_limit {
            return Err(Trap::StackOverflow);
        }
        self.release_evicted();
        let requests = self.interrupts.take();
        if requests.attend || requests.sample {
            host.attend(self, requests);
        }
        if requests.attend {
            self.interrupts.acknowledge();
        }
        if requests.stop { Err(Trap::Interrupted) } else { Ok(()) }
    }
}
