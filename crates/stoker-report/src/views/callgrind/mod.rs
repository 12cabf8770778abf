//! Valgrind's callgrind format, which KCachegrind and `callgrind_annotate` read.

mod traces;

use std::collections::HashMap;
use std::io::{self, Write};
use std::rc::Rc;

use self::traces::Traced;
use crate::profile::{CallGraph, Routine};
use crate::report::Code;
use crate::source::SourceLocation;
use crate::{FunctionId, FunctionProfile, Report, add, apportion, printable, total};

/// What callgrind calls a file that it does not know.
const UNKNOWN: &str = "???";

impl Report<'_> {
    /// Writes each function's costs by offset and line, and its calls, with an event for all that the profile measured.
    pub fn write_callgrind(&self, out: &mut dyn Write) -> io::Result<()> {
        let profile = self.profile;
        self.require(self.metric())?;
        writeln!(out, "# callgrind format\nversion: 1\ncreator: stoker {}", env!("CARGO_PKG_VERSION"))?;
        writeln!(out, "cmd: {}", printable(&profile.title()))?;
        let lack = match (profile.is_counted, &profile.stacks) {
            (false, _) => Some("calls were not counted, so each place that calls is given as one call".into()),
            (true, None) => Some("without --stacks, inclusive costs are estimates".into()),
            (true, Some(_)) => None,
        };
        profile.notes().iter().chain(&lack).try_for_each(|note| writeln!(out, "desc: Note: {}", printable(note)))?;
        let traced = Traced::new(profile);
        let (events, totals): (Vec<_>, Vec<_>) = traced.events.iter().map(|it| (it.0, it.1.to_string())).unzip();
        writeln!(out, "positions: instr line\nevents: {}\nsummary: {}", events.join(" "), totals.join(" "))?;

        let (graph, (files, functions, definitions)) = (profile.call_graph(), Default::default());
        let mut writer = Writer { report: self, out, graph, traced, files, functions, definitions };
        profile.functions.iter().try_for_each(|function| writer.function(function))?;
        writer.traces()
    }
}

/// A name is written once, and by its number after that.
#[derive(Default)]
struct Names(HashMap<String, usize>);

impl Names {
    fn refer(&mut self, name: &str) -> String {
        if let Some(number) = self.0.get(name) {
            return format!("({number})");
        }
        self.0.insert(name.into(), self.0.len() + 1);
        format!("({}) {}", self.0.len(), if name.trim().is_empty() { UNKNOWN.into() } else { printable(name) })
    }
}

struct Writer<'a, 'r> {
    report: &'a Report<'r>,
    out: &'a mut dyn Write,
    /// What is left to share among the sites that have not been written.
    graph: CallGraph,
    traced: Traced<'r>,
    files: Names,
    functions: Names,
    definitions: HashMap<FunctionId, Option<SourceLocation>>,
}

impl Writer<'_, '_> {
    fn function(&mut self, function: &FunctionProfile) -> io::Result<()> {
        let own_file = self.begin(Routine::Guest(function.id))?;
        let code = self.report.code_with_lines(function.id);
        let location_at = |offset| {
            let code = code.as_ref()?;
            Some(&code.locations.all[code.locations.chain(code.locations.of(code.instr_at(offset)?)).last()?])
        };
        // Calls go under the function's own lines, so that an inlined caller does not split its inclusive cost.
        for site in &function.call_sites {
            let line = location_at(site.offset)
                .filter(|location| location.file == own_file)
                .map_or(0, |location| location.line);
            for target in &site.targets {
                let calls = self.graph.entry((function.id, target.function)).or_default();
                let cost = apportion(calls.instructions, target.count, calls.count);
                (calls.instructions, calls.count) =
                    (calls.instructions - cost, calls.count.saturating_sub(target.count));
                let callee = Routine::Guest(target.function);
                let costs = self.traced.take_call((Routine::Guest(function.id), Some(site.offset)), callee, cost);
                self.call(callee, target.count, (site.offset, line), &costs)?;
            }
        }
        self.calls_by_way_of_glue(function)?;
        match &code {
            Some(code) => self.costs_by_line(code, &own_file),
            None => self.costs_by_block(function),
        }
    }

    /// The runtime calls a component's `realloc`, `post-return` and destructors, so only the stacks have those calls.
    fn calls_by_way_of_glue(&mut self, function: &FunctionProfile) -> io::Result<()> {
        let report = self.report;
        if report.profile.modules.get(function.id.module as usize).is_none_or(|it| it.name_in_component.is_none()) {
            return Ok(());
        }
        let start = function.blocks.first().map_or(0, |block| block.offset);
        for (&callee, calls) in report.callees().get(&function.id).into_iter().flatten() {
            if !self.graph.contains_key(&(function.id, callee)) {
                self.call(Routine::Guest(callee), calls.count, (start, 0), &[calls.instructions])?;
            }
        }
        Ok(())
    }

    fn costs_by_line(&mut self, code: &Code<'_>, own_file: &Rc<str>) -> io::Result<()> {
        let (mut current_file, mut instrs) = (own_file.clone(), (0..code.counts.len()).peekable());
        while let Some(first) = instrs.next() {
            let (location, mut cost) = (code.locations.of(first), code.counts[first]);
            while let Some(instr) = instrs.next_if(|&instr| code.locations.of(instr) == location) {
                add(&mut cost, code.counts[instr]);
            }
            let (file, line) =
                location.map(|it| &code.locations.all[it]).map_or((own_file, 0), |it| (&it.file, it.line));
            if cost != 0 {
                self.switch_file(&mut current_file, file, own_file)?;
                self.costs((code.flow.instrs[first].0, line), &[cost])?;
            }
        }
        Ok(())
    }

    /// The profile alone does not say how far into its block a frame had come when it stopped, only how many instructions
    /// the function lost that way. They come off the blocks in which frames stopped.
    fn costs_by_block(&mut self, function: &FunctionProfile) -> io::Result<()> {
        let whole = |block: &crate::Block| block.count.saturating_mul(block.length.into());
        let mut lost = total(function.blocks.iter().map(whole)).saturating_sub(function.instructions);
        let mut stops = function.stops.iter().peekable();
        for (index, block) in function.blocks.iter().enumerate() {
            let end = function.blocks.get(index + 1).map_or(u32::MAX, |next| next.offset);
            let frames = total(std::iter::from_fn(|| stops.next_if(|stop| stop.offset < end)).map(|stop| stop.frames));
            let lost_here = frames.saturating_mul(block.length.into()).min(lost).min(whole(block));
            lost -= lost_here;
            if whole(block) != lost_here {
                writeln!(self.out, "{:#x} 0 {}", block.offset, whole(block) - lost_here)?;
            }
        }
        Ok(())
    }

    /// Begins a function's costs, and returns its file.
    fn begin(&mut self, routine: Routine<'_>) -> io::Result<Rc<str>> {
        let (own_file, _) = self.definition(routine);
        let name = self.functions.refer(&self.report.profile.routine_label(routine));
        let file = self.file(&own_file);
        writeln!(self.out, "\nfl={file}\nfn={name}")?;
        Ok(own_file)
    }

    fn call(&mut self, callee: Routine<'_>, count: u64, position: (u32, u32), costs: &[u64]) -> io::Result<()> {
        let (file, first_line) = self.definition(callee);
        let name = self.functions.refer(&self.report.profile.routine_label(callee));
        let file = self.file(&file);
        writeln!(self.out, "cfi={file}\ncfn={name}\ncalls={count} 0 {first_line}")?;
        self.costs(position, costs)
    }

    fn costs(&mut self, (offset, line): (u32, u32), costs: &[u64]) -> io::Result<()> {
        write!(self.out, "{offset:#x} {line}")?;
        costs.iter().try_for_each(|cost| write!(self.out, " {cost}"))?;
        writeln!(self.out)
    }

    fn switch_file(&mut self, current: &mut Rc<str>, file: &Rc<str>, own_file: &Rc<str>) -> io::Result<()> {
        if current == file {
            return Ok(());
        }
        *current = file.clone();
        let (key, name) = (if file == own_file { "fe" } else { "fi" }, self.file(file));
        writeln!(self.out, "{key}={name}")
    }

    fn file(&mut self, file: &Rc<str>) -> String {
        self.files.refer(&self.report.name_for_tools(file))
    }

    fn definition(&mut self, routine: Routine<'_>) -> (Rc<str>, u32) {
        let Some(id) = routine.id() else { return (UNKNOWN.into(), 0) };
        let definition = self.definitions.entry(id).or_insert_with(|| self.report.definition(id));
        definition.as_ref().map_or((UNKNOWN.into(), 0), |definition| (definition.file.clone(), definition.line))
    }
}
