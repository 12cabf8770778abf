//! Keeping within `code-limit`.

use crate::vm::{Routine, SIZE, Tier, Vm};

/// A VM with room for 20 routines: some that have names of their own, and a long stream of others.
fn vm(options: &str, own: &[&'static str]) -> (Vm, Vec<&'static str>) {
    let stream: Vec<&'static str> = (0..1000).map(|number| &*format!("r{number}").leak()).collect();
    let routines = own.iter().chain(&stream).map(|name| Routine::plain(name));
    (Vm::new(&format!("code-limit={},no-occupancy,{options}", 20 * SIZE), routines), stream)
}

fn evictions(vm: &Vm, name: &str) -> usize {
    vm.names("evicted").iter().filter(|&&evicted| evicted == name).count()
}

#[test]
fn the_limit_holds_and_what_is_in_use_stays() {
    let (mut vm, stream) = vm("base-count=1000000", &["used", "once"]);
    vm.call("once");
    for name in stream {
        vm.call("used");
        vm.call(name);
        assert!(vm.policy.code_bytes() <= u64::from(20 * SIZE));
    }
    assert_eq!((evictions(&vm, "used"), vm.lines("evicted")[0]), (0, "evicted bytes=100 once"));
    vm.call("once");
    assert_eq!(vm.names("initialised").iter().filter(|&&name| name == "once").count(), 2);
}

#[test]
fn an_almost_hot_routine_is_protected_but_not_for_ever() {
    let (mut vm, stream) = vm("base-count=200", &["almost", "half"]);
    vm.calls("almost", 185);
    vm.calls("half", 170);
    stream[..24].iter().for_each(|name| vm.calls(name, 175));
    assert_eq!([evictions(&vm, "almost"), evictions(&vm, "half")], [0, 1]);
    stream[24..].iter().for_each(|name| vm.call(name));
    assert_eq!(evictions(&vm, "almost"), 1);
}

#[test]
fn compiled_code_gives_no_sign_of_use_so_each_return_earns_it_longer() {
    let (mut vm, stream) = vm("count=0", &["used"]);
    for name in stream {
        vm.call("used");
        vm.call(name);
    }
    assert!((1..10).contains(&evictions(&vm, "used")), "{}", evictions(&vm, "used"));
}

#[test]
fn nothing_is_compiled_while_code_is_churning() {
    let (mut vm, stream) = vm("", &["hot"]);
    stream[..30].iter().for_each(|name| vm.call(name));
    for name in &stream[30..] {
        vm.calls("hot", 10);
        vm.call(name);
    }
    assert_eq!((vm.lines("queued").len(), vm.names("declined by=code-limit").len()), (0, 48));
    assert!(vm.calls_until_compiled("hot").is_some());
}

#[test]
fn compiled_code_takes_only_a_share_of_a_space_that_has_been_full() {
    let (mut vm, stream) = vm("", &[]);
    stream[..30].iter().for_each(|name| vm.call(name));
    stream[30..36].iter().for_each(|name| vm.calls(name, 2000));
    assert_eq!(vm.names("compiled"), stream[30..33]);

    // It makes way once it has been taken to be busy for long enough.
    stream[40..].iter().for_each(|name| vm.call(name));
    assert!(vm.routine(stream[30]).tier.get() == Tier::None && vm.calls_until_compiled(stream[35]).is_some());
}

#[test]
fn an_evicted_routine_keeps_its_profile_and_must_earn_its_code_again() {
    let (mut vm, stream) = vm("profiler", &["f"]);
    assert_eq!(vm.calls_until_compiled("f"), Some(300));
    stream.iter().for_each(|name| vm.call(name));
    assert!(evictions(&vm, "f") == 1 && vm.calls_until_compiled("f").is_some());
    assert!(vm.names("profiling") == ["f"] && vm.lines("declined by=retry").len() > 100);
}

#[test]
fn a_request_is_cancelled_if_its_routine_has_to_go() {
    let huge = Routine { size: 1000, ..Routine::plain("huge") };
    let mut vm = Vm::new("code-limit=1000", [Routine::plain("queued"), huge]);
    vm.compiler_is_busy = true;
    vm.calls("queued", 200);
    assert_eq!(vm.policy.waiting().len(), 1);
    vm.call("huge");
    assert_eq!((vm.policy.next_request(), vm.names("evicted")), (None, vec!["queued"]));
}
