//! The `profile.proto` of Google's pprof, gzipped.
//!
//! A protocol buffer's fields may come in any order, so each string, function and location is written just before its
//! first use, and samples are never held in memory.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::source::Place;
use crate::{FunctionId, FunctionProfile, Report, Stacks, printable};

/// The numbers of the fields of `Profile`.
#[derive(Clone, Copy)]
enum Field {
    SampleType = 1,
    Sample = 2,
    Mapping = 3,
    Location = 4,
    Function = 5,
    String = 6,
    Comment = 13,
}

/// A function's name, its file and a line in it.
type Frame<'a> = (&'a str, &'a str, u32);

impl Report<'_> {
    /// Writes a sample for each calling context. A profile without stacks has one for each source line, with its inlined
    /// frames.
    pub fn write_pprof(&self, out: &mut dyn Write) -> io::Result<()> {
        let out = BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::fast()));
        let mut writer = Writer { report: self, out, strings: HashMap::new(), functions: HashMap::new(), locations: 0 };
        writer.preamble()?;
        match &self.profile.stacks {
            Some(stacks) => writer.contexts(stacks)?,
            None => self.profile.functions.iter().try_for_each(|function| writer.lines(function))?,
        }
        writer.out.into_inner()?.finish().map(drop)
    }
}

struct Writer<'a, 'r, W: Write> {
    report: &'a Report<'r>,
    out: BufWriter<GzEncoder<W>>,
    strings: HashMap<String, u64>,
    functions: HashMap<[u64; 2], u64>,
    locations: u64,
}

impl<W: Write> Writer<'_, '_, W> {
    fn preamble(&mut self) -> io::Result<()> {
        let profile = self.report.profile;
        self.string("")?;
        // The last is the one that pprof shows unless asked for another.
        for kind in ["calls", "instructions"] {
            let value_type = message([(1, self.string(kind)?), (2, self.string("count")?)]);
            self.field(Field::SampleType, &value_type)?;
        }
        for (id, module) in (1..).zip(&profile.modules) {
            let file = self.string(&module.path.file_name().unwrap_or_default().to_string_lossy())?;
            let build = self.string(&blake3::Hash::from(module.hash).to_hex())?;
            // The last four say that functions, files, lines and inlined frames need no looking up.
            let mapping =
                message([(1, id), (3, u32::MAX.into()), (5, file), (6, build), (7, 1), (8, 1), (9, 1), (10, 1)]);
            self.field(Field::Mapping, &mapping)?;
        }
        for note in profile.notes() {
            let comment = message([(Field::Comment as u8, self.string(&note)?)]);
            self.out.write_all(&comment)?;
        }
        Ok(())
    }

    fn contexts(&mut self, stacks: &Stacks) -> io::Result<()> {
        let (mut locations, mut chain) = (HashMap::new(), Vec::new());
        for (place, depth) in stacks.preorder() {
            let context = &stacks.contexts[place];
            let location = match locations.get(&context.function) {
                Some(&location) => location,
                None => *locations.entry(context.function).or_insert(self.function_location(context.function)?),
            };
            chain.truncate(depth);
            chain.push(location);
            self.sample(&chain, context.calls, context.instructions)?;
        }
        Ok(())
    }

    fn lines(&mut self, function: &FunctionProfile) -> io::Result<()> {
        let code = self.report.code_with_lines(function.id);
        let location = self.function_location(function.id)?;
        self.sample(
            &[location],
            function.calls,
            code.as_ref().map_or(function.instructions, |it| it.unplaced_instructions()),
        )?;

        let Some(code) = code else { return Ok(()) };
        let name = self.report.profile.label(function.id);
        for (place, instructions) in code.own_instructions().into_iter().enumerate().filter(|it| it.1 != 0) {
            let frames = code.places.chain(Some(place)).map(|place| {
                let Place { function, file, line, caller } = &code.places.all[place];
                (if caller.is_some() { &**function } else { &*name }, &**file, *line)
            });
            let location = self.location(function.id, frames)?;
            self.sample(&[location], 0, instructions)?;
        }
        Ok(())
    }

    /// `chain` begins with the outermost caller.
    fn sample(&mut self, chain: &[u64], calls: u64, instructions: u64) -> io::Result<()> {
        let mut locations = Vec::with_capacity(2 * chain.len());
        chain.iter().rev().for_each(|&location| varint(&mut locations, location));
        let mut sample = message([calls, instructions].map(|value| (2, value.min(i64::MAX as u64))));
        nested(&mut sample, 1, &locations);
        self.field(Field::Sample, &sample)
    }

    fn function_location(&mut self, id: FunctionId) -> io::Result<u64> {
        let (name, home) = (self.report.profile.label(id), self.report.home(id));
        let (file, line) = home.as_ref().map_or(("", 0), |home| (&home.file, home.line));
        self.location(id, [(&*name, file, line)])
    }

    /// The frames begin with the innermost.
    fn location<'f>(&mut self, id: FunctionId, frames: impl IntoIterator<Item = Frame<'f>>) -> io::Result<u64> {
        self.locations += 1;
        let mut location = message([(1, self.locations), (2, u64::from(id.module) + 1)]);
        for (name, file, line) in frames {
            let (key, next) = ([self.string(name)?, self.string(file)?], self.functions.len() as u64 + 1);
            let function = *self.functions.entry(key).or_insert(next);
            if function == next {
                self.field(Field::Function, &message([(1, function), (2, key[0]), (4, key[1])]))?;
            }
            nested(&mut location, 4, &message([(1, function), (2, line.into())]));
        }
        self.field(Field::Location, &location)?;
        Ok(self.locations)
    }

    /// pprof prints a name as it stands, so it is made printable here.
    fn string(&mut self, text: &str) -> io::Result<u64> {
        if !self.strings.contains_key(text) {
            self.strings.insert(text.into(), self.strings.len() as u64);
            self.field(Field::String, printable(text).as_bytes())?;
        }
        Ok(self.strings[text])
    }

    fn field(&mut self, field: Field, contents: &[u8]) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(contents.len() + 8);
        nested(&mut bytes, field as u8, contents);
        self.out.write_all(&bytes)
    }
}

/// A message whose fields are all numbers, each given after its field's number.
fn message<const N: usize>(fields: [(u8, u64); N]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (field, value) in fields {
        bytes.push(field << 3);
        varint(&mut bytes, value);
    }
    bytes
}

fn nested(bytes: &mut Vec<u8>, field: u8, contents: &[u8]) {
    bytes.push(field << 3 | 2);
    varint(bytes, contents.len() as u64);
    bytes.extend(contents);
}

fn varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}
