//! `stoker profile`.

pub mod save;

use std::path::{Path, PathBuf};
use std::{io, thread};

use anyhow::anyhow;
use stoker::Module;
use stoker_report::{Ending, Profile, Run};
use stoker_wasi::Observed;

use self::save::{save, save_and_summarise};
use crate::files::folder::RunFolder;
use crate::files::module;
use crate::files::output::{self, OutputFile};
use crate::flags::measures;
use crate::run::{self, Program};
use crate::{FAILURE, Status, terminal};

const LARGE_MODULE: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Where to save the profile. With a final slash it is a folder, in which each run gets a file and its module is kept
    #[arg(short, long, value_name = "FILE|FOLDER/", default_value = output::DEFAULT_PROFILE)]
    output: PathBuf,
    #[command(flatten)]
    measures: measures::Args,
    /// Print no summary, warning or note: only errors
    #[arg(short, long)]
    quiet: bool,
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
    if args.quiet {
        terminal::be_quiet();
    }
    args.run.add_inputs();
    let mut folder = RunFolder::open(&args.output, args.run.module(), !args.run.preload.is_empty())?;
    let output = match &folder {
        Some(folder) => folder.new_profile()?,
        None => open_file(&args.output)?,
    };
    let on_failure = |error: &anyhow::Error| save_failure(args, error, &output);
    let mut config = args.run.config();
    args.measures.apply(&mut config);
    if args.quiet && folder.as_ref().is_some_and(|folder| !folder.needs_dwarf()) {
        config.skip_dwarf();
    }
    let mut program = Program::load(&args.run, true, &mut config).inspect_err(on_failure)?;
    let modules = program.modules();
    folder.iter_mut().try_for_each(|folder| folder.loaded(&parsed(&modules)))?;
    if let Err(error) = args.measures.check_part(&modules) {
        // If it matched last time, the module is what has changed.
        if output.holds_profile() && Profile::load(&args.output).is_ok_and(|last| last.run.only == args.measures.only) {
            save_failed_run(&error, &output);
        }
        return Err(error);
    }
    args.measures.check_allocators(&modules)?;
    modules.into_iter().for_each(prepare_for_report);
    let outcome = program.run().inspect_err(on_failure)?;

    // The profile comes first, since anything else that is written may fail or wait.
    if args.measures.records_allocations() {
        program.store.collect_garbage();
    }
    let mut profile = take_profile(args, &program, outcome.ending.clone());
    let kept = match (&folder, &mut profile) {
        (Some(folder), Ok(profile)) => folder.keep(profile, &parsed(&program.modules())),
        _ => Ok(()),
    };
    let (saved, summary) = match &profile {
        Ok(profile) if args.quiet => (save(profile, &output), Ok(String::new())),
        Ok(profile) => save_and_summarise(profile, &output, &program.modules()),
        Err(_) => (Ok(()), Ok(String::new())),
    };
    terminal::expect_summary(summary.as_deref().unwrap_or_default());
    let status = program.finish(outcome);
    let profile = profile?;
    let is_summarised = terminal::succeeded(summary.map(terminal::to_stderr));
    let is_saved = terminal::succeeded(saved.and(kept.map_err(Into::into)));
    // The process is about to end, which frees these far faster.
    std::mem::forget((profile, program));
    Ok(run::final_status(if is_saved && is_summarised { status } else { FAILURE }))
}

fn parsed<'a>(modules: &[&'a Module]) -> Vec<&'a stoker_module::Module> {
    modules.iter().map(|module| module.parsed()).collect()
}

fn open_file(path: &Path) -> anyhow::Result<OutputFile> {
    output::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::IsADirectory => anyhow!("{error}; to save a file in it for each run, end its name with a slash"),
        _ => error.into(),
    })
}

/// A module that is broken must not leave the last run's profile to pass for its own. A slip on the command line says
/// nothing of the module, and costs no profile.
fn save_failure(args: &Args, error: &anyhow::Error, output: &OutputFile) {
    let is_refused_by_engine = error.is::<stoker::Error>();
    if is_refused_by_engine && args.run.modules_exist() && output.holds_profile() {
        save_failed_run(error, output);
    }
}

fn save_failed_run(error: &anyhow::Error, output: &OutputFile) {
    let profile = Profile::new(Run::new(Ending::Failed(format!("{error:#}"))), &[], Vec::new(), None);
    terminal::succeeded(save(&profile, output));
}

pub fn note_observed(profile: &mut Profile, observed: Observed) {
    profile.run.read_clock = observed.clock;
    profile.run.read_random = observed.randomness;
    profile.run.read_metadata = observed.directory_order || observed.file_metadata;
}

fn take_profile(args: &Args, program: &Program<'_>, ending: Ending) -> anyhow::Result<Profile> {
    let mut profile = program.store.profile()?;
    profile.run.idle = (ending == Ending::Returned && !program.has_entry()).into();
    profile.run.ending = ending;
    note_observed(&mut profile, program.store.data().wasi.observed());
    // Preloaded modules were instantiated first, and in order.
    for (module, preload) in profile.modules.iter_mut().zip(&args.run.preload) {
        module.preload = Some(preload.name.clone());
    }
    for info in profile.modules.iter_mut().filter(|info| info.path.as_os_str().is_empty()) {
        info.path = module::file_behind_stdin().unwrap_or_default();
    }
    Ok(profile)
}
