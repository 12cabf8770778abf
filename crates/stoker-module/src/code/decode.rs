//! Decoding and validating a function body in one pass.
//!
//! Nothing reaches a [`Sink`] that the validator has not accepted, so a compiler may trust every index
//! and operand type.

use std::mem;

use wasmparser as wp;

use super::instr::{Catch, Instr};
use super::opcodes;
use crate::error::FEATURES;
use crate::{Error, Module, Opcode, Repr, Result};

/// The most values that a function may have on its operand stack at once. It bounds the size of a frame.
pub const MAX_OPERANDS: u32 = 100_000;

/// The most `catch` arms that may be open at once. Each adds an operand, its exception, that validation does not see.
pub const MAX_CAUGHT: u32 = 100_000;

/// Takes a function's instructions in order.
pub trait Sink<'m> {
    /// Takes the instruction at a byte offset in the module.
    ///
    /// This is called from one place for each opcode. An implementation that is `#[inline(always)]` has
    /// its `match` folded away there, so that an instruction is dispatched on only once.
    fn instr(&mut self, offset: u32, opcode: Opcode, instr: Instr<'m>);
}

/// Memory that one [`Decoder`] leaves for the next.
#[derive(Default)]
pub struct Scratch(wp::FuncValidatorAllocations);

/// A function body in the course of being read.
pub struct Decoder<'m> {
    reader: wp::BinaryReader<'m>,
    validator: wp::FuncValidator<&'m wp::ValidatorResources>,
    arms: CatchArms,
}

impl<'m> Decoder<'m> {
    /// Starts on a defined function, and passes `locals` each run of like locals, parameters first.
    pub fn new(
        module: &'m Module,
        function: u32,
        scratch: &mut Scratch,
        mut locals: impl FnMut(u32, Repr),
    ) -> Result<Self> {
        let body = module.body(function);
        let bytes = &module.bytes()[body.start as usize..body.end as usize];
        let mut reader = wp::BinaryReader::new_features(bytes, body.start.into(), FEATURES);
        let mut validator = wp::FuncToValidate {
            resources: module.resources.as_ref().expect("a module with a body has been given resources"),
            index: function,
            ty: module.functions[function as usize],
            features: FEATURES,
        }
        .into_validator(mem::take(&mut scratch.0));

        module.function_type(function).params().iter().for_each(|param| locals(1, param.repr()));
        for _ in 0..reader.read_var_u32()? {
            let (offset, count, ty) = (reader.original_position(), reader.read()?, reader.read()?);
            validator.define_locals(offset, count, ty)?;
            locals(count, opcodes::repr(ty));
        }
        Ok(Self { reader, validator, arms: CatchArms::default() })
    }

    /// The offset of the next instruction.
    pub fn offset(&self) -> u32 {
        self.reader.original_position() as u32
    }

    /// How many values are on the operand stack.
    pub fn height(&self) -> usize {
        self.validator.operand_stack_height() as usize
    }

    /// The type of the operand with `depth` others above it. It is unknown only in unreachable code.
    pub fn operand(&self, depth: usize) -> Option<Repr> {
        Some(opcodes::repr(self.validator.get_operand_type(depth)??))
    }

    /// Feeds `sink` the instructions that begin before `limit`.
    pub fn run_to(&mut self, limit: u32, sink: &mut impl Sink<'m>) -> Result<()> {
        let mut visitor = Visitor { validator: &mut self.validator, arms: &mut self.arms, sink, offset: 0 };
        loop {
            visitor.offset = self.reader.original_position();
            if self.reader.eof() || visitor.offset >= limit.into() {
                return Ok(());
            }
            self.reader.visit_operator(&mut visitor)??;
            if visitor.validator.operand_stack_height() > MAX_OPERANDS {
                return Err(too_many_operands(visitor.offset));
            }
        }
    }

    /// Feeds `sink` the rest of the body.
    pub fn finish(mut self, sink: &mut impl Sink<'m>, scratch: &mut Scratch) -> Result<()> {
        self.run_to(u32::MAX, sink)?;
        self.reader.finish_expression(&self.validator.visitor(self.reader.original_position()))?;
        scratch.0 = self.validator.into_allocations();
        Ok(())
    }
}

#[cold]
fn too_many_operands(offset: u64) -> Error {
    Error::limit(format!("a function may not hold more than {MAX_OPERANDS} operands at once"), offset)
}

/// How deep in the control stack each `catch` arm is that was open at the latest one, from the outermost.
#[derive(Default)]
struct CatchArms(Vec<u32>);

impl CatchArms {
    /// Notes the arm that has just begun. Those that have ended are dropped only now, so that an `end` costs nothing.
    fn enter(&mut self, validator: &wp::FuncValidator<&wp::ValidatorResources>, offset: u64) -> Result<()> {
        let height = validator.control_stack_height();
        let is_open = |arm: u32| {
            let frame = height.checked_sub(arm).and_then(|depth| validator.get_control_frame(depth as usize));
            frame.is_some_and(|frame| matches!(frame.kind, wp::FrameKind::LegacyCatch | wp::FrameKind::LegacyCatchAll))
        };
        while self.0.pop_if(|&mut arm| arm == height || !is_open(arm)).is_some() {}
        self.0.push(height);
        if self.0.len() > MAX_CAUGHT as usize {
            return Err(Error::limit(format!("a function may not nest more than {MAX_CAUGHT} catch arms"), offset));
        }
        Ok(())
    }
}

impl Module {
    /// The clauses of the validated `try_table` at an offset.
    pub fn catches(&self, offset: u32) -> Vec<Catch> {
        let mut reader = wp::BinaryReader::new_features(&self.bytes()[offset as usize + 1..], 0, FEATURES);
        let table: wp::TryTable = reader.read().expect("the instruction was validated");
        let clause = |catch| match catch {
            wp::Catch::One { tag, label } => Catch { tag: Some(tag), by_reference: false, depth: label },
            wp::Catch::OneRef { tag, label } => Catch { tag: Some(tag), by_reference: true, depth: label },
            wp::Catch::All { label } => Catch { tag: None, by_reference: false, depth: label },
            wp::Catch::AllRef { label } => Catch { tag: None, by_reference: true, depth: label },
        };
        table.catches.into_iter().map(clause).collect()
    }

    /// Validates every function body.
    pub fn validate_bodies(&self) -> Result<()> {
        struct Discard;
        impl Sink<'_> for Discard {
            #[inline(always)]
            fn instr(&mut self, _: u32, _: Opcode, _: Instr<'_>) {}
        }

        let mut scratch = Scratch::default();
        self.defined_functions().try_for_each(|function| {
            Decoder::new(self, function, &mut scratch, |_, _| {})?.finish(&mut Discard, &mut scratch)
        })
    }
}

struct Visitor<'v, 'm, S> {
    validator: &'v mut wp::FuncValidator<&'m wp::ValidatorResources>,
    arms: &'v mut CatchArms,
    sink: &'v mut S,
    offset: u64,
}

impl<'m, S: Sink<'m>> Visitor<'_, 'm, S> {
    /// The opcodes for vectors, objects, atomics and exceptions are many, and most programs have few, so they share one copy of
    /// the sink.
    #[inline(never)]
    fn shared(&mut self, opcode: Opcode, instr: Instr<'m>) {
        self.sink.instr(self.offset as u32, opcode, instr);
    }
}

impl<S> wp::FrameStack for Visitor<'_, '_, S> {
    #[inline]
    fn current_frame(&self) -> Option<wp::FrameKind> {
        self.validator.get_control_frame(0).map(|frame| frame.kind)
    }
}

macro_rules! forward {
    (mvp $($rest:tt)*) => { forward!(scalar $($rest)*) };
    (sign_extension $($rest:tt)*) => { forward!(scalar $($rest)*) };
    (saturating_float_to_int $($rest:tt)*) => { forward!(scalar $($rest)*) };
    (bulk_memory $($rest:tt)*) => { forward!(scalar $($rest)*) };
    (reference_types $($rest:tt)*) => { forward!(scalar $($rest)*) };
    (tail_call $($rest:tt)*) => { forward!(scalar $($rest)*) };
    (function_references $($rest:tt)*) => { forward!(scalar $($rest)*) };
    (scalar $this:ident $opcode:ident $($arg:ident)*) => {
        $this.sink.instr($this.offset as u32, Opcode::$opcode, opcodes::$opcode($($arg),*))
    };
    (simd $($rest:tt)*) => { forward!(shared $($rest)*) };
    (shared $this:ident $opcode:ident $($arg:ident)*) => {
        $this.shared(Opcode::$opcode, opcodes::$opcode($($arg),*))
    };
    (relaxed_simd $($rest:tt)*) => { forward!(shared $($rest)*) };
    (exceptions $($rest:tt)*) => { forward!(shared $($rest)*) };
    (gc $($rest:tt)*) => { forward!(shared $($rest)*) };
    (threads $($rest:tt)*) => { forward!(shared $($rest)*) };
    (wide_arithmetic $($rest:tt)*) => { forward!(shared $($rest)*) };
    (legacy_exceptions $this:ident $opcode:ident $($arg:ident)*) => {{
        if matches!(Opcode::$opcode, Opcode::Catch | Opcode::CatchAll) {
            $this.arms.enter($this.validator, $this.offset)?;
        }
        forward!(shared $this $opcode $($arg)*)
    }};
    ($proposal:ident $this:ident $($rest:tt)*) => {
        Err(Error::unsupported(stringify!($proposal), $this.offset))?
    };
}

macro_rules! visit {
    ($validator:ident $(@$proposal:ident $opcode:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {$(
        fn $visit(&mut self $($(, $arg: $ty)*)?) -> Result<()> {
            self.validator.$validator(self.offset).$visit($($($arg.clone()),*)?)?;
            forward!($proposal self $opcode $($($arg)*)?);
            Ok(())
        }
    )*};
}

macro_rules! visit_scalar {
    ($($operators:tt)*) => { visit!(visitor $($operators)*); };
}

macro_rules! visit_simd {
    ($($operators:tt)*) => { visit!(simd_visitor $($operators)*); };
}

// `wasmparser`'s operator lists name their lifetime `'a`.
impl<'a, S: Sink<'a>> wp::VisitOperator<'a> for Visitor<'_, 'a, S> {
    type Output = Result<()>;

    fn simd_visitor(&mut self) -> Option<&mut dyn wp::VisitSimdOperator<'a, Output = Self::Output>> {
        Some(self)
    }

    wp::for_each_visit_operator!(visit_scalar);
}

impl<'a, S: Sink<'a>> wp::VisitSimdOperator<'a> for Visitor<'_, 'a, S> {
    wp::for_each_visit_simd_operator!(visit_simd);
}
