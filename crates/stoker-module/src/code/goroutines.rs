//! How Go's code suspends and resumes a goroutine.
//!
//! Go keeps its frames on a stack in its memory, each with the PC that it returns to. To switch goroutines, or to move a stack that
//! must grow, every Wasm frame returns. A **resume loop** then calls the innermost of Go's frames through the table, with the low
//! part of its PC as the argument, and when that has returned it calls the next. A function whose stack was too small has not begun,
//! so it is resumed at PC 0, as a new goroutine's function is started.

use crate::flow::Flow;
use crate::instr::Callee;
use crate::{ConstExpr, ConstOp, Entity, Module, Opcode, Scratch, ValType, leb};

/// A PC has a function's slot in the table above so many bits, and below them the place at which to resume it.
const PLACE_BITS: u32 = 16;

/// What a PC on a goroutine's stack stands for.
#[derive(Clone, Copy, Debug)]
pub struct GoStackFrame {
    /// Its function.
    pub function: u32,
    /// The bytes between its stack pointer and the PC that it returns to.
    pub size: u32,
    /// Whether the function has yet to begin.
    pub is_at_entry: bool,
    /// Whether the function has callers on that stack.
    pub kind: GoFrameKind,
}

/// Where a frame can be on a goroutine's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoFrameKind {
    /// Within it.
    Inner,
    /// It is `runtime.goexit`, which a goroutine's function returns to although it was not called from there.
    Exit,
    /// It is an export, whose Wasm frame stays and calls a resume loop of its own.
    Export,
}

/// A call that resumes frames.
#[derive(Clone, Copy, Debug)]
pub struct GoResumeSite {
    /// The offset of the call.
    pub call: u32,
    /// That of the instruction which it returns to.
    pub after: u32,
}

impl Module {
    /// Whether it is a Go program whose runtime can be told by its names. The rest is only for such a module.
    pub fn has_goroutines(&self) -> bool {
        self.is_go() && self.defined_functions().any(|function| self.is_go_exit(function))
    }

    /// The calls of a Go program's resume loops, in order. They are the only indirect ones in functions that cannot be resumed.
    pub fn go_resume_sites(&self) -> Vec<GoResumeSite> {
        let is_resumable = |&function: &u32| {
            let ty = self.function_type(function);
            ty.params() == [ValType::I32] && ty.results() == [ValType::I32]
        };
        let others = self.defined_functions().filter(|function| !is_resumable(function));
        let (mut sites, scratch) = (Vec::new(), &mut Scratch::default());
        for flow in others.filter_map(|function| Flow::new(self, function, scratch).ok()) {
            for &(call, _) in flow.calls.iter().filter(|call| matches!(call.1, Callee::Indirect { .. })) {
                let next = flow.locate(call).and_then(|(_, mut rest)| rest.next());
                sites.extend(next.map(|next| GoResumeSite { call, after: flow.instrs[next].0 }));
            }
        }
        sites
    }

    /// Whether a function is one that Go's prologues call when a stack must grow. Its caller is later entered again.
    pub fn is_go_morestack(&self, function: u32) -> bool {
        matches!(self.function_symbol(function), Some("runtime.morestack" | "runtime.morestack_noctxt"))
    }

    /// Whether a function is the one that goroutines return to. It is never suspended, so it begins anew each time that it is entered.
    pub fn is_go_exit(&self, function: u32) -> bool {
        self.function_symbol(function) == Some("runtime.goexit")
    }

    /// The frame that has a PC, if Go's table knows it.
    pub fn go_stack_frame(&self, pc: u64) -> Option<GoStackFrame> {
        let function = self.go_function_of(pc)?;
        let (entry, place) = (self.go_function(function)?, u32::from(pc as u16));
        let kind = if self.is_go_exit(function) {
            GoFrameKind::Exit
        } else if self.exports.iter().any(|export| export.entity == Entity::Func(function)) {
            GoFrameKind::Export
        } else {
            GoFrameKind::Inner
        };
        let size = if place == 0 { 0 } else { entry.frame_size(place)? };
        Some(GoStackFrame { function, size, is_at_entry: place == 0 || kind == GoFrameKind::Exit, kind })
    }

    /// The function that a PC is in.
    pub fn go_function_of(&self, pc: u64) -> Option<u32> {
        let slots = self.elements.first()?;
        let Some((_, ConstExpr::One(ConstOp::Scalar(first)))) = slots.active else { return None };
        match *slots.items.get((pc >> PLACE_BITS).checked_sub(first)? as usize)?.ops() {
            [ConstOp::Func(function)] => Some(function),
            _ => None,
        }
    }

    /// The offset of the call that returns to a PC, in the flow of its function. The PC is stored just before the call.
    pub fn go_call_returning_to(&self, flow: &Flow, pc: u64) -> Option<u32> {
        let is_pc = |offset: u32| {
            let constant = leb::word(self.bytes(), offset as usize + 1).and_then(leb::i64);
            constant.is_some_and(|(value, _)| value.cast_unsigned() == pc)
        };
        let mut stores = flow.instrs.array_windows();
        let [(store, _), _] = stores.find(|[(offset, first), (_, second)]| {
            (*first, *second) == (Opcode::I64Const, Opcode::I64Store) && is_pc(*offset)
        })?;
        flow.calls.get(flow.calls.partition_point(|call| call.0 < *store)).map(|call| call.0)
    }
}
