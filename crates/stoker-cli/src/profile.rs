//! `stoker profile`.

use std::path::PathBuf;

use stoker_report::Profile;

use crate::run::{self, Program};
use crate::{Status, output, terminal};

pub const DEFAULT_FILE: &str = "stoker.profile";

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

pub fn main(args: &Args) -> anyhow::Result<Status> {
    let output = output::open(&args.output, args.run.modules())?;
    let mut program = Program::load(&args.run, true, args.run.config().profile(true).stacks(args.stacks))?;
    let (ending, status) = program.run()?;

    let mut profile = program.store.profile()?;
    let observed = program.store.data().observed();
    profile.run.ending = ending;
    profile.run.read_clock = observed.clock;
    profile.run.read_random = observed.randomness;
    // Preloaded modules were instantiated first, and in order.
    for (module, preload) in profile.modules.iter_mut().zip(&args.run.preload) {
        module.preload = Some(preload.name.clone());
    }

    let mut summary = Vec::new();
    profile.write_text(&mut summary, Profile::DEFAULT_TOP)?;
    terminal::to_stderr(String::from_utf8(summary)?);
    output.commit(|out| out.write_all(&profile.to_bytes()))?;
    // The process is about to end, which frees these far faster.
    std::mem::forget((profile, program));
    Ok(status)
}
