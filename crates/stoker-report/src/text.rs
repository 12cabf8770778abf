//! The summary of a profile, for a terminal.

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::table::{LINE_WIDTH, grouped, share, write_table};
use crate::{Ending, FunctionId, Profile, Stacks, printable, total};

impl Profile {
    /// How many rows each table of a summary can have, for the whole to fit on one screen.
    pub const DEFAULT_TOP: usize = 8;

    /// Writes a summary, with the `top` costliest entries of each kind. The writer should be buffered.
    pub fn write_text(&self, out: &mut dyn Write, top: usize) -> io::Result<()> {
        let summary = Summary { profile: self, instructions: self.instructions(), top };
        summary.headline(out)?;
        summary.functions(out)?;
        if let Some(stacks) = &self.stacks {
            summary.inclusive(out, stacks)?;
        }
        summary.loops(out)?;
        summary.opcodes(out)?;
        summary.notes(out)
    }
}

struct Summary<'a> {
    profile: &'a Profile,
    instructions: u64,
    top: usize,
}

impl Summary<'_> {
    fn headline(&self, out: &mut dyn Write) -> io::Result<()> {
        let Profile { run, modules, functions, .. } = self.profile;
        let main = modules.iter().find(|module| module.preload.is_none()).and_then(|module| module.path.file_name());
        let main = main.map_or("The program".into(), |name| printable::line(&name.to_string_lossy(), LINE_WIDTH / 3));
        let about = if run.sample_period.is_some() { "about " } else { "" };
        let instructions = quantity(self.instructions, "instruction");
        let ran = grouped(functions.len() as u64);
        let defined = quantity(total(modules.iter().map(|module| module.defined_functions.into())), "function");
        writeln!(out, "{main} executed {about}{instructions} in {ran} of {defined}.")
    }

    fn functions(&self, out: &mut dyn Write) -> io::Result<()> {
        let rows = self.costliest(self.profile.functions.iter().map(|function| (function, function.instructions)));
        let rows = rows.map(|(it, cost)| ([grouped(cost), self.share(cost), grouped(it.calls)], self.name(it.id)));
        write_table(out, (["instructions", "share", "calls"], "function"), rows)
    }

    fn inclusive(&self, out: &mut dyn Write, stacks: &Stacks) -> io::Result<()> {
        let rows = self.costliest(stacks.inclusive());
        let rows = rows.map(|(id, cost)| ([grouped(cost), self.share(cost)], self.name(id)));
        write_table(out, (["instructions", "share"], "function, with all that it calls"), rows)
    }

    fn loops(&self, out: &mut dyn Write) -> io::Result<()> {
        let loops =
            self.profile.functions.iter().flat_map(|function| function.loops.iter().map(|it| (function.id, it)));
        let rows = self.costliest(loops.map(|(id, it)| ((id, it), it.instructions))).map(|((id, it), cost)| {
            let offset = format!("{:#x}", it.offset);
            ([grouped(cost), self.share(cost), grouped(it.entries), grouped(it.iterations), offset], self.name(id))
        });
        write_table(out, (["instructions", "share", "entries", "iterations", "loop at"], "in function"), rows)
    }

    /// The opcodes run on as a paragraph, which takes two lines where a table would take ten.
    fn opcodes(&self, out: &mut dyn Write) -> io::Result<()> {
        const LABEL: &str = "opcodes:";
        let mut column = 0;
        for (mnemonic, count) in self.costliest(self.profile.opcodes()) {
            let entry = format!("  {} {}", printable::line(mnemonic, LINE_WIDTH / 2), self.share(count));
            if column == 0 || column + entry.len() > LINE_WIDTH {
                write!(out, "\n{:1$}", if column == 0 { LABEL } else { "" }, LABEL.len())?;
                column = LABEL.len();
            }
            out.write_all(entry.as_bytes())?;
            column += entry.len();
        }
        if column == 0 { Ok(()) } else { writeln!(out) }
    }

    fn notes(&self, out: &mut dyn Write) -> io::Result<()> {
        let Profile { run, stacks, .. } = self.profile;
        let mut notes = Vec::new();
        if let Some(period) = run.sample_period {
            notes.push(format!("these counts are estimates, from 1 pass in {}", grouped(period.into())));
        }
        if run.count != 1 {
            notes.push(format!("these counts are the sum of {}", quantity(run.count, "run")));
        }
        match &run.ending {
            Ending::Returned | Ending::Exited(0) | Ending::Unknown => {}
            ending @ Ending::Exited(_) => notes.push(format!("the run {ending}")),
            ending => notes.push(format!("counts are up to the point where the run {ending}")),
        }
        let varying = match (run.read_clock, run.read_random) {
            (true, true) => Some("a clock and random numbers"),
            (true, false) => Some("a clock"),
            (false, true) => Some("random numbers"),
            (false, false) => None,
        };
        if let Some(what) = varying.filter(|_| !run.deterministic) {
            notes.push(format!("the run read {what}, so counts may vary; --deterministic prevents that"));
        }
        for stacks in stacks.iter() {
            for (bound, unit) in [(stacks.depth_bound, "calls in depth"), (stacks.size_bound, "contexts")] {
                if bound.reached {
                    let limit = grouped(bound.limit.into());
                    notes
                        .push(format!("stacks reached their bound of {limit} {unit}; callers bear the cost beyond it"));
                }
            }
        }

        if !notes.is_empty() {
            writeln!(out)?;
        }
        notes.iter().try_for_each(|note| writeln!(out, "note: {}", printable::line(note, 2 * LINE_WIDTH)))
    }

    /// The first few by cost, without those that cost nothing. Ties keep their order.
    fn costliest<T>(&self, entries: impl IntoIterator<Item = (T, u64)>) -> impl Iterator<Item = (T, u64)> {
        let mut entries: Vec<_> = entries.into_iter().filter(|entry| entry.1 != 0).collect();
        entries.sort_by_key(|entry| Reverse(entry.1));
        entries.into_iter().take(self.top)
    }

    fn share(&self, cost: u64) -> String {
        share(cost, self.instructions)
    }

    fn name(&self, id: FunctionId) -> String {
        let name = self.profile.name(id);
        match self.profile.preload(id) {
            Some(module) => format!("{name} [{module}]"),
            None => name.into(),
        }
    }
}

fn quantity(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}
