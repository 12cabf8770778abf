//! `stoker report`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use stoker_report::Profile;

use crate::{Status, output, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// A profile that `stoker profile` saved
    #[arg(default_value = crate::profile::DEFAULT_FILE)]
    file: PathBuf,
    /// What to make of it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many rows each table of the text has
    #[arg(long, value_name = "N", default_value_t = Profile::DEFAULT_TOP)]
    top: usize,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// A summary for people
    #[default]
    Text,
    /// Every count
    Json,
}

pub fn main(args: &Args) -> anyhow::Result<Status> {
    let profile = Profile::load(&args.file).with_context(|| args.file.display().to_string())?;
    let write = |out: &mut dyn Write| match args.format {
        Format::Text => profile.write_text(out, args.top),
        Format::Json => profile.write_json(out),
    };
    match &args.output {
        Some(path) => output::open(path, [&*args.file])?.commit(write)?,
        None => terminal::to_stdout(write)?,
    }
    Ok(0)
}
