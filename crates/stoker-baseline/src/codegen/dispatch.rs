//! The way from each instruction to its emitter.

use stoker_module::instr::{Control, Instr};
use stoker_module::{Opcode, Sink};

use super::Codegen;
use crate::masm::*;

impl<'m, I: Backend> Sink<'m> for Codegen<'m, I>
where
    Self: MacroAssembler<I>,
{
    // Unoptimised, the `match` is not folded, and each opcode would have a whole copy of the compiler.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn instr(&mut self, offset: u32, _: Opcode, instr: Instr<'m>) {
        self.set_position(offset);
        self.regs.unlock_all();
        if !self.reachable && self.blocks.skips(&instr) {
            return;
        }
        match instr {
            Instr::Control(Control::Block(ty)) => self.begin_block(ty),
            Instr::Control(Control::Loop(ty)) => self.begin_loop(ty),
            Instr::Control(Control::If(ty)) => self.begin_if(ty),
            Instr::Control(Control::TryTable(ty)) => self.begin_try_table(ty),
            Instr::Control(Control::Try(ty)) => self.begin_try(ty),
            Instr::Control(Control::Catch { tag }) => self.begin_catch(tag),
            Instr::Control(Control::Delegate(depth)) => self.delegate(depth),
            Instr::Control(Control::Else) => self.begin_else(),
            Instr::Control(Control::End) => self.end(),
            Instr::Control(Control::Br(depth)) => self.br(depth),
            Instr::Control(Control::BrIf(depth, condition)) => self.br_on(condition, depth),
            Instr::Control(Control::BrTable(table)) => self.br_table(&table),
            Instr::Control(Control::Call(callee)) => self.call(callee),
            Instr::Control(Control::ReturnCall(callee)) => self.return_call(callee),
            Instr::Control(Control::Return) => self.return_(),
            Instr::Control(Control::Throw { tag }) => self.throw(tag),
            Instr::Control(Control::ThrowRef) => self.throw_ref(),
            Instr::Control(Control::Rethrow(depth)) => self.rethrow(depth),
            Instr::Control(Control::Unreachable) => self.unreachable(),

            Instr::Nop => {}
            Instr::Drop => self.drop_operand(),
            Instr::Select => self.select(),
            Instr::LocalGet(local) => self.local_get(self.owner(local)),
            Instr::LocalSet(local) => self.local_set(self.owner(local)),
            Instr::LocalTee(local) => self.local_tee(self.owner(local)),
            Instr::GlobalGet(global) => self.global_get(global),
            Instr::GlobalSet(global) => self.global_set(global),

            Instr::Load(access, at) => self.memory_load(access, at),
            Instr::Store(access, at) => self.memory_store(access, at),
            Instr::Atomic(op, access, at) => self.atomic(op, access, at),
            Instr::Fence => self.fence(),
            Instr::Futex(op, at) => self.futex(op, at),
            Instr::MemorySize(memory) => self.memory_size(memory),
            Instr::MemoryCopy { to, from } => self.memory_copy(to, from),
            Instr::MemoryFill(memory) => self.memory_fill(memory),
            Instr::TableGet(table) => self.table_get(table),
            Instr::TableSet(table) => self.table_set(table),
            Instr::RefFunc(function) => self.ref_func(function),
            Instr::TableSize(table) => self.table_size(table),
            Instr::RefAsNonNull => self.ref_as_non_null(),
            Instr::Runtime { op, subject, source } => self.call_runtime(op, subject, source),

            Instr::Const(repr, bits) if repr.is_int() => self.int_const(repr, bits),
            Instr::Const(repr, bits) => self.float_const(repr, bits.into()),
            Instr::Eqz(_) => self.eqz(),
            Instr::Compare(repr, cmp) if repr.is_int() => self.int_compare(repr, cmp),
            Instr::Compare(repr, cmp) => self.float_compare(repr, cmp),
            Instr::IntUnary(repr, op) => self.int_unary(repr, op),
            Instr::IntBinary(repr, op) => self.int_binary(repr, op),
            Instr::Shift(repr, op) => self.shift(repr, op),
            Instr::Divide(repr, division, sign) => self.divide(repr, division, sign),
            Instr::Wide(op) => self.wide(op),
            Instr::FloatUnary(repr, op) => self.float_unary(repr, op),
            Instr::FloatBinary(repr, op) => self.float_binary(repr, op),
            Instr::Convert { to, from, how } => self.convert(to, from, how),
            Instr::Simd(instr) => self.simd(instr),
            Instr::Gc(instr) => self.gc(instr),
        }
    }
}
