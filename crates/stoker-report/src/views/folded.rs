//! Folded stacks, which flame graph tools read: a line for each chain of calls, with its cost.

use std::collections::HashMap;
use std::io::{self, Write};

use crate::{Report, printable};

impl Report<'_> {
    /// Writes a line for each calling context, or for each function if the profile has no stacks.
    pub fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        self.note_caveats();
        let profile = self.profile;
        // The format has no escapes, and a semicolon parts its frames.
        let frame = |id| printable(&profile.label(id)).replace(';', ":");
        let Some(stacks) = &profile.stacks else {
            self.note_lack_of_stacks();
            let mut functions = profile.functions.iter().filter(|function| function.instructions != 0);
            return functions
                .try_for_each(|function| writeln!(out, "{} {}", frame(function.id), function.instructions));
        };

        let (mut frames, mut chain, mut starts) = (HashMap::new(), String::new(), Vec::new());
        for (index, depth) in stacks.preorder() {
            let context = &stacks.contexts[index];
            if let Some(start) = starts.drain(depth..).next() {
                chain.truncate(start);
            }
            starts.push(chain.len());
            chain.extend((depth != 0).then_some(';'));
            chain.push_str(frames.entry(context.function).or_insert_with(|| frame(context.function)));
            if context.instructions != 0 {
                writeln!(out, "{chain} {}", context.instructions)?;
            }
        }
        Ok(())
    }
}
