//! The assembly between Rust and generated code.
//!
//! The way in is [`enter`]. The way out is [`exit`], which saves every register that a caller might need and calls
//! [`dispatch`], or for a host function the shorter [`exit_to_host`]. If Rust reports a failure, [`unwind`] resets the
//! stack pointer to where `enter` left it. By then Rust has returned, so only generated frames are skipped.

use std::arch::naked_asm;
use std::mem::offset_of;

use stoker_module::Builtin;
use stoker_module::layout::{Header, Object};

use crate::activation::dispatch;
use crate::contexts::Node;
use crate::host::HostBinding;
use crate::store::Shared;
use crate::tally::{self, Row, TallyHead};
use crate::{heap, libcalls};

/// Registers as [`exit`] leaves them on the stack, up to the caller's frame pointer and the return address. The vector
/// registers that pass no values are below them.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Registers {
    pub xmm: [u128; 8],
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
    pub fp: usize,
    pub pc: usize,
}

impl Registers {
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

/// The entry cells of host functions: those that pass only integers and references, and the rest.
pub(crate) static HOST_CELLS: [Stub; 2] = [exit_to_host::<0>, exit_to_host::<1>];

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
            LoopExpired EntryExpired Yield Observe ProfileTarget ProfileType CountCrossing
            ArrayNewData ArrayNewElem ArrayInitData ArrayInitElem Reserve Throw;
        stubs:
            EnterContext = enter_context,
            LeaveContext = leave_context,
            EnterDepth = enter_depth,
            LeaveDepth = leave_depth,
            CountTarget = count_target,
            CountType = count_type,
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
/// Writes to `resume_sp` the stack pointer from which [`unwind`] can make it return `false` instead.
///
/// # Safety
/// The registers and the store's buffer must hold what that code expects, and an activation must be current.
#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn enter(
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
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movaps xmm\\n, [rbx + 16 * \\n]", ".endr",
        "mov rdi, [rbx + {rdi}]",
        "mov rsi, [rbx + {rsi}]",
        "mov rdx, [rbx + {rdx}]",
        "mov rcx, [rbx + {rcx}]",
        "mov r8, [rbx + {r8}]",
        "mov r9, [rbx + {r9}]",
        "mov r15, [rbx + {r15}]",
        "call [r11]",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movaps [rbx + 16 * \\n], xmm\\n", ".endr",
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
unsafe extern "sysv64" fn exit<const REASON: u32>() {
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        ".irp r, r15, r11, r10, rax, r9, r8, rcx, rdx, rsi, rdi", "push \\r", ".endr",
        "sub rsp, 256",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15", "movaps [rsp + 16 * (\\n ^ 8)], xmm\\n", ".endr",
        "lea rdi, [rsp + 128]",
        "mov esi, {reason}",
        "call {dispatch}",
        "test rax, rax",
        "jnz {unwind}",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15", "movaps xmm\\n, [rsp + 16 * (\\n ^ 8)]", ".endr",
        "add rsp, 256",
        ".irp r, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11, r15, rbp", "pop \\r", ".endr",
        ".if {reason} == {first_call}", "jmp rax", ".else", "ret", ".endif",
        reason = const REASON,
        first_call = const reason::FIRST_CALL,
        dispatch = sym dispatch,
        unwind = sym unwind,
    )
}

/// The same for a Wasm call of a host function, whose binding is the context. Only the arguments are saved. Only the
/// results are restored, and what a [`landing`] needs.
#[unsafe(naked)]
unsafe extern "sysv64" fn exit_to_host<const FLOATS: u8>() {
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        "push r15",
        "sub rsp, 24",
        ".irp r, r9, r8, rcx, rdx, rsi, rdi", "push \\r", ".endr",
        "add rsp, -128",
        ".if {floats}", ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movaps [rsp + 16 * \\n], xmm\\n", ".endr", ".endif",
        "mov rax, rdi",
        "mov rdi, rsp",
        "call [rax + {serve}]",
        "test rax, rax",
        "jnz {unwind}",
        ".if {floats}", ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movaps xmm\\n, [rsp + 16 * \\n]", ".endr", ".endif",
        "mov rcx, [rsp + {rcx}]",
        "mov rdx, [rsp + {rdx}]",
        "mov rsi, [rsp + {rsi}]",
        "add rsp, {rax}",
        ".irp r, rax, r10, r11, r15, rbp", "pop \\r", ".endr",
        "ret",
        floats = const FLOATS,
        serve = const HostBinding::SERVE,
        unwind = sym unwind,
        rcx = const offset_of!(Registers, rcx),
        rdx = const offset_of!(Registers, rdx),
        rsi = const offset_of!(Registers, rsi),
        rax = const offset_of!(Registers, rax),
    )
}

/// Makes [`enter`] return `false`, from the stack pointer in `rax`.
#[unsafe(naked)]
unsafe extern "sysv64" fn unwind() {
    naked_asm!("mov rsp, rax", "xor eax, eax", ".irp r, r15, r14, r13, r12, rbx, rbp", "pop \\r", ".endr", "ret")
}

// The hooks below run at every call of a profiled program. Each does its usual work in a few registers, and leaves
// through `exit` only when it meets something new.

#[unsafe(naked)]
unsafe extern "sysv64" fn enter_depth() {
    naked_asm!(
        "push rax",
        "mov rax, [rdi + {store}]",
        "sub qword ptr [rax + {left}], 1",
        "pop rax",
        "js {overflow}",
        "ret",
        store = const Header::STORE,
        left = const offset_of!(Shared, depth_left),
        overflow = sym exit::<{ Builtin::EnterDepth as u32 }>,
    )
}

#[unsafe(naked)]
unsafe extern "sysv64" fn leave_depth() {
    naked_asm!(
        "push rax",
        "mov rax, [rdi + {store}]",
        "add qword ptr [rax + {left}], 1",
        "pop rax",
        "ret",
        store = const Header::STORE,
        left = const offset_of!(Shared, depth_left),
    )
}

/// A hook that counts the pair (`rdi` and `esi`, `rdx`) in a [`Tally`](tally::Tally), searching as that does.
///
/// `before` may set `rdx`, and `after` finds the row at `rax`. Both have the store at `r8`. If the pair is new, the
/// runtime adds its row, and the hook starts again.
macro_rules! tally_hook {
    ($builtin:ident, $head:ident, before: [$($before:literal),*], after: [$($after:literal),*], $($operands:tt)*) => {
        naked_asm!(
            "2:",
            ".irp r, rax, rcx, rdx, r8, r9", "push \\r", ".endr",
            "mov r8, [rdi + {store}]",
            $($before,)*
            "mov rcx, rdi",
            "shl rcx, {shift}",
            "mov eax, esi",
            "or rcx, rax",
            "imul r9, rdx, {mix_subject}",
            "add r9, rcx",
            "imul r9, r9, {mix}",
            "shr r9, {discard}",
            "3:",
            "and r9, [r8 + {head} + {mask}]",
            "mov rax, [r8 + {head} + {rows}]",
            "add rax, r9",
            "cmp [rax + {subject}], rdx",
            "jne 4f",
            "cmp [rax + {site}], rcx",
            "jne 4f",
            "add qword ptr [rax + {count}], 1",
            $($after,)*
            ".irp r, r9, r8, rdx, rcx, rax", "pop \\r", ".endr",
            "ret",
            "4:",
            "add r9, {row_size}",
            "cmp qword ptr [rax + {site}], 0",
            "jne 3b",
            ".irp r, r9, r8, rdx, rcx", "pop \\r", ".endr",
            "call {add_row}",
            "pop rax",
            "jmp 2b",
            store = const Header::STORE,
            shift = const tally::CONTEXT_SHIFT,
            mix_subject = const tally::MIX_SUBJECT,
            mix = const tally::MIX,
            discard = const tally::DISCARDED_BITS,
            head = const offset_of!(Shared, $head),
            mask = const offset_of!(TallyHead, mask),
            rows = const offset_of!(TallyHead, rows),
            site = const offset_of!(Row, site),
            subject = const offset_of!(Row, subject),
            count = const offset_of!(Row, count),
            row_size = const size_of::<Row>(),
            add_row = sym exit::<{ Builtin::$builtin as u32 }>,
            $($operands)*
        )
    };
}

#[unsafe(naked)]
unsafe extern "sysv64" fn count_target() {
    tally_hook!(CountTarget, targets, before: [], after: [],)
}

/// Reduces the reference as [`tally::type_subject`] does.
#[unsafe(naked)]
unsafe extern "sysv64" fn count_type() {
    tally_hook!(
        CountType,
        casts,
        before: [
            "test rdx, rdx", "jz 6f",
            "test dl, 1", "jnz 5f",
            "mov edx, [rdx + {type_id}]", "add rdx, {first_type}", "jmp 6f",
            "5:", "mov edx, {i31}",
            "6:"
        ],
        after: [],
        type_id = const Object::TYPE_ID,
        first_type = const tally::FIRST_TYPE,
        i31 = const tally::I31,
    )
}

/// Pushes the callee's context. The meter falls, so a context is charged its reading on arrival less that on leaving.
#[unsafe(naked)]
unsafe extern "sysv64" fn enter_context() {
    tally_hook!(
        EnterContext,
        context_edges,
        before: ["mov rdx, [r8 + {top}]", "mov rdx, [rdx]"],
        after: [
            "mov rax, [rax + {child}]",
            "sub [rdx + {own}], r15",
            "add [rax + {own}], r15",
            "mov rcx, [r8 + {top}]",
            "add rcx, 8",
            "mov [rcx], rax",
            "mov [r8 + {top}], rcx"
        ],
        top = const offset_of!(Shared, context_top),
        child = const offset_of!(Row, value),
        own = const offset_of!(Node, own),
    )
}

#[unsafe(naked)]
unsafe extern "sysv64" fn leave_context() {
    naked_asm!(
        "push rax",
        "push rcx",
        "mov rcx, [rdi + {store}]",
        "mov rax, [rcx + {top}]",
        "sub rax, 8",
        "mov [rcx + {top}], rax",
        "mov rcx, [rax + 8]",
        "sub [rcx + {own}], r15",
        "mov rcx, [rax]",
        "add [rcx + {own}], r15",
        "pop rcx",
        "pop rax",
        "ret",
        store = const Header::STORE,
        top = const offset_of!(Shared, context_top),
        own = const offset_of!(Node, own),
    )
}
