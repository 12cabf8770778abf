//! Decoding and validating a function body in one pass.
//!
//! Nothing reaches a [`Sink`] that the validator has not accepted, so a compiler may trust every index
//! and operand type.
//!
//! Start-up is mostly this pass, so it has a short way for the `common` instructions on numbers. Anything else, and anything
//! that is wrong, takes the `general` way through `wasmparser`, which alone refuses code.

mod common;
mod general;
#[cfg(test)]
mod tests;
mod top;

use std::mem;

use wasmparser as wp;

use self::general::CatchArms;
use self::top::{Number, Top};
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
    /// This is called from one place for each common opcode. An implementation that is `#[inline(always)]` has
    /// its `match` folded away there, so that an instruction is dispatched on only once.
    fn instr(&mut self, offset: u32, opcode: Opcode, instr: Instr<'m>);
}

/// Memory that one [`Decoder`] leaves for the next.
#[derive(Default)]
pub struct Scratch {
    validator: wp::FuncValidatorAllocations,
    locals: Vec<Number>,
    pub(super) flow: super::flow::FlowBuffers,
}

/// Only so many locals take the short way, since a few bytes can declare 50,000.
const MAX_COMMON_LOCALS: usize = 4096;

type Validator<'m> = wp::FuncValidator<&'m wp::ValidatorResources>;

/// A function body in the course of being read.
pub struct Decoder<'m> {
    module: &'m Module,
    offset: usize,
    end: usize,
    validator: Validator<'m>,
    /// The operands above those that the validator knows of.
    top: Top,
    locals: Vec<Number>,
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
        let mut reader = wp::BinaryReader::new_features(module.body_bytes(function), body.start.into(), FEATURES);
        let mut validator = wp::FuncToValidate {
            resources: module.resources.as_ref().expect("a module with a body has been given resources"),
            index: function,
            ty: module.functions[function as usize],
            features: FEATURES,
        }
        .into_validator(mem::take(&mut scratch.validator));
        let mut numbers = mem::take(&mut scratch.locals);
        numbers.clear();
        let mut locals = |count: u32, repr| {
            numbers.resize((numbers.len() + count as usize).min(MAX_COMMON_LOCALS), Number::of(repr));
            locals(count, repr);
        };

        module.function_type(function).params().iter().for_each(|param| locals(1, param.repr()));
        for _ in 0..reader.read_var_u32()? {
            let (offset, count, ty) = (reader.original_position(), reader.read()?, reader.read()?);
            validator.define_locals(offset, count, ty)?;
            locals(count, opcodes::repr(ty));
        }
        let (offset, end) = (reader.original_position() as usize, body.end as usize);
        Ok(Self { module, offset, end, validator, top: Top::default(), locals: numbers, arms: CatchArms::default() })
    }

    /// The offset of the next instruction.
    pub fn offset(&self) -> u32 {
        self.offset as u32
    }

    /// How many values are on the operand stack.
    pub fn height(&self) -> usize {
        self.validator.operand_stack_height() as usize + self.top.len()
    }

    /// The type of the operand with `depth` others above it. It is unknown only in unreachable code.
    pub fn operand(&self, depth: usize) -> Option<Repr> {
        match depth.checked_sub(self.top.len()) {
            Some(below) => Some(opcodes::repr(self.validator.get_operand_type(below)??)),
            None => Some(self.top.get(depth)),
        }
    }

    /// Feeds `sink` the instructions that begin before `limit`.
    pub fn run_to(&mut self, limit: u32, sink: &mut impl Sink<'m>) -> Result<()> {
        let limit = self.end.min(limit as usize);
        while self.offset < limit {
            self.run_common(limit, sink)?;
            if self.offset < limit && self.height() <= MAX_OPERANDS as usize {
                self.step(sink)?;
            }
            if self.height() > MAX_OPERANDS as usize {
                return Err(too_many_operands(self.offset as u64));
            }
        }
        Ok(())
    }

    /// Feeds `sink` the rest of the body.
    pub fn finish(mut self, sink: &mut impl Sink<'m>, scratch: &mut Scratch) -> Result<()> {
        self.run_to(u32::MAX, sink)?;
        self.reader().finish_expression(&self.validator.visitor(self.offset as u64))?;
        (scratch.validator, scratch.locals) = (self.validator.into_allocations(), self.locals);
        Ok(())
    }
}

#[cold]
fn too_many_operands(offset: u64) -> Error {
    Error::limit(format!("a function may not hold more than {MAX_OPERANDS} operands at once"), offset)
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
