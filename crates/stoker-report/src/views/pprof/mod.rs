//! The format of Google's pprof: a gzipped protocol buffer.
//!
//! Messages that follow one another are read as one, with their lists joined. So the samples are written in batches, and are
//! never all in memory.

mod proto;

use std::collections::HashMap;
use std::io::{self, Write};
use std::rc::Rc;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::source::SourceLocation;
use crate::{FunctionId, FunctionProfile, Report, Stacks, printable};

const SAMPLES_IN_BATCH: usize = 256;

impl Report<'_> {
    /// Writes a sample for each calling context. A profile without stacks has one for each source line, with its inlined
    /// frames.
    pub fn write_pprof(&self, out: &mut dyn Write) -> io::Result<()> {
        let out = GzEncoder::new(out, Compression::fast());
        let (batch, strings, functions) = Default::default();
        let mut writer = Writer { report: self, out, batch, strings, functions, locations: 0 };
        writer.preamble();
        match &self.profile.stacks {
            Some(stacks) => writer.contexts(stacks)?,
            None => self.profile.functions.iter().try_for_each(|function| writer.lines(function))?,
        }
        writer.flush()?;
        writer.out.finish().map(drop)
    }
}

struct Writer<'a, 'r, W: Write> {
    report: &'a Report<'r>,
    out: GzEncoder<W>,
    batch: proto::Profile,
    strings: HashMap<String, i64>,
    /// The id of each function, by its name and its file.
    functions: HashMap<(i64, i64), u64>,
    /// How many there are so far.
    locations: u64,
}

impl<W: Write> Writer<'_, '_, W> {
    fn preamble(&mut self) {
        let profile = self.report.profile;
        self.string("");
        // The last is the one that pprof shows unless asked for another.
        for kind in ["calls", "instructions"] {
            let sample_type = proto::ValueType { r#type: self.string(kind), unit: self.string("count") };
            self.batch.sample_type.push(sample_type);
        }
        for (id, module) in (1..).zip(&profile.modules) {
            let mapping = proto::Mapping {
                id,
                memory_limit: u32::MAX.into(),
                filename: self.string(&module.path.file_name().unwrap_or_default().to_string_lossy()),
                build_id: self.string(&blake3::Hash::from(module.hash).to_hex()),
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
                has_inline_frames: true,
            };
            self.batch.mapping.push(mapping);
        }
        self.batch.comment = profile.notes().iter().map(|note| self.string(note)).collect();
    }

    fn contexts(&mut self, stacks: &Stacks) -> io::Result<()> {
        let (mut locations, mut chain) = (HashMap::new(), Vec::new());
        for (index, depth) in stacks.preorder() {
            let context = &stacks.contexts[index];
            chain.truncate(depth);
            chain.push(*locations.entry(context.function).or_insert_with(|| self.function_location(context.function)));
            self.sample(&chain, context.calls, context.instructions)?;
        }
        Ok(())
    }

    fn lines(&mut self, function: &FunctionProfile) -> io::Result<()> {
        let whole = self.function_location(function.id);
        let Some(code) = self.report.code_with_lines(function.id) else {
            return self.sample(&[whole], function.calls, function.instructions);
        };
        self.sample(&[whole], function.calls, code.unlocated_instructions())?;
        let name = self.report.profile.label(function.id);
        for (innermost, instructions) in code.own_instructions().into_iter().enumerate().filter(|it| it.1 != 0) {
            let frames = code.locations.chain(Some(innermost)).map(|index| {
                let SourceLocation { function, file, line, caller, .. } = &code.locations.all[index];
                self.line(if caller.is_some() { function } else { &name }, file, *line)
            });
            let frames = frames.collect();
            let location = self.location(function.id, frames);
            self.sample(&[location], 0, instructions)?;
        }
        Ok(())
    }

    /// `chain` begins with the outermost caller.
    fn sample(&mut self, chain: &[u64], calls: u64, instructions: u64) -> io::Result<()> {
        let value = [calls, instructions].map(|count| i64::try_from(count).unwrap_or(i64::MAX)).into();
        self.batch.sample.push(proto::Sample { location_id: chain.iter().rev().copied().collect(), value });
        if self.batch.sample.len() == SAMPLES_IN_BATCH { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(&std::mem::take(&mut self.batch).encode_to_vec())
    }

    fn function_location(&mut self, id: FunctionId) -> u64 {
        let (file, line) =
            self.report.definition(id).map_or(("".into(), 0), |definition| (definition.file, definition.line));
        let line = self.line(&self.report.profile.label(id), &file, line);
        self.location(id, vec![line])
    }

    fn location(&mut self, id: FunctionId, line: Vec<proto::Line>) -> u64 {
        self.locations += 1;
        self.batch.location.push(proto::Location { id: self.locations, mapping_id: u64::from(id.module) + 1, line });
        self.locations
    }

    fn line(&mut self, function: &str, file: &Rc<str>, line: u32) -> proto::Line {
        let (name, filename) = (self.string(function), self.string(&self.report.name_for_tools(file)));
        let id = self.functions.len() as u64 + 1;
        let function_id = *self.functions.entry((name, filename)).or_insert_with(|| {
            self.batch.function.push(proto::Function { id, name, filename });
            id
        });
        proto::Line { function_id, line: line.into() }
    }

    /// pprof prints a name as it stands, so it is made printable here.
    fn string(&mut self, text: &str) -> i64 {
        if !self.strings.contains_key(text) {
            self.strings.insert(text.into(), self.strings.len() as i64);
            self.batch.string_table.push(printable(text));
        }
        self.strings[text]
    }
}
