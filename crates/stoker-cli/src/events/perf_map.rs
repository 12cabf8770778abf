//! `--perf-map`: the names of generated code, for Linux's `perf`.

use std::fs::File;
use std::path::Path;

use anyhow::Context;
use stoker::Config;
use stoker::counters::printable;
use stoker::policy::{Event, Topic};

use super::write_line;
use crate::output;

pub fn subscribe(config: &mut Config, inputs: &[&Path]) -> anyhow::Result<()> {
    // `perf` looks here and nowhere else. Anyone can write there, so the file must be a new one.
    let path = format!("/tmp/perf-{}.map", std::process::id());
    output::spare_inputs(path.as_ref(), inputs.iter().copied())?;
    let _ = std::fs::remove_file(&path);
    let file =
        File::options().append(true).create_new(true).open(&path).with_context(|| format!("cannot write {path}"))?;
    config.subscribe(Topic::Code, move |notice| {
        if let (Event::Installed { tier, code, .. }, Some(name)) = (notice.event(), notice.function_name()) {
            write_line(&file, format_args!("{:x} {:x} {} [{tier}]", code.start, code.len(), printable(&name)));
        }
    });
    Ok(())
}
