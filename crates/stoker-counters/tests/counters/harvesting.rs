//! From slots to totals: aggregation, threads, reset, warm-up and decay.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use stoker_counters::Kind::{Dynamic, Static};
use stoker_counters::{Options, Site, Step};

use crate::vm::{Vm, all, new_slots, pattern, request, site};

#[test]
fn one_slot_feeds_each_counter_hits_times_weight_once() {
    let mut vm = Vm::new(all());
    let code = vm.compile(&site(&[request("a/x", 3), request("a/y", -1), request("a/x", 4)])).unwrap();
    vm.run(&code, 10);
    vm.counters.harvest();
    vm.counters.harvest();
    vm.assert_counts(Dynamic, &[("a", 60), ("a/x", 70), ("a/y", -10)]);
    vm.run(&code, 1);
    vm.assert_counts(Dynamic, &[("a", 66), ("a/x", 77), ("a/y", -11)]);
}

#[test]
fn a_site_that_adds_nothing_needs_no_code() {
    let mut vm = Vm::new(all());
    assert!(vm.compile(&site(&[])).is_none());
    assert!(vm.compile(&site(&[request("a", 2), request("a", -2)])).is_none());
}

#[test]
fn run_time_values_may_be_negative_and_slots_may_wrap() {
    let mut vm = Vm::new(all());
    let code = vm.compile(&Site { step: Step::RunTime, ..site(&[request("n", 1)]) }).unwrap();
    let mut sum = 0;
    for value in [-5, 2, i64::MAX, i64::MAX, i64::MAX, i64::MIN] {
        vm.run_with(&code, value);
        sum += i128::from(value);
        assert_eq!(vm.total("n"), Some(sum));
    }
}

#[test]
fn totals_are_exact_beyond_64_bits_and_saturate_at_128() {
    let mut vm = Vm::new(all());
    let code =
        vm.compile(&site(&[request("a/x", i64::MAX), request("a/y", i64::MAX), request("a/y", i64::MAX)])).unwrap();
    vm.run(&code, u64::MAX);
    vm.assert_counts(
        Dynamic,
        &[("a", i128::MAX), ("a/x", i128::from(i64::MAX) * i128::from(u64::MAX)), ("a/y", i128::MAX)],
    );
}

#[test]
fn no_count_is_lost_while_instances_come_and_go_under_a_harvester() {
    const THREADS: u64 = 4;
    const INSTANCES: u64 = 20;
    const HITS: u64 = 1000;
    let mut vm = Vm::new(all());
    let slot = vm.compile(&site(&[request("hit", 3)])).unwrap().slot;
    let run_instances = || {
        for _ in 0..INSTANCES {
            let slots = new_slots();
            let _harvester = vm.counters.attach(&vm.map, slots.clone());
            // Like generated code, this is a load and a store, and no atomic addition.
            (0..HITS).for_each(|_| slots[slot].store(slots[slot].load(Relaxed) + 1, Relaxed));
        }
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(run_instances)).collect();
        let mut previous = Some(0);
        while !threads.iter().all(|thread| thread.is_finished()) {
            let total = vm.total("hit");
            assert!(std::mem::replace(&mut previous, total) <= total);
            thread::yield_now();
        }
    });
    assert_eq!(vm.total("hit"), Some((3 * THREADS * INSTANCES * HITS).into()));
}

#[test]
fn dropping_a_harvester_reads_its_slots_a_last_time_and_lets_them_go() {
    let mut vm = Vm::new(all());
    vm.count("a", 1);
    let slots = Arc::new([41]);
    let held = slots.clone();
    drop(vm.counters.attach(&vm.map, move |index: u32| held[index as usize]));
    assert_eq!((Arc::strong_count(&slots), vm.total("a")), (1, Some(42)));
}

#[test]
fn reset_discards_exactly_the_hits_before_it_and_keeps_names() {
    let mut vm = Vm::new(Options { static_counters: pattern("*"), histograms: pattern("b"), ..all() });
    let code = vm.compile(&site(&[request("a", 1), request("b", 3)])).unwrap();
    vm.run(&code, 100);
    vm.counters.harvest();
    vm.run(&code, 20);
    vm.counters.reset();
    vm.run(&code, 4);
    vm.assert_counts(Static, &[("a", 0), ("b", 0)]);
    vm.assert_counts(Dynamic, &[("a", 4), ("b", 12), ("b=3", 4)]);
    assert_eq!(vm.counters.resets(), 1);
}

#[test]
fn the_warm_up_resets_once() {
    let seconds = Duration::from_secs;
    let mut vm = Vm::new(Options { warmup: Some(seconds(5)), ..all() });
    vm.count("a", 100);
    assert_eq!((vm.counters.poll_warmup(seconds(2)), vm.total("a")), (Some(seconds(3)), Some(100)));
    assert_eq!((vm.counters.poll_warmup(seconds(5)), vm.total("a")), (None, Some(0)));
    vm.count("a", 7);
    assert_eq!((vm.counters.poll_warmup(seconds(9)), vm.total("a")), (None, Some(7)));
}

#[test]
fn decay_divides_the_matching_subtrees_with_their_unharvested_hits() {
    let mut vm = Vm::new(Options { histograms: pattern("hot/a"), ..all() });
    for (name, times) in [("hot/a", 100), ("hot/b", 7), ("hot:c", 10), ("other", 100)] {
        vm.count(name, times);
    }
    let hot = pattern("hot").unwrap();
    vm.counters.decay(&hot, 2.5).unwrap();
    for rate in [0.0, 0.5, -2.0, f64::NAN] {
        assert!(vm.counters.decay(&hot, rate).is_err());
    }
    vm.assert_counts(
        Dynamic,
        &[("hot", 42), ("hot/a", 40), ("hot/a=1", 40), ("hot/b", 2), ("hot:c", 4), ("other", 100)],
    );
}
