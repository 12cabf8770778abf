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

use crate::profile::{CallTree, Cost, Routine, Tree};
use crate::source::SourceLocation;
use crate::{FunctionId, FunctionProfile, Metric, Report, printable};

const SAMPLES_IN_BATCH: usize = 256;

impl Report<'_> {
    /// Writes every metric that the profile has. Time and bytes have a sample for each trace, with its lines and inlined
    /// frames. Instructions have one for each calling context, or without stacks for each source line.
    pub fn write_pprof(&self, out: &mut dyn Write) -> io::Result<()> {
        let profile = self.profile;
        self.require(self.metric())?;
        let out = GzEncoder::new(out, Compression::fast());
        let (batch, strings, functions) = Default::default();
        let metrics = Metric::ALL.into_iter().filter(|&metric| profile.has(metric)).collect();
        let mut writer = Writer { report: self, out, metrics, batch, strings, functions, locations: 0 };
        writer.preamble();
        match &profile.stacks {
            Some(_) => writer.tree(&[Metric::Instructions])?,
            None => profile.functions.iter().try_for_each(|function| writer.lines(function))?,
        }
        profile.traced_metrics().iter().try_for_each(|metrics| writer.tree(metrics))?;
        writer.flush()?;
        writer.out.finish().map(drop)
    }
}

struct Writer<'a, 'r, W: Write> {
    report: &'a Report<'r>,
    out: GzEncoder<W>,
    /// Each has two values in every sample: its events, and its amount.
    metrics: Vec<Metric>,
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
        for metric in self.metrics.clone() {
            // Those of memory are named as Go's are, so that pprof's flags such as `-inuse_space` work.
            let (events, amount) = match metric {
                Metric::Instructions => ("calls", "instructions"),
                Metric::Time => ("samples", profile.time.as_ref().map_or("", |time| time.clock.name())),
                Metric::Allocated => ("alloc_objects", "alloc_space"),
                Metric::Peak => ("peak_objects", "peak_space"),
                Metric::Live => ("inuse_objects", "inuse_space"),
            };
            let unit = if metric == Metric::Instructions { "count" } else { metric.unit() };
            let sample_types = [self.value_type(events, "count"), self.value_type(amount, unit)];
            self.batch.sample_type.extend(sample_types);
            if metric == self.report.metric() {
                self.batch.default_sample_type = self.string(amount);
            }
        }
        if let Some(time) = &profile.time {
            self.batch.period_type = Some(self.value_type(time.clock.name(), Metric::Time.unit()));
            self.batch.period = time.period.as_nanos().try_into().unwrap_or(i64::MAX);
        }
        for (id, module) in (1..).zip(&profile.modules) {
            let file = module.path.file_name().unwrap_or_default().to_string_lossy();
            let name = module.name_in_component.as_ref().map(|name| format!("{file}:{name}"));
            let mapping = proto::Mapping {
                id,
                memory_limit: u32::MAX.into(),
                filename: self.string(name.as_deref().unwrap_or(&file)),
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

    fn value_type(&mut self, kind: &str, unit: &str) -> proto::ValueType {
        proto::ValueType { r#type: self.string(kind), unit: self.string(unit) }
    }

    /// Writes the tree that some metrics share.
    fn tree(&mut self, metrics: &[Metric]) -> io::Result<()> {
        let profile = self.report.profile;
        let tree = profile.call_tree(metrics[0]);
        let locations: Vec<_> = (0..tree.places.len()).map(|place| self.place(&tree, place)).collect();
        let mut chain = Vec::new();
        for (node, depth) in tree.preorder() {
            chain.truncate(depth);
            chain.push(locations[tree.place(node)]);
            self.sample(&chain, |metric| profile.cost(metric, node).filter(|_| metrics.contains(&metric)))?;
        }
        Ok(())
    }

    fn place(&mut self, tree: &CallTree<'_>, place: usize) -> u64 {
        match (tree.code_at(place), tree.routines[tree.places[place].routine]) {
            (Some((id, offset)), _) => {
                let (frames, name) = (self.report.frames(id, offset), self.report.profile.label(id));
                let mut lines: Vec<_> = frames.iter().map(|frame| self.frame(frame, &name)).collect();
                if lines.is_empty() {
                    let file = self.report.definition(id).map_or("".into(), |definition| definition.file);
                    lines.push(self.line(&name, &file, 0));
                }
                self.location(Some(id), offset, lines)
            }
            (None, Routine::Guest(id)) => self.function_location(id),
            (None, Routine::Other(name)) => {
                let line = self.line(name, &"".into(), 0);
                self.location(None, 0, vec![line])
            }
        }
    }

    /// `name` is that of the module's function.
    fn frame(
        &mut self,
        SourceLocation { function, file, line, caller, .. }: &SourceLocation,
        name: &str,
    ) -> proto::Line {
        self.line(if caller.is_some() { function } else { name }, file, *line)
    }

    fn lines(&mut self, function: &FunctionProfile) -> io::Result<()> {
        let whole = self.function_location(function.id);
        let Some(code) = self.report.code_with_lines(function.id) else {
            return self.counts(whole, function.calls, function.instructions);
        };
        self.counts(whole, function.calls, code.unlocated_instructions())?;
        let name = self.report.profile.label(function.id);
        for (innermost, instructions) in code.own_instructions().into_iter().enumerate().filter(|it| it.1 != 0) {
            let frames =
                code.locations.chain(Some(innermost)).map(|index| self.frame(&code.locations.all[index], &name));
            let frames = frames.collect();
            let location = self.location(Some(function.id), 0, frames);
            self.counts(location, 0, instructions)?;
        }
        Ok(())
    }

    fn counts(&mut self, location: u64, calls: u64, instructions: u64) -> io::Result<()> {
        let cost = Cost { amount: instructions, events: calls };
        self.sample(&[location], |metric| (metric == Metric::Instructions).then_some(cost))
    }

    /// `chain` begins with the outermost caller.
    fn sample(&mut self, chain: &[u64], cost: impl Fn(Metric) -> Option<Cost>) -> io::Result<()> {
        let costs = self.metrics.iter().map(|&metric| cost(metric).unwrap_or_default());
        let counts = costs.flat_map(|cost| [cost.events, cost.amount]);
        let value: Vec<_> = counts.map(|count| i64::try_from(count).unwrap_or(i64::MAX)).collect();
        if value.iter().all(|&count| count == 0) {
            return Ok(());
        }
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
        self.location(Some(id), 0, vec![line])
    }

    fn location(&mut self, id: Option<FunctionId>, offset: u32, line: Vec<proto::Line>) -> u64 {
        self.locations += 1;
        let mapping_id = id.map_or(0, |id| u64::from(id.module) + 1);
        self.batch.location.push(proto::Location { id: self.locations, mapping_id, address: offset.into(), line });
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
