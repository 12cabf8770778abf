//! What is compiled, in what order, and what happens when that fails.

use std::cell::Cell;
use std::time::Duration;

use stoker_policy::{CacheFacts, Event};

use crate::vm::{Routine, Tier, Vm};

#[test]
fn the_queue_serves_first_what_gains_most_for_its_cost() {
    let run = |options| {
        let large = Routine { size: 50_000, ..Routine::plain("large") };
        let mut vm = Vm::new(options, [large, Routine::plain("warm"), Routine::plain("hot")]);
        vm.compiler_is_busy = true;
        // They go on running while they wait.
        for (name, calls) in [("large", 2000), ("warm", 200), ("hot", 200), ("hot", 1000)] {
            vm.calls(name, calls);
        }
        assert_eq!(vm.lines("queued").last(), Some(&"queued level=hot waiting=2 hot"));
        vm.compiler_is_busy = false;
        vm.serve();
        vm.lines("started level=hot ").join(", ").replace("started level=hot ", "")
    };
    assert_eq!(run("by-benefit"), "overtook=2 hot, overtook=1 warm, overtook=0 large");
    assert_eq!(run("no-by-benefit"), "overtook=0 large, overtook=0 warm, overtook=0 hot");
}

fn calls_to_pay(options: &str, spare: u32) -> Option<u32> {
    let mut vm = Vm::new(&format!("cost-benefit,{options}"), [Routine::plain("f")]);
    vm.policy.set_spare_processors(spare);
    let calls = vm.calls_until_compiled("f");
    // It asks again less often while it is far from paying.
    let (refusals, counts) =
        (vm.lines("declined by=cost-benefit cost=").len() as u32, calls.unwrap_or(1_000_000) / 200);
    assert!((counts / 8..=(counts / 2).max(6)).contains(&refusals), "{refusals} {counts}");
    calls
}

#[test]
fn a_routine_is_compiled_once_that_would_pay_if_it_ran_as_long_again() {
    assert_eq!(calls_to_pay("no-cost-benefit", 0), Some(200));
    let [double, quadruple] = ["speed-up=200", "speed-up=400"].map(|it| f64::from(calls_to_pay(it, 0).unwrap()));
    // They gain a half and three quarters of the time.
    assert!(quadruple > 2000.0 && (double / quadruple - 1.5).abs() < 0.1, "{double} {quadruple}");
    assert_eq!(calls_to_pay("speed-up=100", 0), None);
    let beside = f64::from(calls_to_pay("spare-cost=10", 1).unwrap());
    assert!((9.0..11.0).contains(&(double / beside)), "{double} {beside}");
}

#[test]
fn the_cost_is_at_the_rate_measured_in_this_run() {
    let [fast, slow, suspended] = [(1, 0), (1000, 0), (1, 60)].map(|(millis, seconds)| {
        let first = Routine { size: 100_000, ..Routine::plain("first") };
        let mut vm = Vm::new("cost-benefit,{first}(count=0)", [first, Routine::plain("f")]);
        vm.compile_time = Duration::from_millis(millis);
        vm.suspension = Duration::from_secs(seconds);
        vm.call("first");
        vm.calls_until_compiled("f").unwrap()
    });
    assert!(slow > 10 * fast, "{fast} {slow}");
    assert_eq!(suspended, fast);
}

#[test]
fn the_smallest_count_still_measures_time_and_does_not_report_every_call() {
    let mut vm = Vm::new("cost-benefit,base-count=1", [Routine::plain("f")]);
    let calls = vm.calls_until_compiled("f").unwrap();
    assert_eq!(vm.lines("count expired").len() as u32, 1 + calls / 100);
}

fn failing(options: &str, failures: u32) -> (Option<u32>, Vm) {
    let mut vm = Vm::new(options, [Routine { failures: Cell::new(failures), ..Routine::plain("f") }]);
    (vm.calls_until_compiled("f"), vm)
}

#[test]
fn a_failed_compilation_is_tried_again_later() {
    let (calls, vm) = failing("retry", 1);
    assert_eq!(calls, Some(800));
    assert_eq!(vm.lines("failed"), ["failed level=hot took=100.0µs reason=too-hard f"]);
    assert_eq!(vm.lines("declined"), ["declined by=retry f"; 2]);
}

#[test]
fn after_the_last_try_a_routine_is_pinned_to_its_tier() {
    for (options, tries) in [("retry", 2), ("no-retry", 1), ("retry,count=0", 2)] {
        let (calls, vm) = failing(options, 5);
        assert_eq!((calls, vm.lines("failed").len(), vm.lines("disabled")), (None, tries, vec!["disabled f"]));
        assert!(vm.routine("f").countdowns.is_compilation_disabled() && vm.lines("count expired").len() < 5);
    }
}

#[test]
fn the_vm_can_pin_a_routine_at_any_time() {
    let mut vm = Vm::new("{before}(count=0)", ["before", "after"].map(Routine::plain));
    vm.call("after");
    for name in ["before", "after"] {
        vm.routine(name).countdowns.disable_compilation();
        assert_eq!(vm.calls_until_compiled(name), None);
    }
}

#[test]
fn a_limit_admits_only_the_first_requests() {
    let mut vm = Vm::new("limit=2,{a|d}(count=0)", ["a", "b", "c", "d"].map(Routine::plain));
    ["a", "b", "c", "d"].into_iter().for_each(|name| vm.calls(name, 200));
    assert_eq!(vm.names("compiled"), ["a", "b"]);
    assert_eq!(vm.names("declined by=limit"), ["c", "d", "d"]);
}

#[test]
fn a_routine_is_profiled_before_it_is_compiled_unless_the_cache_has_its_profile() {
    let known =
        Routine { cache: Some(CacheFacts { profile: true, ..CacheFacts::default() }), ..Routine::plain("known") };
    let mut vm = Vm::new("profiler,profile-share=25,{f}(level=warm)", [Routine::plain("f"), known]);
    assert_eq!(["f", "known"].map(|name| vm.calls_until_compiled(name)), [Some(250), Some(200)]);
    assert_eq!(vm.lines("profiling"), ["profiling bytes=100 f"]);
    assert_eq!(vm.names("compiled level=warm"), ["f"]);
}

#[test]
fn unloading_a_module_cancels_its_requests_and_forgets_its_code() {
    let other = Routine { module: 1, ..Routine::plain("other") };
    let mut vm = Vm::new("", [Routine::plain("warm"), Routine::plain("hot"), Routine::plain("cold"), other]);
    vm.compiler_is_busy = true;
    [("warm", 200), ("hot", 400), ("cold", 1), ("other", 200)].into_iter().for_each(|(name, n)| vm.calls(name, n));
    assert_eq!((vm.policy.unfinished(0), vm.policy.code_bytes()), (vec![1, 0], 400));

    let request = vm.policy.next_request().unwrap();
    vm.emit(Event::ModuleUnloaded { module: 0 });
    vm.emit(Event::Failed { request, took: Duration::ZERO, reason: "late" });
    assert_eq!(
        (vm.policy.unfinished(0), vm.policy.code_bytes(), vm.policy.knows(request.method)),
        (vec![], 100, false)
    );
    vm.compiler_is_busy = false;
    vm.serve();
    assert_eq!((vm.names("compiled"), vm.routine("other").tier.get()), (vec!["other"], Tier::Compiled));
}

#[test]
fn an_abandoned_modules_requests_are_left_to_a_later_run() {
    let mut vm = Vm::new("", [Routine::plain("f"), Routine { module: 1, ..Routine::plain("other") }]);
    vm.compiler_is_busy = true;
    ["f", "other"].into_iter().for_each(|name| vm.calls(name, 200));
    vm.policy.abandon(0);
    vm.compiler_is_busy = false;
    vm.serve();
    assert_eq!((vm.names("compiled"), vm.policy.unfinished(0)), (vec!["other"], vec![0]));
}

#[test]
fn a_misjudged_routine_is_compiled_once_more() {
    for (options, compilations) in [("", 2), ("no-recompile", 1)] {
        let mut vm = Vm::new(options, [Routine::plain("f")]);
        vm.calls_until_compiled("f").unwrap();
        for _ in 0..3 {
            let routine = vm.routine("f");
            vm.policy.reoptimize(&*routine);
            vm.serve();
        }
        assert_eq!(
            (vm.lines("compiled").len(), vm.lines("guards keep missing").len()),
            (compilations, compilations - 1)
        );
    }
}
