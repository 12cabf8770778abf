//! The page of a suite's coverage, which has files and no costs.

use std::io::{self, Write};

use super::chunks::Chunks;
use super::index::{File, Index};
use super::lines::FileChunk;
use super::write_page;
use crate::numbers::quantity;
use crate::{Coverage, Metric};

impl Coverage {
    /// Writes a page that has each file's source, with its marks of coverage.
    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut chunks = Chunks::default();
        let files = self.files.iter().map(|(path, file)| File {
            source: true,
            chunk: Some(chunks.push(&FileChunk::new(Some(&file.text.lines), &file.counts.lines, None))),
            ..File::covered(path, &file.counts)
        });
        let index = Index {
            title: "Coverage".into(),
            metric: Metric::Instructions.name(),
            suite: Some(format!("{} of {}", quantity(self.runs, "run"), quantity(self.modules, "module"))),
            notes: self.notes().to_vec(),
            files: files.collect(),
            ..Index::default()
        };
        write_page(out, &index, &chunks)
    }
}
