//! Inlining. A callee is read as a block of its caller, with locals, labels and positions of its own.
//!
//! Its probes come with it, so it is counted, charged and limited in depth just as if it were called.

use std::sync::Arc;

use stoker_abi::probe::{Action, Probes, When};
use stoker_abi::{Builtin, Inlined};
use stoker_module::instr::{BlockType, Control, Instr};
use stoker_module::{Decoder, Module, Opcode, Repr, Scratch, Sink};
use stoker_profile::MethodProfile;

use super::build::Builder;
use super::{Op, VariableId};
use crate::{Decision, Reason};

/// A body of up to this many bytes makes no more machine code than a call of it.
const TRIVIAL_SIZE: u32 = 24;
/// The fixed cost of a compilation, in bytes of code.
const OVERHEAD: u32 = 100;
/// A function may take in half its own size, and this many of the largest callees.
const SPARE_CALLEES: u32 = 3;
const MAX_DEPTH: usize = 5;
/// Each is set to zero at every inlined call.
const MAX_LOCALS: usize = 100;
/// Beside so many of a profile's events, the cost of a call is nothing. And a callee with code of its own can be optimised
/// again, while its caller's frame may last for the whole run.
const MAX_EVENTS_PER_CALL: u64 = 200;

/// A function that is being read.
pub(super) struct Activation {
    pub function: u32,
    pub profile: Option<Arc<MethodProfile>>,
    /// Those of an inlined function. The outer one has the job's.
    pub probes: Option<Arc<Probes>>,
    /// Turns its offsets into positions.
    pub shift: u32,
    /// How many operands, labels and locals belong to its callers. The operands include those that validation does not see:
    /// the exceptions of its own open `catch` arms.
    pub operands: usize,
    pub labels: usize,
    pub locals: usize,
    /// If it is inlined and has a calling context, what keeps its caller's.
    pub caller_context: Option<VariableId>,
    /// What one of its profile's counts is, as a share of all that the outer function's profile saw.
    weight: f64,
}

impl Activation {
    pub fn outer(function: u32, profile: Option<Arc<MethodProfile>>) -> Self {
        let weight = profile.as_ref().map_or(0.0, |profile| 1.0 / profile.events().max(1) as f64);
        Self {
            function,
            profile,
            probes: None,
            shift: 0,
            operands: 0,
            labels: 0,
            locals: 0,
            caller_context: None,
            weight,
        }
    }
}

/// What validating a callee shows.
#[derive(Default)]
struct Survey {
    locals: Vec<Repr>,
    has_loop: bool,
    /// Whether it has a tail call or a handler.
    needs_frame: bool,
}

impl Sink<'_> for Survey {
    #[inline(always)]
    fn instr(&mut self, _: u32, _: Opcode, instr: Instr<'_>) {
        use Control::*;
        let Instr::Control(control) = instr else { return };
        match control {
            Loop(_) => self.has_loop = true,
            ReturnCall(_) | TryTable(_) | Try(_) | Catch { .. } | Delegate(_) | Rethrow(_) => self.needs_frame = true,
            Block(_) | If(_) | Else | End | Br(_) | BrIf(..) | BrTable(_) | Call(_) | Return => {}
            Throw { .. } | ThrowRef | Unreachable => {}
        }
    }
}

impl Survey {
    fn new(module: &Module, function: u32, scratch: &mut Scratch) -> Option<Self> {
        let mut survey = Self::default();
        let declare = |count, repr| survey.locals.extend(std::iter::repeat_n(repr, count as usize));
        Decoder::new(module, function, scratch, declare).ok()?.finish(&mut survey, scratch).ok()?;
        Some(survey)
    }
}

impl Builder<'_, '_> {
    /// Inlines the call in hand, which was made `count` times, or says that it will not.
    pub(super) fn inline(&mut self, callee: u32, count: Option<u32>) -> bool {
        if self.tactics.inline_size == 0 || !self.job.module.defined_functions().contains(&callee) {
            return false;
        }
        let scratch = &mut Scratch::default();
        match self.consider(callee, count, scratch) {
            Ok((locals, probes)) => {
                self.decide(Decision::Inlined(callee));
                self.splice(callee, count, &locals, probes, scratch);
                true
            }
            Err(reason) => {
                self.decide(Decision::NotInlined(callee, reason));
                if reason == Reason::Cold && count.unwrap_or(0) == 0 {
                    self.count_cold_call();
                }
                false
            }
        }
    }

    pub(super) fn decide(&mut self, decision: Decision) {
        if let Some(action) = self.advisor.decided(self.offset, decision) {
            self.emit(Op::Probe(action, self.offset));
        }
    }

    /// Whether a call that was made `count` times is worth compiling `size` more bytes for.
    ///
    /// The function was chosen because its time justified compiling its bytes. So a call that takes some share of that
    /// time justifies a like share of bytes.
    pub(super) fn pays(&self, count: u32, size: u32) -> bool {
        let growth = f64::from(size) / f64::from(self.size_of(self.job.function) + OVERHEAD);
        100.0 * f64::from(count) * self.current().weight >= f64::from(self.tactics.inline_share) * growth
    }

    fn size_of(&self, function: u32) -> u32 {
        self.job.module.body(function).len() as u32
    }

    fn consider(
        &mut self,
        callee: u32,
        count: Option<u32>,
        scratch: &mut Scratch,
    ) -> Result<(Vec<Repr>, Arc<Probes>), Reason> {
        let (size, tactics) = (self.size_of(callee), self.tactics);
        let budget =
            (self.size_of(self.job.function) / 2).saturating_add(tactics.inline_size.saturating_mul(SPARE_CALLEES));
        let is_trivial = size <= TRIVIAL_SIZE && count != Some(0);
        let require = |holds: bool, reason| holds.then_some(()).ok_or(reason);

        require(size <= tactics.inline_size, Reason::Size)?;
        require(is_trivial || self.pays(count.unwrap_or(0), size), Reason::Cold)?;
        require(self.activations.iter().all(|outer| outer.function != callee), Reason::Recursive)?;
        require(self.activations.len() <= MAX_DEPTH, Reason::Depth)?;
        require(self.inlined_size.saturating_add(size) <= budget.min(Inlined::FIRST - 1), Reason::Budget)?;
        let Survey { locals, has_loop, needs_frame } =
            Survey::new(self.job.module, callee, scratch).ok_or(Reason::Invalid)?;
        require(!needs_frame && locals.len() <= MAX_LOCALS, Reason::Shape)?;
        let is_long = |seen: Arc<MethodProfile>| seen.events() > MAX_EVENTS_PER_CALL * u64::from(seen.entries().max(1));
        require(!has_loop || !self.advisor.profile(callee).is_some_and(is_long), Reason::Long)?;
        Ok((locals, self.advisor.probes(callee)?))
    }

    fn splice(&mut self, callee: u32, count: Option<u32>, locals: &[Repr], probes: Arc<Probes>, scratch: &mut Scratch) {
        let (module, call_offset) = (self.job.module, self.offset);
        let (body, params) = (module.body(callee), module.function_type(callee).params().len());
        let (base, first_local) = (self.operands.height() - params, self.operands.declare_inlined(locals));
        self.operands.replace(base, []);
        for (index, &repr) in locals.iter().enumerate().skip(params) {
            self.emit(Op::Instr(Instr::Const(repr, 0)));
            let variable = self.operands.local(first_local + index);
            self.emit(Op::Set(variable));
        }
        for index in (0..params).rev() {
            let variable = self.operands.local(first_local + index);
            self.emit(Op::Set(variable));
        }

        let first = Inlined::FIRST + self.inlined_size;
        self.inlined_size += body.len() as u32;
        let call = self.position();
        self.graph.inlined.push(Inlined { body: body.start, first, call });
        // Returns lead to the end of this block.
        self.begin_block_above(base, BlockType::Func(module.functions[callee as usize]));
        let profile = self.advisor.profile(callee);
        let entries = profile.as_ref().map_or(0, |profile| profile.entries());
        let has_context = probes.at(body.start, When::Before).contains(&Action::Call(Builtin::EnterContext, callee));
        let caller_context = has_context.then(|| {
            let local = self.operands.declare_inlined(&[Repr::I64]);
            self.operands.local(local)
        });
        self.activations.push(Activation {
            caller_context,
            function: callee,
            profile,
            probes: Some(probes),
            shift: first - body.start,
            operands: base,
            labels: self.labels.len(),
            locals: first_local,
            weight: self.current().weight * f64::from(count.unwrap_or(0)) / f64::from(entries.max(1)),
        });
        let read = Decoder::new(module, callee, scratch, |_, _| {}).and_then(|decoder| self.read(decoder, scratch));
        read.expect("the survey has validated it");
        self.activations.pop();
        self.offset = call_offset;
        self.end();
    }
}
