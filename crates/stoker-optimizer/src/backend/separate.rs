//! Makes the positions of loads exact.
//!
//! A load that is folded into its user takes the user's position. Cranelift folds none across a sequence point, for which
//! it emits no code, or across any other instruction that has an effect.

use std::iter;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Opcode};
use stoker_abi::Inlined;

/// Keeps each load that may trap a machine instruction of its own.
pub fn separate_loads(function: &mut Function) {
    separate(function, |_, _| true);
}

/// Keeps each load that may trap within its own function, so that a backtrace has the right frames.
pub fn separate_frames(function: &mut Function, inlined: &[Inlined]) {
    separate(function, |function, load| {
        let frame = |inst| {
            Some(function.srcloc(inst)).filter(|loc| !loc.is_default()).map(|loc| Inlined::find(inlined, loc.bits()))
        };
        let possible_users = iter::successors(function.layout.next_inst(load), |inst| {
            is_pure(function, *inst).then(|| function.layout.next_inst(*inst)).flatten()
        });
        possible_users.filter_map(frame).any(|other| Some(other) != frame(load))
    });
}

/// Gives a load's position to those of its possible users that have none, since Cranelift's optimiser made them. Otherwise
/// its trap would be put down to whatever code lies before.
pub fn place_users(function: &mut Function) {
    let mut cursor = FuncCursor::new(function);
    while cursor.next_block().is_some() {
        let mut load = None;
        while let Some(inst) = cursor.next_inst() {
            if !is_pure(cursor.func, inst) {
                load = is_trapping_load(cursor.func, inst).then(|| cursor.func.srcloc(inst));
            } else if let Some(position) = load
                && cursor.func.srcloc(inst).is_default()
                && !cursor.func.dfg.insts[inst].opcode().can_trap()
            {
                cursor.func.set_srcloc(inst, position);
            }
        }
    }
}

fn is_pure(function: &Function, inst: Inst) -> bool {
    let opcode = function.dfg.insts[inst].opcode();
    !(opcode.can_load() || opcode.can_store() || opcode.is_call())
}

fn is_trapping_load(function: &Function, inst: Inst) -> bool {
    let InstructionData::Load { opcode: Opcode::Load, flags, .. } = function.dfg.insts[inst] else { return false };
    !function.dfg.mem_flags[flags].notrap()
}

fn separate(function: &mut Function, is_needed: impl Fn(&Function, Inst) -> bool) {
    let mut cursor = FuncCursor::new(function);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            if is_trapping_load(cursor.func, inst) && is_needed(cursor.func, inst) {
                cursor.next_inst();
                cursor.ins().sequence_point();
                cursor.prev_inst();
            }
        }
    }
}
