//! Saving a profile, and making its summary.

use std::{io, panic, thread};

use anyhow::bail;
use stoker::Module;
use stoker_report::{Profile, Report, SourceFiles, Style};

use crate::files::output::{self, OutputFile};
use crate::terminal;

/// If the profile's place was taken away during the run, that is an error, but the profile is kept under another name.
pub fn save(profile: &Profile, output: &OutputFile) -> anyhow::Result<()> {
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
pub fn save_and_summarise(
    profile: &Profile,
    output: &OutputFile,
    modules: &[&Module],
) -> (anyhow::Result<()>, anyhow::Result<String>) {
    let summarise = || summarise(profile, modules);
    thread::scope(|scope| {
        let helper = thread::Builder::new().spawn_scoped(scope, summarise);
        let saved = save(profile, output);
        (saved, helper.map_or_else(|_| summarise(), |it| it.join().unwrap_or_else(|panic| panic::resume_unwind(panic))))
    })
}

pub fn summarise(profile: &Profile, modules: &[&Module]) -> anyhow::Result<String> {
    let mut report = Report::new(profile, SourceFiles::here());
    // One that was never instantiated is not in the profile.
    modules.iter().for_each(|&module| _ = report.add_module(module));
    let mut summary = Vec::new();
    report.write_summary(&mut summary, Style::new(Profile::DEFAULT_TOP, terminal::takes_colour(&io::stderr())))?;
    Ok(String::from_utf8(summary)?)
}
