//! The programs in `examples/` do what their comments say.

use std::fs;

use serde_json::Value;

use crate::consumers::installed;
use crate::support::{Folder, in_every_tier};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

#[test]
fn primes() {
    let folder = Folder::with_app(fs::read(format!("{EXAMPLES}/primes.wat")).unwrap());
    let answer = "primes below 3000000, by sieving:  216816\nprimes below 3000000, by dividing: 216816\n";
    folder.stoker("run app.wat").status(0).prints(answer);
    let mut summaries = Vec::new();
    in_every_tier(|tier| {
        let ran = folder.stoker(&format!("profile --tier {tier} app.wat")).status(0).prints(answer);
        summaries.push(ran.says(&["1,499,999", "is_odd_prime", "216,816", "cross_out_multiples"]).stderr);
    });
    assert!(summaries.iter().all(|summary| *summary == summaries[0]));
}

#[test]
fn counters_in_c() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::new();
    let source = format!("{EXAMPLES}/counters.c");
    folder.tool_with(&["clang", "--target=wasm32-wasi", "-O2", &source, "-o", "app.wasm"]).status(0);

    let answer = "the longest chain below 100000 starts at 77031 and takes 350 steps\n";
    assert_eq!(folder.stoker("run app.wasm").status(0).prints(answer).stderr, "");
    in_every_tier(|tier| {
        let flags = "--counters guest/* --counter-histograms *#* --counters-out out.json";
        folder.stoker(&format!("run --tier {tier} {flags} app.wasm")).status(0).prints(answer);
        let counters: Value = serde_json::from_slice(&folder.read("out.json")).unwrap();
        let count = |name: &str| counters["dynamic"][format!("guest/{name}")].as_u64().unwrap();
        assert_eq!(
            ["chain", "chain:#steps", "cache/hit", "chain:#steps=1"].map(count),
            [99_999, 10_753_712, 99_997, 1]
        );
        assert_eq!(count("cache"), count("cache/hit") + count("cache/miss"));
    });
}

/// Each traps if its result is wrong.
#[test]
fn the_heap_benchmarks_run_from_cached_code() {
    for (name, size) in [("trees", 12), ("live", 300), ("shapes", 20), ("throws", 500)] {
        let folder = Folder::with_app(fs::read(format!("{EXAMPLES}/heap/{name}.wat")).unwrap());
        let run =
            || folder.stoker(&format!("run --tier opt --verbose cache,compile --invoke run app.wat {size}")).status(0);
        let ((_, compiled), warm) = (run().hits_and_compilations(), run().hits_and_compilations());
        assert!(compiled > 0 && warm == (compiled, 0), "{name}: {compiled}, then {warm:?}");
    }
}
