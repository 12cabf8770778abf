//! Counter names, which a guest can choose, through the registry and into every report.

#![no_main]

use stoker_counters::{Counters, Fidelity, Format, Location, Options, Request, check_name, escape};
use stoker_fuzz::assert_printable;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let everything = || "*".parse().ok();
    let breakdowns = ["offset=*", "function=*", "body=*"].map(|text| text.parse().unwrap()).into();
    let counters =
        Counters::new(Options { counters: everything(), histograms: everything(), breakdowns, ..Options::default() });
    let function = input.rsplit(',').next().unwrap();
    let location = Location { function, offset: 3, body: function, tier: "baseline" };
    for (name, delta) in input.split(',').zip([1, -7, i64::MAX, i64::MIN, 0, 100]) {
        check_name(&format!("({})", escape(name))).unwrap();
        let request = Request { delta, ..Request::new(name, Fidelity::MODERATE) };
        assert_eq!(counters.add_derived(&request, Some(&location), 2).is_ok(), check_name(name).is_ok());
    }
    let report = counters.report();
    assert_printable(&report.display(Format::Text).to_string());
    assert_printable(&report.display(Format::OpenMetrics).to_string());
    serde_json::from_str::<serde_json::Value>(&report.display(Format::Json).to_string()).unwrap();
});
