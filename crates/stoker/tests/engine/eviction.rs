//! `code-limit`: code is freed and made again, under running frames and other threads, and nothing else changes.

use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use stoker::policy::{Event, Topic};
use stoker::{Config, Engine, Linker, Module, Store, Tier, Trap};

use crate::support::{Guest, counting, frame_names, in_every_tier, total};

const FUNCTIONS: u32 = 40;
/// About a quarter of what they all need.
const LIMIT: usize = 4096;

/// `main` passes a number through every function for some rounds, by each kind of call in turn.
fn program() -> String {
    let step =
        |number: u32| format!("(local.set 0 (i32.add (i32.rotl (local.get 0) (i32.const 5)) (i32.const {number})))");
    let function =
        |number| format!("(func $f{number} (type $t) {} (call $peek) (local.get 0))", step(number).repeat(30));
    let (functions, names): (String, String) = (0..FUNCTIONS).map(|it| (function(it), format!("$f{it} "))).unzip();
    format!(
        r#"(type $t (func (param i32) (result i32))) (import "host" "peek" (func $peek))
        (table funcref (elem {names})) {functions}
        (func $tail (param i32 i32) (result i32) (return_call_indirect (type $t) (local.get 0) (local.get 1)))
        (func $main (export "main") (param $rounds i32) (result i32) (local $x i32) (local $i i32)
            (loop
                (local.set $i (i32.const 0))
                (loop
                    (local.set $x (call $tail (call $f0 (local.get $x)) (local.get $i)))
                    (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const {FUNCTIONS}))))
                (br_if 0 (local.tee $rounds (i32.sub (local.get $rounds) (i32.const 1)))))
            (local.get $x))
        (func $waits (export "waits") (drop (call $main (i32.const 3))) unreachable)"#
    )
}

fn expected(rounds: usize) -> i32 {
    let apply = |x: u32, number: u32| (0..30).fold(x, |x, _| x.rotate_left(5).wrapping_add(number));
    (0..FUNCTIONS).cycle().take(rounds * FUNCTIONS as usize).fold(0, |x, number| apply(apply(x, 0), number)) as i32
}

fn limited(config: &mut Config) -> Engine {
    Engine::new(config.jit(&format!("code-limit={LIMIT}")).unwrap().counters(counting("code/*,compile/*")))
}

/// With `$peek`, which checks the size of the code against `most`.
fn instantiate(engine: &Engine, module: &Module, most: usize) -> Guest {
    let (watched, mut linker, mut store) = (engine.clone(), Linker::new(), Store::new(engine, ()));
    linker.func_wrap("host", "peek", move || assert!(watched.code_size() <= most, "{}", watched.code_size()));
    Guest { instance: linker.instantiate(&mut store, module).unwrap(), store }
}

/// What is beyond the limit: a module's stubs, alignment, and the evicted code of the frames that are waiting.
const OVERHEAD: usize = 3584;

#[test]
fn code_that_is_compiled_again_offers_its_counter_sites_only_once() {
    let static_counters = "call/indirect".parse().ok();
    let options = stoker::counters::Options { static_counters, ..counting("call/indirect,code/*") };
    let engine = Engine::new(Config::new().tier(Tier::Baseline).jit("code-limit=1K").unwrap().counters(options));
    let mut guest = instantiate(&engine, &Module::new(&engine, program()).unwrap(), usize::MAX);
    assert_eq!(guest.call::<_, i32>("main", 3).unwrap(), expected(3));
    assert!(guest.total("code/evicted") > i128::from(FUNCTIONS));
    assert_eq!(guest.total("call/indirect"), 3 * i128::from(FUNCTIONS));
    assert_eq!(engine.counters().total(stoker::counters::Kind::Static, "call/indirect"), Some(1));
}

#[test]
fn and_the_optimisers_own_sites_take_no_more_slots() {
    let square = "(if (local.get 0) (then (global.set 0 (i32.mul (global.get 0) (global.get 0)))))";
    // So small a module has slots for about 650 compilations of `$squares`.
    let source = format!(
        r#"(global (mut i32) (i32.const 3)) (func $squares (param i32) {}) (func $other)
        (func (export "main") (param i32)
            (loop
                (call $squares (local.get 0)) (call $other)
                (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))"#,
        square.repeat(8)
    );
    let mut config = Config::new();
    config.tier(Tier::Opt).jit("no-inline,code-limit=1").unwrap().counters(counting("ir/*,code/*"));
    let mut guest = Guest::new(&config, source);
    guest.run("main", 1000);
    assert_eq!((guest.total("code/evicted"), guest.total("ir/imul")), (2000, 8000));
}

#[test]
fn the_limit_holds_and_results_and_counts_are_the_same() {
    let unlimited = Engine::new(Config::new().tier(Tier::Baseline).profile(true));
    let mut reference = instantiate(&unlimited, &Module::new(&unlimited, program()).unwrap(), usize::MAX);
    reference.call::<_, i32>("main", 4).unwrap();
    assert!(unlimited.code_size() > LIMIT + OVERHEAD, "{}", unlimited.code_size());

    in_every_tier(|_, config| {
        let engine = limited(config.profile(true));
        let mut guest = instantiate(&engine, &Module::new(&engine, program()).unwrap(), LIMIT + OVERHEAD);
        assert_eq!(guest.call::<_, i32>("main", 4).unwrap(), expected(4));
        assert!(guest.total("code/evicted") > FUNCTIONS.into());
        assert_eq!(guest.profile().functions, reference.profile().functions);
    });
}

#[test]
fn a_frame_whose_code_was_evicted_goes_on_and_can_trap() {
    in_every_tier(|_, config| {
        let engine = Engine::new(config.jit("code-limit=1").unwrap().counters(counting("code/*")));
        let mut guest = instantiate(&engine, &Module::new(&engine, program()).unwrap(), LIMIT + OVERHEAD);
        let error = guest.fail("waits", ());
        assert_eq!((error.trap(), frame_names(&error)), (Some(Trap::Unreachable), vec!["waits".into()]));
        assert!(guest.total("code/evicted") > (3 * FUNCTIONS).into());
    });
}

#[test]
fn the_code_of_modules_that_are_not_running_is_freed() {
    let engine = limited(Config::new().tier(Tier::Stress));
    let mut guests = Vec::new();
    for _ in 0..4 {
        let mut guest = instantiate(&engine, &Module::new(&engine, program()).unwrap(), usize::MAX);
        guest.call::<_, i32>("main", 1).unwrap();
        guests.push(guest);
    }
    assert!(engine.code_size() <= LIMIT + 2 * OVERHEAD, "{}", engine.code_size());
    assert_eq!(guests[0].call::<_, i32>("main", 2).unwrap(), expected(2));
}

#[test]
fn so_is_that_of_another_module_in_the_same_store() {
    let engine = limited(&mut Config::new());
    let mut guest = instantiate(&engine, &Module::new(&engine, program()).unwrap(), usize::MAX);
    let mut linker = Linker::new();
    linker.func_wrap("host", "peek", || {});
    for _ in 0..3 {
        guest.instance = linker.instantiate(&mut guest.store, &Module::new(&engine, program()).unwrap()).unwrap();
        assert_eq!(guest.call::<_, i32>("main", 1).unwrap(), expected(1));
    }
    assert!(engine.code_size() <= LIMIT + 2 * OVERHEAD, "{}", engine.code_size());
}

#[test]
fn a_guest_that_only_passes_yieldpoints_does_not_hold_back_what_others_evict() {
    let engine = limited(Config::new().tier(Tier::Baseline).interruptible(true));
    let module = Module::new(&engine, program() + r#"(func (export "spin") (loop (br 0)))"#).unwrap();
    let [mut spinner, mut worker] = [(); 2].map(|()| instantiate(&engine, &module, usize::MAX));
    let handle = spinner.store.interrupt_handle().unwrap();
    let size = thread::scope(|scope| {
        scope.spawn(move || spinner.fail("spin", ()));
        assert!(handle.harvest(Duration::from_secs(600)));
        let result = worker.call::<_, i32>("main", 2);
        // A yieldpoint that the first request finds may have begun before the last eviction.
        let size = [(); 2].map(|()| handle.harvest(Duration::from_secs(600)).then(|| engine.code_size()))[1];
        handle.interrupt();
        result.ok().and(size)
    });
    assert!(size.unwrap() <= LIMIT + OVERHEAD, "{size:?}");
}

/// How many KiB of the mapping that holds an address are in memory.
fn resident(address: usize) -> usize {
    let holds = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some((usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?).contains(&address))
    };
    let maps = fs::read_to_string("/proc/self/smaps").unwrap();
    let size = maps.lines().skip_while(|line| holds(line) != Some(true)).find_map(|line| line.strip_prefix("Rss:"));
    size.unwrap().trim_matches([' ', 'k', 'B']).parse().unwrap()
}

fn page_kib() -> usize {
    // SAFETY: the call takes no pointer.
    (unsafe { libc::sysconf(libc::_SC_PAGESIZE) }) as usize / 1024
}

#[test]
fn and_their_pages_go_back_to_the_system() {
    let (mut config, (installed, addresses)) = (Config::new(), mpsc::channel());
    config.subscribe(Topic::Code, move |notice| {
        if let Event::Installed { code, .. } = notice.event() {
            installed.send(code.clone()).unwrap();
        }
    });
    let engine = limited(&mut config);
    let page = page_kib();
    let stores = "(i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))".repeat(5000 * page / 4);
    let mut large = Guest::of(&engine, &Linker::new(), format!(r#"(memory 1) (func (export "f") {stores})"#));
    large.run("f", ());
    let code = addresses.recv().unwrap();
    assert!(resident(code.start) > 5 * page);

    Guest::of(&engine, &Linker::new(), r#"(func (export "f"))"#).run("f", ());
    assert!(resident(code.start) <= 2 * page, "{}", resident(code.start));
    large.run("f", ());
}

#[test]
fn threads_evict_each_others_code() {
    in_every_tier(|tier, config| {
        let engine = limited(config.jit("base-count=20,base-bcount=20,no-cost-benefit,no-occupancy").unwrap());
        let (module, rounds) = (Module::new(&engine, program()).unwrap(), if tier == Tier::Opt { 2 } else { 8 });
        let work = || {
            let result = instantiate(&engine, &module, usize::MAX).call::<_, i32>("main", rounds as i32);
            assert_eq!(result.unwrap(), expected(rounds));
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
        assert!(total(&engine, "code/evicted") > FUNCTIONS.into());
    });
}
