//! `stoker counters` and `stoker options`.

use stoker::COUNTER_FAMILIES;
use stoker::policy::Options;

use crate::{Status, terminal};

pub fn counters() -> anyhow::Result<Status> {
    let width = COUNTER_FAMILIES.iter().map(|family| family.template().len()).max().unwrap_or(0);
    terminal::to_stdout(|out| {
        writeln!(out, "{:width$}  {:10}  COUNTS", "FAMILY", "FIDELITY")?;
        COUNTER_FAMILIES.iter().try_for_each(|family| {
            writeln!(out, "{:width$}  {:10}  {}", family.template(), family.fidelity().to_string(), family.meaning())
        })
    })?;
    Ok(0)
}

pub fn options() -> anyhow::Result<Status> {
    terminal::to_stdout(|out| {
        let mut section = None;
        for option in Options::default().help() {
            if section.replace(option.per_function) != Some(option.per_function) {
                let title = if option.per_function {
                    "For all functions, or some as {PATTERN}(OPTIONS)"
                } else {
                    "\nFor the engine"
                };
                writeln!(out, "{title}:")?;
            }
            writeln!(out, "  {:16} {:6} {}", option.key, option.default, option.help)?;
        }
        writeln!(out, "\nSwitch one that is on off with no-KEY.")
    })?;
    Ok(0)
}
