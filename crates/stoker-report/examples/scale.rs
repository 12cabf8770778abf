//! Times each view of a made-up profile of allocations, which has more to sum than one of time.
//!
//! `cargo run --profile quick -p stoker-report --example scale -- MODULE NODES [VIEW]`
//!
//! The peak of memory is the process's, so it is of one view only if that is named.

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use stoker_module::Module;
use stoker_report::{
    Allocated, Allocations, Amount, Diff, Ending, Frame, FunctionId, Profile, Report, Run, Source, SourceFiles, Style,
    Trace, Traces,
};

const VIEWS: [&str; 12] =
    ["file", "text", "function", "folded", "csv", "html", "pprof", "callgrind", "firefox", "json", "merge", "diff"];
/// The first chain of calls is this deep. The others branch from anywhere before them.
const DEPTH: u32 = 1000;
/// How many functions the traces have, and how many places in each.
const FUNCTIONS: u32 = 5000;
const PLACES: u32 = 8;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [path, nodes, chosen @ ..] = &arguments[..] else { return Err("expected MODULE NODES [VIEW]".into()) };
    let module = Module::parse(Box::new(std::fs::read(path)?))?;
    let profile = profile(Source { module: &module, path: Path::new(path), preload: None }, nodes.parse()?);
    for view in VIEWS.into_iter().filter(|view| chosen.iter().all(|it| it == view)) {
        let start = Instant::now();
        write(view, &profile, &module, &mut BufWriter::new(io::sink()))?;
        let status = std::fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default();
        println!("{view:>9} {:7.2} s {peak}", start.elapsed().as_secs_f64());
    }
    Ok(())
}

fn write(view: &str, profile: &Profile, module: &Module, out: &mut dyn Write) -> io::Result<()> {
    let (mut report, style) = (Report::new(profile, SourceFiles::here()), Style::new(Profile::DEFAULT_TOP, false));
    report.attach(0, module);
    match view {
        "file" => Profile::from_bytes(&profile.to_bytes()).map(drop).map_err(io::Error::other),
        "text" => report.write_summary(out, style),
        "function" => report.write_functions(out, &report.find_functions("*ee*"), false, style),
        "folded" => report.write_folded(out),
        "csv" => report.write_csv(out),
        "html" => report.write_html(out),
        "pprof" => report.write_pprof(out),
        "callgrind" => report.write_callgrind(out),
        "firefox" => report.write_firefox(out),
        "json" => profile.write_json(out),
        "merge" => profile.clone().merge(profile.clone()).map_err(io::Error::other),
        _ => Diff::new(profile, profile, None).write_text(out, style),
    }
}

fn profile(source: Source<'_>, nodes: u32) -> Profile {
    let mut state = 1u64;
    let mut random = |below: u32| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as u32 % below.max(1)
    };
    let functions = source.module.defined_functions();
    let stride = (functions.len() as u32 / FUNCTIONS).max(1);
    let node = |node: u32| {
        // Most stacks are a few dozen deep, and one in a hundred runs through the long chain.
        let parent = match node {
            0 | DEPTH => None,
            ..DEPTH => Some(node - 1),
            _ if node.is_multiple_of(100) => Some(random(DEPTH)),
            _ => Some(node - 1 - random((node - DEPTH).div_ceil(2))),
        };
        let index = functions.start + stride * random(FUNCTIONS.min(functions.len() as u32));
        let body = source.module.body(index);
        let offset = body.start + body.len() as u32 / PLACES * random(PLACES);
        let total = Amount { bytes: random(4096).into(), blocks: 1 };
        let live = if node.is_multiple_of(10) { total } else { Amount::default() };
        let frame = Frame::Code { function: FunctionId { module: 0, index }, offset };
        Trace { parent, frame, value: Allocated { total, at_peak: live, live } }
    };
    let traces = Traces { nodes: (0..nodes).map(node).collect(), is_cut: false };
    let mut profile = Profile::new(Run::new(Ending::Returned), &[source], Vec::new(), None);
    profile.is_counted = false;
    profile.set_traces(
        &[source],
        None,
        Some(Allocations { allocators: Vec::new(), has_unfollowed: false, has_objects: false, traces }),
    );
    profile
}
