//! Keeps calls that are seldom made from taking registers from the code around them.
//!
//! The allocator takes no notice of cold blocks. One call in a loop, however rare, leaves the loop's values the five
//! registers that a callee keeps, and the function then saves those at every entry. So a rare call is made **aside**:
//! Cranelift is told that it keeps every register, and it goes to a stub of its own, which makes that true. Its operands
//! and its result pass through a slot in the frame, since a demand for a particular register would also cost moves on the
//! hot path.
//!
//! ```text
//!  call SaveIntegers
//!  mov rdi, [slot + 8]     and so on for each argument
//!  call callee             or through the slot
//!  mov [slot], rax
//!  jmp RestoreIntegers     which returns to the function
//! ```
//!
//! A stub leaves the frame pointer alone, and its call gets the site and the stack map of the one that it stands for. So no
//! walk of the stack knows of it. A function that has floats or vectors is left alone: to save those registers too costs
//! more, wherever the profile is wrong, than is gained elsewhere.

use std::collections::HashMap;

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    ExtFuncData, ExternalName, FuncRef, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, SigRef,
    Signature, StackSlot, StackSlotData, StackSlotKind, UserExternalName,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::loop_analysis::{Loop, LoopAnalysis};
use stoker_module::{Builtin, CompiledFunction, Relocation, Routine, Safepoint, Site, Target};

use super::reload;
use crate::translate::Name;

/// The room in the slot for each value.
const STRIDE: i32 = 8;

/// What a stub does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Aside {
    /// `None` if its address is the slot's first value. The arguments follow that, and a result replaces it.
    callee: Option<Target>,
    arguments: usize,
    pub slot: StackSlot,
}

/// The calls that gain from it: the cold ones in a loop, or a function, that has no others.
///
/// A loop that seldom turns may belong to a part of the run that the profile did not see, so its calls stay cheap.
/// A hook keeps the registers by itself, and gains only if it has arguments besides the context.
fn choose(function: &Function, cfg: &ControlFlowGraph, loops: &LoopAnalysis, names: &[Name]) -> Vec<Inst> {
    let (layout, dfg) = (&function.layout, &function.dfg);
    let calls = |block| layout.block_insts(block).filter(|&inst| reload::destroys_registers(function, inst));
    let (mut function_calls, mut calling) = (false, EntitySet::new());
    for block in layout.blocks().filter(|&block| !layout.is_cold(block) && calls(block).next().is_some()) {
        function_calls = true;
        reload::mark_loops_around(block, loops, &mut calling);
    }
    let is_seen_to_turn = |&each: &Loop| {
        let mut arrivals = cfg.pred_iter(loops.loop_header(each));
        arrivals.any(|edge| !layout.is_cold(edge.block) && loops.is_in_loop(edge.block, each))
    };
    let mut turning = EntitySet::new();
    turning.extend(loops.loops().filter(is_seen_to_turn));
    let gains = |&block: &_| match loops.innermost_loop(block) {
        _ if !layout.is_cold(block) => false,
        Some(around) => !calling.contains(around) && turning.contains(around),
        None => !function_calls,
    };
    // Nothing lives across a call that a trap follows.
    let goes_on = |next: Inst| !matches!(dfg.insts[next].opcode(), Opcode::Trap | Opcode::SequencePoint);
    let suits = |&call: &Inst| dfg.inst_results(call).len() <= 1 && layout.next_inst(call).is_some_and(goes_on);
    let is_hook = |&inst: &Inst| {
        dfg.inst_args(inst).len() > 1
            && !reload::destroys_registers(function, inst)
            && target_of(function, inst, names).is_some()
    };
    let hooks = layout.blocks().filter(|&block| layout.is_cold(block)).flat_map(|block| layout.block_insts(block));
    layout.blocks().filter(gains).flat_map(calls).filter(suits).chain(hooks.filter(is_hook)).collect()
}

/// Makes the rare calls aside, and returns those that are of the module's functions or through references.
pub fn set_aside(Context { func, cfg, loop_analysis: loops, .. }: &mut Context, names: &mut Vec<Name>) -> Vec<Inst> {
    if func.dfg.values().map(|value| func.dfg.value_type(value)).any(|ty| ty.is_float() || ty.is_vector()) {
        return Vec::new();
    }
    let mut calls = choose(func, cfg, loops, names);
    let Some(operands) = calls.iter().map(|&call| func.dfg.inst_args(call).len() as u32).max() else { return calls };
    let size = (1 + operands) * STRIDE as u32;
    let slot = func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 3));
    let (signature, mut stubs) = (func.import_signature(Signature::new(CallConv::PreserveAll)), HashMap::new());
    calls.retain(|&call| {
        let (callee, operands) = (target_of(func, call, names), func.dfg.inst_args(call).to_vec());
        let result = func.dfg.inst_results(call).first().map(|&value| (value, func.dfg.value_type(value)));
        let aside = Aside { callee, arguments: operands.len() - usize::from(callee.is_none()), slot };
        let stub = *stubs.entry(aside).or_insert_with(|| declare(func, aside, signature, names));

        let (flags, mut cursor) = (MemFlagsData::new().with_notrap(), FuncCursor::new(func).at_inst(call));
        cursor.use_srcloc(call);
        for (place, operand) in (i32::from(callee.is_some())..).zip(operands) {
            let address = cursor.ins().stack_addr(I64, slot, place * STRIDE);
            cursor.ins().store(flags, operand, address, 0);
        }
        cursor.func.dfg.clear_results(call);
        cursor.func.replace(call).call(stub, &[]);
        if let Some((value, ty)) = result {
            cursor.goto_after_inst(call);
            let address = cursor.ins().stack_addr(I64, slot, 0);
            cursor.ins().with_result(value).load(ty, flags, address, 0);
        }
        !matches!(callee, Some(Target::Code(Routine::Builtin(_))))
    });
    calls
}

/// What an instruction calls, if it is a direct call that is always made.
fn target_of(function: &Function, inst: Inst, names: &[Name]) -> Option<Target> {
    let InstructionData::Call { opcode: Opcode::Call, func_ref, .. } = function.dfg.insts[inst] else { return None };
    match Name::of(&function.dfg.ext_funcs[func_ref].name, function, names)? {
        Name::Target(target) => Some(target),
        _ => None,
    }
}

fn declare(function: &mut Function, aside: Aside, signature: SigRef, names: &mut Vec<Name>) -> FuncRef {
    let name = function.declare_imported_user_function(UserExternalName::new(0, names.len() as u32));
    names.push(Name::Aside(aside));
    function.import_function(ExtFuncData {
        name: ExternalName::User(name),
        signature,
        colocated: true,
        patchable: false,
    })
}

const CALL: &[u8] = &[0xe8];
const JMP: &[u8] = &[0xe9];
/// Each of the rest takes the operand `[rbp + disp32]`.
const CALL_THROUGH: &[u8] = &[0xff, 0x95];
const STORE_RAX: &[u8] = &[0x48, 0x89, 0x85];
/// `rdi`, `rsi`, `rdx`, `rcx`, `r8` and `r9`, which take the arguments in every convention that is used here.
const LOAD_ARGUMENT: [[u8; 3]; 6] = [
    [0x48, 0x8b, 0xbd],
    [0x48, 0x8b, 0xb5],
    [0x48, 0x8b, 0x95],
    [0x48, 0x8b, 0x8d],
    [0x4c, 0x8b, 0x85],
    [0x4c, 0x8b, 0x8d],
];

impl Aside {
    /// Appends the stub for the call whose displacement is at `field`. The slot is so far from the frame pointer.
    pub fn add_stub(self, compiled: &mut CompiledFunction, field: u32, slot: i32) {
        let returns_to = field + 4;
        let distance = compiled.code.len() as u32 - returns_to;
        compiled.code[field as usize..returns_to as usize].copy_from_slice(&distance.to_le_bytes());

        let on_slot = |compiled: &mut CompiledFunction, opcode: &[u8], place: i32| {
            compiled.code.extend(opcode.iter().chain(&(slot + place * STRIDE).to_le_bytes()));
        };
        let go = |compiled: &mut CompiledFunction, opcode: &[u8], target| {
            compiled.relocations.push(Relocation {
                at: (compiled.code.len() + opcode.len()) as u32,
                addend: -4,
                target,
            });
            compiled.code.extend([opcode, &[0; 4]].concat());
        };
        let builtin = |builtin| Target::Code(Routine::Builtin(builtin));

        go(compiled, CALL, builtin(Builtin::SaveIntegers));
        LOAD_ARGUMENT[..self.arguments].iter().zip(1..).for_each(|(load, place)| on_slot(compiled, load, place));
        match self.callee {
            Some(callee) => go(compiled, CALL, callee),
            None => on_slot(compiled, CALL_THROUGH, 0),
        }
        let end = compiled.code.len() as u32;
        let site = compiled.sites[compiled.sites.partition_point(|site| site.code < returns_to - 1)];
        compiled.sites.push(Site { code: end - 1, ..site });
        let safepoint = compiled.frames.safepoint(returns_to);
        compiled.frames.safepoints.extend(safepoint.map(|safepoint| Safepoint { returns_to: end, ..safepoint }));
        on_slot(compiled, STORE_RAX, 0);
        go(compiled, JMP, builtin(Builtin::RestoreIntegers));
    }
}
