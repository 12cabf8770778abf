//! `stoker profile`.

use std::io;
use std::path::PathBuf;
use std::thread;

use stoker::Module;
use stoker_report::{Profile, Report, SourceFiles, Style};

use crate::run::{self, Program};
use crate::{Status, output, terminal};

pub const DEFAULT_FILE: &str = "stoker.profile";
const LARGE_MODULE: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Where to save the profile
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
    /// Also record the calling-context tree, which gives inclusive costs
    #[arg(long)]
    stacks: bool,
    #[command(flatten)]
    run: run::Args,
}

/// Hashing a large module and reading its names takes a while, which another core can spend during the run.
fn prepare_for_report(module: &Module) {
    if module.parsed().bytes().len() >= LARGE_MODULE {
        let module = module.clone();
        let _ = thread::Builder::new().spawn(move || {
            let parsed = module.parsed();
            (parsed.hash(), parsed.defined_functions().next().map(|first| parsed.function_name(first)))
        });
    }
}

pub fn main(args: &Args) -> anyhow::Result<Status> {
    let output = output::open(&args.output, args.run.modules())?;
    let mut program = Program::load(&args.run, true, args.run.config().profile(true).stacks(args.stacks))?;
    program.modules().for_each(prepare_for_report);
    let (ending, status) = program.run()?;

    let mut profile = program.store.profile()?;
    let observed = program.store.data().observed();
    profile.run.ending = ending;
    profile.run.read_clock = observed.clock;
    profile.run.read_random = observed.randomness;
    profile.run.read_metadata = observed.directory_order || observed.file_metadata;
    // Preloaded modules were instantiated first, and in order.
    for (module, preload) in profile.modules.iter_mut().zip(&args.run.preload) {
        module.preload = Some(preload.name.clone());
    }

    let mut report = Report::new(&profile, SourceFiles::here());
    (0..profile.modules.len()).zip(program.modules()).for_each(|(place, module)| report.attach(place, module.parsed()));
    let mut summary = Vec::new();
    report.write_summary(&mut summary, Style::new(Profile::DEFAULT_TOP, terminal::takes_colour(&io::stderr())))?;
    drop(report);
    terminal::to_stderr(String::from_utf8(summary)?);
    output.commit(|out| out.write_all(&profile.to_bytes()))?;
    // The process is about to end, which frees these far faster.
    std::mem::forget((profile, program));
    Ok(status)
}
