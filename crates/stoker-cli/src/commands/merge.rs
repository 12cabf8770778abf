//! `stoker merge`.

use std::path::PathBuf;

use anyhow::Context;

use crate::Status;
use crate::files::{output, saved};
use crate::terminal::{self, progress};

#[derive(clap::Args)]
pub struct Args {
    /// Where to save the sum, which may be one of the profiles
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Profiles of one module, which measure the same things
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    modules: saved::Modules,
}

pub fn main(args: &Args) -> anyhow::Result<Status> {
    let output = output::open(&args.output)?;
    let (first, others) = args.files.split_first().expect("one file is required");
    let mut sum = args.modules.replaceable_profile(first)?;
    let mut had_stacks = sum.stacks.is_some();
    for (path, number) in others.iter().zip(2..) {
        progress::show(format!("Merging profile {number} of {}", args.files.len()));
        let profile = args.modules.replaceable_profile(path)?;
        had_stacks |= profile.stacks.is_some();
        sum.merge(profile).with_context(|| format!("cannot add {} to {}", path.display(), first.display()))?;
    }
    if had_stacks && sum.stacks.is_none() {
        terminal::note("the sum has no stacks, as some of the profiles have none");
    }
    output.commit(|out| out.write_all(&sum.to_bytes()))?;
    Ok(0)
}
