//! The code generator, for every target: its state, the pass over a function, and what each instruction does.
//!
//! Two rules hold throughout:
//! - An `i32` in a register is zero-extended, so it can be used as an address or an `i64` as it is.
//! - Moving an operand keeps the flags, so a comparison can wait in them for the instruction that uses it.
//!
//! Nothing is reordered, so traps are exact whatever the settings ask.

mod allocate;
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
mod table;
mod variables;

use std::mem::take;

use stoker_abi::layout::ContextLayout;
use stoker_abi::probe::{Probes, When};
use stoker_abi::{
    CodeSite, CodeSites, CompiledFunction, FrameImage, FrameTables, Handlers, Job, Relocation, Settings, Trap,
};
use stoker_module::{ControlStack, Decoder, Error, Module, Repr, Result, Scratch};

use self::cold::ColdPath;
use self::control::{Dispatcher, Landing};
pub use self::frame::SAVED_CONTEXT;
pub use self::operands::LAZY_HEIGHT;
use crate::front::blocks::{Arrivals, Join};
use crate::front::lookahead::Lookahead;
use crate::front::reg_set::RegSet;
use crate::front::registers::Registers;
use crate::front::residents::seems_to_have_handlers;
use crate::front::stack_map::StackMap;
use crate::front::value::{Slot, Source, Value};
use crate::masm::*;

/// How many bytes of Wasm are compiled between two checks of the size. Two of them, a call with a
/// thousand arguments and as many results, make at most 40 KB.
const SIZE_CHECK_INTERVAL: u32 = 4096;

/// The memory that one compilation leaves for the next.
#[derive(Default)]
pub struct Buffers<I: Backend> {
    scratch: Scratch,
    output: CompiledFunction,
    image: FrameImage,
    regs: Registers<I>,
    stack: Vec<Value<I>>,
    blocks: ControlStack<Join<I>>,
    otherwise: Vec<Arrivals<I>>,
    moves: Vec<(Repr, I::Reg, Source<I>)>,
    cold: Vec<ColdPath<I>>,
    state: I::State,
}

/// One function in the course of being compiled.
///
/// It owns the buffers meanwhile: to borrow them would put another load before every use.
pub struct Codegen<'m, I: Backend> {
    module: &'m Module,
    layout: &'m ContextLayout,
    pub function: u32,
    probes: &'m Probes,
    pub settings: Settings,
    /// The register that holds the first memory's base.
    memory: I::Reg,

    /// The offset of the instruction under way.
    position: u32,
    /// The module's bytes up to the next probe: instructions may not be fused across one.
    visible: &'m [u8],

    pub asm: I::Assembler,
    /// What only the target knows.
    pub state: I::State,
    pub relocations: Vec<Relocation>,
    sites: CodeSites,
    positions: CodeSites,
    /// Where the code of the latest instruction began, and its position, if those are mapped.
    latest: (u32, u32),
    cold: Vec<ColdPath<I>>,
    frames: FrameTables,
    map: StackMap,

    image: FrameImage,
    image_top: Slot,
    /// The registers that it keeps for its caller, besides the context's.
    saved: RegSet<I>,
    /// How many operand slots the frame needs.
    slots: usize,
    pub regs: Registers<I>,
    pub stack: Vec<Value<I>>,
    /// An operand above the top of the stack, which is whether this holds. It is about to be taken.
    pub condition: Option<I::Cond>,
    /// The registers that a call or a return has yet to fill.
    moves: Vec<(Repr, I::Reg, Source<I>)>,

    /// The open blocks that began in reachable code.
    blocks: ControlStack<Join<I>>,
    /// The jump past the first arm of each `if` that is still in it.
    otherwise: Vec<Arrivals<I>>,
    handlers: Handlers<Landing, I::Label>,
    dispatcher: Dispatcher,
    has_handlers: bool,
    /// Whether the residents are in their slots too, where a handler can find them after a throw.
    pub writes_through: bool,
    reachable: bool,
}

impl<I: Backend> Buffers<I>
where
    for<'m> Codegen<'m, I>: MacroAssembler<I>,
{
    /// Validates and compiles a function. It is read again whenever a guess about it has proved wrong.
    pub fn compile(&mut self, job: Job<'_>) -> Result<&CompiledFunction> {
        let body = job.module.body_bytes(job.function);
        let mut expects_handlers = !job.module.tags.is_empty() && seems_to_have_handlers(body);
        I::guess(&mut self.state, job);
        loop {
            let decoder = self.image.begin(job, &mut self.scratch)?;
            let mut codegen = Codegen::new(job, self, expects_handlers);
            let outcome = codegen.run(decoder, &mut self.scratch);
            let has_handlers = codegen.has_handlers;
            let fit = codegen.return_buffers(self);
            outcome?;
            match fit {
                Fit::Right if expects_handlers || !has_handlers => return Ok(&self.output),
                Fit::Right | Fit::Wrong => expects_handlers |= has_handlers,
                Fit::TooLarge => return Err(too_large::<I>(job.module.body(job.function).start)),
            }
        }
    }
}

fn too_large<I: Backend>(position: u32) -> Error {
    let message = format!("a function may not need more than {} MiB of code", I::MAX_CODE_SIZE >> 20);
    Error::limit(message, position.into())
}

fn emptied<T>(buffer: &mut Vec<T>) -> Vec<T> {
    buffer.clear();
    take(buffer)
}

impl<'m, I: Backend> Codegen<'m, I>
where
    Self: MacroAssembler<I>,
{
    fn new(job: Job<'m>, buffers: &mut Buffers<I>, writes_through: bool) -> Self {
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
            memory: if job.distant_base().is_some() { I::DISTANT_BASE } else { I::CONTEXT },
            position: job.module.body(job.function).start,
            visible: &[],
            asm: I::begin(&mut buffers.state, take(&mut buffers.output.code)),
            state: take(&mut buffers.state),
            relocations: emptied(&mut buffers.output.relocations),
            sites: take(&mut buffers.output.sites),
            positions: take(&mut buffers.output.positions),
            latest: (0, job.module.body(job.function).start),
            cold: emptied(&mut buffers.cold),
            frames: FrameTables::default(),
            map: StackMap::new(),
            image: take(&mut buffers.image),
            image_top: Slot(0),
            saved: if job.distant_base().is_some() { RegSet::EMPTY.with(I::DISTANT_BASE) } else { RegSet::EMPTY },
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

    fn return_buffers(mut self, buffers: &mut Buffers<I>) -> Fit {
        let (code, fit) = I::finish(&mut self.state, self.asm);
        buffers.output = CompiledFunction {
            code,
            relocations: self.relocations,
            sites: self.sites,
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
        buffers.state = self.state;
        fit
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
            if self.asm.offset() > I::MAX_CODE_SIZE {
                return Err(too_large::<I>(self.position));
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn next(&self) -> Lookahead<'_> {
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
    pub fn may_trap(&mut self, trap: Trap) {
        self.sites.push(CodeSite { code: self.asm.offset(), position: self.position, trap: Some(trap) });
    }

    /// Notes that the last machine instruction was a call.
    #[inline(always)]
    pub fn called(&mut self) {
        self.sites.push(CodeSite { code: self.asm.offset() - 1, position: self.position, trap: None });
    }
}
