//! The code generator for x86-64: its state, the pass over a function, and an emitter for each instruction.
//!
//! Two rules hold throughout:
//! - An `i32` in a register is zero-extended, so it can be used as an address or an `i64` as it is.
//! - Moving an operand keeps the flags, so a comparison can wait in them for the instruction that uses it.
//!
//! Nothing is reordered, so traps are exact whatever the settings ask.

mod atomic;
mod bulk;
mod cast;
mod cold;
mod control;
mod dispatch;
mod frame;
mod memory;
mod moves;
mod numeric;
mod object;
mod operands;
mod probes;
mod safepoint;
mod simd;
mod table;
mod variables;

use std::mem::take;

use stoker_abi::layout::ContextLayout;
use stoker_abi::probe::{Probes, When};
use stoker_abi::{
    CodeSite, CodeSites, CompiledFunction, FrameImage, FrameTables, Handlers, Job, Relocation, Settings, Target, Trap,
};
use stoker_asm::x64::{Assembler, Cond, Label, Reg, Slot, Width};
use stoker_module::{ControlStack, Decoder, Error, Module, Repr, Result, Scratch};

use self::cold::{ColdPath, Literal};
use self::control::{Dispatcher, Landing};
use crate::front::blocks::{Arrivals, Join};
use crate::front::lookahead::Lookahead;
use crate::front::registers::{CONTEXT, DISTANT_BASE, RegSet, Registers};
use crate::front::residents::seems_to_have_handlers;
use crate::front::stack_map::StackMap;
use crate::front::value::{Source, Value};

/// The most machine code that one function may have. It keeps every jump within 32 bits.
const MAX_CODE_SIZE: u32 = 512 << 20;

/// How many bytes of Wasm are compiled between two checks of the size. Two of them, a call with a
/// thousand arguments and as many results, make at most 40 KB.
const SIZE_CHECK_INTERVAL: u32 = 4096;

/// Whether this processor can run what [`Compiler`] makes.
pub fn is_supported() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The memory that one compilation leaves for the next.
#[derive(Default)]
pub struct Buffers {
    scratch: Scratch,
    output: CompiledFunction,
    image: FrameImage,
    regs: Registers,
    stack: Vec<Value>,
    blocks: ControlStack<Join>,
    otherwise: Vec<Arrivals>,
    moves: Vec<(Repr, Reg, Source)>,
    cold: Vec<ColdPath>,
    literals: Vec<Literal>,
}

/// One function in the course of being compiled.
///
/// It owns the buffers meanwhile: to borrow them would put another load before every use.
struct Codegen<'m> {
    module: &'m Module,
    layout: &'m ContextLayout,
    function: u32,
    probes: &'m Probes,
    settings: Settings,
    /// The register that holds the first memory's base.
    memory: Reg,

    /// The offset of the instruction under way.
    position: u32,
    /// The module's bytes up to the next probe: instructions may not be fused across one.
    visible: &'m [u8],

    asm: Assembler,
    relocations: Vec<Relocation>,
    sites: CodeSites,
    positions: CodeSites,
    /// Where the code of the latest instruction began, and its position, if those are mapped.
    latest: (u32, u32),
    cold: Vec<ColdPath>,
    literals: Vec<Literal>,
    frames: FrameTables,
    map: StackMap,

    image: FrameImage,
    image_top: Slot,
    /// The registers that it keeps for its caller, besides the context's.
    saved: RegSet,
    /// How many operand slots the frame needs.
    slots: usize,
    regs: Registers,
    stack: Vec<Value>,
    /// An operand above the top of the stack, which is in the flags. It is about to be taken.
    condition: Option<Cond>,
    /// The registers that a call or a return has yet to fill.
    moves: Vec<(Repr, Reg, Source)>,

    /// The open blocks that began in reachable code.
    blocks: ControlStack<Join>,
    /// The jump past the first arm of each `if` that is still in it.
    otherwise: Vec<Arrivals>,
    handlers: Handlers<Landing, Label>,
    dispatcher: Dispatcher,
    has_handlers: bool,
    /// Whether the residents are in their slots too, where a handler can find them after a throw.
    writes_through: bool,
    reachable: bool,
}

pub fn compile<'b>(job: Job<'_>, buffers: &'b mut Buffers) -> Result<&'b CompiledFunction> {
    let expects_handlers = !job.module.tags.is_empty() && seems_to_have_handlers(job.module.body_bytes(job.function));
    if !attempt(job, buffers, expects_handlers)? {
        attempt(job, buffers, true)?;
    }
    Ok(&buffers.output)
}

/// Says whether the code may be used. It may not if it has handlers that were not expected.
fn attempt(job: Job<'_>, buffers: &mut Buffers, expects_handlers: bool) -> Result<bool> {
    let decoder = buffers.image.begin(job, &mut buffers.scratch)?;
    let mut codegen = Codegen::new(job, buffers, expects_handlers);
    let outcome = codegen.run(decoder, &mut buffers.scratch).map(|()| expects_handlers || !codegen.has_handlers);
    codegen.return_buffers(buffers);
    outcome
}

fn emptied<T>(buffer: &mut Vec<T>) -> Vec<T> {
    buffer.clear();
    take(buffer)
}

#[inline(always)]
fn width(repr: Repr) -> Width {
    if matches!(repr, Repr::I64 | Repr::Ref) { Width::W64 } else { Width::W32 }
}

impl<'m> Codegen<'m> {
    fn new(job: Job<'m>, buffers: &mut Buffers, writes_through: bool) -> Self {
        buffers.blocks.clear();
        buffers.output.sites.clear();
        buffers.output.positions.clear();
        buffers.regs.reset(buffers.image.locals().len());
        Self {
            module: job.module,
            layout: job.layout,
            function: job.function,
            probes: job.probes,
            settings: job.settings,
            memory: if job.distant_base().is_some() { DISTANT_BASE } else { CONTEXT },
            position: job.module.body(job.function).start,
            visible: &[],
            asm: Assembler::new(take(&mut buffers.output.code)),
            relocations: emptied(&mut buffers.output.relocations),
            sites: take(&mut buffers.output.sites),
            positions: take(&mut buffers.output.positions),
            latest: (0, job.module.body(job.function).start),
            cold: emptied(&mut buffers.cold),
            literals: emptied(&mut buffers.literals),
            frames: FrameTables::default(),
            map: StackMap::new(),
            image: take(&mut buffers.image),
            image_top: Slot(0),
            saved: if job.distant_base().is_some() { RegSet::of(&[DISTANT_BASE]) } else { RegSet::EMPTY },
            slots: 0,
            regs: take(&mut buffers.regs),
            stack: emptied(&mut buffers.stack),
            condition: None,
            moves: emptied(&mut buffers.moves),
            blocks: take(&mut buffers.blocks),
            otherwise: emptied(&mut buffers.otherwise),
            handlers: Handlers::default(),
            dispatcher: Dispatcher::default(),
            has_handlers: false,
            writes_through,
            reachable: true,
        }
    }

    fn return_buffers(self, buffers: &mut Buffers) {
        let (code, relocations, sites) = (self.asm.finish(), self.relocations, self.sites);
        buffers.output = CompiledFunction {
            code,
            relocations,
            sites,
            positions: self.positions,
            frames: self.frames,
            ..CompiledFunction::default()
        };
        buffers.image = self.image;
        buffers.regs = self.regs;
        buffers.stack = self.stack;
        buffers.blocks = self.blocks;
        buffers.otherwise = self.otherwise;
        buffers.moves = self.moves;
        buffers.cold = self.cold;
        buffers.literals = self.literals;
    }

    fn run(&mut self, mut decoder: Decoder<'m>, scratch: &mut Scratch) -> Result<()> {
        let body = self.module.body(self.function);
        self.choose_residents();
        self.map_locals();
        let frame_size = self.prologue();
        self.begin_body();

        // Stopping the decoder at each probe spares every other instruction the question.
        let mut done = body.start;
        for offset in self.probes.offsets_before() {
            if offset > done && offset < body.end {
                self.run_to(offset, &mut decoder)?;
                if self.reachable {
                    self.probe(offset, When::Before);
                }
                done = offset;
            }
        }
        self.run_to(body.end, &mut decoder)?;
        decoder.finish(self, scratch)?;

        self.size_frame(frame_size);
        self.emit_cold_paths();
        self.set_position(body.end);
        self.emit_literals();
        Ok(())
    }

    fn run_to(&mut self, limit: u32, decoder: &mut Decoder<'m>) -> Result<()> {
        self.visible = &self.module.bytes()[..limit as usize];
        while decoder.offset() < limit {
            decoder.run_to(limit.min(decoder.offset().saturating_add(SIZE_CHECK_INTERVAL)), self)?;
            if self.asm.offset() > MAX_CODE_SIZE {
                let message = format!("a function may not need more than {} MiB of code", MAX_CODE_SIZE >> 20);
                return Err(Error::limit(message, self.position.into()));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn next(&self) -> Lookahead<'_> {
        Lookahead { visible: self.visible, position: self.position }
    }

    /// Moves on to another instruction.
    #[inline(always)]
    fn set_position(&mut self, position: u32) {
        self.position = position;
        if self.settings.maps_positions {
            self.map_position();
        }
    }

    /// Many instructions have no code, so one is mapped only when the next begins.
    #[inline(never)]
    fn map_position(&mut self) {
        let (code, position) = std::mem::replace(&mut self.latest, (self.asm.offset(), self.position));
        if code < self.latest.0 {
            self.positions.push(CodeSite { code, position, trap: None });
        }
    }

    /// Notes that a fault in the next machine instruction means `trap`.
    #[inline(always)]
    fn may_trap(&mut self, trap: Trap) {
        self.sites.push(CodeSite { code: self.asm.offset(), position: self.position, trap: Some(trap) });
    }

    /// Notes that the last machine instruction was a call.
    #[inline(always)]
    fn called(&mut self) {
        self.sites.push(CodeSite { code: self.asm.offset() - 1, position: self.position, trap: None });
    }

    /// Points the last machine instruction's `Rip` operand at `target`. `trailing` bytes follow that field.
    #[inline(always)]
    fn relocate(&mut self, target: Target, trailing: u8) {
        let distance = 4 + trailing;
        let at = self.asm.offset() - u32::from(distance);
        self.relocations.push(Relocation { at, addend: -i32::from(distance), target });
    }
}
