//! Any instruction, as `wasmparser` reads and validates it.

use wasmparser as wp;

use super::{Decoder, MAX_CAUGHT, Sink, Validator};
use crate::code::instr::{Condition, Control, Gc, Instr};
use crate::code::opcodes;
use crate::error::FEATURES;
use crate::{Error, Opcode, Result};

impl<'m> Decoder<'m> {
    /// What is left of the body.
    pub(super) fn reader(&self) -> wp::BinaryReader<'m> {
        wp::BinaryReader::new_features(&self.module.bytes()[self.offset..self.end], self.offset as u64, FEATURES)
    }

    /// Feeds `sink` one instruction.
    #[inline(never)]
    pub(super) fn step(&mut self, sink: &mut impl Sink<'m>) -> Result<()> {
        let (mut reader, offset) = (self.reader(), self.offset as u64);
        self.top.hand_over(&mut self.validator, offset)?;
        reader.visit_operator(&mut Visitor {
            validator: &mut self.validator,
            arms: &mut self.arms,
            sink,
            offset,
            operand: None,
        })??;
        self.offset = reader.original_position() as usize;
        Ok(())
    }
}

/// How deep in the control stack each `catch` arm is that was open at the latest one, from the outermost.
#[derive(Default)]
pub(super) struct CatchArms(Vec<u32>);

impl CatchArms {
    /// Notes the arm that has just begun. Those that have ended are dropped only now, so that an `end` costs nothing.
    fn enter(&mut self, validator: &Validator<'_>, offset: u64) -> Result<()> {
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

struct Visitor<'v, 'm, S> {
    validator: &'v mut Validator<'m>,
    arms: &'v mut CatchArms,
    sink: &'v mut S,
    offset: u64,
    /// The type that the top operand had before an instruction on objects, if it was a reference.
    operand: Option<wp::RefType>,
}

impl<'m, S: Sink<'m>> Visitor<'_, 'm, S> {
    /// All opcodes share this one copy of the sink.
    #[inline(never)]
    fn emit(&mut self, opcode: Opcode, instr: Instr<'m>) {
        self.sink.instr(self.offset as u32, opcode, instr);
    }

    /// The same for an instruction on objects. A cast is told the type of its operand.
    fn emit_gc(&mut self, opcode: Opcode, mut instr: Instr<'m>) {
        if let Instr::Gc(Gc::Test(cast) | Gc::Cast(cast))
        | Instr::Control(Control::BrIf(_, Condition::Cast { cast, .. })) = &mut instr
            && let Some(operand) = self.operand
        {
            cast.narrow(operand);
        }
        self.emit(opcode, instr);
    }
}

impl<S> wp::FrameStack for Visitor<'_, '_, S> {
    #[inline]
    fn current_frame(&self) -> Option<wp::FrameKind> {
        self.validator.get_control_frame(0).map(|frame| frame.kind)
    }
}

macro_rules! forward {
    (mvp $($rest:tt)*) => { forward!(supported $($rest)*) };
    (sign_extension $($rest:tt)*) => { forward!(supported $($rest)*) };
    (saturating_float_to_int $($rest:tt)*) => { forward!(supported $($rest)*) };
    (bulk_memory $($rest:tt)*) => { forward!(supported $($rest)*) };
    (reference_types $($rest:tt)*) => { forward!(supported $($rest)*) };
    (tail_call $($rest:tt)*) => { forward!(supported $($rest)*) };
    (function_references $($rest:tt)*) => { forward!(supported $($rest)*) };
    (simd $($rest:tt)*) => { forward!(supported $($rest)*) };
    (relaxed_simd $($rest:tt)*) => { forward!(supported $($rest)*) };
    (exceptions $($rest:tt)*) => { forward!(supported $($rest)*) };
    (threads $($rest:tt)*) => { forward!(supported $($rest)*) };
    (wide_arithmetic $($rest:tt)*) => { forward!(supported $($rest)*) };
    (legacy_exceptions $this:ident $opcode:ident $($arg:ident)*) => {{
        if matches!(Opcode::$opcode, Opcode::Catch | Opcode::CatchAll) {
            $this.arms.enter($this.validator, $this.offset)?;
        }
        forward!(supported $this $opcode $($arg)*)
    }};
    (gc $this:ident $opcode:ident $($arg:ident)*) => {
        $this.emit_gc(Opcode::$opcode, opcodes::$opcode($($arg),*))
    };
    (supported $this:ident $opcode:ident $($arg:ident)*) => {
        $this.emit(Opcode::$opcode, opcodes::$opcode($($arg),*))
    };
    ($proposal:ident $this:ident $($rest:tt)*) => {
        Err(Error::unsupported(stringify!($proposal), $this.offset))?
    };
}

macro_rules! before_validating {
    (gc $this:ident) => {
        $this.operand = $this.validator.get_operand_type(0).flatten().and_then(|ty| ty.as_reference_type())
    };
    ($proposal:ident $this:ident) => {};
}

macro_rules! visit {
    ($validator:ident $(@$proposal:ident $opcode:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {$(
        fn $visit(&mut self $($(, $arg: $ty)*)?) -> Result<()> {
            before_validating!($proposal self);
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
