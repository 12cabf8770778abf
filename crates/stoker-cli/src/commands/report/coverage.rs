//! `stoker report`, for the coverage of any number of runs.

use std::io::Write;

use anyhow::{Context, anyhow};
use stoker_report::{Coverage, CoverageBuilder, FilePattern, Metric, Report, Runs, Selection, Threshold};

use super::Format;
use crate::Status;
use crate::files::folder::Profiles;
use crate::files::{inputs, output, saved};
use crate::terminal::{self, named, progress};

#[derive(clap::Args)]
#[group(id = "coverage_flags", multiple = true, conflicts_with = "function")]
#[command(next_help_heading = "Coverage")]
pub struct Args {
    /// Report coverage by file, even of one profile. Each flag below does that too
    #[arg(long)]
    coverage: bool,
    /// Cover only this file, folder or glob, such as 'src/*.rs'. The default is all that is not a library's
    #[arg(long, value_name = "PATTERN")]
    include: Vec<FilePattern>,
    /// Leave out this file, folder or glob, such as '*_test.go'
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<FilePattern>,
    /// Exit with status 1 if less than this share of the lines ran, such as 80%
    #[arg(long, value_name = "PERCENT")]
    fail_under: Option<Threshold>,
}

impl Args {
    pub fn any(&self) -> bool {
        self.coverage || !self.include.is_empty() || !self.exclude.is_empty() || self.fail_under.is_some()
    }

    fn selection(&self) -> Selection {
        let mut selection = Selection::default();
        (selection.include, selection.exclude) = (self.include.clone(), self.exclude.clone());
        selection
    }
}

pub fn main(args: &super::Args) -> anyhow::Result<Status> {
    let coverage = read(args)?;
    coverage.paths().for_each(inputs::add);

    progress::show("Writing the report");
    let write = |out: &mut dyn Write| match args.format {
        Format::Lcov => coverage.write_lcov(out),
        Format::Json => coverage.write_json(out),
        Format::Html => coverage.write_html(out),
        _ => coverage.write_text(out, args.style()),
    };
    output::write(args.output.as_deref(), write)?;
    if args.format == Format::Lcov {
        if coverage.paths().next().is_none() {
            terminal::note("the tracefile is empty, as it has only the files whose source is at hand");
        }
        coverage.notes().iter().for_each(terminal::note);
    }
    args.coverage.fail_under.map(|threshold| coverage.check(threshold)).transpose()?;
    Ok(0)
}

fn read(args: &super::Args) -> anyhow::Result<Coverage> {
    let sources = args.sources()?;
    let mut runs = Runs::default();
    let profiles = Profiles::visit(&args.files, |path| {
        if !inputs::add_profile(path) {
            return Ok(());
        }
        let profile = args.modules.read(path)?;
        profile.check_metric(Metric::Instructions).with_context(named(path))?;
        runs.add(profile).with_context(named(path))
    })?;

    let sums: Vec<_> = runs.into_sums().collect();
    let (finder, programs) = (args.modules.finder(&sums, &profiles)?, sums.len());
    let mut builder = CoverageBuilder::new(args.coverage.selection());
    for (profile, number) in sums.into_iter().zip(1..) {
        progress::show(format!("Finding the lines of program {number} of {programs}"));
        saved::add_inputs_of(&profile);
        let modules: anyhow::Result<Vec<_>> = finder.find(&profile)?.into_iter().collect();
        let modules = modules.map_err(|error| anyhow!("{error:#}; give the module that was profiled with --module"))?;
        modules.iter().for_each(|module| args.add_moved_sources(&sources, module));
        let mut report = Report::new(&profile, args.sources()?);
        modules.iter().enumerate().for_each(|(index, module)| report.attach(index, module));
        builder.add(&report)?;
    }
    Ok(builder.finish(&sources))
}
