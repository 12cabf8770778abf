//! Turning the machine's stacks into a profile's traces: addresses into positions, and the engine's work into names.

use std::iter;
use std::rc::Rc;

use foldhash::HashMap;
use stoker_module::Entity;
use stoker_module::flow::Flow;
use stoker_module::instr::Callee;
use stoker_report::{
    Allocated, Allocations, Amount, Clock, Frame, FunctionId, Measure, Sampled, Time, TraceBuilder, Traces,
};
use stoker_runtime::{Blocks, MachineStacks, Place, SampleSum, SamplerOptions, SharedTraces, Store, Tally, Work};

use super::Instrumentation;

/// What the runtime has recorded, as it stood at one time.
pub(crate) struct MachineTraces {
    samples: Option<MachineStacks<SampleSum>>,
    allocations: Option<MachineStacks<Tally>>,
}

impl MachineTraces {
    /// With `reset`, the next begin where these end.
    pub fn of(store: &Store, reset: bool) -> Self {
        Self::shared(&store.traces(), reset)
    }

    pub fn shared(traces: &SharedTraces, reset: bool) -> Self {
        Self { samples: traces.samples(reset), allocations: traces.allocations(reset) }
    }

    pub(super) fn time(&self, modules: &[&Instrumentation], options: SamplerOptions) -> Time {
        let convert = |sum: SampleSum| Sampled { samples: sum.count, nanoseconds: sum.nanoseconds };
        let traces = self.samples.as_ref().map(|stacks| Resolver::new(modules).resolve(stacks, convert, false));
        let clock = if options.counts_waits { Clock::Wall } else { Clock::Cpu };
        Time { clock, period: options.period, traces: traces.unwrap_or_default() }
    }

    pub(super) fn allocations(&self, modules: &[&Instrumentation]) -> Allocations {
        let amount = |Blocks { bytes, count }| Amount { bytes, blocks: count };
        let convert =
            |it: Tally| Allocated { total: amount(it.total), at_peak: amount(it.at_peak), live: amount(it.live) };
        let traces = self.allocations.as_ref().map(|stacks| Resolver::new(modules).resolve(stacks, convert, true));
        let names = |it: &&Instrumentation| -> Vec<String> {
            it.allocators.functions().map(|function| it.module.parsed().function_name(function)).collect()
        };
        Allocations {
            allocators: modules.iter().flat_map(names).collect(),
            has_unfollowed: modules.iter().any(|it| it.allocators.has_unfollowed()),
            has_objects: modules.iter().any(|it| it.has_objects()),
            traces: traces.unwrap_or_default(),
        }
    }
}

/// A function, and the offset of one of its instructions.
type Position = (FunctionId, u32);

/// What one of the machine's nodes has come to.
#[derive(Clone, Copy, Default)]
struct End {
    trace: Option<u32>,
    /// That of the machine's innermost frame, unless some work is under it.
    position: Option<Position>,
    /// The innermost node of some suspended frames that wait for their resume loop.
    suspended: Option<u32>,
}

struct Resolver<'a> {
    modules: &'a [&'a Instrumentation],
    /// What the code at each address stands for, from the outside in.
    positions: HashMap<usize, Rc<[Position]>>,
    flows: HashMap<FunctionId, Flow>,
    /// The call that returns to each of Go's PCs, by its module.
    go_calls: HashMap<(u32, u64), Option<Position>>,
    /// The trace of each suspended frame, by that of its resume loop and its node.
    suspended: HashMap<(u32, u32), u32>,
}

impl<'a> Resolver<'a> {
    fn new(modules: &'a [&'a Instrumentation]) -> Self {
        let (positions, flows, go_calls, suspended) = Default::default();
        Self { modules, positions, flows, go_calls, suspended }
    }

    /// If the stacks `end_in_allocators`, a value goes to the allocator's caller.
    fn resolve<V: Copy + Default + PartialEq, M: Measure>(
        mut self,
        stacks: &MachineStacks<V>,
        convert: impl Fn(V) -> M,
        end_in_allocators: bool,
    ) -> Traces<M> {
        // After a reset, some lead to nothing.
        let mut is_needed: Vec<bool> = stacks.nodes.iter().map(|node| node.value != V::default()).collect();
        let mut has_children = vec![false; is_needed.len()];
        for (index, node) in stacks.nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent.filter(|_| is_needed[index]) {
                (is_needed[parent as usize], has_children[parent as usize]) = (true, true);
            }
        }

        let mut traces = TraceBuilder::default();
        let mut ends = vec![End::default(); is_needed.len()];
        for (index, node) in stacks.nodes.iter().enumerate().filter(|(index, _)| is_needed[*index]) {
            let End { mut trace, mut position, mut suspended } =
                node.parent.map_or(End::default(), |it| ends[it as usize]);
            let modules = self.modules;
            let is_allocator = |(id, _): Position| modules[id.module as usize].allocators.has(id.index);
            let mut is_of_go = false;
            match node.place {
                Place::Work(work) => {
                    if let Some(name) = self.name(work, position.take()) {
                        trace = Some(traces.node(trace, Frame::Other(name)));
                    } else if work == Work::Guessed {
                        let caller = node.parent.and_then(|parent| stacks.nodes[parent as usize].parent);
                        trace = caller.map_or(trace, |caller| ends[caller as usize].trace);
                    }
                }
                Place::Suspended(_) => suspended = Some(index as u32),
                Place::Call(address) | Place::Code(address) => {
                    // A call may be a body's last instruction.
                    let is_call = node.place == Place::Call(address);
                    let mut positions = &*self.positions_at(address - usize::from(is_call));
                    if let [callers @ .., last] = positions
                        && end_in_allocators
                        && !has_children[index]
                        && is_allocator(*last)
                        && (trace.is_some() || !callers.is_empty())
                    {
                        positions = callers;
                        is_of_go = !modules[last.0.module as usize].allocators.spans(last.0.index);
                    }
                    for (inlined, &(function, offset)) in (1..).zip(positions) {
                        let node = traces.node(trace, Frame::Code { function, offset });
                        (trace, position) = (Some(node), Some((function, offset)));
                        let has_callee = is_call || inlined < positions.len();
                        let resumes = || has_callee && modules[function.module as usize].goroutines.resumes_at(offset);
                        if let Some(callers) = suspended.take_if(|_| resumes()) {
                            trace = Some(self.add_suspended(&mut traces, stacks, callers, (node, function.module)));
                        }
                    }
                }
            }
            ends[index] = End { trace, position, suspended };
            // When its stack has had to grow, Go enters its allocator again, through the table. It calls it only directly.
            let is_repeated =
                is_of_go && position.is_some_and(|it| !matches!(self.callee(it), Some(Callee::Direct(_))));
            if node.value != V::default() && !is_repeated {
                let trace = trace.unwrap_or_else(|| traces.node(None, Frame::Other(RUNTIME.into())));
                traces.add(trace, convert(node.value));
            }
        }
        traces.finish(stacks.is_cut)
    }

    /// Adds the frames of a goroutine, of which the machine's node `innermost` is the last, under the trace of a module's resume loop.
    /// Returns the trace that they end in.
    fn add_suspended<V, M: Measure>(
        &mut self,
        traces: &mut TraceBuilder<M>,
        stacks: &MachineStacks<V>,
        innermost: u32,
        (resume_loop, module): (u32, u32),
    ) -> u32 {
        let (mut new, mut trace) = (Vec::new(), resume_loop);
        for index in iter::successors(Some(innermost), |&index| stacks.nodes[index as usize].parent) {
            let Place::Suspended(pc) = stacks.nodes[index as usize].place else { break };
            if let Some(&known) = self.suspended.get(&(resume_loop, index)) {
                trace = known;
                break;
            }
            new.push((index, pc));
        }
        for (index, pc) in new.into_iter().rev() {
            if let Some((function, offset)) = self.call_returning_to(module, pc) {
                trace = traces.node(Some(trace), Frame::Code { function, offset });
            }
            self.suspended.insert((resume_loop, index), trace);
        }
        trace
    }

    /// Where a frame waits that has one of Go's PCs.
    fn call_returning_to(&mut self, module: u32, pc: u64) -> Option<Position> {
        if let Some(&known) = self.go_calls.get(&(module, pc)) {
            return known;
        }
        let parsed = self.modules[module as usize].module.parsed();
        let id = FunctionId { module, index: parsed.go_function_of(pc)? };
        let flow = self.modules[module as usize].flow(id.index).ok()?;
        let position = parsed.go_call_returning_to(&flow, pc).map(|offset| (id, offset));
        self.go_calls.insert((module, pc), position);
        position
    }

    fn positions_at(&mut self, address: usize) -> Rc<[Position]> {
        let in_module = |(module, it): (u32, &&Instrumentation)| {
            let offsets = it.module.code().positions_at(address).into_iter().rev();
            let position = |offset| (FunctionId { module, index: it.module.parsed().function_at(offset) }, offset);
            Some(offsets.map(position).collect::<Rc<_>>()).filter(|positions| !positions.is_empty())
        };
        let find = || (0..).zip(self.modules).find_map(in_module).unwrap_or_default();
        self.positions.entry(address).or_insert_with(find).clone()
    }

    /// What to call some work that is done for the instruction at a position, unless it is only that of getting to a callee.
    fn name(&mut self, work: Work, position: Option<Position>) -> Option<String> {
        let name = match work {
            Work::Host => return position.and_then(|it| self.import_called(it)).or_else(|| Some("(host)".into())),
            Work::Instruction | Work::Guessed => {
                return position.and_then(|it| self.import_called(it).or_else(|| self.mnemonic(it)));
            }
            Work::Compilation => "(compile)",
            Work::Collection => "(collect garbage)",
            Work::Runtime => RUNTIME,
            Work::Omitted => "(outer frames)",
        };
        Some(name.into())
    }

    fn flow(&mut self, id: FunctionId) -> &Flow {
        let read = || self.modules[id.module as usize].flow(id.index).expect("the function has run");
        self.flows.entry(id).or_insert_with(read)
    }

    fn callee(&mut self, (id, offset): Position) -> Option<Callee> {
        let calls = &self.flow(id).calls;
        Some(calls[calls.binary_search_by_key(&offset, |call| call.0).ok()?].1)
    }

    /// The import that a call is of, or that it stands for if it is in a shim.
    fn import_called(&mut self, position: Position) -> Option<String> {
        let module = self.modules[position.0.module as usize].module.parsed();
        let Callee::Direct(function) = self.callee(position)? else {
            return module.relays().find(|relay| relay.0 == position.0.index).map(|(_, import)| import.to_string());
        };
        let import = module.imports.iter().find(|import| import.entity == Entity::Func(function))?;
        Some(format!("{}.{}", import.module, import.name))
    }

    /// That of an instruction other than a call, in brackets.
    fn mnemonic(&mut self, (id, offset): Position) -> Option<String> {
        if self.callee((id, offset)).is_some() {
            return None;
        }
        let instrs = &self.flow(id).instrs;
        Some(format!("({})", instrs[instrs.binary_search_by_key(&offset, |instr| instr.0).ok()?].1.mnemonic()))
    }
}

const RUNTIME: &str = "(runtime)";
