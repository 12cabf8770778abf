//! The assembly between Rust and generated code.
//!
//! The way in is [`enter`]. The way out is [`exit`], which saves every register that a caller might need and calls
//! [`dispatch`], or for a host function the shorter [`exit_to_host`]. If Rust reports a failure, [`unwind`] resets the
//! stack pointer to where `enter` left it. By then Rust has returned, so only generated frames are skipped.

use std::arch::naked_asm;
use std::mem::{MaybeUninit, offset_of};
use std::ptr;

use stoker_abi::Builtin;
use stoker_module::{FuncType, ValType};

use crate::activation::dispatch;
use crate::host::HostBinding;
use crate::{heap, hooks, libcalls};

/// Registers as [`exit`] leaves them on the stack. Above them are the caller's frame pointer and the return address, and
/// below them the vector registers that pass no values.
#[repr(C)]
pub(crate) struct Registers {
    pub xmm: [MaybeUninit<u128>; 8],
    pub rdi: u64,
    pub rsi: u64,
    pub rdx: u64,
    pub rcx: u64,
    pub r8: u64,
    pub r9: u64,
    pub rax: u64,
    pub r10: u64,
    pub r11: u64,
    pub r15: u64,
}

impl Registers {
    /// Those for a call with a context, before its arguments are put in.
    #[inline(always)]
    pub fn for_call(context: usize) -> Self {
        let [rsi, rdx, rcx, r8, r9, rax, r10, r11, r15] = [0; 9];
        Self { xmm: [MaybeUninit::uninit(); 8], rdi: context as u64, rsi, rdx, rcx, r8, r9, rax, r10, r11, r15 }
    }

    /// The stack pointer of the frame that has left through a stub, if these are what that saved.
    #[inline(always)]
    pub fn caller_sp(&self) -> usize {
        ptr::from_ref(self) as usize + size_of::<Self>() + size_of::<[usize; 2]>()
    }

    #[inline(always)]
    pub fn argument(&mut self, index: u8) -> &mut u64 {
        match index {
            0 => &mut self.rsi,
            1 => &mut self.rdx,
            2 => &mut self.rcx,
            3 => &mut self.r8,
            _ => &mut self.r9,
        }
    }

    #[inline(always)]
    pub fn result(&mut self, index: u8) -> &mut u64 {
        match index {
            0 => &mut self.rax,
            1 => &mut self.rcx,
            2 => &mut self.rdx,
            _ => &mut self.rsi,
        }
    }
}

/// Why generated code left for the runtime, if not to call the builtin with that number.
pub(crate) mod reason {
    pub const FIRST_CALL: u32 = 1001;
    pub const FAULT: u32 = 1002;
}

type Stub = unsafe extern "sysv64" fn();

/// What Rust tells a stub to do next. Any other value is a stack pointer to [`unwind`] to.
pub(crate) mod next {
    /// Return from a host function, whose results are all that it has changed.
    pub const RETURN: usize = 0;
    /// Restore the registers, and go on.
    pub const RESTORE: usize = 1;
}

/// The entry cells of host functions.
pub(crate) static HOST_CELLS: [Stub; 3] = [exit_to_host::<0>, exit_to_host::<1>, exit_to_host::<2>];

/// The address of the cell whose stub moves the fewest registers that will do for a type.
pub(crate) fn host_cell(ty: &FuncType) -> usize {
    let index = match passes_floats(ty.params()) || passes_floats(ty.results()) {
        true => 2,
        false => usize::from(ty.params().len() > 2 || ty.results().len() > 1),
    };
    &raw const HOST_CELLS[index] as usize
}

/// Whether any of some values travels in a vector register.
pub(crate) const fn passes_floats(types: &[ValType]) -> bool {
    let mut index = 0;
    while index < types.len() && types[index].repr().is_int() {
        index += 1;
    }
    index < types.len()
}

/// Where a thunk goes, with a function's index in `eax`.
pub(crate) fn first_call() -> usize {
    exit::<{ reason::FIRST_CALL }> as Stub as usize
}

/// Where the signal handler resumes, as if the faulting instruction's first byte had been a call.
pub(crate) fn fault() -> usize {
    exit::<{ reason::FAULT }> as Stub as usize
}

/// Where an exit returns to if an exception is caught. It takes a stack pointer from `r10`, and goes to `r11`.
pub(crate) fn landing() -> usize {
    #[unsafe(naked)]
    unsafe extern "sysv64" fn land() {
        naked_asm!("mov rsp, r10", "jmp r11")
    }
    land as Stub as usize
}

pub(crate) fn address(builtin: Builtin) -> usize {
    macro_rules! addresses {
        (exits: $($exit:ident)*; stubs: $($stub:ident = $code:expr,)*) => {
            match builtin {
                $(Builtin::$exit => exit::<{ Builtin::$exit as u32 }> as Stub as usize,)*
                $(Builtin::$stub => $code as *const () as usize,)*
            }
        };
    }
    addresses! {
        exits: MemoryGrow MemoryInit DataDrop TableGrow TableFill TableCopy TableInit ElemDrop RefFunc
            LoopExpired EntryExpired Yield Observe ProfileTarget ProfileType CountCrossing GuardMissed
            ArrayNewData ArrayNewElem ArrayInitData ArrayInitElem Reserve Throw;
        stubs:
            EnterContext = hooks::enter_context,
            LeaveContext = hooks::leave_context,
            EnterDepth = hooks::enter_depth,
            LeaveDepth = hooks::leave_depth,
            CountTarget = hooks::count_target,
            CountType = hooks::count_type,
            MemMove = libc::memmove,
            MemSet = libc::memset,
            FillArray = heap::fill_array,
            CopyArray = heap::copy_array,
            CeilF32 = libcalls::ceil_f32,
            CeilF64 = libcalls::ceil_f64,
            FloorF32 = libcalls::floor_f32,
            FloorF64 = libcalls::floor_f64,
            TruncF32 = libcalls::trunc_f32,
            TruncF64 = libcalls::trunc_f64,
            NearestF32 = libcalls::nearest_f32,
            NearestF64 = libcalls::nearest_f64,
            ShuffleBytes = libcalls::shuffle_bytes,
    }
}

/// Calls the code in `cell` with `registers`, on the stack that ends at `stack_top`, or on this one if that is zero.
/// Writes to `resume_sp` the stack pointer from which [`unwind`] can make it return `false` instead. Without
/// `FLOATS`, it passes no vector register in either direction.
///
/// # Safety
/// The registers and the store's buffer must hold what that code expects, and an activation must be current.
#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn enter<const FLOATS: bool>(
    registers: *mut Registers,
    cell: usize,
    stack_top: usize,
    resume_sp: *mut usize,
) -> bool {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        ".irp r, rbx, r12, r13, r14, r15", "push \\r", ".endr",
        "mov [rcx], rsp",
        "test rdx, rdx",
        "cmovnz rsp, rdx",
        "and rsp, -16",
        "mov rbx, rdi",
        "mov r11, rsi",
        ".if {floats}", ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movaps xmm\\n, [rbx + 16 * \\n]", ".endr", ".endif",
        "mov rdi, [rbx + {rdi}]",
        "mov rsi, [rbx + {rsi}]",
        "mov rdx, [rbx + {rdx}]",
        "mov rcx, [rbx + {rcx}]",
        "mov r8, [rbx + {r8}]",
        "mov r9, [rbx + {r9}]",
        "mov r15, [rbx + {r15}]",
        "call [r11]",
        ".if {floats}", ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movaps [rbx + 16 * \\n], xmm\\n", ".endr", ".endif",
        "mov [rbx + {rax}], rax",
        "mov [rbx + {rcx}], rcx",
        "mov [rbx + {rdx}], rdx",
        "mov [rbx + {rsi}], rsi",
        "mov [rbx + {r15}], r15",
        "mov eax, 1",
        "lea rsp, [rbp - 40]",
        ".irp r, r15, r14, r13, r12, rbx, rbp", "pop \\r", ".endr",
        "ret",
        ".cfi_endproc",
        floats = const FLOATS as u8,
        rdi = const offset_of!(Registers, rdi),
        rsi = const offset_of!(Registers, rsi),
        rdx = const offset_of!(Registers, rdx),
        rcx = const offset_of!(Registers, rcx),
        r8 = const offset_of!(Registers, r8),
        r9 = const offset_of!(Registers, r9),
        rax = const offset_of!(Registers, rax),
        r15 = const offset_of!(Registers, r15),
    )
}

/// Saves [`Registers`], lets [`dispatch`] read and change them, and goes on with them. That suits a hook, a C call and a
/// Wasm call alike. After a first call it goes on to the code in `rax`, with the arguments still in place.
#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn exit<const REASON: u32>() {
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        ".irp r, r15, r11, r10, rax, r9, r8, rcx, rdx, rsi, rdi", "push \\r", ".endr",
        "sub rsp, 256",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15", "movaps [rsp + 16 * (\\n ^ 8)], xmm\\n", ".endr",
        "lea rdi, [rsp + 128]",
        "mov esi, {reason}",
        "call {dispatch}",
        "cmp rax, {restore}",
        "jne {unwind}",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15", "movaps xmm\\n, [rsp + 16 * (\\n ^ 8)]", ".endr",
        "add rsp, 256",
        ".irp r, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11, r15, rbp", "pop \\r", ".endr",
        ".if {reason} == {first_call}", "jmp rax", ".else", "ret", ".endif",
        reason = const REASON,
        first_call = const reason::FIRST_CALL,
        dispatch = sym dispatch,
        restore = const next::RESTORE,
        unwind = sym unwind,
    )
}

/// The same for a Wasm call of a host function, whose binding is the context. It saves only the arguments, and usually
/// restores only the results.
///
/// A `WIDTH` of 0 passes two integers and returns one, 1 passes all the integer registers, and 2 the vector registers too.
#[unsafe(naked)]
unsafe extern "sysv64" fn exit_to_host<const WIDTH: u8>() {
    naked_asm!(
        "push rbp",
        "sub rsp, {size}",
        "mov [rsp + {r15}], r15",
        "mov [rsp + {rsi}], rsi",
        "mov [rsp + {rdx}], rdx",
        ".if {width} > 0", "mov [rsp + {rcx}], rcx", "mov [rsp + {r8}], r8", "mov [rsp + {r9}], r9", ".endif",
        ".if {width} > 1", ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movaps [rsp + 16 * \\n], xmm\\n", ".endr", ".endif",
        "mov rsi, rsp",
        "call [rdi + {serve}]",
        "cmp rax, {restore}",
        "jae 3f",
        "2:",
        "mov rax, [rsp + {rax}]",
        ".if {width} > 0", "mov rcx, [rsp + {rcx}]", "mov rdx, [rsp + {rdx}]", "mov rsi, [rsp + {rsi}]", ".endif",
        ".if {width} > 1", ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movaps xmm\\n, [rsp + 16 * \\n]", ".endr", ".endif",
        "add rsp, {size} + 8",
        "ret",
        "3:",
        "jne {unwind}",
        // The meter, and what a `landing` needs.
        "mov r15, [rsp + {r15}]",
        "mov r10, [rsp + {r10}]",
        "mov r11, [rsp + {r11}]",
        "mov rbp, [rsp + {size}]",
        "jmp 2b",
        width = const WIDTH,
        size = const size_of::<Registers>(),
        serve = const HostBinding::SERVE,
        restore = const next::RESTORE,
        unwind = sym unwind,
        rsi = const offset_of!(Registers, rsi),
        rdx = const offset_of!(Registers, rdx),
        rcx = const offset_of!(Registers, rcx),
        r8 = const offset_of!(Registers, r8),
        r9 = const offset_of!(Registers, r9),
        rax = const offset_of!(Registers, rax),
        r10 = const offset_of!(Registers, r10),
        r11 = const offset_of!(Registers, r11),
        r15 = const offset_of!(Registers, r15),
    )
}

/// Makes [`enter`] return `false`, from the stack pointer in `rax`.
#[unsafe(naked)]
unsafe extern "sysv64" fn unwind() {
    naked_asm!("mov rsp, rax", "xor eax, eax", ".irp r, r15, r14, r13, r12, rbx, rbp", "pop \\r", ".endr", "ret")
}
