//! A stand-in for the engine, and a profile that has something of everything.

use std::path::Path;

use stoker_module::flow::Flow;
use stoker_module::probe::When;
use stoker_module::{Module, Opcode, Scratch};
use stoker_profile::{FlowCounts, Node};
use stoker_report::{
    Bound, Context, Counted, Ending, FunctionId, FunctionProfile, Profile, Run, Source, Stacks, Target,
};

pub fn module(text: &str) -> Module {
    Module::parse(Box::new(wat::parse_str(text).unwrap())).unwrap()
}

pub fn id(module: u32, index: u32) -> FunctionId {
    FunctionId { module, index }
}

/// Counts a function by walking its flow graph as told.
pub struct Walker<'a> {
    module: &'a Module,
    id: FunctionId,
    flow: Flow,
    edges: Vec<u64>,
    pub stops: Vec<(u32, u64)>,
    pub targets: Vec<(u32, Target)>,
}

impl<'a> Walker<'a> {
    pub fn new(module: &'a Module, id: FunctionId) -> Self {
        let flow = Flow::new(module, id.index, &mut Scratch::default()).unwrap();
        Self { module, id, edges: vec![0; flow.points.len()], flow, stops: Vec::new(), targets: Vec::new() }
    }

    /// The offset of the `nth` instruction with an opcode.
    pub fn at(&self, opcode: Opcode, nth: usize) -> u32 {
        self.flow.instrs.iter().filter(|instr| instr.1 == opcode).nth(nth).unwrap().0
    }

    /// Makes `times` calls that return. Each choice is a branch's condition or a switch's arm.
    pub fn call(&mut self, times: u64, choices: &[u32]) {
        self.walk(times, choices, None);
    }

    /// Makes calls that stop when they first come to `position` with no choices left.
    pub fn stop(&mut self, times: u64, choices: &[u32], position: u32) {
        self.walk(times, choices, self.flow.locate(position).map(|(node, _)| node));
        self.stops.push((position, times));
    }

    fn walk(&mut self, times: u64, mut choices: &[u32], last: Option<Node>) {
        let Flow { graph, points, .. } = &self.flow;
        let mut node = Node::OUTSIDE;
        loop {
            let edge = graph.edges().filter(|&edge| graph.ends(edge).0 == node).find(|edge| {
                let choice = match points[edge.index()].when {
                    When::NotTaken => 0,
                    When::Taken => 1,
                    When::Arm(arm) => arm,
                    _ => return true,
                };
                choices[0] == choice && choices.split_off_first().is_some()
            });
            self.edges[edge.unwrap().index()] += times;
            node = graph.ends(edge.unwrap()).1;
            if choices.is_empty() && node == last.unwrap_or(Node::OUTSIDE) {
                return;
            }
            assert_ne!(node, Node::OUTSIDE, "the function returned too soon");
        }
    }

    pub fn counted<T>(&self, read: impl FnOnce(Counted<'_>) -> T) -> T {
        let counts = FlowCounts::from_edges(&self.flow.graph, self.edges.clone());
        read(Counted { flow: &self.flow, counts: &counts, stops: &self.stops, resumed: &[], targets: &self.targets })
    }

    pub fn profile(&self) -> FunctionProfile {
        self.counted(|counted| FunctionProfile::new(self.module, self.id, counted))
    }
}

/// The profile of a run of one module that returned.
pub fn profile_of(module: &Module, functions: Vec<FunctionProfile>) -> Profile {
    let source = Source { module, path: Path::new("demo.wasm"), preload: None };
    Profile::new(Run::new(Ending::Returned), &[source], functions, None)
}

/// A run of two modules in which the hundredth turn of a loop trapped, two calls deep.
pub fn sample() -> Profile {
    let main = module(
        r#"(module
            (import "env" "log" (func $log))
            (table 2 funcref)
            (func $main (local i32)
                (loop (call $step) (br_if 0 (local.get 0)))
                (call $log))
            (func $step (local i32)
                (block (block (br_table 0 1 (local.get 0))) (call_indirect (local.get 0)) (nop)))
            (func $idle))"#,
    );
    let library = module("(module (func $divide (local i32) (drop (i32.div_u (i32.const 1) (local.get 0)))))");

    let mut start = Walker::new(&main, id(0, 1));
    start.stop(1, &[1; 99], start.at(Opcode::Call, 0));
    let mut step = Walker::new(&main, id(0, 2));
    let site = step.at(Opcode::CallIndirect, 0);
    step.call(59, &[0]);
    step.call(40, &[1]);
    step.stop(1, &[0], site);
    step.targets = [(id(1, 0), 54), (id(0, 0), 6)].map(|(function, count)| (site, Target { function, count })).into();
    let mut divide = Walker::new(&library, id(1, 0));
    divide.call(53, &[]);
    divide.stop(1, &[], divide.at(Opcode::I32DivU, 0));

    let functions = [start, step, divide].map(|walker| walker.profile());
    let context = |(it, parent): (&FunctionProfile, _)| Context {
        parent,
        function: it.id,
        calls: it.calls,
        instructions: it.instructions,
    };
    let stacks = Stacks {
        depth_bound: Bound { limit: 3, reached: true },
        size_bound: Bound { limit: 1_000_000, reached: false },
        contexts: functions.iter().zip([None, Some(0), Some(1)]).map(context).collect(),
    };
    let mut run = Run::new(Ending::Trapped("integer divide by zero".into()));
    run.read_clock = true;
    let sources = [
        Source { module: &main, path: Path::new("/demo/app.wasm"), preload: None },
        Source { module: &library, path: Path::new("/demo/maths.wasm"), preload: Some("maths") },
    ];
    Profile::new(run, &sources, functions.into_iter().rev().collect(), Some(stacks))
}

pub fn text(profile: &Profile, top: usize) -> String {
    let mut out = Vec::new();
    profile.write_text(&mut out, top).unwrap();
    String::from_utf8(out).unwrap()
}

pub fn json_text(profile: &Profile) -> String {
    let mut out = Vec::new();
    profile.write_json(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

pub fn json(profile: &Profile) -> serde_json::Value {
    serde_json::from_str(&json_text(profile)).unwrap()
}
