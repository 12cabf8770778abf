//! Which sites get code: patterns, fidelity, the gate, the limit, and loading from a cache.

use std::fmt;

use stoker_counters::Kind::{Dynamic, Static};
use stoker_counters::{Action, Counters, Fidelity, Location, Options, Relocation, Request, Site, Step};

use crate::vm::{HERE, Vm, all, pattern, request, site};

#[test]
fn by_default_nothing_is_on_and_names_are_not_even_formatted() {
    let Options {
        counters, static_counters, min_fidelity, histograms, buckets, breakdowns, warmup, site_limit, ..
    } = Options::default();
    assert_eq!([counters, static_counters, histograms], [None, None, None]);
    assert_eq!((min_fidelity, buckets, breakdowns, warmup, site_limit), (None, 2, vec![], None, None));

    let counters = Counters::default();
    assert!(!counters.is_on() && !counters.may_select(Dynamic, "", Fidelity::FREE));
    assert!(counters.site(&site(&[request("a", 1)])).unwrap().is_none());
    counters.add(Dynamic, fmt::from_fn(|_| panic!("formatted")), Fidelity::FREE, 1).unwrap();
    assert_eq!((counters.report().to_string(), counters.warnings()), (String::new(), vec![]));
}

#[test]
fn one_request_serves_both_registries_each_under_its_own_pattern() {
    let mut vm = Vm::new(Options { counters: pattern("A,b"), static_counters: pattern("b,C"), ..all() });
    let requests = ["a", "b", "c", "d"].map(|name| Request { static_delta: 5, ..request(name, 2) });
    let code = vm.compile(&site(&requests)).unwrap();
    vm.run(&code, 10);
    assert!(vm.compile(&site(&requests[2..])).is_none());
    vm.assert_counts(Static, &[("b", 5), ("c", 10)]);
    vm.assert_counts(Dynamic, &[("a", 20), ("b", 20)]);
}

#[test]
fn fidelity_parses_by_name_or_number() {
    let table =
        [("free", 30), ("cheap", 20), ("moderate", 10), ("expensive", 0), ("exorbitant", -10), ("punitive", -20)];
    for (name, decibels) in table {
        for text in [name.to_owned(), name.to_uppercase(), decibels.to_string()] {
            assert_eq!(text.parse(), Ok(Fidelity(decibels)));
        }
        assert_eq!(Fidelity(decibels).to_string(), name);
    }
    assert_eq!(Fidelity::default().to_string(), "expensive");
    assert_eq!(Fidelity(-7).to_string(), "-7");
    assert!(["", "1.5", "99999999999"].iter().all(|text| text.parse::<Fidelity>().is_err()));
}

#[test]
fn a_counter_keeps_its_lowest_fidelity_and_is_on_while_that_suffices() {
    let mut vm = Vm::new(Options { min_fidelity: Some(Fidelity::CHEAP), ..all() });
    let asked = [Fidelity::FREE, Fidelity::CHEAP, Fidelity::FREE, Fidelity(19), Fidelity::FREE];
    let answers = asked.map(|fidelity| {
        let is_on = vm.compile(&site(&[Request::new("a", fidelity)])).is_some();
        (is_on, vm.counters.fidelity(Dynamic, "a").unwrap().0)
    });
    assert_eq!(answers, [(true, 30), (true, 20), (true, 20), (false, 19), (false, 19)]);
    assert!(
        vm.counters.may_select(Dynamic, "b", Fidelity::CHEAP) && !vm.counters.may_select(Dynamic, "b", Fidelity(19))
    );
}

#[test]
fn a_closed_gate_stops_new_code_only() {
    let mut vm = Vm::new(Options { static_counters: pattern("*"), ..all() });
    let requests = [request("a", 1)];
    let old = vm.compile(&site(&requests)).unwrap();
    vm.counters.set_gate_open(false);
    assert!(!vm.counters.is_gate_open() && vm.compile(&site(&requests)).is_none());
    vm.run(&old, 7);
    vm.counters.set_gate_open(true);
    assert!(vm.compile(&site(&requests)).is_some());
    assert_eq!((vm.counters.total(Static, "a"), vm.total("a")), (Some(3), Some(7)));
}

#[test]
fn the_limit_counts_only_sites_that_need_code() {
    let mut vm = Vm::new(Options { counters: pattern("on"), site_limit: Some(2), ..all() });
    let ordinals = [("on", 1), ("off", 1), ("on", 0), ("on", 1), ("on", 1)]
        .map(|(name, delta)| vm.compile(&site(&[request(name, delta)]))?.aggregation.ordinal());
    assert_eq!(ordinals, [Some(1), None, None, Some(2), None]);
}

#[test]
fn a_site_describes_itself_for_the_log() {
    let requests = [request("a", 1), request("b\n", 1)];
    assert_eq!(site(&requests).to_string(), r"a, b\u{a} at f+12 inlined in main (opt)");
    assert_eq!(Location { function: "main", ..HERE }.to_string(), "main+12 (opt)");
}

#[test]
fn an_uninstrumented_function_gets_no_counters_wherever_it_is_inlined() {
    let mut vm = Vm::new(Options { uninstrumented: pattern("f"), static_counters: pattern("*"), ..all() });
    let requests = [request("a", 1)];
    assert!(vm.compile(&site(&requests)).is_none());
    vm.counters.add_derived(&requests[0], Some(&HERE), 1).unwrap();
    assert_eq!((vm.counters.total(Static, "a"), vm.total("a")), (None, None));
    assert!(vm.compile(&Site { location: Location { function: "F", body: "f", ..HERE }, ..site(&requests) }).is_some());
}

#[test]
fn each_pattern_that_matched_nothing_gets_a_warning() {
    let mut vm = Vm::new(Options {
        static_counters: pattern("b"),
        histograms: pattern("c"),
        breakdowns: ["function=a", "function=*", "body=d"].map(|text| text.parse().unwrap()).into(),
        min_fidelity: Some(Fidelity::EXPENSIVE),
        ..all()
    });
    assert!(vm.compile(&site(&[Request::new("b", Fidelity::PUNITIVE)])).is_none());
    assert_eq!(vm.counters.warnings().len(), 6);
    vm.count("a", 0);
    let expected = [
        "the static counter pattern `b` matched no counter of fidelity expensive or better",
        "the histogram pattern `c` matched no counter that is on",
        "the breakdown pattern `d` matched no counter that is on",
    ];
    assert_eq!(vm.counters.warnings(), expected);
}

#[test]
fn a_stored_relocation_counts_as_the_site_did_despite_the_gate_and_the_limit() {
    let options = Options {
        static_counters: pattern("*"),
        breakdowns: vec!["offset=*".parse().unwrap(), "body=*".parse().unwrap()],
        ..all()
    };
    let requests = [Request { name: "copy:#bytes", fidelity: Fidelity::CHEAP, delta: 8, static_delta: 3 }];
    let site = Site { step: Step::RunTime, ..site(&requests) };
    let mut first = Vm::new(options.clone());
    let code = first.compile(&site).unwrap();
    first.run_with(&code, 5);

    let stored = serde_json::to_string(&Relocation::from(&site)).unwrap();
    let mut second = Vm::new(Options { site_limit: Some(0), ..options });
    second.counters.set_gate_open(false);
    let aggregation = second.counters.load(&serde_json::from_str(&stored).unwrap()).unwrap().unwrap();
    assert_eq!((aggregation.action(), aggregation.ordinal()), (Action::AddValue, None));
    let code = second.install(aggregation);
    second.run_with(&code, 5);

    assert_eq!((second.counters.total(Static, "copy:#bytes"), second.total("copy:#bytes")), (Some(3), Some(40)));
    assert_eq!(second.counters.fidelity(Dynamic, "copy:#bytes"), Some(Fidelity::CHEAP));
    assert_eq!(second.counters.report().to_string(), first.counters.report().to_string());

    let damaged = serde_json::from_str(&stored.replace("copy:", "copy::")).unwrap();
    assert!(second.counters.load(&damaged).is_err());
}
