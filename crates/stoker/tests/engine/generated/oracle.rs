//! Counts made the slow and obvious way: the module is rewritten to add 1 before every instruction, and Wasmi runs it.
//!
//! The counts go in a memory of their own, at eight times the instruction's offset in the original module.

use std::collections::BTreeMap;

use stoker::Config;
use wasm_encoder::{CodeSection, Encode, ExportKind, InstructionSink, MemArg, MemArgTarget, MemoryType, RawSection};
use wasmparser::{BinaryReader, FunctionBody, ImportSectionReader, Operator, Parser, Payload, TypeRef};

use super::{Case, Outcome, ours, reference};

const EXPORT: &str = "the oracle's counts";

pub struct Oracle {
    pub outcome: Outcome,
    /// Each function that was called, by its index.
    pub functions: BTreeMap<u32, Function>,
}

pub struct Function {
    pub calls: u64,
    /// Each instruction that ran, by its offset: its [`plain`] opcode and its count.
    pub instructions: BTreeMap<u32, (String, u64)>,
}

/// An opcode's name in a form that `I32Add` and `i32.add` share.
pub fn plain(name: &str) -> String {
    name.replace(['.', '_'], "")
        .to_lowercase()
        .replace("typedselect", "select")
        .replace("testnonnull", "test")
        .replace("castnonnull", "cast")
        .replace("nullable", "")
}

impl Oracle {
    pub fn new(case: &Case) -> Option<Self> {
        let run = reference::run(case, &rewrite(&case.wasm))?;
        let counts = run.instance.get_memory(&run.store, EXPORT).unwrap().data(&run.store);
        Some(Self::read(case, run.outcome, counts.as_chunks().0))
    }

    /// The same for a case that Wasmi cannot run. Stoker runs the rewritten module with nothing measured.
    pub fn on_stoker(case: &Case) -> Option<Self> {
        let rewritten =
            Case { wasm: rewrite(&case.wasm), calls: case.calls.clone(), state: case.state.clone(), ..*case };
        let mut run = ours::run(&rewritten, &mut Config::new(), None);
        let counts = run.instance?.get_memory(&mut run.store, EXPORT).unwrap().data(&run.store);
        Some(Self::read(case, run.outcome.ok()?, counts.as_chunks().0))
    }

    fn read(case: &Case, outcome: Outcome, counts: &[[u8; 8]]) -> Self {
        let count = |offset: usize| u64::from_le_bytes(counts[offset]);
        let (mut functions, mut index) = (BTreeMap::new(), 0);
        for payload in Parser::new(0).parse_all(&case.wasm) {
            match payload.unwrap() {
                Payload::ImportSection(section) => index = count_imports(&section, |ty| matches!(ty, TypeRef::Func(_))),
                Payload::CodeSectionEntry(body) => {
                    let ran = counted(&body).filter(|&(offset, _)| count(offset) != 0);
                    let instructions = ran.map(|(offset, name)| (offset as u32, (name, count(offset)))).collect();
                    functions.insert(index, Function { calls: count(body.range().start as usize), instructions });
                    index += 1;
                }
                _ => {}
            }
        }
        functions.retain(|_, function| function.calls != 0);
        Self { outcome, functions }
    }

    pub fn instructions(&self) -> u64 {
        self.functions.values().flat_map(|function| function.instructions.values()).map(|it| it.1).sum()
    }
}

impl Function {
    pub fn count(&self, offset: u32) -> u64 {
        self.instructions.get(&offset).map_or(0, |instruction| instruction.1)
    }

    pub fn opcodes(&self) -> BTreeMap<String, u64> {
        let mut totals = BTreeMap::new();
        self.instructions.values().for_each(|(name, count)| *totals.entry(name.clone()).or_default() += count);
        totals
    }
}

fn count_imports(section: &ImportSectionReader<'_>, is_counted: fn(TypeRef) -> bool) -> u32 {
    section.clone().into_imports().filter(|import| is_counted(import.as_ref().unwrap().ty)).count() as u32
}

/// The offset and opcode of each instruction that counts.
fn counted(body: &FunctionBody<'_>) -> impl Iterator<Item = (usize, String)> {
    let operators = body.get_operators_reader().unwrap().into_iter_with_offsets();
    operators.map(Result::unwrap).filter_map(|(operator, offset)| match operator {
        Operator::Block { .. } | Operator::Loop { .. } | Operator::TryTable { .. } | Operator::Else | Operator::End => {
            None
        }
        Operator::Try { .. } | Operator::Catch { .. } | Operator::CatchAll | Operator::Delegate { .. } => None,
        _ => Some((offset as usize, plain(format!("{operator:?}").split(' ').next().unwrap()))),
    })
}

fn rewrite(wasm: &[u8]) -> Vec<u8> {
    let (mut module, mut code) = (wasm_encoder::Module::new(), CodeSection::new());
    let (mut memory, mut bodies) = (0, 0);
    for payload in Parser::new(0).parse_all(wasm).map(Result::unwrap) {
        let mut entry = Vec::new();
        match &payload {
            Payload::ImportSection(section) => memory = count_imports(section, |ty| matches!(ty, TypeRef::Memory(_))),
            Payload::MemorySection(memories) => {
                memory += memories.count();
                let minimum = (8 * wasm.len() as u64).div_ceil(1 << 16);
                let ty = MemoryType { minimum, maximum: None, memory64: false, shared: false, page_size_log2: None };
                ty.encode(&mut entry);
            }
            Payload::ExportSection(_) => {
                EXPORT.encode(&mut entry);
                ExportKind::Memory.encode(&mut entry);
                memory.encode(&mut entry);
            }
            Payload::CodeSectionStart { count, .. } => {
                bodies = *count;
                continue;
            }
            Payload::CodeSectionEntry(body) => {
                code.raw(&rewrite_body(wasm, body, memory));
                if code.len() == bodies {
                    module.section(&code);
                }
            }
            _ => {}
        }
        if let Some((id, range)) = payload.as_section() {
            let contents = &wasm[range.start as usize..range.end as usize];
            let data = if entry.is_empty() { contents.to_vec() } else { append(contents, &entry) };
            module.section(&RawSection { id, data: &data });
        }
    }
    module.finish()
}

/// A section with one more entry.
fn append(section: &[u8], entry: &[u8]) -> Vec<u8> {
    let (mut reader, mut count) = (BinaryReader::new(section, 0), Vec::new());
    (reader.read_var_u32().unwrap() + 1).encode(&mut count);
    [&count, &section[reader.current_position()..], entry].concat()
}

/// Calls are counted at the offset of the body itself, where no instruction is.
fn rewrite_body(wasm: &[u8], body: &FunctionBody<'_>, memory: u32) -> Vec<u8> {
    let (start, end) = (body.range().start as usize, body.range().end as usize);
    let first = body.get_operators_reader().unwrap().original_position() as usize;
    let (mut rewritten, mut copied) = (Vec::new(), start);
    for (before, counter) in [(first, start)].into_iter().chain(counted(body).map(|(offset, _)| (offset, offset))) {
        rewritten.extend(&wasm[std::mem::replace(&mut copied, before)..before]);
        let slot =
            MemArg { offset: 8 * counter as u64, align: 3, target: MemArgTarget::Memory(memory), ordering: None };
        let mut sink = InstructionSink::new(&mut rewritten);
        sink.i32_const(0).i32_const(0).i64_load(slot).i64_const(1).i64_add().i64_store(slot);
    }
    rewritten.extend(&wasm[copied..end]);
    rewritten
}
