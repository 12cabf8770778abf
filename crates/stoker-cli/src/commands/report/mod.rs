//! `stoker report`.

mod coverage;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::slice;

use anyhow::{Context, ensure};
use stoker_module::Module;
use stoker_report::{DifferentModules, Metric, Profile, Report, SourceFiles, Style};

use crate::Status;
use crate::files::{inputs, output, saved};
use crate::terminal::{self, named, progress};

#[derive(clap::Args)]
pub struct Args {
    /// A profile that `stoker profile` or an instrumented module saved. Several, or a folder of them, give their coverage
    #[arg(default_value = output::DEFAULT_PROFILE, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to make of it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Which cost to show: instructions, time, or the bytes that were allocated, live at the peak or live at the end. The default is what the profile has
    #[arg(long, value_parser = saved::metrics())]
    metric: Option<Metric>,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many rows each table of the text has
    #[arg(long, value_name = "N", default_value_t = Profile::DEFAULT_TOP)]
    top: usize,
    /// Show the code of the functions with this name, or part of one, or that match a pattern such as 'parse_*'
    #[arg(long, value_name = "PATTERN")]
    function: Option<String>,
    /// Show their instructions even if they have source
    #[arg(long, requires = "function")]
    instructions: bool,
    /// Leave out the profile's stacks, so that pprof has lines in their place
    #[arg(long)]
    no_stacks: bool,
    #[command(flatten)]
    modules: saved::Modules,
    /// Read source under this folder, as well as under the current one
    #[arg(long, value_name = "FOLDER")]
    source_root: Vec<PathBuf>,
    /// Replace this prefix of the source paths, and read source under its replacement
    #[arg(long, value_name = "FROM=TO", value_parser = remap)]
    remap: Vec<(PathBuf, PathBuf)>,
    #[command(flatten)]
    coverage: coverage::Args,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// A summary for people
    #[default]
    Text,
    /// All that was measured
    Json,
    /// A row for each function
    Csv,
    /// One page to explore, which works offline
    Html,
    /// For KCachegrind and callgrind_annotate
    Callgrind,
    /// For `go tool pprof`
    Pprof,
    /// For the Firefox Profiler
    Firefox,
    /// Stacks for flame graph tools
    Folded,
    /// Coverage, for genhtml
    Lcov,
    /// For Prometheus
    Openmetrics,
}

fn remap(text: &str) -> Result<(PathBuf, PathBuf), &'static str> {
    text.split_once('=').map(|(from, to)| (from.into(), to.into())).ok_or("expected FROM=TO, such as /build/src=src")
}

pub fn main(args: &Args) -> anyhow::Result<Status> {
    ensure!(args.function.is_none() || args.format == Format::Text, "--function goes only with the text format");
    if args.is_for_coverage()? {
        return coverage::main(args);
    }
    ensure!(!args.is_on_screen() || args.format != Format::Pprof, "pprof's format is binary; save it with -o FILE");

    let (mut profile, profiles) =
        args.modules.sum(&args.files, false).map_err(|error| match error.is::<DifferentModules>() {
            true => error.context("this report is of one program, and only coverage joins several"),
            false => error,
        })?;
    profile.stacks.take_if(|_| args.no_stacks);

    let uses_modules = !matches!(args.format, Format::Json | Format::Firefox | Format::Folded | Format::Openmetrics);
    let finder = args.modules.finder(slice::from_ref(&profile), &profiles)?;
    let modules = if uses_modules || args.may_replace_source() { finder.find(&profile)? } else { Vec::new() };
    let sources = args.sources()?;
    modules.iter().flatten().for_each(|module| args.add_moved_sources(&sources, module));
    let mut report = Report::new(&profile, sources);
    if let Some(metric) = args.metric {
        report.set_metric(metric).with_context(named(&args.files[0]))?;
    }
    for (index, module) in modules.iter().enumerate() {
        module.iter().for_each(|module| report.attach(index, module));
    }
    let found = args.function.as_ref().map(|pattern| (pattern, report.find_functions(pattern)));
    for (index, error) in modules.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref().err()?))) {
        let is_needed =
            found.iter().flat_map(|(_, found)| &found.functions).any(|function| function.module as usize == index);
        ensure!(!is_needed, "{error:#}; give the module that was profiled with --module");
        report.note(format!("{error:#}, so there is no code or source; give the module with --module"));
    }
    if let Some((pattern, found)) = &found {
        if let Some(error) = modules.iter().find_map(|module| module.as_ref().err()) {
            let search = format!("cannot look for `{pattern}` among inlined functions");
            ensure!(
                !found.functions.is_empty(),
                "{search}: {error:#}; give the module that was profiled with --module"
            );
        }
        let did = match report.metric() {
            Metric::Instructions => "ran",
            Metric::Time => "was sampled",
            _ => "allocated",
        };
        ensure!(!found.functions.is_empty(), "no function that {did} matches `{pattern}`");
    }

    progress::show("Writing the report");
    let style = args.style();
    let write = |out: &mut dyn Write| match (args.format, &found) {
        (_, Some((_, found))) => report.write_functions(out, found, args.instructions, style),
        (Format::Text, _) => report.write_summary(out, style),
        (Format::Json, _) => profile.write_json(out),
        (Format::Csv, _) => report.write_csv(out),
        (Format::Html, _) => report.write_html(out),
        (Format::Callgrind, _) => report.write_callgrind(out),
        (Format::Pprof, _) => report.write_pprof(out),
        (Format::Firefox, _) => report.write_firefox(out),
        (Format::Folded, _) => report.write_folded(out),
        (Format::Lcov, _) => report.write_lcov(out),
        (Format::Openmetrics, _) => report.write_open_metrics(out),
    };
    output::write(args.output.as_deref(), write)?;
    report.take_notes().iter().for_each(terminal::note);
    Ok(0)
}

impl Args {
    /// Several profiles give their coverage, unless the flags ask for something else. That is then of their sum.
    fn is_for_coverage(&self) -> anyhow::Result<bool> {
        let has_format = matches!(self.format, Format::Text | Format::Json | Format::Html | Format::Lcov);
        if self.format == Format::Lcov || self.coverage.any() {
            let what = if self.format == Format::Lcov { "lcov" } else { "coverage" };
            ensure!(self.metric.is_none_or(|it| it == Metric::Instructions), "{what} has counts, and no other metric");
            ensure!(has_format, "coverage comes only as text, json, html or lcov");
            return Ok(true);
        }
        let is_suite = self.files.len() > 1 || self.files[0].is_dir();
        Ok(is_suite && has_format && self.function.is_none() && self.metric.is_none())
    }

    fn is_on_screen(&self) -> bool {
        self.output.is_none() && io::stdout().is_terminal()
    }

    fn style(&self) -> Style {
        Style::new(self.top, self.is_on_screen() && terminal::takes_colour(&io::stdout()))
    }

    /// The sources that a module and a profile name are inputs already, but not where the options say that they now are.
    fn may_replace_source(&self) -> bool {
        self.output.is_some() && !(self.source_root.is_empty() && self.remap.is_empty())
    }

    fn add_moved_sources(&self, sources: &SourceFiles, module: &Module) {
        if self.may_replace_source() {
            sources.files_of(module).iter().for_each(|file| inputs::add(file));
        }
    }

    fn sources(&self) -> anyhow::Result<SourceFiles> {
        let mut sources = SourceFiles::here();
        for root in self.source_root.iter().chain(self.remap.iter().map(|remap| &remap.1)) {
            sources
                .add_root(&Path::new(".").join(root))
                .with_context(|| format!("cannot open the folder {}", root.display()))?;
        }
        self.remap.iter().for_each(|(from, to)| sources.add_remap(from, to));
        Ok(sources)
    }
}
