//! What samples do to countdowns, to the phase, to the profiler and to the sampler itself.

use std::time::Duration;

use stoker_policy::{Event, Phase};
use stoker_profile::Countdown;

use crate::vm::Step::{Call, Repeat, Work};
use crate::vm::{Routine, Vm};

/// Each of these takes one tick, and the policy judges 25 ticks together.
fn vm(options: &str) -> Vm {
    let routines = ["compiled", "interpreted", "f", "g"].map(|name| Routine::new(name, [Work(2000)]));
    Vm::new(&format!("sampler,{{compiled}}(count=0),{{interpreted}}(exclude),{options}"), routines)
}

#[test]
fn a_sample_cuts_a_countdown_and_most_when_it_is_nearly_spent() {
    let left = |options| {
        let mut vm = vm(&format!("base-count=1001,{options}"));
        let left = [(); 3].map(|()| {
            vm.call("f");
            vm.routine("f").countdowns.remaining(Countdown::Entries)
        });
        (left, vm.lines("sampled cut=yes").len())
    };
    assert_eq!(left("sample-cut"), ([499, 249, 15], 3));
    assert_eq!([left("no-sample-cut"), left("sample-cut,count=1001")], [([999, 998, 997], 0); 2]);
}

#[test]
fn samples_show_the_time_that_counts_cannot() {
    let calls =
        ["sampler", "no-sampler"].map(|it| vm(&format!("cost-benefit,{it}")).calls_until_compiled("f").unwrap());
    assert!(calls[0] == 200 && calls[1] > 2000, "{calls:?}");
}

#[test]
fn the_phase_follows_first_calls_and_the_share_of_samples_in_the_interpreter() {
    let names: Vec<&'static str> = (0..25).map(|number| &*format!("new{number}").leak()).collect();
    let mut routines: Vec<_> =
        ["compiled", "interpreted"].iter().chain(&names).map(|it| Routine::new(it, [Work(2000)])).collect();
    routines.push(Routine::new("start", Vec::from_iter(names.iter().map(|name| Call(name)))));
    let mut vm = Vm::new("sampler,{compiled}(count=0)", routines);
    assert_eq!(vm.policy.phase(), Phase::Startup);
    vm.calls("interpreted", 25);
    vm.calls("compiled", 25);
    vm.call("start");
    vm.rest(Duration::from_millis(50));
    assert_eq!(vm.lines("phase"), ["phase ramp-up", "phase steady", "phase start-up", "phase idle"]);
}

#[test]
fn the_profiler_goes_off_when_nothing_is_interpreted_and_comes_back() {
    let mut vm = vm("profiler,profiler-switch,{f|g}(no-dlt)");
    vm.calls("compiled", 25);
    vm.calls("interpreted", 25);
    assert_eq!(vm.lines("profiler"), ["profiler going off", "profiler on"]);
    vm.calls("compiled", 75);
    assert_eq!(vm.lines("profiler")[2..], ["profiler going off", "profiler off"]);

    let sampler = vm.next_tick.take();
    assert_eq!((vm.calls_until_compiled("f"), vm.lines("profiling").len()), (Some(200), 0));
    vm.next_tick = sampler.map(|_| vm.now + Duration::from_millis(2));
    assert_eq!((vm.calls_until_compiled("g"), vm.names("profiling")), (Some(300), vec!["g"]));
    assert_eq!(vm.lines("profiler")[4], "profiler on");
}

#[test]
fn the_profiler_can_be_held_on_or_off() {
    for (options, calls) in [("profiler,no-profiler-switch", 300), ("no-profiler,profiler-switch", 200)] {
        let mut vm = vm(options);
        vm.calls("compiled", 100);
        assert_eq!((vm.calls_until_compiled("f"), vm.lines("profiler").len()), (Some(calls), 0));
    }
}

#[test]
fn the_profiler_is_off_while_its_memory_is_full() {
    let mut vm = vm("profiler,profile-limit=100");
    assert_eq!(["f", "g"].map(|name| vm.calls_until_compiled(name)), [Some(300), Some(200)]);
    assert_eq!(vm.lines("profiler"), ["profiler off"]);
    vm.emit(Event::ModuleUnloaded { module: 0 });
    vm.calls("interpreted", 25);
    assert_eq!(vm.lines("profiler"), ["profiler off", "profiler on"]);
}

#[test]
fn with_nothing_running_the_sampler_slows_and_then_sleeps_until_it_is_woken() {
    let mut vm = vm("");
    vm.call("f");
    vm.rest(Duration::from_secs(5));
    let fast = vm.ticks;
    vm.rest(Duration::from_secs(3600));
    assert!((2500..2510).contains(&fast) && (5..=7).contains(&(vm.ticks - fast)), "{fast} {}", vm.ticks);
    assert_eq!((vm.next_tick, vm.policy.phase()), (None, Phase::Idle));

    vm.wake_sampler();
    vm.rest(Duration::from_secs(1));
    assert!(vm.ticks > fast + 500);
}

#[test]
fn it_slows_but_stays_awake_for_a_script_that_gives_no_samples() {
    let mut vm = Vm::new("sampler", [Routine::new("blocked", [Work(100_000_000)])]);
    vm.call("blocked");
    assert!((2590..2600).contains(&vm.ticks) && vm.next_tick.is_some(), "{}", vm.ticks);

    let mut vm = Vm::new("sampler,exclude", [Routine::new("busy", [Repeat(0, 5000, vec![Work(2000)])])]);
    vm.call("busy");
    assert_eq!(vm.ticks, 5000);
}
