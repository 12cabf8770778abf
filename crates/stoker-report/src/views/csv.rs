//! A row for each function that ran, as RFC 4180 has it.

use std::io::{self, Write};

use crate::{Report, printable};

impl Report<'_> {
    /// Writes a table of the functions, the costliest first.
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        self.note_caveats();
        let profile = self.profile;
        let inclusive = profile.stacks.as_ref().map(|stacks| stacks.inclusive()).unwrap_or_default();
        let mut functions: Vec<_> = profile.functions.iter().collect();
        functions.sort_by_key(|function| std::cmp::Reverse(function.instructions));

        write!(out, "module,index,name,calls,instructions,inclusive,file,line\r\n")?;
        for function in functions {
            let (module, name) = (cell(profile.preload(function.id).unwrap_or_default()), cell(&function.name));
            let inclusive = inclusive.get(&function.id).map(u64::to_string).unwrap_or_default();
            let definition = self.definition(function.id).inspect(|definition| self.note_if_edited(&definition.file));
            let definition =
                definition.map_or(",".into(), |definition| format!("{},{}", cell(&definition.file), definition.line));
            let (index, calls, instructions) = (function.id.index, function.calls, function.instructions);
            write!(out, "{module},{index},{name},{calls},{instructions},{inclusive},{definition}\r\n")?;
        }
        Ok(())
    }
}

/// A spreadsheet runs a cell that begins like a formula, quoted or not. An apostrophe in front makes it text.
fn cell(text: &str) -> String {
    let mut text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        text.insert(0, '\'');
    }
    if text.contains([',', ';', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}
