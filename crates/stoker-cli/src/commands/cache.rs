//! `stoker cache`.

use anyhow::Context;
use stoker::counters::printable;
use stoker_cache::{Folder, Usage};

use crate::flags::cache::Location;
use crate::{Status, terminal};

#[derive(clap::Args)]
pub struct Args {
    action: Action,
    #[command(flatten)]
    location: Location,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Say where it is and how much it holds
    Stats,
    /// Empty it
    Clean,
}

pub fn main(args: &Args) -> anyhow::Result<Status> {
    let path =
        args.location.folder().context("there is no cache: set HOME or STOKER_CACHE_DIR, or pass --cache-dir")?;
    let name = printable(&path.to_string_lossy()).into_owned();
    let folder =
        Folder::open(&path, args.location.max_size()).with_context(|| format!("cannot use the cache {name}"))?;
    let text = match args.action {
        Action::Stats => {
            let Usage { modules, records, bytes } = folder.usage().with_context(|| name.clone())?;
            let limit = args.location.max_size();
            format!("folder:  {name}\nmodules: {modules}\nrecords: {records}\nbytes:   {bytes}\nlimit:   {limit}")
        }
        Action::Clean => format!("removed {} bytes from {name}", folder.clean().with_context(|| name.clone())?.bytes),
    };
    terminal::to_stdout(|out| writeln!(out, "{text}"))?;
    Ok(0)
}
