//! Moving a frame that is stuck in a loop into compiled code.

use crate::vm::Step::{self, Call, Repeat, Work};
use crate::vm::{Routine, Vm};

/// Each turn of a loop with this body is sampled.
fn slow() -> Vec<Step> {
    vec![Work(2000)]
}

fn run(options: &str, steps: impl Into<Vec<Step>>) -> Vm {
    let mut vm = Vm::new(options, [Routine::new("main", steps), Routine::new("other", slow())]);
    vm.call("main");
    vm
}

fn transfers(vm: &Vm) -> Vec<&str> {
    vm.lines("loop transferred ").into_iter().map(|line| line.split(' ').nth(2).unwrap()).collect()
}

#[test]
fn the_back_edge_countdown_asks_for_ordinary_code_and_then_for_a_transfer() {
    let turns = |options, turns| run(&format!("loop-count=99,{options}"), [Repeat(0, turns, vec![])]);
    let vm = turns("dlt-countdown", 199);
    assert_eq!((vm.lines("queued"), transfers(&vm)), (vec!["queued level=hot waiting=0 main"], vec![]));
    let vm = turns("dlt-countdown", 300);
    assert_eq!(vm.lines("transfer requested"), ["transfer requested loop=0 level=hot trigger=countdown main"]);
    assert_eq!(transfers(&vm), ["loop=0"]);
    assert_eq!(transfers(&turns("dlt-countdown,dlt-patience=0", 200)), ["loop=0"]);
    for off in ["no-dlt-countdown", "dlt-countdown,no-dlt", "dlt-countdown,no-dlt-at=0", "dlt-countdown,limit=1"] {
        let vm = turns(off, 9000);
        assert_eq!((vm.lines("transfer requested").len(), vm.names("compiled")), (0, vec!["main"]), "{off}");
    }
}

#[test]
fn a_routine_that_is_still_being_called_waits_for_ordinary_code() {
    let mut vm = Vm::new("dlt-countdown,loop-count=99", [Routine::new("f", [Repeat(0, 70, vec![])])]);
    vm.compiler_is_busy = true;
    vm.calls("f", 50);
    assert_eq!(vm.lines("queued"), ["queued level=hot waiting=0 f"]);
}

#[test]
fn code_for_a_loop_is_kept_and_goes_before_ordinary_code() {
    let mut vm = Vm::new("dlt-countdown,loop-count=99", [Routine::new("f", [Repeat(7, 300, vec![])])]);
    vm.compiler_is_busy = true;
    vm.call("f");
    let request = vm.policy.next_request().unwrap();
    assert_eq!(request.entry, Some(7));
    vm.emit(stoker_policy::Event::Compiled { request, took: vm.compile_time, busy: vm.compile_time, bytes: 1 });
    vm.calls("f", 3);
    assert_eq!((transfers(&vm), vm.lines("transfer requested").len()), (vec!["loop=7"; 3], 1));
}

#[test]
fn a_frame_finds_the_code_for_an_outer_loop() {
    let vm = run("dlt-countdown,loop-count=99,dlt-at=1", [Repeat(1, 1000, vec![Repeat(2, 6, vec![])])]);
    assert_eq!(transfers(&vm), ["loop=1"]);
}

#[test]
fn a_loop_whose_code_failed_is_not_asked_for_again() {
    let mut vm =
        Vm::new("dlt-countdown,loop-count=99,dlt-at=0,base-bcount=999", [Routine::new("f", [Repeat(0, 9000, vec![])])]);
    vm.routine("f").failures.set(u32::MAX);
    vm.call("f");
    assert_eq!((vm.lines("failed loop=0").len(), transfers(&vm)), (1, vec![]));
}

#[test]
fn dlt_once_allows_only_the_first_loop() {
    let requests = |options| {
        // The code for the first loop is made just as the frame leaves it.
        let vm =
            run(&format!("dlt-countdown,loop-count=99,{options}"), [Repeat(1, 200, vec![]), Repeat(2, 9000, vec![])]);
        vm.lines("transfer requested").len()
    };
    assert_eq!([requests("no-dlt-once"), requests("dlt-once")], [2, 1]);
}

const SAMPLING: &str = "sampler,dlt-sampling,loop-count=1000000";

fn sampled(options: &str, steps: impl Into<Vec<Step>>) -> Vec<String> {
    let vm = run(&format!("{SAMPLING},{options}"), steps);
    vm.lines("transfer requested ").iter().map(|line| line.replace("transfer requested ", "")).collect()
}

#[test]
fn samples_in_a_row_ask_for_a_transfer() {
    assert_eq!(sampled("", [Repeat(4, 2, slow())]), [""; 0]);
    assert_eq!(sampled("", [Repeat(4, 3, slow())]), ["loop=4 level=hot trigger=samples main"]);
    assert_eq!(sampled("dlt-count=6", [Repeat(4, 5, slow())]), [""; 0]);
    for off in ["no-dlt-sampling", "no-sampler", "no-dlt", "exclude", "delay=9", "dlt-at=5"] {
        assert_eq!(sampled(off, [Repeat(4, 50, slow())]), [""; 0], "{off}");
    }
}

#[test]
fn so_do_more_than_that_many_anywhere_in_the_ring() {
    let every = |gap, turns| [Repeat(4, turns, [vec![Call("other"); gap], slow()].concat())];
    assert_eq!([every(1, 3), every(1, 4), every(4, 50), every(5, 50)].map(|it| sampled("", it).len()), [0, 1, 1, 0]);
}

#[test]
fn only_a_tight_loop_earns_the_higher_level() {
    let three = || [1, 2, 3].map(|offset| Repeat(offset, 1, slow()));
    assert_eq!(sampled("", three()), ["loop=3 level=warm trigger=samples main"]);
    assert_eq!(sampled("dlt-level=hot", three()), ["loop=3 level=hot trigger=samples main"]);
    assert_eq!(sampled("{main}(dlt-level=warm)", [Repeat(4, 3, slow())]), ["loop=4 level=warm trigger=samples main"]);
}

#[test]
fn a_routine_that_is_still_being_called_must_fill_half_the_ring() {
    let mut vm = Vm::new(SAMPLING, [Routine::new("f", [Repeat(0, 1, slow())])]);
    vm.calls("f", 7);
    assert_eq!(vm.lines("transfer requested").len(), 0);
    vm.call("f");
    assert_eq!(vm.lines("transfer requested").len(), 1);
}

#[test]
fn a_frame_that_was_left_behind_by_ordinary_code_needs_no_more_evidence() {
    let steps = [Repeat(4, 2, slow())];
    assert_eq!(sampled("dlt-count=9,count=1", steps.clone()).len(), 1);
    assert_eq!(sampled("dlt-count=9,count=2", steps).len(), 0);
}

#[test]
fn a_routine_that_has_only_code_for_a_loop_is_left_to_a_later_run() {
    let vm = run(SAMPLING, [Repeat(4, 3, slow())]);
    assert_eq!((vm.names("compiled loop=4"), vm.policy.unfinished(0)), (vec!["main"], vec![0]));
}
