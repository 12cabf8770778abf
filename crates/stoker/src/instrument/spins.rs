//! Finding **spin loops**: those that only read a shared memory until another thread changes it.
//!
//! Wasm has no instruction that says so. Left alone, such a loop keeps a core from the very thread that it waits for.

use std::collections::HashSet;

use stoker_abi::probe::{Point, When};
use stoker_module::instr::{Atomic, BlockType, Control, Instr};
use stoker_module::{Decoder, Module, Opcode, Scratch, Sink};

use crate::error::Result;

/// Where a function goes back to the top of a loop, having changed nothing that the next turn depends on.
pub(super) fn find(module: &Module, function: u32) -> Result<Vec<Point>> {
    // Few functions have even the bytes of an atomic load, and the rest are not decoded.
    let body = module.body(function);
    let mut pairs = module.bytes()[body.start as usize..body.end as usize].windows(2);
    if !module.has_shared_memory() || !pairs.any(|pair| matches!(pair, [0xfe, 0x10..=0x16])) {
        return Ok(Vec::new());
    }
    let (mut finder, scratch) = (Finder::default(), &mut Scratch::default());
    Decoder::new(module, function, scratch, |_, _| {})?.finish(&mut finder, scratch)?;
    Ok(finder.found)
}

#[derive(Default)]
struct Finder {
    /// Present from the top of a loop until anything has an effect.
    turn: Option<Turn>,
    found: Vec<Point>,
}

#[derive(Default)]
struct Turn {
    has_atomic_load: bool,
    locals_read: HashSet<u32>,
}

impl Sink<'_> for Finder {
    fn instr(&mut self, offset: u32, _: Opcode, instr: Instr<'_>) {
        if let Instr::Control(Control::Loop(BlockType::Empty)) = instr {
            self.turn = Some(Turn::default());
            return;
        }
        let Some(turn) = &mut self.turn else { return };
        match instr {
            Instr::Atomic(Atomic::Load, ..) => turn.has_atomic_load = true,
            Instr::LocalGet(local) => _ = turn.locals_read.insert(local),
            // A local that is set after it was read carries something to the next turn, such as a count or a list's next link.
            Instr::LocalSet(local) | Instr::LocalTee(local) if !turn.locals_read.contains(&local) => {}
            Instr::Control(Control::BrIf(0, _)) if turn.has_atomic_load => {
                self.found.push(Point { offset, when: When::Taken });
            }
            Instr::Control(Control::Br(0)) if turn.has_atomic_load => {
                self.found.push(Point { offset, when: When::Before });
                self.turn = None;
            }
            Instr::Control(Control::BrIf(..))
            | Instr::Nop
            | Instr::Drop
            | Instr::Fence
            | Instr::GlobalGet(_)
            | Instr::Load(..)
            | Instr::Const(..)
            | Instr::Eqz(_)
            | Instr::Compare(..)
            | Instr::IntBinary(..)
            | Instr::Shift(..)
            | Instr::Convert { .. } => {}
            _ => self.turn = None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spins(memory: &str, body: &str) -> usize {
        let text = format!("(module (memory 1 1 {memory}) (func (local $p i32) (local $v i32) (block (loop {body}))))");
        find(&Module::parse(Box::new(wat::parse_str(text).unwrap())).unwrap(), 0).unwrap().len()
    }

    #[test]
    fn a_loop_spins_only_if_it_makes_no_progress() {
        let load = "(i32.atomic.load (local.get $p))";
        for (body, expected) in [
            (format!("(br_if 0 {load})"), 1),
            (format!("(br_if 1 (i32.eqz {load})) (br 0)"), 1),
            (format!("(br_if 0 (i32.and (local.tee $v {load}) (i32.const 1)))"), 1),
            (format!("(br_if 0 {load}) (i32.store (local.get $p) (i32.const 1)) (br 0)"), 1),
            (format!("(br_if 0 (local.tee $p {load}))"), 0),
            (format!("(br_if 1 {load}) (br_if 0 (local.tee $v (i32.sub (local.get $v) (i32.const 1))))"), 0),
            (format!("(call 0) (br_if 0 {load})"), 0),
            (format!("(br_if 0 (local.get $v)) (drop {load})"), 0),
        ] {
            assert_eq!(spins("shared", &body), expected, "{body}");
            assert_eq!(spins("", &body), 0, "{body}");
        }
    }
}
