//! `--perf-map`: the names of generated code, for Linux's `perf`.

use stoker::Config;
use stoker::counters::printable;
use stoker::policy::{Event, Topic};

use super::write_line;
use crate::files::output;

pub fn subscribe(config: &mut Config) -> anyhow::Result<()> {
    // `perf` looks here and nowhere else.
    let file = output::open_own(format!("/tmp/perf-{}.map", std::process::id()).as_ref())?.into_log()?;
    config.subscribe(Topic::Code, move |notice| {
        if let (Event::Installed { tier, code, .. }, Some(name)) = (notice.event(), notice.function_label()) {
            _ = write_line(&file, format_args!("{:x} {:x} {} [{tier}]", code.start, code.len(), printable(&name)));
        }
    });
    Ok(())
}
