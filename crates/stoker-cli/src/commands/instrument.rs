//! `stoker instrument`.

use std::path::PathBuf;

use anyhow::Context;
use stoker_rewrite::{Instrumented, Options};

use crate::Status;
use crate::files::{output, saved};
use crate::terminal::{self, named, progress};

#[derive(clap::Args)]
pub struct Args {
    /// A module, in the binary or the text format. Keep it: a report needs it too
    module: PathBuf,
    /// Where to save the module that counts
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The file that it writes when it ends, within the first folder that it is given
    #[arg(long, value_name = "NAME", default_value = output::DEFAULT_PROFILE)]
    profile: String,
    /// Where it keeps its counts [default: globals for a small module, else memory]
    #[arg(long, value_enum)]
    storage: Option<Storage>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Storage {
    /// In globals, which every engine has
    Globals,
    /// In a second memory, which is faster and smaller
    Memory,
}

pub fn main(args: &Args) -> anyhow::Result<Status> {
    let module = saved::module(&args.module)?;
    let output = output::open(&args.output)?;
    // The module replaces this file when it runs, most likely in the current folder.
    output::check(args.profile.as_ref())?;
    progress::show("Instrumenting");
    let path = std::path::absolute(&args.module)?;
    let mut options = Options::new(&path, &args.profile);
    options.storage = args.storage.map(|storage| match storage {
        Storage::Globals => stoker_rewrite::Storage::Globals,
        Storage::Memory => stoker_rewrite::Storage::Memory,
    });
    let instrumented = stoker_rewrite::instrument(&module, options);
    let Instrumented { bytes, storage, .. } = instrumented.with_context(named(&args.module))?;
    output.commit(|out| out.write_all(&bytes))?;
    if args.storage.is_none() && storage == stoker_rewrite::Storage::Memory {
        terminal::note(
            "it keeps its counts in a second memory; for an engine that has just one, use --storage globals",
        );
    }
    Ok(0)
}
