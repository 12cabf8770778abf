//! A row for each function that ran or is in a trace, as RFC 4180 has it.

use std::io::{self, Write};

use crate::profile::Routine;
use crate::{FunctionProfile, Report, printable};

impl Report<'_> {
    /// Writes a table of the functions, the costliest first.
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let (profile, metric) = (self.profile, self.metric());
        self.require(metric)?;
        self.note_caveats();
        let mut rows = self.csv_rows();
        rows.sort_by_key(|row| std::cmp::Reverse(row.own));

        write!(out, "module,index,name,{},{},inclusive,file,line\r\n", metric.events(), metric.unit())?;
        for Row { routine, events, own, inclusive } in rows {
            let id = routine.id();
            let module = cell(id.and_then(|id| profile.module_name(id)).unwrap_or_default());
            let index = id.map(|id| id.index.to_string()).unwrap_or_default();
            let name = cell(&profile.routine_name(routine));
            let inclusive = inclusive.map(|cost| cost.to_string()).unwrap_or_default();
            let definition = id.and_then(|id| self.definition(id)).inspect(|it| self.note_if_edited(&it.file));
            let definition = definition.map_or(",".into(), |it| format!("{},{}", cell(&it.file), it.line));
            write!(out, "{module},{index},{name},{events},{own},{inclusive},{definition}\r\n")?;
        }
        Ok(())
    }

    fn csv_rows(&self) -> Vec<Row<'_>> {
        let profile = self.profile;
        let Some(traced) = self.traced() else {
            let inclusive = profile.stacks.as_ref().map(|stacks| stacks.inclusive()).unwrap_or_default();
            let row = |it: &FunctionProfile| Row {
                routine: Routine::Guest(it.id),
                events: it.calls,
                own: it.instructions,
                inclusive: inclusive.get(&it.id).copied(),
            };
            return profile.functions.iter().map(row).collect();
        };
        let events = traced.tree.own(&profile.events(traced.metric));
        let row = |(at, &routine)| Row {
            routine,
            events: events[at],
            own: traced.own[at],
            inclusive: Some(traced.inclusive[at]),
        };
        traced.tree.routines.iter().enumerate().map(row).collect()
    }
}

struct Row<'a> {
    routine: Routine<'a>,
    events: u64,
    own: u64,
    inclusive: Option<u64>,
}

/// A spreadsheet runs a cell that begins like a formula, quoted or not. An apostrophe in front makes it text.
fn cell(text: &str) -> String {
    let mut text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        text.insert(0, '\'');
    }
    if text.contains([',', ';', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}
