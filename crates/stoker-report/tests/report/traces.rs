//! Profiles of time and of allocations, over a module that has no DWARF.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use stoker_module::Module;
use stoker_report::{
    Allocated, Allocations, Amount, Clock, Diff, Frame, Incomparable, Measure, Metric, NotMeasured, Profile, Report,
    Sampled, Source, SourceFiles, Style, Time, TraceBuilder, Traces,
};

use crate::support::{id, json, module, profile_of, sample, text};

fn program() -> Module {
    module("(module (func $main (call $walk)) (func $walk (call $visit) (call $visit)) (func $visit (call $walk)))")
}

/// A function of [`program`], at its call with this number.
fn at(index: u32, call: u32) -> Frame {
    Frame::Code { function: id(0, index), offset: program().body(index).start + 1 + 2 * call }
}

fn traces<V: Measure>(stacks: &[(&[Frame], V)]) -> Traces<V> {
    let mut builder = TraceBuilder::default();
    for &(stack, value) in stacks {
        let node = stack.iter().fold(None, |parent, frame| Some(builder.node(parent, frame.clone())));
        builder.add(node.unwrap(), value);
    }
    builder.finish(false)
}

fn uncounted(module: &Module, time: Option<Time>, allocations: Option<Allocations>) -> Profile {
    let mut profile = profile_of(module, Vec::new());
    profile.is_counted = false;
    profile.set_traces(&[Source { module, path: Path::new("demo.wasm"), preload: None }], time, allocations);
    profile
}

fn time(stacks: &[(&[Frame], u64)]) -> Option<Time> {
    let sampled =
        |&(stack, samples): &(_, u64)| (stack, Sampled { samples, nanoseconds: samples.saturating_mul(1_000_000) });
    let traces = traces(&stacks.iter().map(sampled).collect::<Vec<_>>());
    Some(Time { clock: Clock::Cpu, period: Duration::from_millis(1), traces })
}

/// Stacks, with the bytes that each allocated and kept.
fn allocations(stacks: &[(&[Frame], u64, u64)]) -> Option<Allocations> {
    let amount = |bytes| Amount { bytes, blocks: bytes / 8 };
    let allocated =
        |&(stack, total, live)| (stack, Allocated { total: amount(total), at_peak: amount(live), live: amount(live) });
    let traces = traces(&stacks.iter().map(allocated).collect::<Vec<_>>());
    Some(Allocations { allocators: vec!["malloc".into()], has_unfollowed: false, has_objects: false, traces })
}

/// `walk` is on every stack, and on some twice.
fn recursive() -> Profile {
    let stacks: [(&[Frame], u64); 4] = [
        (&[at(0, 0), at(1, 0)], 10),
        (&[at(0, 0), at(1, 0), at(2, 0)], 20),
        (&[at(0, 0), at(1, 1), at(2, 0)], 30),
        (&[at(0, 0), at(1, 0), at(2, 0), at(1, 1), Frame::Other("(compile)".into())], 40),
    ];
    uncounted(&program(), time(&stacks), None)
}

fn leaking(live: u64) -> Profile {
    uncounted(&program(), None, allocations(&[(&[at(0, 0), at(1, 0)], 800, live), (&[at(0, 0)], 80, 0)]))
}

fn written(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut out = Vec::new();
    write(&mut out).unwrap();
    String::from_utf8_lossy(&out).into()
}

fn report(profile: &Profile) -> Report<'_> {
    Report::new(profile, SourceFiles::default())
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn recursion_is_counted_once() {
    let (profile, module) = (recursive(), program());
    assert_eq!(Profile::from_bytes(&profile.to_bytes()).unwrap(), profile);
    let document = json(&profile);
    let costs = json!({ "own": 10_000_000, "inclusive": 100_000_000 });
    assert_eq!(document["time"]["functions"][1], json!({ "index": 1, "name": "walk", "time": costs }));
    let last = json!({ "parent": 5, "name": "(compile)", "samples": 40, "nanoseconds": 40_000_000 });
    assert_eq!((&document["time"]["traces"][6], document.get("instructions")), (&last, None));

    let mut report = report(&profile);
    let folded = "main;walk 10000000\nmain;walk;visit 50000000\nmain;walk;visit;walk;(compile) 40000000\n";
    assert_eq!(written(|out| report.write_folded(out)), folded);
    report.attach(0, &module);
    let found = report.find_functions("walk");
    let listing = words(&written(|out| report.write_functions(out, &found, false, Style::new(5, false))));
    assert!(listing.contains("30.0 ms 30.0% 10.0 ms 0x1e call visit ;; visit 20.0%"), "{listing}");
    assert!(listing.contains("70.0 ms 70.0% 0x20 call visit ;; (compile) 40.0% ;; visit 30.0%"), "{listing}");
}

#[test]
fn the_firefox_profiler_gets_samples_and_what_is_retained() {
    let mut profile = recursive();
    profile.allocations = leaking(160).allocations;
    let document: Value = serde_json::from_str(&written(|out| report(&profile).write_firefox(out))).unwrap();
    let (samples, blocks) = (&document["threads"][0]["samples"], &document["threads"][0]["nativeAllocations"]);
    assert_eq!((&document["meta"]["interval"], &samples["weight"]), (&json!(1.0), &json!([10, 50, 40])));
    assert_eq!((&blocks["weight"], &blocks["stack"]), (&json!([80, -80, 640, -640, 160]), &json!([0, 0, 1, 1, 1])));
    assert_eq!(blocks["memoryAddress"], json!([1, 1, 3, 3, 4]));
}

#[test]
fn blocks_that_were_not_followed_are_not_called_freed() {
    let mut profile = leaking(0);
    assert!(text(&profile, 5).contains("and 0 B in 0 blocks at the end"));
    profile.allocations.as_mut().unwrap().has_unfollowed = true;
    let summary = text(&profile, 5);
    assert!(summary.starts_with("demo.wasm allocated 880 B in 110 calls.\n") && !summary.contains("peak"), "{summary}");
    assert!(summary.contains("so what was live is not known"), "{summary}");
    assert_eq!(report(&profile).set_metric(Metric::Live), Err(NotMeasured::Frees));
    assert_eq!(json(&profile)["allocations"].get("live"), None);
    assert!(!written(|out| report(&profile).write_open_metrics(out)).contains("live"));

    let mut partly = leaking(8);
    partly.allocations.as_mut().unwrap().has_unfollowed = true;
    assert!(text(&partly, 5).contains("leave those out"));
    let diff = Diff::of_metric(&leaking(8), &partly, Some(Metric::Live), "5%".parse().ok(), &[]).unwrap();
    assert_eq!(diff.objections(), ["the new profile cannot tell when some blocks were freed"]);
}

#[test]
fn thin_or_cut_samples_have_a_note() {
    let summary = |samples| text(&uncounted(&program(), time(&[(&[at(0, 0)], samples)]), None), 5);
    assert!(summary(0).contains("no sample was taken, as one is due only after 1.00 ms of processor time"));
    assert!(summary(99).contains("rest on 99 samples") && !summary(100).contains("note:"));
    let mut profile = recursive();
    profile.time.as_mut().unwrap().traces.is_cut = true;
    let report = report(&profile);
    report.write_folded(&mut io::sink()).unwrap();
    assert!(report.take_notes()[0].contains("some callers bear the time"));
}

#[test]
fn only_profiles_that_measure_the_same_are_summed() {
    let mut sum = uncounted(&program(), time(&[(&[at(0, 0), at(1, 1)], 1), (&[at(0, 0), at(1, 0)], 2)]), None);
    sum.merge(recursive()).unwrap();
    let nodes = &sum.time.as_ref().unwrap().traces.nodes;
    assert_eq!(nodes.iter().map(|it| it.value.samples).collect::<Vec<_>>(), [0, 1, 12, 20, 30, 0, 40]);
    assert!(written(|out| report(&sum).write_folded(out)).starts_with("main;walk 13000000\nmain;walk;visit 5"));

    let (before, mut wall) = (sum.clone(), recursive());
    wall.time.as_mut().unwrap().clock = Clock::Wall;
    assert_eq!(
        sum.merge(wall.clone()).unwrap_err().to_string(),
        "it has wall time, while the other has processor time"
    );
    assert_eq!(
        sum.merge(leaking(8)).unwrap_err().to_string(),
        "it has allocations, while the other has processor time"
    );
    assert_eq!(sum, before);
    assert!(matches!(Diff::of_metric(&sum, &wall, None, None, &[]), Err(Incomparable::Unlike(..))));

    let (mut sum, mut other) = (leaking(8), leaking(16));
    sum.merge(other.clone()).unwrap();
    assert_eq!(sum.total(Metric::Peak), Ok(24));
    assert!(text(&sum, 1).contains("the peak is the sum of each run's own"));
    other.allocations.as_mut().unwrap().allocators.push("arena".into());
    assert!(sum.merge(other).unwrap_err().to_string().contains("`arena`"));
}

#[test]
fn builds_are_compared_by_name() {
    let moved = module("(module (func $walk.llvm.12 (nop)) (func $main (nop)))");
    let frame = |index| Frame::Code { function: id(0, index), offset: 0 };
    let new = uncounted(&moved, None, allocations(&[(&[frame(1), frame(0)], 808, 0), (&[frame(1)], 80, 0)]));
    let diff = Diff::with_function_budgets(&leaking(0), &new, "8".parse().ok(), &["walk=7".parse().unwrap()]).unwrap();
    let document: Value = serde_json::from_str(&written(|out| diff.write_json(out))).unwrap();
    assert_eq!((&document["metric"], &document["bytes"]), (&json!("allocated"), &json!({ "old": 880, "new": 888 })));
    assert_eq!((&document["passed"], &document["budget"]), (&json!(false), &json!({ "bytes": 8, "exceeded": false })));
    let change = json!({ "old": 800, "new": 808 });
    assert_eq!(document["functions"][0], json!({ "name": "walk", "bytes": change, "inclusive": change }));
    assert!(
        written(|out| diff.write_markdown(out, 5))
            .contains("| `walk` | +8 B | +1.00% | 800 B | 808 B | 7 bytes | over |")
    );
}

#[test]
fn a_gate_never_passes_for_want_of_measurements() {
    let mut unwatched = uncounted(&program(), None, allocations(&[]));
    unwatched.allocations.as_mut().unwrap().allocators.clear();
    let nothing = uncounted(&program(), None, None);
    for (old, new, objection) in [
        (&sample(), &recursive(), "the old profile has instruction counts, and the new processor time"),
        (&recursive(), &recursive(), "time is sampled"),
        (&leaking(8), &unwatched, "the new profile watched no allocator"),
        (&nothing, &nothing, "the old profile has no measurements"),
    ] {
        let diff = Diff::new(old, new, "1000%".parse().ok());
        assert!(diff.is_over_budget() && diff.objections()[0].starts_with(objection), "{:?}", diff.objections());
    }
    let mut cut = leaking(8);
    cut.allocations.as_mut().unwrap().traces.is_cut = true;
    assert!(
        Diff::with_function_budgets(&leaking(8), &cut, None, &["walk=9%".parse().unwrap()]).unwrap().is_over_budget()
    );
    assert!(
        report(&recursive()).write_lcov(&mut io::sink()).unwrap_err().to_string().contains("no instruction counts")
    );
}

#[test]
fn any_offset_name_or_amount_is_harmless() {
    let hostile = Frame::Other("=\x1b[2J;\n</script>".into());
    let wild = |index, offset| Frame::Code { function: id(0, index), offset };
    let stack = [hostile.clone(), wild(1, u32::MAX), wild(u32::MAX, 0), hostile, wild(1, 0)];
    let time = time(&[(&stack, u64::MAX), (&stack[..4], u64::MAX), (&stack[..2], 1)]);
    let module = program();
    let profile = uncounted(&module, time, allocations(&[(&stack, u64::MAX, 8), (&stack[..4], 8, u64::MAX)]));
    let mut report = report(&profile);
    report.attach(0, &module);
    for metric in [Metric::Time, Metric::Allocated, Metric::Peak, Metric::Live] {
        report.set_metric(metric).unwrap();
        let (found, style) = (report.find_functions("*"), Style::new(9, false));
        let diff = Diff::of_metric(&profile, &profile, Some(metric), None, &[]).unwrap();
        let views = [
            written(|out| report.write_summary(out, style)),
            written(|out| report.write_functions(out, &found, false, style)),
            written(|out| report.write_folded(out)),
            written(|out| report.write_csv(out)),
            written(|out| report.write_callgrind(out)),
            written(|out| report.write_html(out)),
            written(|out| report.write_open_metrics(out)),
            written(|out| profile.write_json(out)),
            written(|out| diff.write_text(out, style)),
        ];
        assert!(views.iter().all(|view| !view.contains('\x1b') && !view.contains("J;\n")));
        assert!(views[1].contains("(no instruction)") && views[3].contains("\"'=\\u{1b}"), "{views:?}");
        report.write_pprof(&mut io::sink()).unwrap();
        assert!(report.write_firefox(&mut io::sink()).unwrap_err().to_string().contains("2^53"));
    }
}
