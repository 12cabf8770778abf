//! `stoker hints`.

use std::path::PathBuf;

use anyhow::Context;
use stoker_report::Metric;
use stoker_rewrite::Hinted;

use crate::Status;
use crate::files::{output, saved};
use crate::terminal::{self, named, progress};

#[derive(clap::Args)]
pub struct Args {
    /// A profile of a typical run
    file: PathBuf,
    /// The core module that was profiled
    module: PathBuf,
    /// Where to save the module with its hints
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn main(args: &Args) -> anyhow::Result<Status> {
    progress::show("Adding hints");
    let profile = saved::Modules { moved: vec![args.module.clone()] }.profile(&args.file)?;
    profile.check_metric(Metric::Instructions).with_context(named(&args.file))?;
    let module = saved::module(&args.module)?;
    let place = profile.modules.iter().position(|info| info.describes(&module));
    let place = place
        .with_context(|| format!("{} is a different module from the one that was profiled", args.module.display()))?;
    let Hinted { bytes, branches, hot_functions, .. } = stoker_rewrite::add_hints(&module, &profile, place as u32);
    output::open(&args.output)?.commit(|out| out.write_all(&bytes))?;
    terminal::note(format_args!("hinted branches: {branches}; hot functions: {hot_functions}"));
    Ok(0)
}
