//! `stoker instrument`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use stoker_rewrite::{Instrumented, Options};

use crate::Status;
use crate::files::{output, saved};
use crate::terminal::{self, named, progress};

/// How the name of the script for JavaScript ends.
const SCRIPT: &str = "stoker.js";

#[derive(clap::Args)]
pub struct Args {
    /// A core module, in the binary or the text format. Keep it: a report needs it too
    module: PathBuf,
    /// Where to save the module that counts
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The file for its counts, within the first folder that it is given or Node's current one. For JavaScript, NAME/ gives each run its own
    #[arg(long, value_name = "NAME", default_value = output::DEFAULT_PROFILE)]
    profile: String,
    /// Where it keeps its counts [default: globals for a small module or for JavaScript, else memory]
    #[arg(long, value_enum)]
    storage: Option<Storage>,
    /// What will run it [default: wasi for a module that was made for that, else js]
    #[arg(long, value_enum)]
    host: Option<Host>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Host {
    /// A host of WASI preview 1, through which it saves its counts by itself
    Wasi,
    /// Node or a browser. It gets no new import, and a script that is written beside it saves its counts
    Js,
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
    if !args.profile.ends_with('/') {
        output::check(args.profile.as_ref())?;
    }
    progress::show("Instrumenting");
    let path = std::path::absolute(&args.module)?;
    let mut options = Options::new(&path, &args.profile);
    options.storage = args.storage.map(|storage| match storage {
        Storage::Globals => stoker_rewrite::Storage::Globals,
        Storage::Memory => stoker_rewrite::Storage::Memory,
    });
    options.host = args.host.map(|host| match host {
        Host::Wasi => stoker_rewrite::Host::Wasi,
        Host::Js => stoker_rewrite::Host::JavaScript,
    });
    let instrumented = stoker_rewrite::instrument(&module, options);
    let Instrumented { bytes, storage, script, .. } = instrumented.with_context(named(&args.module))?;
    ensure!(
        script.is_none() || args.profile.ends_with('/') || !Path::new(&args.profile).is_dir(),
        "--profile: {0} is a folder; did you mean {0}/, which gives each run a file in it?",
        args.profile
    );
    let script_file = script.is_some().then(|| output::open_own(&script_path(&args.output))).transpose()?;
    output.commit(|out| out.write_all(&bytes))?;
    if let Some((script, file)) = script.zip(script_file) {
        file.commit(|out| out.write_all(script.as_bytes()))?;
        explain_script(args, file.path());
        if module.has_shared_memory() {
            terminal::warning("each thread counts by itself, so a worker's counts are lost unless it saves them too");
        }
    }
    if args.storage.is_none() && storage == stoker_rewrite::Storage::Memory {
        terminal::note(
            "it keeps its counts in a second memory; for an engine that has just one, use --storage globals",
        );
    }
    Ok(0)
}

/// A toolchain's own script often has the module's name and `.js`. A pipe or a device has no folder to share.
fn script_path(module: &Path) -> PathBuf {
    let is_stream = module.starts_with("/dev/fd") || module.metadata().is_ok_and(|file| !file.is_file());
    if is_stream || module.parent() == Some("/dev".as_ref()) { SCRIPT.into() } else { module.with_extension(SCRIPT) }
}

fn explain_script(args: &Args, script: &Path) {
    // Node takes a path with no folder for a package's name.
    let script = Path::new(".").join(script);
    terminal::note(format_args!(
        "to save its counts, run `node --import {} ...`, or load that script first in a page and call `stoker.save()`",
        script.display()
    ));
    if args.host.is_none() {
        terminal::note(
            "it was not made for WASI, so it has no new import and no `stoker_save`; if its host has WASI, use --host wasi",
        );
    }
}
