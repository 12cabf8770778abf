//! What the runtime does for each way out of generated code.

use std::slice;

use stoker_abi::allocator::AllocatorKind;
use stoker_abi::{Builtin, Trap, instruction_builtins};

use super::Store;
use super::call::Exit;
use super::instructions::Operands;
use super::traces::sampling;
use crate::arch::interrupted::marked;
use crate::arch::stubs::exit;
use crate::arch::{Dispatch, MachineFrame, Registers, allocators, barrier, contexts, counting, part, reason, stand_in};
use crate::code::is_generated;
use crate::exec::walk;
use crate::measure::CastSubject;
use crate::objects::{ContextPtr, FuncRefPtr};
use crate::sys::{self, Faults};
use crate::{Cause, Error, Host, InstanceId, Operand, Requests, Resume, StoreOptions, Work, gc};

/// Where the stubs and the signal handler come to.
pub(super) struct Exits;

/// The address of each builtin, and then that of the stub for a first call.
pub(super) fn routines(options: &StoreOptions) -> Vec<usize> {
    let (counts_part, is_sampled) = (options.counts_part, options.sampler.is_some());
    let first_call = exit::<Exits, { reason::FIRST_CALL }> as *const () as usize;
    let address = |&builtin| match builtin {
        Builtin::CountTarget if counts_part => part::count_target::<Exits> as *const () as usize,
        Builtin::CountType if counts_part => part::count_type::<Exits> as *const () as usize,
        Builtin::FillArray if is_sampled => marked::<sampling::FillArray> as *const () as usize,
        Builtin::CopyArray if is_sampled => marked::<sampling::CopyArray> as *const () as usize,
        Builtin::FillReferences if is_sampled => marked::<sampling::FillReferences> as *const () as usize,
        Builtin::CopyReferences if is_sampled => marked::<sampling::CopyReferences> as *const () as usize,
        _ => address(builtin),
    };
    Builtin::ALL.iter().map(address).chain([first_call]).collect()
}

fn address(builtin: Builtin) -> usize {
    macro_rules! addresses {
        (exits: $($exit:ident)*; stand-ins: $($stand_in:ident)*; others: $($other:ident = $code:expr,)*) => {
            match builtin {
                $(Builtin::$exit => exit::<Exits, { Builtin::$exit as u32 }> as *const () as usize,)*
                $(Builtin::$stand_in)|* => stand_in(builtin),
                $(Builtin::$other => $code as *const () as usize,)*
            }
        };
    }
    addresses! {
        exits: MemoryGrow MemoryInit DataDrop TableGrow TableFill TableCopy TableInit ElemDrop MakeFuncRef
            LoopExpired EntryExpired Yield Observe ProfileTarget ProfileType CountCrossing GuardMissed
            ArrayNewData ArrayNewElem ArrayInitData ArrayInitElem Allocate Throw MemoryWait32 MemoryWait64 MemoryNotify
            Refuel Spin ResumeFrame EndResumption SuspendGoroutine;
        stand-ins: CeilF32 CeilF64 FloorF32 FloorF64 TruncF32 TruncF64 NearestF32 NearestF64 ShuffleBytes;
        others:
            EnterContext = contexts::enter::<Exits>,
            LeaveContext = contexts::leave,
            EnterDepth = counting::enter_depth::<Exits>,
            LeaveDepth = counting::leave_depth,
            CountTarget = counting::count_target::<Exits>,
            CountType = counting::count_type::<Exits>,
            EnterPart = part::enter,
            LeavePart = part::leave,
            CountInPart = part::count,
            EnterContextInPart = part::enter_context::<Exits>,
            LeaveContextInPart = part::leave_context,
            AllocatorArgument = allocators::argument,
            EnterAllocator = allocators::enter::<Exits>,
            LeaveAllocator = allocators::leave::<Exits>,
            MemMove = sys::memmove,
            MemSet = sys::memset,
            FillArray = gc::fill_array,
            CopyArray = gc::copy_array,
            FillReferences = gc::fill_references,
            CopyReferences = gc::copy_references,
            Remember = barrier::remember,
    }
}

// SAFETY: the code map takes no lock, a fault always unwinds, and a frame that has trapped needs only what it has linked.
unsafe impl Faults for Exits {
    fn stub_for(pc: usize) -> Option<usize> {
        is_generated(pc).then_some(exit::<Self, { reason::FAULT }> as *const () as usize)
    }
}

impl Dispatch for Exits {
    unsafe extern "C" fn dispatch(registers: &mut Registers, why: u32) -> usize {
        // SAFETY: only a stub calls this, so the registers and the reason are those of a real exit.
        unsafe {
            let mut exit = Exit::of(registers);
            exit.read_meter(registers);
            let sampled = exit.store.traces.sampling().map(|it| (it.as_ref(), registers.caller()));
            sampled.inspect(|(sampling, _)| sampling.set_work(work(why)));
            let outcome = exit.attempt(|store, host| Ok(store.serve(host, registers, why)?));
            sampled.inspect(|&(sampling, top)| sampling.end_work(top));
            exit.leave(registers, outcome)
        }
    }
}

/// What an exit is for, as a profile puts it.
fn work(why: u32) -> Work {
    match Builtin::ALL.get(why as usize) {
        None if why == reason::FIRST_CALL => Work::Compilation,
        Some(Builtin::EntryExpired | Builtin::LoopExpired | Builtin::GuardMissed) => Work::Compilation,
        Some(instruction_builtins!() | Builtin::Allocate | Builtin::Throw) => Work::Instruction,
        _ => Work::Runtime,
    }
}

/// A 64-bit argument that holds two numbers.
fn halves(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

/// The index of the function that a reference is to, if it is one of this instance's.
///
/// # Safety
/// `reference` must be null, or to a function.
unsafe fn own_function(instance: InstanceId, reference: u64) -> Option<u32> {
    // SAFETY: promised by the caller.
    let (owner, index) = (reference != 0).then(|| unsafe { FuncRefPtr::new(reference as usize) })?.owner()?;
    (owner == instance).then_some(index)
}

impl Store {
    /// # Safety
    /// `registers` and `why` must be those of an exit from this store's generated code, which is waiting.
    unsafe fn serve(&mut self, host: &mut dyn Host, registers: &mut Registers, why: u32) -> Result<(), Cause> {
        // SAFETY: promised by the caller. Every exit but a fault is passed a context.
        unsafe {
            match why {
                reason::FAULT => {
                    let frame = walk(registers.caller()).next().expect("only a body faults");
                    Err(frame.body.site(frame.machine.pc).trap.expect("only a trapping instruction faults").into())
                }
                reason::COUNTING_FAILED => Err((*self.measurements.failure.take().expect("it has failed")).into()),
                reason::FIRST_CALL => {
                    let instance = &self.objects.instances[ContextPtr::new(registers.context()).instance()];
                    host.first_call(instance.number, registers.callee()).map_err(Cause::Error)?;
                    self.release_evicted();
                    registers.set_callee_code(instance.module.code().code_for_first_call(registers.callee()));
                    Ok(())
                }
                _ => self.serve_builtin(host, registers, Builtin::ALL[why as usize]),
            }
        }
    }

    /// # Safety
    /// As for [`serve`](Self::serve). Each builtin says what its arguments are.
    unsafe fn serve_builtin(
        &mut self,
        host: &mut dyn Host,
        registers: &mut Registers,
        builtin: Builtin,
    ) -> Result<(), Cause> {
        // SAFETY: promised by the caller.
        let (top, context) = unsafe { (registers.caller(), ContextPtr::new(registers.context())) };
        let id = context.instance();
        let instance = &self.objects.instances[id];
        let (module, code) = (instance.number, instance.module.code());
        let [first, value, third, fourth, fifth] = registers.arguments();
        let (number, upper) = halves(first);
        match builtin {
            Builtin::EntryExpired => host.entry_expired(module, number),
            Builtin::LoopExpired => {
                let size = third as u32 as usize;
                // SAFETY: the calling frame passed the bounds of its own image, and waits at this loop.
                unsafe {
                    let image = slice::from_raw_parts((value as usize - size) as *const u8, size);
                    *registers.result(0) = self.loop_expired(host, id, number, top, image).unwrap_or(0) as u64;
                }
            }
            Builtin::ProfileTarget => {
                // SAFETY: it is passed a function reference.
                stoker_profile::record_id(code.profile_slots(number), unsafe { own_function(id, value) });
            }
            Builtin::GuardMissed => {
                // SAFETY: it is passed a function reference, or a null that is about to trap.
                let target = unsafe { own_function(id, value) };
                context.allow_misses(host.guard_missed(module, upper, number, target));
            }
            Builtin::ProfileType => {
                let slots = code.profile_slots(number);
                // SAFETY: it is passed the operand of a cast.
                match unsafe { CastSubject::of(value) }.in_terms_of(&instance.module) {
                    Operand::Null => stoker_profile::record_null(slots),
                    Operand::Type(index) => stoker_profile::record_id(slots, Some(index)),
                    Operand::I31 | Operand::Foreign => stoker_profile::record_id(slots, None),
                }
            }
            Builtin::CountTarget => {
                // SAFETY: it is passed a function reference.
                let target = unsafe { FuncRefPtr::new(value as usize) };
                self.measurements.add_target(instance, number, target, || host.target_slot(module, number));
            }
            Builtin::CountType => {
                // SAFETY: it is passed the operand of a cast.
                self.measurements.add_cast(context, number, unsafe { CastSubject::of(value) });
            }
            Builtin::EnterContext => {
                let contexts = self.measurements.contexts.as_mut().expect("the store was told that code keeps them");
                self.measurements.failure =
                    contexts.prepare_call(module, number, context.first_function()).err().map(Box::new);
                *registers.result(0) = self.measurements.failure.is_some().into();
            }
            Builtin::EnterAllocator => self.enter_allocator(id, AllocatorKind(number)),
            Builtin::LeaveAllocator => self.leave_allocator(id, AllocatorKind(number), value),
            Builtin::ResumeFrame => self.resume_frame(host, context, top, number)?,
            Builtin::EndResumption => _ = self.end_resumption(top.fp, number),
            Builtin::SuspendGoroutine => self.suspend_goroutine(number != 0),
            Builtin::EnterDepth => Err(Trap::StackOverflow)?,
            Builtin::CountCrossing => {
                let mut tiers = self.exec.innermost_frames().map(|frame| frame.body.kind.is_optimized());
                if tiers.next().zip(tiers.next()).is_some_and(|(callee, caller)| callee != caller) {
                    instance.count(number);
                }
            }
            Builtin::Observe => host.observe(module, number, value),
            Builtin::Yield => self.attend(host, top.sp)?,
            Builtin::Refuel => self.refuel()?,
            Builtin::Spin => self.spin(),
            Builtin::Allocate => self.allocate(host, id, number, value)?,
            Builtin::MakeFuncRef => _ = instance.func_ref(number),
            Builtin::Throw if first == 0 => Err(Trap::NullException)?,
            // SAFETY: it is passed an exception.
            Builtin::Throw => unsafe { self.throw(host, registers, first as usize) }?,
            instruction_builtins!() => {
                let op = builtin.runtime_op().expect("the pattern is of just those that have one");
                let operands = Operands { immediates: halves(first), values: [value, third, fourth, fifth] };
                // SAFETY: generated code passes an instruction's own operands.
                *registers.result(0) = unsafe { self.execute(host, op, id, operands) }?;
            }
            Builtin::LeaveContext
            | Builtin::AllocatorArgument
            | Builtin::LeaveDepth
            | Builtin::EnterPart
            | Builtin::LeavePart
            | Builtin::CountInPart
            | Builtin::EnterContextInPart
            | Builtin::LeaveContextInPart
            | Builtin::MemMove
            | Builtin::MemSet
            | Builtin::FillArray
            | Builtin::CopyArray
            | Builtin::FillReferences
            | Builtin::CopyReferences
            | Builtin::Remember
            | Builtin::CeilF32
            | Builtin::CeilF64
            | Builtin::FloorF32
            | Builtin::FloorF64
            | Builtin::TruncF32
            | Builtin::TruncF64
            | Builtin::NearestF32
            | Builtin::NearestF64
            | Builtin::ShuffleBytes => unreachable!("{builtin:?} makes no exit"),
        }
        Ok(())
    }

    /// Returns the optimised code that the frame should go on in, if it should.
    ///
    /// # Safety
    /// `top` must be the frame of an exit that is under way, at the expiry of the loop at `offset`.
    unsafe fn loop_expired(
        &mut self,
        host: &mut dyn Host,
        id: InstanceId,
        offset: u32,
        top: MachineFrame,
        image: &[u8],
    ) -> Option<usize> {
        let instance = &self.objects.instances[id];
        let (code, function) = (instance.module.code(), instance.module.module().function_at(offset));
        let resume = host.loop_expired(instance.number, function, offset, top.fp);
        // SAFETY: the address of the code to go on in is looked up only after this.
        unsafe { self.release_evicted() };
        match resume {
            Resume::Here => None,
            Resume::InBaseline => {
                // SAFETY: all baseline code for a function has the same frame at the same loop.
                unsafe { top.redirect(code.rejoin(function, offset, top.pc)?, top.fp) };
                None
            }
            Resume::Optimized => {
                let entry = code.osr_entry(function, offset)?;
                host.osr_entered(instance.number, function, offset);
                image.clone_into(&mut self.exec.frame_image);
                self.shared.buffer(0).set(self.exec.frame_image.as_ptr_range().end as usize as u128);
                Some(entry)
            }
        }
    }

    /// A yieldpoint has found its stack pointer below the limit: truly, or because the limit was raised.
    fn attend(&mut self, host: &mut dyn Host, sp: usize) -> Result<(), Error> {
        for frame in self.exec.large_frames(sp) {
            host.frames_are_large(self.objects.module_at(frame.body.start), frame.body.function);
        }
        self.exec.check_stack(sp)?;
        self.serve_requests(host, self.exec.interrupts.take())
    }

    /// Does what other threads have asked of a guest that is at a yieldpoint, or waiting.
    pub(super) fn serve_requests(&self, host: &mut dyn Host, requests: Requests) -> Result<(), Error> {
        // SAFETY: the frame will go on where it is.
        unsafe { self.release_evicted() };
        if requests.attend || requests.sample {
            host.attend(self, requests);
        }
        if requests.attend {
            self.exec.interrupts.acknowledge();
        }
        if requests.stop { Err(Trap::Interrupted.into()) } else { Ok(()) }
    }

    /// Says which evicted code this store's frames still need, so that the rest can be freed.
    ///
    /// # Safety
    /// The caller must not hold the address of any code that it has yet to jump to.
    #[inline]
    unsafe fn release_evicted(&self) {
        for linked in &self.objects.modules {
            let Some(user) = &linked.user else { continue };
            let return_addresses = || self.exec.frames().map(|frame| frame.machine.pc).collect();
            // SAFETY: promised by the caller.
            unsafe { linked.module.code().release_evicted(user, return_addresses) };
        }
    }
}
