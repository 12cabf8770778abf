//! A profile in the text format of OpenMetrics 1.0.
//!
//! The figures are those of a run that has ended, and the next run's may be lower, so they are gauges. That also makes the
//! text valid in Prometheus's older format, which names a counter differently.

use std::io::{self, Write};

use crate::{FunctionProfile, Report, printable};

impl Report<'_> {
    /// Writes the total, and a series for each opcode and each function that ran.
    pub fn write_open_metrics(&self, out: &mut dyn Write) -> io::Result<()> {
        self.note_if_estimated();
        let profile = self.profile;
        let labels = |function: &FunctionProfile| {
            let module = profile.preload(function.id).map(|module| format!("module={},", quoted(module)));
            format!("{{{}index=\"{}\",name={}}}", module.unwrap_or_default(), function.id.index, quoted(&function.name))
        };
        let functions = || profile.functions.iter();
        let opcodes =
            profile.opcodes().into_iter().map(|(name, count)| (format!("{{opcode={}}}", quoted(name)), count));

        gauge(out, "instructions", "Instructions executed.", [(String::new(), profile.instructions())])?;
        gauge(out, "runs", "Runs that were summed.", [(String::new(), profile.run.count)])?;
        if let Some(period) = profile.run.sample_period {
            let help = "The counts are estimates, from 1 pass in this many.";
            gauge(out, "sample_period", help, [(String::new(), period.into())])?;
        }
        gauge(out, "opcode_instructions", "Executions of an opcode.", opcodes)?;
        gauge(out, "function_calls", "Calls of a function.", functions().map(|it| (labels(it), it.calls)))?;
        let own = functions().map(|function| (labels(function), function.instructions));
        gauge(out, "function_instructions", "Instructions of a function, without its callees.", own)?;
        if let Some(inclusive) = profile.stacks.as_ref().map(|stacks| stacks.inclusive()) {
            let inclusive = functions().filter_map(|function| Some((labels(function), *inclusive.get(&function.id)?)));
            gauge(out, "function_inclusive_instructions", "Instructions of a function and its callees.", inclusive)?;
        }
        writeln!(out, "# EOF")
    }
}

fn gauge(
    out: &mut dyn Write,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (String, u64)>,
) -> io::Result<()> {
    writeln!(out, "# TYPE stoker_{name} gauge\n# HELP stoker_{name} {help}")?;
    series.into_iter().try_for_each(|(labels, value)| writeln!(out, "stoker_{name}{labels} {value}"))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text).replace('\\', "\\\\").replace('"', "\\\""))
}
