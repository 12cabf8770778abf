//! Writing what a profile knows into the module's hint sections.
//!
//! A hint's offset is from the start of its function, and DWARF's from the start of the code section. So the code is
//! copied as it is, and both stay true.

use stoker_module::hints::{BRANCH_HINT, CALL_TARGETS, COMPILATION_PRIORITY, INSTR_FREQ, RUNS_ONCE};
use stoker_module::{Module, Opcode, Scratch, flow::Flow};
use stoker_report::{Branch, CallSite, FunctionProfile, Profile};
use wasm_encoder::{CustomSection, Encode, RawSection, SectionId};
use wasmparser::Payload;

/// Optimising a byte of code takes about as long as optimised code saves over this many instructions.
const HOT_INSTRUCTIONS_PER_BYTE: u64 = 2000;
/// An engine moves the unlikely arm out of the way, which is a loss unless it is seldom taken.
const LIKELY: f64 = 0.9;
/// Fewer executions than this say little about the next run.
const MIN_EXECUTIONS: u64 = 16;
/// A rarer target would not repay the test for it.
const MIN_TARGET_PERCENT: u32 = 10;

/// A module with hints.
#[non_exhaustive]
pub struct Hinted {
    /// Its binary encoding.
    pub bytes: Vec<u8>,
    /// How many of its branches have a hint.
    pub branches: usize,
    /// How many of its functions are marked as hot.
    pub hot_functions: usize,
}

/// An instruction's offset in the module, and what is said about it.
type Hint = (u32, Vec<u8>);

/// Replaces a module's hints by those that follow from a profile, in whose [`modules`](Profile::modules) it has `place`.
pub fn add_hints(module: &Module, profile: &Profile, place: u32) -> Hinted {
    let is_ours = |it: &&FunctionProfile| it.id.module == place && module.defined_functions().contains(&it.id.index);
    let ran: Vec<_> = profile.functions.iter().filter(is_ours).collect();
    let is_hot = |function: &&FunctionProfile| {
        function.instructions / profile.run.count.max(1)
            >= HOT_INSTRUCTIONS_PER_BYTE * module.body(function.id.index).len() as u64
    };
    let hot: Vec<_> = ran.iter().copied().filter(is_hot).collect();
    let hottest = hot.iter().map(|function| function.instructions).max().unwrap_or(1);

    let sections = [
        Section::new(BRANCH_HINT, module, &ran, |function| branch_hints(module, function)),
        // The lower its priority, the sooner a function is optimised.
        Section::new(COMPILATION_PRIORITY, module, &hot, |function| {
            let priority = (hottest / function.instructions).ilog2().min(RUNS_ONCE - 1);
            vec![(module.body(function.id.index).start, numbers([0, priority]))]
        }),
        Section::new(INSTR_FREQ, module, &hot, frequencies),
        Section::new(CALL_TARGETS, module, &hot, |function| {
            function.call_sites.iter().filter_map(|site| likely_targets(site, place)).collect()
        }),
    ];
    Hinted { bytes: splice(module, &sections), branches: sections[0].hints, hot_functions: hot.len() }
}

fn branch_hints(module: &Module, function: &FunctionProfile) -> Vec<Hint> {
    let instrs = Flow::new(module, function.id.index, &mut Scratch::default()).unwrap_or_default().instrs;
    let hint = |&Branch { offset, taken, not_taken, .. }: &Branch| {
        let opcode = instrs[instrs.binary_search_by_key(&offset, |instr| instr.0).ok()?].1;
        let executions = taken.saturating_add(not_taken);
        let is_biased = executions >= MIN_EXECUTIONS && taken.max(not_taken) as f64 >= LIKELY * executions as f64;
        (is_biased && matches!(opcode, Opcode::If | Opcode::BrIf)).then(|| (offset, vec![(taken > not_taken).into()]))
    };
    function.branches.iter().filter_map(hint).collect()
}

fn frequencies(function: &FunctionProfile) -> Vec<Hint> {
    let calls = function.call_sites.iter().map(|site| (site.offset, site.calls()));
    let loops = function.loops.iter().map(|it| (it.offset, it.iterations));
    let frequency = |count| (32.0 + (count as f64 / function.calls.max(1) as f64).log2()).clamp(1.0, 64.0) as u8;
    let mut hints: Vec<_> = calls.chain(loops).map(|(offset, count)| (offset, vec![frequency(count)])).collect();
    hints.sort_unstable();
    hints
}

fn likely_targets(site: &CallSite, module: u32) -> Option<Hint> {
    let calls = u128::from(site.calls().max(1));
    let ours = site.targets.iter().filter(|target| site.indirect && target.function.module == module);
    let shares = ours.map(|target| [target.function.index, (100 * u128::from(target.count) / calls) as u32]);
    let mut likely: Vec<_> = shares.filter(|&[_, percent]| percent >= MIN_TARGET_PERCENT).collect();
    likely.sort_by_key(|&[_, percent]| std::cmp::Reverse(percent));
    (!likely.is_empty()).then(|| (site.offset, numbers(likely.into_flattened())))
}

fn numbers(numbers: impl IntoIterator<Item = u32>) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers.into_iter().for_each(|number| number.encode(&mut bytes));
    bytes
}

struct Section {
    name: &'static str,
    contents: Vec<u8>,
    hints: usize,
}

impl Section {
    fn new(
        name: &'static str,
        module: &Module,
        functions: &[&FunctionProfile],
        hints_of: impl Fn(&FunctionProfile) -> Vec<Hint>,
    ) -> Self {
        let all = functions.iter().map(|function| (function.id.index, hints_of(function)));
        let hinted: Vec<_> = all.filter(|(_, hints)| !hints.is_empty()).collect();
        let mut contents = numbers([hinted.len() as u32]);
        for (function, hints) in &hinted {
            contents.extend(numbers([*function, hints.len() as u32]));
            for (offset, payload) in hints {
                offset.wrapping_sub(module.body(*function).start).encode(&mut contents);
                payload[..].encode(&mut contents);
            }
        }
        Self { name, contents, hints: hinted.iter().map(|(_, hints)| hints.len()).sum() }
    }
}

/// The sections go before the code, where an engine that compiles as it downloads needs them.
fn splice(module: &Module, sections: &[Section]) -> Vec<u8> {
    let mut output = wasm_encoder::Module::new();
    for payload in wasmparser::Parser::new(0).parse_all(module.bytes()) {
        let payload = payload.expect("the module has been parsed once");
        // A source map goes by offsets from the start of the module, which the hints change.
        let is_stale = |name: &str| name == "sourceMappingURL" || sections.iter().any(|it| it.name == name);
        let is_dropped = matches!(&payload, Payload::CustomSection(old) if is_stale(old.name()));
        let Some((id, range)) = payload.as_section().filter(|_| !is_dropped) else { continue };
        for section in sections.iter().filter(|section| id == SectionId::Code as u8 && section.hints != 0) {
            output.section(&CustomSection { name: section.name.into(), data: (&section.contents).into() });
        }
        output.section(&RawSection { id, data: &module.bytes()[range.start as usize..range.end as usize] });
    }
    output.finish()
}
