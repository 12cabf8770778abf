//! The report in the text format of OpenMetrics 1.0.
//!
//! A metric's name allows only letters, digits, `_` and `:`, and forcing counter names into that would merge some. So
//! the name is a label. The type is gauge because an OpenMetrics counter may never be negative or, short of a restart
//! from zero, decrease; ours take negative deltas and decay. Buckets are series like any other, named as in the text.
//! Prometheus's linter allows no metric to have `counter` in its name.

use std::fmt::{self, Formatter};

use super::Report;
use crate::registry::Kind;

pub(super) fn write(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "# TYPE stoker_events gauge")?;
    writeln!(f, "# HELP stoker_events Debug counters. A parent includes the children that roll up into it.")?;
    for kind in Kind::BOTH {
        for (name, count) in report.counts(kind) {
            writeln!(f, "stoker_events{{registry={},name={}}} {count}", quoted(kind.label()), quoted(name))?;
        }
    }
    if !report.tables.is_empty() {
        writeln!(f, "# TYPE stoker_table gauge")?;
        writeln!(f, "# HELP stoker_table Rows of the tables registered for reporting.")?;
    }
    for table in &report.tables {
        for (label, count) in &table.rows {
            writeln!(f, "stoker_table{{table={},row={}}} {count}", quoted(&table.title), quoted(label))?;
        }
    }
    writeln!(f, "# EOF")
}

/// A label's value. No text in a report has a control character, so only the quote and the backslash need an escape.
fn quoted(text: &str) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        f.write_str("\"")?;
        let mut written = 0;
        for (at, _) in text.match_indices(['"', '\\']) {
            write!(f, "{}\\", &text[written..at])?;
            written = at;
        }
        write!(f, "{}\"", &text[written..])
    })
}
