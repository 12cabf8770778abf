//! What a function's profile makes of its flow counts.

use stoker_module::Opcode;
use stoker_report::{FunctionProfile, Target};

use crate::support::{Walker, id, module, profile_of, sample};

/// Each branch's offset, and how often it was taken and not.
fn branches(function: &FunctionProfile) -> Vec<(u32, u64, u64)> {
    function.branches.iter().map(|it| (it.offset, it.taken, it.not_taken)).collect()
}

/// Each loop's depth, entries, iterations and instructions.
fn loops(function: &FunctionProfile) -> Vec<(u32, u64, u64, u64)> {
    function.loops.iter().map(|it| (it.depth, it.entries, it.iterations, it.instructions)).collect()
}

/// Each site's targets, by index.
fn targets(function: &FunctionProfile) -> Vec<Vec<(u32, u64)>> {
    let target = |target: &Target| (target.function.index, target.count);
    function.call_sites.iter().map(|site| site.targets.iter().map(target).collect()).collect()
}

#[test]
fn structure_and_unreachable_code_do_not_count() {
    let module = module("(module (func $f (local i32) (block (if (local.get 0) (then nop) (else return nop))) nop))");
    let mut walker = Walker::new(&module, id(0, 0));
    walker.call(5, &[1]);
    walker.call(2, &[0]);
    let function = walker.profile();
    assert_eq!((function.name.as_str(), function.calls, function.instructions), ("f", 7, 26));
    let blocks: Vec<_> = function.blocks.iter().map(|block| (block.length, block.count)).collect();
    assert_eq!(blocks, [(2, 7), (1, 5), (1, 2), (1, 5)]);
    assert_eq!(branches(&function), [(walker.at(Opcode::If, 0), 5, 2)]);

    let profile = profile_of(&module, vec![function]);
    assert_eq!(profile.opcodes(), [("if", 7), ("local.get", 7), ("nop", 10), ("return", 2)].into());
    assert_eq!(profile.opcodes_of(&profile.functions[0]), profile.opcodes());
}

#[test]
fn a_stopped_instruction_counts_and_those_after_it_do_not() {
    let module = module("(module (func (call 0) (call 0) (call 0) nop))");
    let mut walker = Walker::new(&module, id(0, 0));
    let [first, second] = [0, 1].map(|nth| walker.at(Opcode::Call, nth));
    walker.call(10, &[]);
    walker.stop(2, &[], second);
    walker.stop(4, &[], first);
    walker.stop(1, &[], second);
    let function = walker.profile();
    let stops: Vec<_> = function.stops.iter().map(|stop| (stop.offset, stop.frames)).collect();
    assert_eq!(stops, [(first, 4), (second, 3)]);
    assert_eq!(targets(&function), [[(0, 17)], [(0, 13)], [(0, 10)]]);
    assert_eq!((function.calls, function.instructions), (17, 50));
    assert_eq!(walker.counted(|counted| counted.opcodes()), [(Opcode::Nop, 10), (Opcode::Call, 40)]);
}

#[test]
fn a_frame_in_its_prologue_has_run_nothing() {
    let module = module("(module (func nop))");
    let mut walker = Walker::new(&module, id(0, 0));
    walker.stops.push((module.body(0).start, 1));
    let function = walker.profile();
    assert_eq!((function.calls, function.instructions, function.stops.len()), (0, 0, 0));
    assert_eq!(profile_of(&module, vec![function]).functions, []);
}

#[test]
fn a_frame_stopped_on_a_back_edge_has_begun_nothing_of_the_next_turn() {
    let module = module("(module (func (local i32) (loop (br_if 0 (local.get 0)))))");
    let mut walker = Walker::new(&module, id(0, 0));
    walker.stop(1, &[1, 1, 1], walker.profile().loops[0].offset);
    assert_eq!(walker.profile().instructions, 6);
    assert_eq!(loops(&walker.profile()), [(0, 1, 4, 6)]);
}

#[test]
fn branches_on_references_are_taken_when_they_jump() {
    let module = module(
        "(module (func (param funcref) (result funcref)
            (block (drop (br_on_null 0 (local.get 0))) nop)
            (br_on_non_null 0 (local.get 0))
            (ref.null func)))",
    );
    let mut walker = Walker::new(&module, id(0, 0));
    walker.call(3, &[1, 0]);
    walker.call(8, &[0, 1]);
    let branch = |opcode, taken, not_taken| (walker.at(opcode, 0), taken, not_taken);
    assert_eq!(branches(&walker.profile()), [branch(Opcode::BrOnNull, 3, 8), branch(Opcode::BrOnNonNull, 8, 3)]);
    assert!(walker.counted(|counted| counted.opcodes()).contains(&(Opcode::RefNull, 3)));
}

#[test]
fn arms_keep_their_order_whatever_they_lead_to() {
    let module = module("(module (func (local i32) (block (loop (block (br_table 2 1 0 2 (local.get 0)))))))");
    let mut walker = Walker::new(&module, id(0, 0));
    walker.call(1, &[1, 1, 0]);
    walker.call(7, &[3]);
    let function = walker.profile();
    let switches: Vec<_> = function.switches.iter().map(|switch| (switch.offset, switch.arms.clone())).collect();
    assert_eq!(switches, [(walker.at(Opcode::BrTable, 0), vec![1, 2, 0, 7])]);
    assert_eq!(loops(&function), [(0, 8, 10, 20)]);
}

#[test]
fn a_loop_is_charged_for_its_own_body() {
    let module = module(
        "(module (func (local i32)
            (loop nop (loop (br_if 0 (local.get 0))) (br_if 0 (local.get 0)) nop)
            (loop (br_if 0 (local.get 0)))))",
    );
    let mut walker = Walker::new(&module, id(0, 0));
    walker.call(1, &[1, 1, 0, 1, 0, 0, 0]);
    assert_eq!(loops(&walker.profile()), [(0, 1, 2, 6), (1, 2, 4, 8), (0, 1, 1, 2)]);
}

#[test]
fn an_inner_loop_may_outlast_the_outer_one_s_last_back_edge() {
    let module =
        module("(module (func (local i32) (loop (loop (br_if 1 (local.get 0)) (br_if 0 (local.get 0)))) nop))");
    let mut walker = Walker::new(&module, id(0, 0));
    walker.call(1, &[0, 1, 1, 0, 0]);
    assert_eq!(loops(&walker.profile()), [(0, 1, 2, 0), (1, 2, 3, 10)]);
}

#[test]
fn every_site_is_listed_with_the_targets_that_it_reached() {
    let module = module(
        "(module (table 1 funcref)
            (func (local i32) (if (local.get 0) (then (call 1))) (call_indirect (local.get 0)) (return_call 2))
            (func) (func))",
    );
    let mut walker = Walker::new(&module, id(0, 0));
    walker.call(9, &[0]);
    let site = walker.at(Opcode::CallIndirect, 0);
    let target = |(index, count)| (site, Target { function: id(0, index), count });
    walker.targets = [(2, 3), (0, 0), (1, 4), (2, 2)].map(target).into();
    let function = walker.profile();
    assert_eq!(targets(&function), [vec![], vec![(1, 4), (2, 5)], vec![(2, 9)]]);
    assert_eq!(function.call_sites.iter().map(|site| site.indirect).collect::<Vec<_>>(), [false, true, false]);
}

#[test]
fn both_forms_of_select_are_one_opcode() {
    let operands = "(local.get 0) (local.get 0) (local.get 0)";
    let module = module(&format!(
        "(module (func (local i32) (drop (select {operands})) (drop (select (result i32) {operands}))))"
    ));
    let mut walker = Walker::new(&module, id(0, 0));
    walker.call(1, &[]);
    assert_eq!(walker.counted(|it| it.opcodes()), [(Opcode::Drop, 2), (Opcode::Select, 2), (Opcode::LocalGet, 6)]);
}

#[test]
fn a_callee_with_no_counts_still_has_its_name() {
    let profile = sample();
    assert_eq!(profile.function(id(0, 0)), None);
    assert_eq!([id(0, 0), id(1, 0), id(0, 9)].map(|id| profile.name(id)), ["log", "divide", "func[9]"]);
}
