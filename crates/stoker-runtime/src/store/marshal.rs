//! Values on their way between Rust and generated code.
//!
//! All of this is inlined. So where the types are constants, passing a number comes down to one move.

use std::slice;

use stoker_abi::convention::{self, Passed};
use stoker_module::{HeapType, Repr, ValType};

use super::Store;
use crate::arch::Registers;
use crate::gc::Lifetime;
use crate::objects::FuncRefPtr;
use crate::{Bits, Error, FuncId};

/// Arguments or results whose types are known to Rust.
pub trait Values: Sized {
    /// Their types.
    const TYPES: &[ValType];

    /// Takes one value for each type.
    fn read(from: &mut Marshal<'_, impl Locations, true>) -> Self;

    /// Puts one value for each type.
    fn write(self, to: &mut Marshal<'_, impl Locations, false>) -> Result<(), Error>;
}

/// Where each of some values travels.
pub trait Locations: Iterator<Item = (Repr, Passed)> {}

impl<I: Iterator<Item = (Repr, Passed)>> Locations for I {}

/// The arguments or the results of one call, in order: to be taken if `IS_FULL`, or else to be put.
///
/// What has not been put holds anything, so it cannot be taken for a reference:
///
/// ```compile_fail,E0599
/// fn forge(to: &mut stoker_runtime::Marshal<'_, impl stoker_runtime::Locations, false>) {
///     to.take();
/// }
/// ```
pub struct Marshal<'a, L, const IS_FULL: bool> {
    store: &'a mut Store,
    registers: &'a mut Registers,
    types: slice::Iter<'a, ValType>,
    locations: L,
    are_results: bool,
}

/// # Safety
/// If `IS_FULL`, the registers and the store's buffer must hold arguments of these types.
#[inline(always)]
pub(super) unsafe fn arguments<'a, const IS_FULL: bool>(
    store: &'a mut Store,
    registers: &'a mut Registers,
    types: &'a [ValType],
) -> Marshal<'a, impl Locations, IS_FULL> {
    Marshal { store, registers, types: types.iter(), locations: convention::arguments(types), are_results: false }
}

/// # Safety
/// If `IS_FULL`, the registers and the store's buffer must hold results of these types.
#[inline(always)]
pub(super) unsafe fn results<'a, const IS_FULL: bool>(
    store: &'a mut Store,
    registers: &'a mut Registers,
    types: &'a [ValType],
) -> Marshal<'a, impl Locations, IS_FULL> {
    Marshal { store, registers, types: types.iter(), locations: convention::results(types), are_results: true }
}

impl<L: Locations, const IS_FULL: bool> Marshal<'_, L, IS_FULL> {
    /// The [id](Store::id) of the store that makes the call.
    #[inline(always)]
    pub fn store_id(&self) -> u64 {
        self.store.id()
    }

    #[inline(always)]
    fn next(&mut self) -> (ValType, Passed) {
        let (&ty, (_, passed)) = self.types.next().zip(self.locations.next()).expect("there is a type for each value");
        (ty, passed)
    }

    #[inline(always)]
    fn integer(&mut self, index: u8) -> &mut u64 {
        if self.are_results { self.registers.result(index) } else { self.registers.argument(index) }
    }
}

impl<L: Locations> Marshal<'_, L, true> {
    /// Takes the next value.
    #[inline(always)]
    pub fn take(&mut self) -> Bits {
        let (ty, passed) = self.next();
        let raw = match passed {
            Passed::Integer(index) => (*self.integer(index)).into(),
            // SAFETY: a stub has saved the vector registers, as it does whenever a type has a value in one.
            Passed::Vector(index) => unsafe { self.registers.vector(index).assume_init() },
            Passed::Buffer(offset) => match ty.repr().size() {
                4 => self.store.shared.buffer::<u32>(offset).get().into(),
                8 => self.store.shared.buffer::<u64>(offset).get().into(),
                _ => self.store.shared.buffer(offset).get(),
            },
        };
        // SAFETY: generated code has passed a value of this type, and no object can move while the store is borrowed here.
        unsafe { self.store.lift(ty, raw) }
    }

    /// Takes every value, into the start of a slice.
    pub(super) fn read_slice(mut self, values: &mut [Bits]) {
        values[..self.types.len()].fill_with(|| self.take());
    }
}

impl<L: Locations> Marshal<'_, L, false> {
    /// Puts the next value, if it has the right type.
    #[inline(always)]
    pub fn put(&mut self, bits: Bits) -> Result<(), Error> {
        let ty = *self.types.as_slice().first().expect("there is a type for each value");
        // A value that is refused is still owed, so ignoring the error cannot leave its place unfilled.
        let raw = self.store.lower(ty, bits)?;
        match self.next().1 {
            Passed::Integer(index) => *self.integer(index) = raw as u64,
            Passed::Vector(index) => _ = self.registers.vector(index).write(raw),
            Passed::Buffer(offset) => self.store.shared.buffer(offset).set(raw),
        }
        Ok(())
    }

    /// Puts every value. One that was left out would reach generated code as whatever its register held.
    #[inline(always)]
    pub(super) fn write(mut self, values: impl Values) -> Result<(), Error> {
        values.write(&mut self)?;
        assert!(self.types.len() == 0, "there is a value for each type");
        Ok(())
    }

    /// Puts every value, from the start of a slice.
    pub(super) fn write_slice(mut self, values: &[Bits]) -> Result<(), Error> {
        values[..self.types.len()].iter().try_for_each(|&bits| self.put(bits))
    }
}

impl Store {
    /// Turns what generated code holds into what the host may see.
    ///
    /// # Safety
    /// `raw` must be a value of this type, as this store's code holds it now.
    #[inline(always)]
    pub(super) unsafe fn lift(&mut self, ty: ValType, raw: u128) -> Bits {
        match ty {
            ValType::I32 | ValType::F32 => (raw as u32).into(),
            ValType::I64 | ValType::F64 => (raw as u64).into(),
            ValType::V128 => raw,
            ValType::Ref(_) if raw as u64 == 0 => 0,
            // SAFETY: promised by the caller.
            ValType::Ref(_) if ty.is_traced() => unsafe { self.lift_object(raw as usize) },
            // SAFETY: as above.
            ValType::Ref(_) => self.objects.funcs.id(&self.heap, unsafe { FuncRefPtr::new(raw as usize) }).to_bits(),
        }
    }

    /// # Safety
    /// `reference` must be an `i31`, or the present address of one of this store's objects.
    pub(super) unsafe fn lift_object(&mut self, reference: usize) -> Bits {
        let lifetime = if self.exec.is_active() { Lifetime::Scoped } else { Lifetime::Kept };
        // SAFETY: promised by the caller.
        unsafe { self.heap.lift(reference, lifetime) }
    }

    /// The reverse of `lift`. Generated code trusts its references, so this is where they are checked.
    #[inline(always)]
    pub(super) fn lower(&self, ty: ValType, bits: Bits) -> Result<u128, Error> {
        let ValType::Ref(wanted) = ty else { return Ok(bits) };
        let checked = match bits {
            0 => wanted.nullable.then_some(0),
            _ if ty.is_traced() => self.heap.lower(wanted.heap, bits)?,
            _ => self.lower_func(wanted.heap, bits),
        };
        checked.map(|word| word as u128).ok_or(Error::ValueType(ty))
    }

    fn lower_func(&self, wanted: HeapType, bits: Bits) -> Option<usize> {
        let reference = self.objects.funcs.get(FuncId::from_bits(bits)?)?.reference;
        let fits = match wanted {
            HeapType::Concrete(id) => self.heap.ty(reference.read().type_id).extends(id),
            _ => wanted == HeapType::Func,
        };
        fits.then_some(reference.address())
    }
}
