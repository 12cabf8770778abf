//! The rules for the initial count, in the order in which they apply.

use std::time::Duration;

use stoker_policy::{CacheFacts, Facts};

use crate::vm::{Routine, Step, Tier, Vm};

const COLD: CacheFacts =
    CacheFacts { warm: false, has_room: true, code: false, profile: false, rejected: false, hot_at_startup: false };
const WARM: CacheFacts = CacheFacts { warm: true, ..COLD };
const CACHED: CacheFacts = CacheFacts { code: true, ..WARM };
const HINTED: CacheFacts = CacheFacts { hot_at_startup: true, ..WARM };

fn with_cache(cache: CacheFacts, routine: Routine) -> Routine {
    Routine { cache: Some(cache), ..routine }
}

/// Calls a routine for the first time, and returns the count and the rule that the log gives it.
fn first_call(vm: &mut Vm, name: &str) -> String {
    vm.call(name);
    let words: Vec<&str> = vm.lines("initialised").last().unwrap().split(' ').collect();
    format!("{} {}", words[1].strip_prefix("count=").unwrap(), words[3].strip_prefix("rule=").unwrap())
}

fn count(options: &str, routine: Routine) -> String {
    let name = routine.name;
    first_call(&mut Vm::new(options, [routine]), name)
}

/// The counts of a routine with no loop and of one with, of which a cache knows the same.
fn counts(options: &str, cache: Option<CacheFacts>) -> [String; 2] {
    [Routine::plain("f"), Routine::loopy("f")].map(|routine| count(options, Routine { cache, ..routine }))
}

#[test]
fn the_log_gives_all_that_the_count_depends_on() {
    let mut vm = Vm::new("", [with_cache(CacheFacts { profile: true, ..WARM }, Routine::loopy("f"))]);
    vm.call("f");
    let expected = "initialised count=300 loop-count=3000 rule=base loopy=yes cached-code=no cached-profile=yes f";
    assert_eq!(vm.lines("initialised"), [expected]);
}

#[test]
fn nothing_is_compiled_until_the_delay_is_over() {
    let mut vm = Vm::new("delay=2,count=5", [Routine::plain("f")]);
    assert_eq!(first_call(&mut vm, "f"), "200 deferred");
    vm.calls("f", 399);
    assert_eq!(vm.lines("declined"), ["declined by=delay f"; 2]);
    vm.rest(Duration::from_secs(2));
    assert_eq!(vm.calls_until_compiled("f"), Some(205));
    assert!(vm.lines("initialised")[1].contains("rule=user"));
}

#[test]
fn the_users_count_is_exact_whatever_else_is_on() {
    let others = "spread,early,weigh-size,typical-size=7,profiler,cost-benefit,cold-run,small-size=999";
    assert_eq!(counts(&format!("{others},count=7"), Some(CACHED)), ["7 user", "7 user"]);
    assert_eq!(counts("count=7,bcount=3", None), ["7 user", "3 user"]);
    assert_eq!(counts("bcount=3", None), ["200 base", "3 user"]);
    for calls in [1, 2, 500] {
        let mut vm = Vm::new(&format!("{others},count={calls}"), [Routine::plain("f")]);
        assert_eq!(vm.calls_until_compiled("f"), Some(calls));
    }
}

#[test]
fn a_count_of_zero_compiles_before_the_first_call() {
    let mut vm = Vm::new("count=0", [Routine::plain("f")]);
    vm.call("f");
    assert_eq!((vm.routine("f").tier.get(), vm.lines("installed").len()), (Tier::Compiled, 1));
    assert!(vm.policy.skips_unoptimized(&*vm.routine("f"), Facts::default(), vm.now));
    let vm = Vm::new("bcount=0", [Routine::plain("f")]);
    assert!(!vm.policy.skips_unoptimized(&*vm.routine("f"), Facts::default(), vm.now));
}

#[test]
fn an_excluded_routine_is_never_compiled() {
    let mut vm = Vm::new("count=0,exclude", [with_cache(CACHED, Routine::plain("f"))]);
    assert_eq!(vm.calls_until_compiled("f"), None);
    assert!(vm.lines("initialised")[0].contains("rule=excluded") && vm.lines("count expired").is_empty());
}

#[test]
fn a_modules_hint_compiles_at_once() {
    let hinted = || Routine { hinted_hot: true, ..with_cache(CACHED, Routine::plain("f")) };
    assert_eq!(["", "no-hints", "count=9"].map(|it| count(it, hinted())), ["0 hinted", "1 cached", "9 user"]);
}

#[test]
fn an_occupied_code_space_raises_the_count() {
    let run = |options| {
        let filler = Routine { size: 7400, ..Routine::plain("filler") };
        let routines = [filler, Routine::plain("a"), with_cache(CACHED, Routine::plain("b")), Routine::loopy("c")];
        let mut vm = Vm::new(&format!("code-limit=10000,high-count=900,high-bcount=800,{options}"), routines);
        ["filler", "a", "b", "c"].map(|name| first_call(&mut vm, name))
    };
    assert_eq!(run(""), ["200 base", "200 base", "900 occupied", "800 occupied"]);
    assert_eq!(run("no-occupancy"), ["200 base", "200 base", "1 cached", "300 base"]);
}

#[test]
fn cached_code_is_loaded_after_its_own_count() {
    let mut vm = Vm::new("scount=20", [with_cache(CACHED, Routine::plain("f"))]);
    assert_eq!(vm.calls_until_compiled("f"), Some(20));
    assert_eq!((vm.names("cache hit"), vm.names("queued")), (vec!["f"], vec![]));
    for options in ["no-cached", "limit=9"] {
        assert_eq!(count(options, with_cache(CACHED, Routine::plain("f"))), "200 base");
    }
}

#[test]
fn code_that_was_rejected_waits_longer_and_is_compiled_if_it_fails_again() {
    let rejected = || with_cache(CacheFacts { rejected: true, ..CACHED }, Routine::plain("f"));
    assert_eq!(count("rejected-count=999", rejected()), "200 cached");
    let mut vm = Vm::new("rejected-count=50", [rejected()]);
    assert_eq!(vm.calls_until_compiled("f"), Some(50 + 50 + 200));
    assert!(vm.lines("initialised")[0].contains("cached-code=rejected"));
    assert_eq!((vm.names("cache miss"), vm.names("compiled")), (vec!["f"], vec!["f"]));
}

#[test]
fn a_routine_whose_cached_code_is_of_no_use_is_profiled_afresh() {
    let cache = CacheFacts { rejected: true, profile: true, ..CACHED };
    let mut vm = Vm::new("profiler", [with_cache(cache, Routine::plain("f"))]);
    assert!(vm.calls_until_compiled("f").is_some());
    assert_eq!((vm.names("cache miss"), vm.names("profiling")), (vec!["f"], vec!["f"]));
}

#[test]
fn a_startup_hint_applies_only_during_startup() {
    assert_eq!(count("cold-run", with_cache(HINTED, Routine::plain("f"))), "10 startup-hint");
    assert_eq!(count("no-startup-hints", with_cache(HINTED, Routine::plain("f"))), "200 base");
    let routines = [with_cache(HINTED, Routine::plain("f")), with_cache(WARM, Routine::plain("g"))];
    let mut vm =
        Vm::new("sampler,unhinted-factor=3", routines.into_iter().chain([Routine::new("wait", [Step::Work(99_000)])]));
    vm.call("wait");
    assert_eq!(["f", "g"].map(|name| first_call(&mut vm, name)), ["200 base", "200 base"]);
}

#[test]
fn a_hint_shortens_the_wait_for_a_profile_but_not_the_profile() {
    let mut vm = Vm::new("profiler", [with_cache(HINTED, Routine::plain("f"))]);
    assert_eq!(vm.calls_until_compiled("f"), Some(10 + 100));
}

#[test]
fn a_cache_that_is_new_to_the_module_lowers_the_count_if_it_has_room() {
    let options = "cold-run,cold-count=45,cold-bcount=12,library={*},library-count=5";
    assert_eq!(counts(options, Some(COLD)), ["45 cold-run", "12 cold-run"]);
    for cache in [None, Some(WARM), Some(CacheFacts { has_room: false, ..COLD })] {
        assert_eq!(counts(options, cache), ["5 library", "5 library"]);
    }
    assert_eq!(counts("no-cold-run", Some(COLD)), ["200 base", "300 base"]);
}

#[test]
fn library_code_has_its_own_counts_if_they_are_set() {
    assert_eq!(counts("library={f|g},library-count=70,library-bcount=30", None), ["70 library", "30 library"]);
    assert_eq!(counts("library={f},library-bcount=30", None), ["200 base", "30 library"]);
    assert_eq!(counts("library={g},library-count=70", None), ["200 base", "300 base"]);
}

#[test]
fn the_base_count_grows_with_size() {
    let sized = |options, size| count(options, Routine { size, ..Routine::plain("f") });
    assert_eq!([20, 100, 900].map(|size| sized("weigh-size", size)), ["120 base", "200 base", "1000 base"]);
    assert_eq!(sized("no-weigh-size", 900), "200 base");
}

#[test]
fn the_base_count_is_raised_for_what_is_small_or_has_no_hint() {
    assert_eq!(counts("small-size=100", None), ["1600 base+small", "300 base"]);
    assert_eq!(counts("small-size=99", None), ["200 base", "300 base"]);
    assert_eq!(counts("unhinted-factor=3", Some(WARM)), ["600 base+unhinted", "900 base+unhinted"]);
    assert_eq!(counts("unhinted-factor=3", Some(COLD)), ["200 base", "300 base"]);
}

#[test]
fn spreading_adds_a_hash_of_the_name() {
    // 5381 * 33 + 'f' = 177675
    assert_eq!(counts("spread,spread-cap=10000,spread-bcap=2500", None), ["7875 base+spread", "475 base+spread"]);
    assert_eq!(counts("spread,spread-cap=100,library={f},library-count=1", None)[0], "76 library+spread");
    assert_eq!(counts("spread,spread-cap=0", None)[0], "200 base+spread");
    // This hash passes 2^32, and is 1722392489.
    assert_eq!(count("spread,spread-cap=1000", Routine::plain("abcdefgh")), "689 base+spread");
}

#[test]
fn an_idle_processor_lowers_counts_above_twenty() {
    let run = |options: &str, spare, is_busy| {
        let mut vm = Vm::new(&format!("early-scale=50,{{hot}}(count=1),{options}"), ["hot", "f"].map(Routine::plain));
        vm.policy.set_spare_processors(spare);
        vm.compiler_is_busy = is_busy;
        vm.call("hot");
        first_call(&mut vm, "f")
    };
    assert_eq!(run("early", 1, false), "100 base+early");
    assert_eq!([run("no-early", 1, false), run("early", 0, false), run("early", 1, true)], ["200 base"; 3]);
    assert_eq!(run("early,base-count=20", 1, false), "20 base");
    assert_eq!(run("early,spread,spread-cap=100", 1, false), "275 base+spread");
}

#[test]
fn arithmetic_saturates() {
    let options = "base-count=0xffffffff,weigh-size,small-size=0xffffffff,spread,loop-factor=0xffffffff,\
        code-limit=16000000000G,high-occupancy=0xffffffff";
    assert_eq!(count(options, Routine { size: u32::MAX, ..Routine::plain("f") }), "4294967295 base+small+spread");
}
