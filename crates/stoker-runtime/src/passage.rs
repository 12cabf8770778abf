//! Values on their way between Rust and generated code.
//!
//! All of this is inlined. So where the types are constants, passing a number comes down to one move.

use std::slice;

use stoker_abi::convention::{self, Passed};
use stoker_module::{HeapType, Repr, ValType};

use crate::stubs::Registers;
use crate::{Error, Store};

/// A value whose type is known from elsewhere.
///
/// A number or vector is its bits. A null reference is zero, and a function reference is one more than its
/// [`FuncId`](crate::FuncId). Any other is an `i31`, doubled and plus one, or the even handle of an object.
pub type Bits = u128;

/// Arguments or results whose types are known to Rust.
pub trait Values: Sized {
    /// Their types.
    const TYPES: &[ValType];

    /// Takes one value for each type.
    fn read(from: &mut Passage<'_, impl Places>) -> Self;

    /// Puts one value for each type.
    fn write(self, to: &mut Passage<'_, impl Places>) -> Result<(), Error>;
}

/// Where each of some values travels.
pub trait Places: Iterator<Item = (Repr, Passed)> {}

impl<I: Iterator<Item = (Repr, Passed)>> Places for I {}

/// The arguments or the results of one call, to be taken or put in order.
pub struct Passage<'a, P> {
    store: &'a mut Store,
    registers: &'a mut Registers,
    types: slice::Iter<'a, ValType>,
    places: P,
    are_results: bool,
}

impl<P: Places> Passage<'_, P> {
    /// The [id](Store::id) of the store that makes the call.
    #[inline(always)]
    pub fn store_id(&self) -> u64 {
        self.store.id()
    }

    #[inline(always)]
    fn next(&mut self) -> (ValType, Passed) {
        let (&ty, (_, passed)) = self.types.next().zip(self.places.next()).expect("there is a type for each value");
        (ty, passed)
    }

    #[inline(always)]
    fn gpr(&mut self, index: u8) -> &mut u64 {
        if self.are_results { self.registers.result(index) } else { self.registers.argument(index) }
    }

    /// Takes the next value.
    #[inline(always)]
    pub fn take(&mut self) -> Bits {
        let (ty, passed) = self.next();
        let raw = match passed {
            Passed::Gpr(index) => (*self.gpr(index)).into(),
            // SAFETY: a stub has saved the vector registers, as it does whenever a type has a value in one.
            Passed::Xmm(index) => unsafe { self.registers.xmm[usize::from(index)].assume_init() },
            Passed::Buffer(offset) => match ty.repr().size() {
                4 => self.store.buffer::<u32>(offset).get().into(),
                8 => self.store.buffer::<u64>(offset).get().into(),
                _ => self.store.buffer(offset).get(),
            },
        };
        self.store.lift(ty, raw)
    }

    /// Puts the next value, if it has the right type.
    #[inline(always)]
    pub fn put(&mut self, bits: Bits) -> Result<(), Error> {
        let (ty, passed) = self.next();
        let raw = self.store.lower(ty, bits)?;
        match passed {
            Passed::Gpr(index) => *self.gpr(index) = raw as u64,
            Passed::Xmm(index) => _ = self.registers.xmm[usize::from(index)].write(raw),
            Passed::Buffer(offset) => self.store.buffer(offset).set(raw),
        }
        Ok(())
    }

    /// Puts every value. One that was left out would reach generated code as whatever its register held.
    #[inline(always)]
    pub(crate) fn write(mut self, values: impl Values) -> Result<(), Error> {
        values.write(&mut self)?;
        assert!(self.types.len() == 0, "there is a value for each type");
        Ok(())
    }

    /// Puts every value, from the start of a slice.
    pub(crate) fn write_slice(mut self, values: &[Bits]) -> Result<(), Error> {
        values[..self.types.len()].iter().try_for_each(|&bits| self.put(bits))
    }

    /// Takes every value, into the start of a slice.
    pub(crate) fn read_slice(mut self, values: &mut [Bits]) {
        values[..self.types.len()].fill_with(|| self.take());
    }
}

impl Store {
    #[inline(always)]
    pub(crate) fn arguments<'a>(
        &'a mut self,
        registers: &'a mut Registers,
        types: &'a [ValType],
    ) -> Passage<'a, impl Places> {
        Passage {
            store: self,
            registers,
            types: types.iter(),
            places: convention::arguments(types),
            are_results: false,
        }
    }

    #[inline(always)]
    pub(crate) fn results<'a>(
        &'a mut self,
        registers: &'a mut Registers,
        types: &'a [ValType],
    ) -> Passage<'a, impl Places> {
        Passage { store: self, registers, types: types.iter(), places: convention::results(types), are_results: true }
    }

    /// Turns what generated code holds into what the host may see.
    #[inline(always)]
    pub(crate) fn lift(&mut self, ty: ValType, raw: u128) -> Bits {
        match ty {
            ValType::I32 | ValType::F32 => (raw as u32).into(),
            ValType::I64 | ValType::F64 => (raw as u64).into(),
            ValType::V128 => raw,
            ValType::Ref(_) if raw as u64 == 0 => 0,
            ValType::Ref(_) if ty.is_traced() => self.lift_object(raw as usize),
            ValType::Ref(_) => Bits::from(self.func_id(raw as usize).0) + 1,
        }
    }

    /// The reverse of `lift`. Generated code trusts its references, so this is where they are checked.
    #[inline(always)]
    pub(crate) fn lower(&self, ty: ValType, bits: Bits) -> Result<u128, Error> {
        let ValType::Ref(wanted) = ty else { return Ok(bits) };
        let checked = match (bits.checked_sub(1), wanted.heap) {
            (None, _) => wanted.nullable.then_some(0),
            (Some(_), heap) if ty.is_traced() => self.lower_object(heap, bits)?,
            (Some(id), heap) => self.lower_func(heap, id as usize),
        };
        checked.map(|word| word as u128).ok_or(Error::ValueType(ty))
    }

    fn lower_func(&self, wanted: HeapType, id: usize) -> Option<usize> {
        self.funcs.0.get(id).map(|func| func.reference).filter(|&address| match wanted {
            HeapType::Concrete(id) => self.heap.ty(self.read_ref(address).0.type_id).extends(id),
            _ => wanted == HeapType::Func,
        })
    }
}
