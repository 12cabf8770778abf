//! `stoker profile`.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, panic, thread};

use anyhow::{anyhow, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use stoker::{Allocator, Config, Module};
use stoker_report::{Clock, Ending, Profile, Report, Run, SourceFiles, Style};

use crate::files::folder::RunFolder;
use crate::files::module;
use crate::files::output::{self, OutputFile};
use crate::run::{self, Program};
use crate::{FAILURE, Status, terminal};

const LARGE_MODULE: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Where to save the profile. With a final slash it is a folder, in which each run gets a file and its module is kept
    #[arg(short, long, value_name = "FILE|FOLDER/", default_value = output::DEFAULT_PROFILE)]
    output: PathBuf,
    /// Also record the calling-context tree, which gives inclusive costs
    #[arg(long)]
    stacks: bool,
    /// Count only while a function that matches is on the stack: a whole name, or a pattern such as '*parse*'
    #[arg(long, value_name = "PATTERN", value_parser = NonEmptyStringValueParser::new())]
    only: Option<String>,
    /// Sample where the time goes, and count nothing: time on a processor, or with --time=wall waits too
    #[arg(long, value_name = "CLOCK", num_args = 0..=1, require_equals = true, default_missing_value = "cpu")]
    #[arg(conflicts_with_all = ["stacks", "only", "allocations", "allocator"])]
    time: Option<Time>,
    /// How many samples to take each second
    #[arg(long, value_name = "N", default_value_t = 1000, requires = "time", value_parser = clap::value_parser!(u32).range(1..=20_000))]
    rate: u32,
    /// Record each allocation, and what is never freed. Instructions are then counted only with --stacks
    #[arg(long, conflicts_with = "only")]
    allocations: bool,
    /// Do that, and watch this allocator too: a name and its parameters, such as 'arena_alloc(_, size)' or 'pool_put(free)'
    #[arg(long, value_name = "FUNCTION", conflicts_with = "only")]
    allocator: Vec<Allocator>,
    /// Print no summary, warning or note: only errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    run: run::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Time {
    Cpu,
    Wall,
}

impl Args {
    fn records_allocations(&self) -> bool {
        self.allocations || !self.allocator.is_empty()
    }

    fn config(&self) -> Config {
        let mut config = self.run.config();
        config.profile(self.stacks || self.time.is_none() && !self.records_allocations()).stacks(self.stacks);
        config.profile_allocations(self.records_allocations()).sample_period(Duration::from_secs(1) / self.rate);
        self.only.iter().for_each(|pattern| _ = config.profile_only(pattern));
        self.allocator.iter().for_each(|allocator| _ = config.allocator(allocator.clone()));
        match self.time {
            Some(Time::Cpu) => _ = config.profile_time(Clock::Cpu),
            Some(Time::Wall) => _ = config.profile_time(Clock::Wall),
            None => {}
        }
        config
    }

    /// Fails unless the program has each allocator that was named, and some way to allocate.
    fn check_allocators(&self, program: &Program<'_>) -> anyhow::Result<()> {
        if let Some(missing) =
            self.allocator.iter().find(|it| !program.modules().any(|module| module.has_allocator(it)))
        {
            bail!(
                "--allocator: no function fits `{missing}`; it must match a whole name, those parameters must be integers, \
                 and one with a size must return one"
            );
        }
        ensure!(
            !self.records_allocations() || program.modules().any(Module::has_allocations),
            "--allocations: found no allocator, such as `malloc`, `operator new` or `__rust_alloc`; keep the module's names \
             (do not strip it, and give wasm-opt -g), or name its own, as in --allocator 'my_alloc(size)' --allocator 'my_free(free)'"
        );
        Ok(())
    }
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
    let mut config = args.config();
    if args.quiet && folder.as_ref().is_some_and(|folder| !folder.needs_dwarf()) {
        config.skip_dwarf();
    }
    let mut program = Program::load(&args.run, true, &mut config).inspect_err(on_failure)?;
    folder.iter_mut().zip(program.modules().last()).try_for_each(|(folder, main)| folder.loaded(main.parsed()))?;
    if let Some(pattern) = args.only.as_ref().filter(|_| !program.modules().any(Module::is_profiled)) {
        let hint = "it must match a whole name, and a function that is always inlined is not in the module";
        let error = anyhow!("--only: no function matches `{pattern}`; {hint}");
        // If it matched last time, the module is what has changed.
        if output.holds_profile() && Profile::load(&args.output).is_ok_and(|last| last.run.only == args.only) {
            save_failed_run(&error, &output);
        }
        return Err(error);
    }
    args.check_allocators(&program)?;
    program.modules().for_each(prepare_for_report);
    let outcome = program.run().inspect_err(on_failure)?;

    // The profile comes first, since anything else that is written may fail or wait.
    if args.records_allocations() {
        program.store.collect_garbage();
    }
    let mut profile = take_profile(args, &program, outcome.ending.clone());
    let kept = match (&folder, &mut profile) {
        (Some(folder), Ok(profile)) => folder.keep(profile, program.modules().map(Module::parsed)),
        _ => Ok(()),
    };
    let (saved, summary) = match &profile {
        Ok(profile) if args.quiet => (save(profile, &output), Ok(String::new())),
        Ok(profile) => save_and_summarise(profile, &output, &program),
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

fn take_profile(args: &Args, program: &Program<'_>, ending: Ending) -> anyhow::Result<Profile> {
    let mut profile = program.store.profile()?;
    let observed = program.store.data().observed();
    profile.run.idle = (ending == Ending::Returned && !program.has_entry()).into();
    profile.run.ending = ending;
    profile.run.read_clock = observed.clock;
    profile.run.read_random = observed.randomness;
    profile.run.read_metadata = observed.directory_order || observed.file_metadata;
    // Preloaded modules were instantiated first, and in order.
    for (module, preload) in profile.modules.iter_mut().zip(&args.run.preload) {
        module.preload = Some(preload.name.clone());
    }
    for info in profile.modules.iter_mut().filter(|info| info.path.as_os_str().is_empty()) {
        info.path = module::file_behind_stdin().unwrap_or_default();
    }
    Ok(profile)
}

/// If the profile's place was taken away during the run, that is an error, but the profile is kept under another name.
fn save(profile: &Profile, output: &OutputFile) -> anyhow::Result<()> {
    use io::ErrorKind::{AlreadyExists, IsADirectory, NotADirectory, NotFound};

    let bytes = profile.to_bytes();
    let Err(error) = output.commit(|out| out.write_all(&bytes)) else { return Ok(()) };
    if matches!(error.kind(), NotFound | NotADirectory | IsADirectory | AlreadyExists) {
        let name = format!("stoker-{}.profile", std::process::id());
        if output::open_own(name.as_ref()).and_then(|other| other.commit(|out| out.write_all(&bytes))).is_ok() {
            bail!("{error}; the profile is in {name}");
        }
    }
    Err(error.into())
}

/// Each takes a while for a large program, so they share the cores. Nothing is printed yet.
fn save_and_summarise(
    profile: &Profile,
    output: &OutputFile,
    program: &Program<'_>,
) -> (anyhow::Result<()>, anyhow::Result<String>) {
    let modules: Vec<&Module> = program.modules().collect();
    let summarise = || summarise(profile, &modules);
    thread::scope(|scope| {
        let helper = thread::Builder::new().spawn_scoped(scope, summarise);
        let saved = save(profile, output);
        (saved, helper.map_or_else(|_| summarise(), |it| it.join().unwrap_or_else(|panic| panic::resume_unwind(panic))))
    })
}

fn summarise(profile: &Profile, modules: &[&Module]) -> anyhow::Result<String> {
    let mut report = Report::new(profile, SourceFiles::here());
    (0..profile.modules.len()).zip(modules).for_each(|(place, module)| report.attach(place, module.parsed()));
    let mut summary = Vec::new();
    report.write_summary(&mut summary, Style::new(Profile::DEFAULT_TOP, terminal::takes_colour(&io::stderr())))?;
    Ok(String::from_utf8(summary)?)
}
