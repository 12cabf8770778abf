//! Which locals can be merged, because they never hold a needed value at the same time.
//!
//! A local is **scoped** if its first mention sets it, and all the rest are in the arm of the block that holds that one.
//! Control is structured, so every way to a later mention passes the first, and the local is dead outside the range from
//! there to its last. A loop that begins within the range can come back into it, so the range takes in all of that loop.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::instr::{BlockType, Control, Instr};
use crate::{BlockKind, ControlStack, Decoder, Module, Opcode, Repr, Result, Scratch, Sink};

#[derive(Clone, Copy)]
struct Local {
    repr: Repr,
    is_read: bool,
    life: Life,
}

#[derive(Clone, Copy)]
enum Life {
    Unmentioned,
    Scoped(Scope),
    /// It may need the value that it had on entry, or one from another block.
    Whole,
}

#[derive(Clone, Copy)]
struct Scope {
    /// The offset of its first mention.
    first: u32,
    /// The index of the block that holds that.
    block: usize,
    /// The offset of its last mention.
    last: u32,
    /// The offset of the outermost loop that holds the last but not the first.
    within: Option<u32>,
}

#[derive(Default)]
struct Survey {
    locals: Vec<Local>,
    /// Each with the offset at which its present arm began.
    blocks: ControlStack<u32>,
    /// The offsets of the open loops.
    loops: Vec<u32>,
    /// The offset of each loop's `end`, by its own.
    loop_ends: HashMap<u32, u32>,
}

impl Module {
    /// Validates a function, and gives for each of its locals the one that may stand for it. That has the same [`Repr`], and
    /// stands for itself. A parameter is merged with nothing.
    pub fn merge_locals(&self, function: u32) -> Result<Vec<u16>> {
        let (mut survey, scratch) = (Survey::default(), &mut Scratch::default());
        let decoder = Decoder::new(self, function, scratch, |count, repr| {
            let local = Local { repr, is_read: false, life: Life::Unmentioned };
            survey.locals.extend(std::iter::repeat_n(local, count as usize));
        })?;
        survey.blocks.open(BlockKind::Plain, BlockType::Empty, 0, 0);
        decoder.finish(&mut survey, scratch)?;
        Ok(survey.owners(self.function_type(function).params().len()))
    }
}

impl Sink<'_> for Survey {
    #[inline(never)]
    fn instr(&mut self, offset: u32, _: Opcode, instr: Instr<'_>) {
        if let Instr::Control(control) = instr {
            self.control(offset, control);
        } else if let Instr::LocalGet(local) = instr {
            self.mention(offset, local, true);
        } else if let Instr::LocalSet(local) | Instr::LocalTee(local) = instr {
            self.mention(offset, local, false);
        }
    }
}

impl Survey {
    fn control(&mut self, offset: u32, control: Control<'_>) {
        if let Some((kind, ty)) = control.opens() {
            self.blocks.open(kind, ty, offset, offset);
            if kind == BlockKind::Loop {
                self.loops.push(offset);
            }
        } else if control.divides() {
            self.blocks.label(0).data = offset;
        } else if control.closes() {
            let block = self.blocks.close();
            if block.kind == BlockKind::Loop {
                self.loops.pop();
                self.loop_ends.insert(block.offset, offset);
            }
        }
    }

    fn mention(&mut self, offset: u32, local: u32, reads: bool) {
        let local = &mut self.locals[local as usize];
        local.is_read |= reads;
        let is_open = |scope: Scope| self.blocks.get(scope.block).is_some_and(|block| block.data < scope.first);
        local.life = match local.life {
            Life::Unmentioned if !reads => {
                Life::Scoped(Scope { first: offset, block: self.blocks.target(0), last: offset, within: None })
            }
            Life::Scoped(scope) if is_open(scope) => {
                let around_first = self.loops.partition_point(|&start| start < scope.first);
                Life::Scoped(Scope { last: offset, within: self.loops.get(around_first).copied(), ..scope })
            }
            Life::Unmentioned | Life::Scoped(_) | Life::Whole => Life::Whole,
        };
    }

    /// The locals that are never read become one of each type, and the scoped ones are merged by a linear scan.
    fn owners(&self, params: usize) -> Vec<u16> {
        // Validation allows a function 50,000 locals, so an index fits.
        let mut owners: Vec<u16> = (0..self.locals.len() as u16).collect();
        let (mut unread, mut scoped) = (HashMap::new(), Vec::new());
        for (index, local) in self.locals.iter().enumerate().skip(params) {
            if !local.is_read {
                owners[index] = *unread.entry(local.repr).or_insert(index as u16);
            } else if let Life::Scoped(scope) = local.life {
                scoped.push((index, scope));
            }
        }

        scoped.sort_unstable_by_key(|(_, scope)| scope.first);
        // For each type, its owners, by the offset after which each is free.
        let mut queues: HashMap<Repr, BinaryHeap<Reverse<(u32, u16)>>> = HashMap::new();
        for (index, scope) in scoped {
            let queue = queues.entry(self.locals[index].repr).or_default();
            if let Some(&Reverse((end, owner))) = queue.peek()
                && end < scope.first
            {
                queue.pop();
                owners[index] = owner;
            }
            let end = scope.within.map_or(scope.last, |start| self.loop_ends[&start]);
            queue.push(Reverse((end, owners[index])));
        }
        owners
    }
}

#[cfg(test)]
mod tests {
    use crate::Module;

    /// Local 0 is a parameter, and the next three are `i32`s too.
    fn owners(body: &str) -> Vec<u16> {
        let text = format!("(module (func (param i32) (local i32 i32 i32) {body}))");
        let text = text.replace("set ", "local.get 0 local.set ").replace("use ", "local.get 0 drop local.get ");
        let text = text.replace(';', " drop").replace("if ", "local.get 0 if ");
        Module::parse(Box::new(wat::parse_str(text).unwrap())).unwrap().merge_locals(0).unwrap()
    }

    #[test]
    fn locals_that_are_never_live_together_are_merged() {
        assert_eq!(owners("set 2 set 3"), [0, 1, 1, 1]);
        assert_eq!(owners("set 2 use 2; set 1 use 1; set 3 use 3;"), [0, 2, 2, 2]);
        assert_eq!(owners("loop set 1 use 1; set 2 use 2; end"), [0, 1, 1, 3]);
        assert_eq!(owners("set 1 loop use 1; end set 2 use 2;"), [0, 1, 1, 3]);
    }

    #[test]
    fn a_local_whose_value_may_still_be_needed_is_not() {
        for body in [
            "set 1 set 2 use 1; use 2;",
            "set 1 use 1; use 2;",
            "set 1 use 1; block set 2 end use 2;",
            "set 1 use 1; block set 2 end block use 2; end",
            "set 1 use 1; if set 2 else use 2; end",
            "set 1 loop loop use 1; end set 2 use 2; end",
        ] {
            assert_eq!(owners(body), [0, 1, 2, 3], "{body}");
        }
    }
}
