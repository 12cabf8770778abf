//! Which of a Go function's instructions have which PC.
//!
//! ```text
//! block loop block block block       the dispatch, which every jump and every resumption goes through
//!   local.get 0  br_table 0 0 1 2    for each PC, its section
//! end  section 0                     a basic block, up to a call or its end
//! end  section 1
//! end  section 2                     empty, except in assembly
//! end unreachable end i32.const 1    the way out when a goroutine is unwound
//! ```
//!
//! A PC's line is that of its last instruction. Within a section, a PC ends at the prologue, at a check that may panic and at the
//! `nop` that marks an inlined call, and all of those can be seen. It also ends just after the code moves into or out of an
//! inlined function, which cannot. Such a PC is given one instruction, so its line is executed as often as it really was.
//!
//! The last instruction may only reload a value that a call made the compiler spill. Its line is then that of some use of the value,
//! anywhere in the function. So the rest of the call's block takes the call's PC.
//!
//! What only serves goroutines has no line: the dispatch, the check of the stack, and the branch that unwinds after a call.

use std::collections::BTreeSet;
use std::ops::Range;

use wasmparser::Operator;

use super::MAX_PCS;
use crate::Module;

/// The global that is a goroutine's stack pointer.
const SP: u32 = 0;
/// The local that says where the dispatch goes.
const NEXT_PC: u32 = 0;
/// The local that has a copy of the stack pointer.
const LOCAL_SP: u32 = 1;

/// What the table says of a function.
pub(super) struct Shape {
    pub slot: u32,
    pub pc_count: u32,
    pub has_frame: bool,
    pub is_assembly: bool,
    /// The PCs that are known to end in a `nop`.
    pub inlined_at: BTreeSet<u32>,
}

type Code<'m> = [(Operator<'m>, u32)];
type Stretches = Vec<(Range<u32>, u32)>;

/// The offsets and the PC of each stretch, or `None` if the code does not have that shape.
pub(super) fn find(module: &Module, function: u32, shape: &Shape) -> Option<Stretches> {
    use Operator::*;
    let code: Vec<_> = module.operators(function).collect();
    let is_dispatch = |it: &Operator<'_>| {
        matches!(it, GlobalGet { .. } | LocalSet { .. } | Block { .. } | Loop { .. } | LocalGet { .. })
    };
    let start = code.iter().position(|instr| !is_dispatch(&instr.0))?;
    let (sections, code) = match &code[start..] {
        [(BrTable { targets }, _), (End, _), rest @ ..] => {
            let mut sections = targets.targets().collect::<Result<Vec<_>, _>>().ok()?;
            sections.push(targets.default());
            (first_pcs(&sections, shape)?, rest)
        }
        _ if shape.is_assembly && shape.pc_count != 0 => (vec![0], &code[..]),
        // The compiler's wrappers of imports and exports have no lines of their own.
        _ => return Some(Vec::new()),
    };

    let jumps: BTreeSet<u32> = code.windows(3).filter_map(jump_target).collect();
    let mut walk = Walk { shape, stretches: Vec::new(), pending: Vec::new(), pc: 0 };
    let (mut rest, mut follows_call) = (code, false);
    for (index, &first) in sections.iter().enumerate() {
        let end = match sections.get(index + 1) {
            Some(&next) => next,
            None if shape.is_assembly => shape.pc_count,
            None => break,
        };
        // The `end` before a section may have a PC to itself, with the line of the block before. Jumps pass over that.
        let jumped_to = jumps.range(first..end).next().copied();
        walk.pc = jumped_to.unwrap_or(first);
        let (earlier, after) = (walk.stretches.len(), walk.section(rest, end - 1)?);
        let section = &rest[..rest.len() - after.len()];
        if follows_call && jumped_to.is_none() && end == first + 1 && ends_in_reload(section) {
            walk.stretches[earlier..].iter_mut().for_each(|stretch| stretch.1 = first - 1);
        }
        follows_call = !shape.is_assembly && matches!(section, [.., (BrIf { .. }, _), (End, _)]);
        rest = after;
    }
    Some(walk.stretches)
}

/// The first PC of each section, from the section of each PC.
fn first_pcs(sections: &[u32], shape: &Shape) -> Option<Vec<u32>> {
    let mut firsts = Vec::new();
    for (pc, &section) in (0..).zip(sections) {
        match (section as usize + 1).checked_sub(firsts.len())? {
            0 => {}
            1 => firsts.push(pc),
            _ => return None,
        }
    }
    let beyond = shape.pc_count.checked_sub(sections.len() as u32)?;
    (beyond <= 1 || shape.is_assembly).then_some(firsts)
}

fn jump_target(code: &Code<'_>) -> Option<u32> {
    use Operator::*;
    match *code {
        [(I32Const { value }, _), (LocalSet { local_index: NEXT_PC }, _), (Br { .. }, _)] => value.try_into().ok(),
        _ => None,
    }
}

fn ends_in_reload(section: &Code<'_>) -> bool {
    use Operator::*;
    matches!(section, [.., (LocalGet { local_index: LOCAL_SP }, _), _load, (LocalSet { .. }, _), (End, _)])
}

struct Walk<'a> {
    shape: &'a Shape,
    stretches: Stretches,
    /// The offsets of each instruction that has no PC yet, and whether it is a `nop`.
    pending: Vec<(Range<u32>, bool)>,
    /// The first PC that they may have.
    pc: u32,
}

impl Walk<'_> {
    /// Reads a section, whose last PC is `last`, and returns what follows its `end`.
    fn section<'c, 'm>(&mut self, code: &'c Code<'m>, last: u32) -> Option<&'c Code<'m>> {
        use Operator::*;
        let mut is_in_prologue = self.pc == 0 && self.shape.has_frame;
        let (mut depth, mut return_pc) = (0, None);
        for (index, (operator, offset)) in code.iter().enumerate() {
            let offsets = *offset..code.get(index + 1).map_or(offset + 1, |next| next.1);
            match operator {
                End if depth == 0 => {
                    self.close(last);
                    return Some(&code[index + 1..]);
                }
                End => {
                    depth -= 1;
                    match return_pc.take() {
                        _ if is_in_prologue => self.pending.clear(),
                        // A call of `sigpanic`, which takes two PCs and is said to return to the second.
                        Some(second) if self.pc < second && second <= last && !self.shape.is_assembly => {
                            self.close(second - 1);
                            self.pc = second + 1;
                        }
                        _ => {}
                    }
                }
                Block { .. } | Loop { .. } => depth += 1,
                BrIf { .. } if !self.shape.is_assembly => {}
                _ => self.pending.push((offsets, matches!(operator, Nop))),
            }
            match *operator {
                If { .. } => depth += 1,
                I64Const { value } if depth > 0 && value / i64::from(MAX_PCS) == self.shape.slot.into() => {
                    return_pc = Some(value as u32 % MAX_PCS);
                }
                GlobalSet { global_index: SP } if is_in_prologue && depth == 0 && last > 0 => {
                    is_in_prologue = false;
                    self.close(0);
                }
                _ => {}
            }
        }
        None
    }

    /// Shares the pending instructions among the PCs up to `last`.
    fn close(&mut self, last: u32) {
        let pending = std::mem::take(&mut self.pending);
        let pcs = self.pc.min(last)..=last;
        let nop_count = pending.iter().filter(|instr| instr.1).count();
        // A call that left no code of its own has a `nop` and is not in the table.
        let mut marks: Vec<u32> = self.shape.inlined_at.range(pcs.clone()).copied().collect();
        if marks.len() != nop_count {
            marks = Vec::from_iter((*pcs.start()..last).filter(|_| (last - pcs.start()) as usize == nop_count));
        }
        let mut rest = &pending[..];
        for mark in marks {
            let nop = rest.iter().position(|instr| instr.1).expect("each mark has a `nop`");
            self.share(&rest[..=nop], mark);
            rest = &rest[nop + 1..];
        }
        self.share(rest, last);
    }

    /// Gives one of some instructions to each PC before `last`, and the rest to that.
    fn share(&mut self, instrs: &[(Range<u32>, bool)], last: u32) {
        let first = self.pc.max((last + 1).saturating_sub(instrs.len() as u32));
        for (pc, (offsets, _)) in (first..).zip(instrs) {
            let pc = pc.min(last);
            match self.stretches.last_mut() {
                Some((open, same)) if *same == pc && open.end == offsets.start => open.end = offsets.end,
                _ => self.stretches.push((offsets.clone(), pc)),
            }
        }
        self.pc = last + 1;
    }
}
