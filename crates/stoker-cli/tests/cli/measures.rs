//! Reports of time and of allocations. The traces are made up, over a real module, so that every figure is known.

use std::time::Duration;

use serde_json::json;
use stoker_module::flow::Flow;
use stoker_module::{Module, Opcode, Scratch};
use stoker_report::{
    Allocated, Allocations, Amount, Clock, Ending, Frame, FunctionId, Measure, Profile, Run, Sampled, Source, Time,
    TraceBuilder, Traces,
};

use crate::consumers::{installed, line_with, script};
use crate::support::Folder;

const PROGRAM: &str = r#"#include <stdlib.h>
#include <string.h>
char *kept, buffer[64];
unsigned sum;
static inline __attribute__((always_inline)) void mix(unsigned i) {
    sum ^= i; // mixes
}
void copying(int size) {
    memcpy(buffer, buffer + 32, size); // copies
}
void adding(void) {
    mix(7); // the inlined call
}
void churning(void) {
    free(calloc(16, 1)); // churns
}
void leaking(void) {
    kept = strdup(buffer); // leaks
}
void work(void) {
    copying(8);
    adding();
    churning();
    leaking();
}
int main(void) { work(); }
"#;

/// The module, in its folder. Stacks are written as `work:1 adding:xor`: each function is at its call with that number, at
/// its `i32.xor`, in its `prologue` or `nowhere`. Any other word is a frame that is not a guest's.
struct Case {
    folder: Folder,
    module: Module,
}

impl Case {
    fn new() -> Option<Self> {
        let folder = installed(&["clang"]).then(Folder::new)?;
        folder.write("app.c", PROGRAM);
        folder.tool("clang --target=wasm32-wasi -g -O0 -fno-builtin app.c -o app.wasm").status(0);
        let module = stoker::read_module(&folder.path("app.wasm")).unwrap();
        Some(Self { folder, module })
    }

    fn frame(&self, word: &str) -> Frame {
        let Some((name, at)) = word.split_once(':') else { return Frame::Other(word.into()) };
        let index = self.module.defined_functions().find(|&it| self.module.function_name(it) == name).unwrap();
        let flow = Flow::new(&self.module, index, &mut Scratch::default()).unwrap();
        let find = |opcode, nth| flow.instrs.iter().filter(|instr| instr.1 == opcode).nth(nth).unwrap().0;
        let offset = match at {
            "xor" => find(Opcode::I32Xor, 0),
            "nowhere" => u32::MAX,
            "prologue" => self.module.body(index).start,
            nth => find(Opcode::Call, nth.parse().unwrap()),
        };
        Frame::Code { function: FunctionId { module: 0, index }, offset }
    }

    fn traces<V: Measure>(&self, stacks: &[(&str, V)]) -> Traces<V> {
        let mut builder = TraceBuilder::default();
        for &(stack, value) in stacks {
            let node = stack.split(' ').fold(None, |parent, word| Some(builder.node(parent, self.frame(word))));
            builder.add(node.unwrap(), value);
        }
        builder.finish(false)
    }

    /// A second, of which `copying` has 60%.
    fn time(&self) -> Option<Time> {
        let ms = |samples| Sampled { samples, nanoseconds: samples * 1_000_000 };
        let traces = self.traces(&[
            ("work:0 copying:0 memcpy:prologue", ms(100)),
            ("work:0 copying:0 memcpy:prologue (memory.copy)", ms(500)),
            ("work:1 adding:xor", ms(300)),
            ("work:1 adding:prologue", ms(60)),
            ("(compile)", ms(40)),
        ]);
        Some(Time { clock: Clock::Cpu, period: Duration::from_millis(1), traces })
    }

    /// 300 MiB that are freed, and so many that leak.
    fn allocations(&self, leaked: u64) -> Option<Allocations> {
        let mib = |blocks| Amount { bytes: blocks << 20, blocks };
        let traces = self.traces(&[
            ("work:2 churning:0", Allocated { total: mib(300), at_peak: mib(1), live: mib(0) }),
            ("work:3 leaking:0 strdup:1", Allocated { total: mib(leaked), at_peak: mib(leaked), live: mib(leaked) }),
        ]);
        Some(Allocations { allocators: vec!["malloc".into()], has_unfollowed: false, has_objects: false, traces })
    }

    fn save(&self, name: &str, time: Option<Time>, allocations: Option<Allocations>) -> &Folder {
        let sources = [Source { module: &self.module, path: &self.folder.path("app.wasm"), preload: None }];
        let mut profile = Profile::new(Run::new(Ending::Returned), &sources, Vec::new(), None);
        profile.is_counted = false;
        profile.set_traces(&sources, time, allocations);
        self.folder.write(name, profile.to_bytes());
        &self.folder
    }

    /// Saves a profile that has counts, time and allocations, under the default name.
    fn save_everything(&self) -> &Folder {
        self.folder.stoker("profile --stacks app.wasm").status(0);
        let mut profile = Profile::load(self.folder.path("stoker.profile")).unwrap();
        let sources = [Source { module: &self.module, path: &self.folder.path("app.wasm"), preload: None }];
        profile.set_traces(&sources, self.time(), self.allocations(100));
        self.folder.write("stoker.profile", profile.to_bytes());
        &self.folder
    }
}

/// Checks that the text has these rows in this order, however they are spaced.
#[track_caller]
fn has_rows(text: &str, rows: &[&str]) {
    let mut lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    for row in rows {
        assert!(lines.any(|line| line == *row), "no {row:?} in:\n{text}");
    }
}

#[test]
fn the_summary_lays_time_at_the_users_line() {
    let Some(case) = Case::new() else { return };
    let rows = [
        "app.wasm took 1.00 s of processor time, by 1,000 samples.",
        "time share samples function",
        "500 ms 50.0% 500 (memory.copy)",
        "360 ms 36.0% 360 adding",
        "time share samples function, with all that it calls",
        "960 ms 96.0% 960 work",
        "600 ms 60.0% 600 copying",
        "360 ms 36.0% 360 adding",
        "time share samples line in function",
        "600 ms 60.0% 600 app.c:9 copying",
        "300 ms 30.0% 300 app.c:6 mix, inlined in adding",
        "60.0 ms 6.0% 60 app.c:11 adding",
        "40.0 ms 4.0% 40 (compile)",
    ];
    has_rows(&case.save("stoker.profile", case.time(), None).text("report"), &rows);
}

#[test]
fn the_users_code_that_has_no_line_is_not_laid_at_its_caller() {
    let Some(case) = Case::new() else { return };
    let micros = |samples| Sampled { samples, nanoseconds: samples * 1000 };
    let traces = case.traces(&[("work:1 adding:nowhere", micros(3)), ("work:1 adding:xor", micros(1))]);
    let folder = case.save("stoker.profile", case.time().map(|time| Time { traces, ..time }), None);
    has_rows(&folder.text("report"), &["time share samples line in function", "3.00 µs 75.0% 3 adding"]);
    has_rows(&folder.text("report --function adding"), &["3.00 µs 75.0% has no source line"]);
}

#[test]
fn the_summary_finds_a_leak_behind_a_larger_churn() {
    let Some(case) = Case::new() else { return };
    let folder = case.save("stoker.profile", None, case.allocations(100));
    let rows = [
        "app.wasm allocated 400 MiB in 400 calls. It had 101 MiB live at the peak, and 100 MiB in 100 blocks at the end.",
        "allocated share calls peak live line in function",
        "300 MiB 75.0% 300 1.00 MiB 0 B app.c:15 churning",
        "live share blocks allocated peak line in function",
        "100 MiB 100.0% 100 100 MiB 100 MiB app.c:18 leaking",
    ];
    has_rows(&folder.text("report --top 1"), &rows);
    let live = folder.text("report --metric live");
    has_rows(&live, &["100 MiB 100.0% 100 100 MiB 100 MiB strdup", rows[4]]);
    assert!(!live.contains("churning"), "{live}");
}

#[test]
fn a_function_has_its_cost_on_each_line() {
    let Some(case) = Case::new() else { return };
    let folder = case.save("stoker.profile", case.time(), case.allocations(100));
    let rows = [
        "work: 0 ns processor time (0.0%); 960 ms (96.0%) with all that it calls",
        "600 ms 62.5% 21 copying(8); [copying 62.5%]",
        "360 ms 37.5% 22 adding(); [adding 37.5%]",
        "23 churning();",
    ];
    has_rows(&folder.text("report --function work"), &rows);
    let mixes = "300 ms 83.3% 300 ms 6 sum ^= i; // mixes";
    has_rows(&folder.text("report --function adding"), &["300 ms 83.3% 300 ms 12 mix(7); // the inlined call", mixes]);
    has_rows(&folder.text("report --function mix"), &[mixes]);
    has_rows(&folder.text("report --function work --metric peak"), &["100 MiB 99.0% 24 leaking(); [leaking 99.0%]"]);

    let listing = folder.text("report --function adding --instructions");
    assert!(line_with(&listing, "i32.xor").trim().starts_with("300 ms   83.3%"), "{listing}");
    assert!(line_with(&listing, "(the prologue)").trim().starts_with("60.0 ms"), "{listing}");
    folder.stoker("report --function leaking").refuses(&["no function that was sampled matches `leaking`"]);
}

#[test]
fn formats_for_programs_have_exact_numbers() {
    let Some(case) = Case::new() else { return };
    let folder = case.save("stoker.profile", case.time(), case.allocations(100));
    folder.stoker("report --format folded").prints(
        "work;copying;memcpy 100000000\nwork;copying;memcpy;(memory.copy) 500000000\nwork;adding 360000000\n(compile) 40000000\n",
    );
    folder.stoker("report --format folded --metric live").prints("work;leaking;strdup 104857600\n");
    let csv = folder.text("report --format csv --metric allocated");
    assert!(csv.starts_with("module,index,name,calls,bytes,inclusive,file,line\r\n"), "{csv}");
    assert!(csv.contains(",churning,300,314572800,314572800,app.c,14\r\n") && csv.contains(",work,0,0,419430400,"));
    let metrics = folder.text("report --format openmetrics");
    has_rows(&metrics, &["stoker_cpu_seconds 1.0", "stoker_allocated_blocks 400", "stoker_live_bytes 104857600"]);
    assert!(!metrics.contains("instructions"), "{metrics}");
    assert_eq!(folder.profile()["allocations"]["peak"], json!({ "bytes": 101 << 20, "blocks": 101 }));
}

#[test]
fn pprof_has_every_metric_by_line() {
    let Some(case) = Case::new().filter(|_| installed(&["go"])) else { return };
    let folder = case.save_everything();
    folder.stoker("report --format pprof -o out.pb.gz").status(0);
    let top = |flags| folder.tool(&format!("go tool pprof -top -nodefraction=0 {flags} out.pb.gz")).status(0).stdout;
    let time = top("-lines");
    assert!(
        time.contains("Type: cpu") && line_with(&time, "mix app.c:6 (inline)").trim().starts_with("300ms"),
        "{time}"
    );
    assert!(line_with(&time, "copying app.c:9").contains(" 600ms "), "{time}");
    assert!(line_with(&top("-lines -inuse_space"), "leaking app.c:18").contains(" 100MB "));
    assert!(top("-alloc_objects").contains("of 400 total"));
    assert!(top("-sample_index=instructions").contains(&format!("of {} total", folder.total())));
}

#[test]
fn callgrind_has_every_metric() {
    let Some(case) = Case::new().filter(|_| installed(&["callgrind_annotate"])) else { return };
    let annotate = |folder: &Folder, flags| {
        folder.stoker("report --format callgrind -o out.callgrind").status(0);
        let line = format!("callgrind_annotate --show-percs=no --threshold=100 {flags} out.callgrind");
        let ran = folder.tool(&line).status(0);
        assert_eq!(ran.stderr, "");
        ran.stdout
    };
    let folder = case.save("stoker.profile", case.time(), None);
    has_rows(&annotate(folder, "--auto=no"), &["1,000,000,000 1,000 PROGRAM TOTALS", "360,000,000 360 app.c:adding"]);

    let inclusive = annotate(case.save_everything(), "--auto=no --inclusive=yes --show=Nanoseconds,LiveBytes");
    has_rows(&inclusive, &["600,000,000 . app.c:copying"]);
    has_rows(&inclusive, &["0 104,857,600 app.c:leaking"]);
    let calls = String::from_utf8(folder.read("out.callgrind")).unwrap();
    assert_eq!(calls.matches(" 600000000 600").count(), 2, "each of the two calls is written once");
}

#[test]
fn the_page_shows_the_chosen_metric() {
    let tools = ["node", "chromium", &script("../node_modules/playwright-core")];
    let Some(case) = Case::new().filter(|_| installed(&tools)) else { return };
    let folder = case.save("stoker.profile", case.time(), case.allocations(100));
    for metric in ["time", "live"] {
        folder.stoker(&format!("report --format html --metric {metric} -o out.html")).status(0);
        folder.tool_with(&["node", &script("page.js"), metric, "out.html"]).status(0);
    }
}

#[test]
fn what_a_profile_lacks_is_refused_with_the_flag_that_records_it() {
    let Some(case) = Case::new() else { return };
    let folder = case.save("time.profile", case.time(), None);
    folder.stoker("profile app.wasm").status(0);
    folder.stoker("report --metric time").refuses(&["stoker.profile", "`stoker profile --time`"]);
    folder.stoker("report time.profile --metric live").refuses(&["`stoker profile --allocations`"]);
    for line in ["report time.profile --format lcov -o out", "hints time.profile app.wasm -o out"] {
        folder.stoker(line).refuses(&["time.profile", "has no instruction counts"]);
    }
    folder.stoker("merge -o out stoker.profile time.profile").refuses(&["processor time", "instruction counts"]);
    assert!(!folder.path("out").exists());
    folder.stoker("diff stoker.profile time.profile --fail-above 2%").refuses(&["cannot compare", "processor time"]);
    folder.stoker("diff time.profile time.profile --metric instructions").refuses(&["has no instruction counts"]);
}

#[test]
fn bytes_can_be_merged_and_gated_and_time_only_compared() {
    let Some(case) = Case::new() else { return };
    case.save("old", case.time(), case.allocations(100));
    let folder = case.save("new", case.time(), case.allocations(110));
    let diff = folder.stoker("diff old new --metric live --fail-above 5%").status(1).stdout;
    let headline = "Bytes live at the end went from 100 MiB to 110 MiB: +10.0 MiB (+10.00%), over the budget of 5%.";
    has_rows(&diff, &[headline, "+10.0 MiB +10.00% 100 MiB 110 MiB strdup"]);
    folder.stoker("diff old new --fail-above 5% --budget churning=0").status(0);
    folder.stoker("diff old new --fail-above 5% --budget leaking=5%").status(1);
    has_rows(&folder.text("diff old new"), &["The processor time is unchanged at 1.00 s."]);
    folder.stoker("diff old new --metric time --fail-above 50%").status(1).says(&["time is sampled"]);

    folder.stoker("merge -o stoker.profile old new").status(0);
    let sum = folder.profile();
    assert_eq!((&sum["time"]["samples"], &sum["allocations"]["live"]["blocks"]), (&json!(2000), &json!(210)));
}
