//! Copying a function's body, with probes between its instructions.

use stoker_module::instr::{self, Callee, Condition, Control, Instr};
use stoker_module::probe::When;
use stoker_module::{BlockKind, ControlStack, Decoder, Module, Opcode, Scratch, Sink};
use wasm_encoder::{BlockType, Encode, InstructionSink, MemArg, MemArgTarget, ValType};
use wasmparser::BinaryReader;

use super::indices::{CounterSlots, Indices};
use super::plan::Probe;
use super::survey::Survey;

/// The JavaScript API's limit, which validators share.
const MAX_LOCALS: u32 = 50_000;

pub(super) fn rewrite(module: &Module, function: u32, probes: &[Probe], survey: &Survey, indices: &Indices) -> Vec<u8> {
    const VALID: &str = "the survey has validated every body";
    let (body, scratch, mut locals) = (module.body(function), &mut Scratch::default(), 0);
    let decoder = Decoder::new(module, function, scratch, |count, _| locals += count).expect(VALID);
    let has_switch = probes.iter().any(|probe| probe.0.when == When::Arm(0));
    let spare_locals = (has_switch && locals + 2 <= MAX_LOCALS).then_some([locals, locals + 1]);

    let mut out = Vec::with_capacity(2 * body.len());
    let mut declarations = BinaryReader::new(&module.bytes()[body.start as usize..decoder.offset() as usize], 0);
    (declarations.read_var_u32().expect(VALID) + u32::from(spare_locals.is_some())).encode(&mut out);
    out.extend(declarations.read_bytes(declarations.bytes_remaining()).expect(VALID));
    if spare_locals.is_some() {
        2u32.encode(&mut out);
        ValType::I32.encode(&mut out);
    }
    if survey.is_address_taken[function as usize] {
        indices.record_target(&mut InstructionSink::new(&mut out), function);
    }

    let mut labels = ControlStack::default();
    labels.open(BlockKind::Plain, instr::BlockType::Func(module.functions[function as usize]), body.start, None);
    let mut rewriter =
        Rewriter { module, survey, indices, probes, spare_locals, labels, out, after: Vec::new(), pending: None };
    rewriter.take_probes(body.start).iter().for_each(|probe| count(&mut rewriter.out, indices, probe.1, 1));
    decoder.finish(&mut rewriter, scratch).expect(VALID);
    rewriter.flush(body.end);
    rewriter.out
}

struct Rewriter<'a> {
    module: &'a Module,
    survey: &'a Survey,
    indices: &'a Indices,
    /// Those not yet reached.
    probes: &'a [Probe],
    spare_locals: Option<[u32; 2]>,
    /// Each with the slot for the way past the first arm of an `if`, until its `else`.
    labels: ControlStack<Option<u32>>,
    out: Vec<u8>,
    /// An instruction's length is known only when the next one comes. Until then, this is where it began, unless it has
    /// been replaced.
    pending: Option<u32>,
    /// What goes after it.
    after: Vec<u8>,
}

impl<'m> Sink<'m> for Rewriter<'_> {
    #[inline(never)]
    fn instr(&mut self, offset: u32, _: Opcode, instr: Instr<'m>) {
        self.flush(offset);
        self.pending = Some(offset);
        let (mut taken, mut not_taken) = (None, None);
        for &(point, slot) in self.take_probes(offset) {
            match (point.when, &instr) {
                (When::Taken, _) => taken = Some(slot),
                (When::NotTaken, _) => not_taken = Some(slot),
                (When::Arm(_), Instr::Control(Control::BrTable(table))) => self.count_arm(slot, table.len()),
                _ => count(&mut self.out, self.indices, slot, 1),
            }
        }

        if let Instr::RefFunc(function) = instr {
            self.renumber(offset, function);
        }
        let Instr::Control(control) = instr else { return };
        let mut then = not_taken;
        match control {
            Control::Block(ty) => self.labels.open(BlockKind::Plain, ty, offset, None),
            Control::Loop(ty) => self.labels.open(BlockKind::Loop, ty, offset, None),
            Control::TryTable(ty) => self.labels.open(BlockKind::TryTable, ty, offset, None),
            Control::Try(ty) => self.labels.open(BlockKind::Try, ty, offset, None),
            Control::If(ty) => {
                self.labels.open(BlockKind::Then, ty, offset, not_taken);
                then = taken;
            }
            Control::Else => then = self.labels.enter_else().data.take(),
            Control::End | Control::Delegate(_) => self.end(),
            Control::BrIf(depth, Condition::NonZero) => {
                taken.into_iter().for_each(|slot| self.count_br_if(depth, slot))
            }
            Control::BrIf(..) => taken.into_iter().for_each(|slot| self.count_jump(slot)),
            Control::Call(Callee::Direct(function)) | Control::ReturnCall(Callee::Direct(function)) => {
                self.renumber(offset, function)
            }
            Control::Call(_) => {
                self.announce_call(offset);
                // The callee may have been the host's, which does not take the word.
                if self.survey.is_open {
                    InstructionSink::new(&mut self.after).i32_const(0).global_set(self.indices.site);
                }
            }
            Control::ReturnCall(_) => self.announce_call(offset),
            Control::Br(_) | Control::BrTable(_) | Control::Return | Control::Catch { .. } => {}
            Control::Throw { .. } | Control::ThrowRef | Control::Rethrow(_) | Control::Unreachable => {}
        }
        then.into_iter().for_each(|slot| count(&mut self.after, self.indices, slot, 1));
    }
}

impl<'a> Rewriter<'a> {
    fn flush(&mut self, end: u32) {
        if let Some(start) = self.pending.take() {
            self.out.extend(&self.module.bytes()[start as usize..end as usize]);
        }
        self.out.append(&mut self.after);
    }

    fn take_probes(&mut self, offset: u32) -> &'a [Probe] {
        let here = self.probes.iter().take_while(|probe| probe.0.offset == offset).count();
        self.probes.split_off(..here).unwrap_or_default()
    }

    /// Replaces an instruction whose one immediate is a function.
    fn renumber(&mut self, offset: u32, function: u32) {
        self.pending = None;
        self.out.push(self.module.bytes()[offset as usize]);
        self.indices.function(function).encode(&mut self.out);
    }

    fn end(&mut self) {
        if let Some(slot) = self.labels.close().data {
            InstructionSink::new(&mut self.out).else_();
            count(&mut self.out, self.indices, slot, 1);
        }
    }

    fn count_br_if(&mut self, depth: u32, slot: u32) {
        let label = self.labels.label(depth);
        if !label.kind.label_types(label.ty, self.module).is_empty() {
            return self.count_jump(slot);
        }
        self.pending = None;
        InstructionSink::new(&mut self.out).if_(BlockType::Empty);
        count(&mut self.out, self.indices, slot, 1);
        InstructionSink::new(&mut self.out).br(depth + 1).end();
    }

    /// Counts a branch beforehand, and takes that back if it falls through. This needs no knowledge of its operands.
    fn count_jump(&mut self, slot: u32) {
        count(&mut self.out, self.indices, slot, 1);
        count(&mut self.after, self.indices, slot, -1);
    }

    /// Counts in the slot that the operand picks, and leaves the operand.
    fn count_arm(&mut self, first: u32, default: u32) {
        let mut code = InstructionSink::new(&mut self.out);
        let default = default.cast_signed();
        let (CounterSlots::Memory(memory), Some([arm, address])) = (self.indices.slots, self.spare_locals) else {
            code.i32_const(first.cast_signed()).i32_const(default).call(self.indices.count_arm);
            return;
        };
        code.local_tee(arm).i32_const(default).local_get(arm).i32_const(default).i32_lt_u().select();
        code.i32_const(3).i32_shl().local_tee(address);
        code.local_get(address).i64_load(at(memory, first)).i64_const(1).i64_add().i64_store(at(memory, first));
        code.local_get(arm);
    }

    /// A table's contents may change, so it is the callee that knows who it is. The caller only leaves word of the site.
    fn announce_call(&mut self, offset: u32) {
        InstructionSink::new(&mut self.out).i32_const(offset.cast_signed()).global_set(self.indices.site);
    }
}

fn count(out: &mut Vec<u8>, indices: &Indices, slot: u32, amount: i64) {
    let mut code = InstructionSink::new(out);
    match indices.slots {
        CounterSlots::Globals(first) => {
            code.global_get(first + slot).i64_const(amount).i64_add().global_set(first + slot)
        }
        CounterSlots::Memory(memory) => {
            let address = at(memory, slot);
            code.i32_const(0).i32_const(0).i64_load(address).i64_const(amount).i64_add().i64_store(address)
        }
    };
}

fn at(memory: u32, slot: u32) -> MemArg {
    MemArg { offset: 8 * u64::from(slot), align: 3, target: MemArgTarget::Memory(memory), ordering: None }
}
