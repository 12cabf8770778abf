//! Folded stacks, which flame graph tools read: a line for each chain of calls, with its cost.

use std::io::{self, Write};

use crate::profile::Tree;
use crate::{Report, printable};

impl Report<'_> {
    /// Writes a line for each chain of calls, in instructions, nanoseconds or bytes. Without stacks, instructions are by
    /// function.
    pub fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        self.require(self.metric())?;
        self.note_caveats();
        self.note_if_without_stacks();
        let (tree, costs) = self.chains();
        // The format has no escapes, and a semicolon parts its frames.
        let frame = |&routine| printable(&self.profile.routine_label(routine)).replace(';', ":");
        let frames: Vec<_> = tree.routines.iter().map(frame).collect();

        let (mut chain, mut starts) = (String::new(), Vec::new());
        for (node, depth) in tree.preorder() {
            if let Some(start) = starts.drain(depth..).next() {
                chain.truncate(start);
            }
            starts.push(chain.len());
            chain.extend((depth != 0).then_some(';'));
            chain.push_str(&frames[tree.routine(node)]);
            if costs[node] != 0 {
                writeln!(out, "{chain} {}", costs[node])?;
            }
        }
        Ok(())
    }
}
