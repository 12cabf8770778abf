//! `try_table`, `throw` and `throw_ref`.
//!
//! The runtime finds the frame that catches an exception, and goes to the **landing** of its innermost `try_table`. That
//! tries each clause in turn, and then those of the `try_table` around it.
//!
//! The frames that are discarded on the way may have changed the registers that this one must keep for its caller. So it
//! saves them at the bottom of its frame when it enters a `try_table`, and a landing loads them again.

use stoker_abi::layout::Object;
use stoker_abi::probe::When;
use stoker_abi::{Builtin, List, tag_entry};
use stoker_asm::x64::Width::{W32, W64};
use stoker_asm::x64::{Alu, Cond, METER, Mem, R12, R13, R14, RAX, RDI, RSI, RSP, Reg};
use stoker_module::instr::{BlockType, Catch};
use stoker_module::{BlockKind, Contents, Repr};

use crate::front::registers::{CONTEXT, SCRATCH};
use crate::x64::Codegen;

/// The context comes first, where the runtime looks for it.
const SAVED: [Reg; 5] = [CONTEXT, R12, R13, R14, METER];
pub const SAVED_SIZE: u32 = 8 * SAVED.len() as u32;

/// A `try_table` that is open.
pub struct Try {
    /// What it and those around it catch.
    pub tags: List,
    pub landing: u32,
    /// Where its first clause is tried.
    clauses: u32,
}

impl Codegen<'_> {
    fn saved_registers(&self) -> impl Iterator<Item = (Reg, Mem)> + use<> {
        let count = SAVED.len() - usize::from(self.settings.metered);
        SAVED.into_iter().take(count).zip((0..).map(|index| Mem::at(RSP, 8 * index)))
    }

    pub fn save_registers(&mut self) {
        self.saved_registers().for_each(|(reg, home)| self.asm.store(W64, home, reg));
    }

    /// The landing is emitted here, where the labels are those that its clauses name, and the way in jumps over it.
    pub fn begin_try(&mut self, ty: BlockType) {
        self.settle_all();
        self.has_handlers = true;
        if self.tries.is_empty() {
            self.save_registers();
        }
        let (body, cache, params) = (self.detour(Cond::ALWAYS), self.regs.cache, ty.params(self.module));
        let (landing, height) = (self.asm.offset(), self.stack.len() - params.len());
        self.saved_registers().for_each(|(reg, home)| self.asm.mov(W64, reg, home));
        let exception = self.buffer(0);
        self.asm.mov(W64, RAX, exception);

        let (clauses, mut tags) = (self.asm.offset(), self.tries.last().map_or(List::default(), |outer| outer.tags));
        for (clause, catch) in (0..).zip(self.module.catches(self.position)) {
            self.truncate(height);
            self.catch(clause, catch);
            tags = self.frames.prepend(tag_entry(catch), tags);
        }
        // The runtime comes here only if some clause matches, so the last of all never falls through.
        if let Some(outer) = self.tries.last() {
            self.asm.jump_back(Cond::ALWAYS, outer.clauses);
        }

        self.asm.bind(body);
        self.truncate(height);
        params.iter().for_each(|param| self.push_slot(param.repr()));
        self.regs.restore(&cache);
        self.reachable = true;
        self.tries.push(Try { tags, landing, clauses });
        self.open_block(BlockKind::Try, ty);
    }

    /// Tries one clause on the exception in `rax`.
    fn catch(&mut self, clause: u32, catch: Catch) {
        self.regs.cache.clear();
        let other = catch.tag.map(|tag| {
            self.asm.mov(W32, SCRATCH, Mem::at(RAX, Object::EXTRA));
            self.asm.alu(Alu::Cmp, W32, SCRATCH, Mem::at(CONTEXT, self.layout.tag(tag)));
            self.detour(Cond::NOT_EQUAL)
        });
        self.probe(self.position, When::Caught(clause));
        for field in catch.payload(self.module) {
            let slot = self.operand_slot(self.stack.len());
            self.copy_memory(field.repr(), slot, Mem::at(RAX, field.offset));
            self.push_slot(field.repr());
        }
        if catch.by_reference {
            self.push_reg(Repr::Ref, RAX);
        }
        self.branch(self.blocks.target(catch.depth));
        self.asm.bind(other.unwrap_or_default());
    }

    pub fn throw(&mut self, tag: u32) {
        self.new_object(self.module.tags[tag as usize], Contents::Fields);
        self.asm.mov(W32, SCRATCH, Mem::at(CONTEXT, self.layout.tag(tag)));
        self.asm.store(W32, Mem::at(RAX, Object::EXTRA), SCRATCH);
        self.throw_ref();
    }

    pub fn throw_ref(&mut self) {
        self.pass_integers(&[RSI]);
        self.asm.mov(W64, RDI, CONTEXT);
        self.call_builtin(Builtin::Throw);
        self.safepoint();
        self.reachable = false;
    }
}
