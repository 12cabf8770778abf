//! Buckets, through sites.

use stoker_counters::Kind::{Dynamic, Static};
use stoker_counters::{Action, Fidelity, Options, Request, Site, Step};

use crate::vm::{Vm, all, pattern, request, site};

fn vm_with_histograms(of: &str) -> Vm {
    Vm::new(Options { histograms: pattern(of), ..all() })
}

#[test]
fn constant_deltas_fill_buckets_that_add_to_no_parent() {
    let mut vm = vm_with_histograms("a/n");
    let code =
        vm.compile(&site(&[request("a/n", 9), request("a/n", 10), request("a/n", 0), request("a/m", 1)])).unwrap();
    vm.run(&code, 2);
    vm.assert_counts(Dynamic, &[("a", 40), ("a/m", 2), ("a/n", 38), ("a/n=0", 2), ("a/n=8..11", 4)]);
}

#[test]
fn run_time_deltas_are_bucketed_over_all_of_i64() {
    let mut vm = vm_with_histograms("n");
    let code = vm.compile(&Site { step: Step::RunTime, ..site(&[request("n", 1)]) }).unwrap();
    assert_eq!(code.aggregation.action(), Action::Record);
    for value in [i64::MAX, 100, -100, 0, 127, i64::MIN] {
        vm.run_with(&code, value);
    }
    let expected = [
        ("n", 126),
        ("n=-9223372036854775808", 1),
        ("n=-127..-96", 1),
        ("n=0", 1),
        ("n=96..127", 2),
        ("n=6917529027641081856..9223372036854775807", 1),
    ];
    vm.assert_counts(Dynamic, &expected);
}

#[test]
fn static_direct_and_derived_counts_have_buckets_too() {
    let mut vm = Vm::new(Options { static_counters: pattern("*"), histograms: pattern("*"), buckets: 1, ..all() });
    vm.compile(&site(&[Request { static_delta: 20, ..request("n", 1) }]));
    vm.counters.add(Static, "n", Fidelity::FREE, 30).unwrap();
    vm.counters.add_derived(&request("n", 6), None, 10).unwrap();
    vm.counters.add_derived(&request("n", 99), None, 0).unwrap();
    vm.assert_counts(Static, &[("n", 50), ("n=16..31", 2)]);
    vm.assert_counts(Dynamic, &[("n", 60), ("n=4..7", 10)]);
}

#[test]
fn a_bucket_gives_way_to_a_counter_of_its_name() {
    let mut vm = vm_with_histograms("n");
    vm.count("n", 2);
    vm.count("n=1", 5);
    vm.assert_counts(Dynamic, &[("n", 2), ("n=1:", 2), ("n=1", 5)]);
}
