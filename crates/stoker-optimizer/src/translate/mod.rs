//! Writes a graph as Cranelift IR.
//!
//! What belongs to the machine function is in the [`Translator`], and what belongs to the Wasm function
//! being read is in a [`Frame`]. Inlined functions are part of that function's graph.

mod atomic;
mod bulk;
mod calls;
mod casts;
mod context;
mod control;
mod entry;
mod exceptions;
mod frame;
mod memory;
mod numeric;
mod objects;
mod probes;
mod recent;
mod references;
mod select;
mod simd;
mod stack;
mod symbols;
mod wide;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, Function, InstBuilder, SourceLoc, Type, Value, types};
use stoker_abi::layout::ContextLayout;
use stoker_abi::probe::Probes;
use stoker_abi::{Job, Settings, Target, Trap};
use stoker_module::instr::Instr;
use stoker_module::{Module, Repr};

use self::context::Regions;
pub use self::entry::Entry;
use self::exceptions::Protection;
use self::frame::Frame;
use self::recent::RecentStores;
use self::references::References;
use self::symbols::Symbols;
use crate::backend::{FrameFacts, trap_codes};
use crate::graph::{Bias, Graph};
use crate::ssa::Plan;

/// The type of an address in the host.
const POINTER: Type = types::I64;

struct Translator<'a> {
    module: &'a Module,
    layout: &'a ContextLayout,
    settings: Settings,
    probes: &'a Probes,
    cursor: FuncCursor<'a>,
    /// The context pointer.
    context: Value,
    /// The position of the instruction in hand.
    position: u32,
    /// Whether the node in hand is seldom executed.
    is_cold: bool,
    stack: Vec<Value>,
    regions: Regions,
    symbols: Symbols,
    recent: RecentStores,
    references: References,
    protection: Protection,
    /// How many stores to memory there have been. It wraps.
    stores: u8,
    /// The calling context of the outer function's caller, if that is known.
    caller_context: Option<Value>,
}

/// Fills in an empty function from a sorted graph, and returns what its external names stand for and what its frame holds.
pub fn translate(
    function: &mut Function,
    job: Job<'_>,
    graph: &Graph<'_>,
    plan: Option<&Plan>,
    entry: Entry,
) -> (Vec<Target>, FrameFacts) {
    let ty = job.module.function_type(job.function);
    let params = if matches!(entry, Entry::Call) { ty.params() } else { &[] };
    function.signature = calls::signature(params, ty.results());
    // Positions are kept relative to this, and the one just below it could not be told from none.
    function.params.ensure_base_srcloc(SourceLoc::new(0));

    let block = function.dfg.make_block();
    function.layout.append_block(block);
    let stencil = &mut function.stencil;
    let registers: Vec<Value> =
        stencil.signature.params.iter().map(|param| stencil.dfg.append_block_param(block, param.value_type)).collect();

    let mut frame = Frame::new(function, job.function, graph, plan, job.settings.countdowns);
    let mut translator = Translator {
        module: job.module,
        layout: job.layout,
        // A trap that moved to a neighbouring instruction could move to another function.
        settings: Settings { exact_traps: job.settings.exact_traps || !graph.inlined.is_empty(), ..job.settings },
        probes: job.probes,
        regions: Regions::new(function),
        cursor: FuncCursor::new(function).at_bottom(block),
        context: registers[0],
        position: 0,
        is_cold: false,
        stack: Vec::new(),
        symbols: Symbols::default(),
        recent: RecentStores::default(),
        references: References::default(),
        protection: Protection::None,
        stores: 0,
        caller_context: None,
    };
    let context = graph.has_handlers().then(|| translator.save_context());
    match entry {
        Entry::Call => translator.enter_function(&mut frame, &registers[1..]),
        Entry::Osr(entered) => translator.enter_loop(&mut frame, entered),
    }
    translator.walk(&mut frame);
    translator.map_references();
    (translator.symbols.targets, FrameFacts { tables: graph.frames.clone(), context, resident: frame.resident() })
}

/// The type in which a value passes between instructions. A vector takes its shape from each that uses it.
fn ir_type(repr: Repr) -> Type {
    match repr {
        Repr::I32 => types::I32,
        Repr::I64 | Repr::Ref => types::I64,
        Repr::F32 => types::F32,
        Repr::F64 => types::F64,
        Repr::V128 => types::I8X16,
    }
}

impl Translator<'_> {
    fn ins(&mut self) -> impl InstBuilder<'_> {
        self.cursor.ins()
    }

    fn set_position(&mut self, position: u32) {
        self.position = position;
        self.cursor.set_srcloc(SourceLoc::new(position));
    }

    fn new_block(&mut self) -> Block {
        self.cursor.func.dfg.make_block()
    }

    fn begin_block(&mut self, block: Block) {
        self.cursor.func.layout.append_block(block);
        self.cursor.goto_bottom(block);
        if self.is_cold {
            self.cursor.func.layout.set_cold(block);
        }
    }

    fn begin_cold_block(&mut self, block: Block) {
        self.begin_block(block);
        self.cursor.func.layout.set_cold(block);
    }

    /// Emits code, out of line, that runs if `condition` is not zero and then goes on with the rest.
    fn rarely(&mut self, condition: Value, emit: impl FnOnce(&mut Self)) {
        let (rare, rest) = (self.new_block(), self.new_block());
        self.ins().brif(condition, rare, &[], rest, &[]);
        self.begin_cold_block(rare);
        emit(self);
        self.ins().jump(rest, &[]);
        self.begin_block(rest);
    }

    /// The same, with other code in line that runs if it is zero.
    fn rarely_or(&mut self, condition: Value, emit_rare: impl FnOnce(&mut Self), emit_usual: impl FnOnce(&mut Self)) {
        let (rare, usual, rest) = (self.new_block(), self.new_block(), self.new_block());
        self.ins().brif(condition, rare, &[], usual, &[]);
        self.begin_block(usual);
        emit_usual(self);
        self.ins().jump(rest, &[]);
        self.begin_cold_block(rare);
        emit_rare(self);
        self.ins().jump(rest, &[]);
        self.begin_block(rest);
    }

    fn trap_if(&mut self, condition: Value, trap: Trap) {
        self.ins().trapnz(condition, trap_codes::encode(trap));
    }

    fn instr(&mut self, instr: &Instr<'_>) {
        match *instr {
            Instr::Runtime { op, subject, source } => self.call_runtime(op, subject, source),
            Instr::Drop => drop(self.pop_condition()),
            Instr::Select => self.select(Bias::Strong),
            Instr::GlobalGet(index) => self.global_get(index),
            Instr::GlobalSet(index) => self.global_set(index),
            Instr::TableGet(table) => self.table_get(table),
            Instr::TableSet(table) => self.table_set(table),
            Instr::RefFunc(function) => self.ref_func(function),
            Instr::TableSize(table) => self.table_size(table),
            Instr::RefAsNonNull => self.ref_as_non_null(),

            Instr::Load(access, at) => self.load(access, at),
            Instr::Store(access, at) => self.store(access, at),
            Instr::Atomic(op, access, at) => self.atomic(op, access, at),
            Instr::Fence => self.fence(),
            Instr::Futex(op, at) => self.futex(op, at),
            Instr::MemorySize(memory) => self.memory_size(memory),
            Instr::MemoryCopy { to, from } => self.memory_copy(to, from),
            Instr::MemoryFill(memory) => self.memory_fill(memory),

            Instr::Const(repr, bits) => self.nullary(|this| this.constant(repr, bits.into())),
            Instr::Eqz(_) => self.eqz(),
            Instr::Compare(_, cmp) => self.binary(|this, a, b| this.compare(cmp, a, b)),
            Instr::IntUnary(_, op) => self.unary(|this, a| this.int_unary(op, a)),
            Instr::IntBinary(_, op) => self.int_arithmetic(op),
            Instr::Shift(_, op) => self.binary(|this, a, b| this.shift(op, a, b)),
            Instr::Divide(_, op, sign) => self.binary(|this, a, b| this.divide(op, sign, a, b)),
            Instr::Wide(op) => self.wide(op),
            Instr::FloatUnary(_, op) => self.unary(|this, a| this.float_unary(op, a)),
            Instr::FloatBinary(_, op) => self.binary(|this, a, b| this.float_binary(op, a, b)),
            Instr::Convert { to, how, .. } => self.unary(|this, a| this.convert(how, ir_type(to), a)),
            Instr::Simd(op) => self.simd(op),
            Instr::Gc(op) => self.gc(op),

            Instr::Control(_) | Instr::Nop | Instr::LocalGet(_) | Instr::LocalSet(_) | Instr::LocalTee(_) => {
                unreachable!("the graph has its own forms for control flow and locals")
            }
        }
    }
}
