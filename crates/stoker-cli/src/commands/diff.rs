//! `stoker diff`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::anyhow;
use stoker_report::{Budget, Diff, FunctionBudget, Incomparable, Metric, NoStacks, Style};

use crate::Status;
use crate::files::{output, saved};
use crate::terminal::{self, progress};

const OVER_BUDGET: Status = 1;

#[derive(clap::Args)]
pub struct Args {
    /// The profile from before
    old: PathBuf,
    /// The profile from after, which may be of another build
    new: PathBuf,
    /// Which cost to compare: instructions, time, or the bytes that were allocated, live at the peak or live at the end. The default is the first that both profiles have
    #[arg(long, value_parser = saved::metrics())]
    metric: Option<Metric>,
    /// Exit with status 1 if the total grew by more than this, such as 2% or a number of instructions or bytes, or if a run did not do its work
    #[arg(long, value_name = "BUDGET")]
    fail_above: Option<Budget>,
    /// The same for each function that matches, with all that it calls, such as 'parse_*=2%'. It may be repeated, and for instructions needs profiles with stacks
    #[arg(long, value_name = "PATTERN=BUDGET")]
    budget: Vec<FunctionBudget>,
    /// How to write it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many functions each table lists
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    #[command(flatten)]
    modules: saved::Modules,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// For a terminal
    #[default]
    Text,
    /// For a pull request
    Markdown,
    /// Every change, for scripts
    Json,
}

pub fn main(args: &Args) -> anyhow::Result<Status> {
    progress::show("Reading the profiles");
    let (old, new) = (args.modules.profile(&args.old)?, args.modules.profile(&args.new)?);
    let (old_path, new_path) = (args.old.display(), args.new.display());
    let diff =
        Diff::of_metric(&old, &new, args.metric, args.fail_above, &args.budget).map_err(|error| match error {
            Incomparable::Old(error) => anyhow!("{old_path}: {error}"),
            Incomparable::New(error) => anyhow!("{new_path}: {error}"),
            Incomparable::NoStacks(NoStacks::Old) => anyhow!("{old_path}: {error}"),
            Incomparable::NoStacks(NoStacks::New) => anyhow!("{new_path}: {error}"),
            _ => anyhow!("cannot compare {old_path} with {new_path}: {error}"),
        })?;
    let style = Style::new(args.top, args.output.is_none() && terminal::takes_colour(&io::stdout()));
    output::write(args.output.as_deref(), |out: &mut dyn Write| match args.format {
        Format::Text => diff.write_text(out, style),
        Format::Markdown => diff.write_markdown(out, args.top),
        Format::Json => diff.write_json(out),
    })?;
    // The report has them too, but a job that fails should say why in its log.
    if args.output.is_some() || !io::stdout().is_terminal() {
        diff.objections().iter().for_each(|objection| terminal::error(&anyhow!("{objection}")));
    }
    Ok(if diff.is_over_budget() { OVER_BUDGET } else { 0 })
}
