//! Laying a source map's segments over a module's instructions.

use std::ops::Range;

use stoker_module::Module;

/// A map names no build, so it is held against the code. Another build's offsets are as often inside an instruction as not.
/// It is refused if more than one in so many are, either of all that it has or of one function's.
const TOLERANCE: usize = 10;
/// A function may have this many in any case, so that a tool's slip does not cost the whole map.
const SLIPS: usize = 2;

/// Where in the source some code came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Origin {
    pub file: usize,
    pub line: u32,
    pub column: u32,
}

/// An offset, and the origin of the code from there on, if it has one.
pub(super) type Segment = (u32, Option<Origin>);

/// Some instructions in a row, within one function.
pub(super) struct Stretch {
    pub offsets: Range<u32>,
    pub origin: Origin,
}

/// The stretches that have an origin, from segments that are in order. `None` if those are of other code.
pub(super) fn find(module: &Module, segments: &[Segment]) -> Option<Vec<Stretch>> {
    let code = module.dwarf_base()..=module.dwarf_base() + module.code_size();
    let (mut stretches, mut all_misfits) = (Vec::new(), 0);
    for segments in segments.chunk_by(|a, b| module.function_at(a.0) == module.function_at(b.0)) {
        let function = module.function_at(segments[0].0);
        let is_defined = module.defined_functions().contains(&function);
        let runs = if is_defined { module.straight_runs(function) } else { Vec::new() };
        let starts = runs.concat();
        // Tools begin a function at its size or its locals, and end the last at the end of the code.
        let is_start =
            |offset: &u32| starts.first().is_none_or(|first| offset < first) || starts.binary_search(offset).is_ok();
        let misfits = segments.iter().filter(|(offset, _)| !code.contains(offset) || !is_start(offset)).count();
        if misfits > SLIPS && misfits * TOLERANCE > segments.len() {
            return None;
        }
        all_misfits += misfits;
        if is_defined {
            add_function(module.body(function), &runs, segments, &mut stretches);
        }
    }
    (all_misfits * TOLERANCE <= segments.len()).then_some(stretches)
}

/// AssemblyScript gives no origin to what an expression is turned into, such as the `local.set` of an assignment or the `br_if`
/// of a loop. Such an instruction takes that of the one before, or else of the one after, but only within a straight run: a line
/// must not gain code that runs when its own does not.
fn add_function(body: Range<u32>, runs: &[Vec<u32>], segments: &[Segment], stretches: &mut Vec<Stretch>) {
    let origin_at = |offset: u32| segments[segments.partition_point(|it| it.0 <= offset).checked_sub(1)?].1;
    let mut origins = vec![(body.start, origin_at(body.start))];
    for run in runs {
        let mut latest = run.iter().find_map(|&offset| origin_at(offset));
        for &offset in run {
            latest = origin_at(offset).or(latest);
            origins.push((offset, latest));
        }
    }
    origins.dedup_by_key(|instr| instr.1);
    for (index, &(start, origin)) in origins.iter().enumerate() {
        let end = origins.get(index + 1).map_or(body.end, |next| next.0);
        stretches.extend(origin.map(|origin| Stretch { offsets: start..end, origin }));
    }
}
