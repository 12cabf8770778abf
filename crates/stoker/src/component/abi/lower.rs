//! Writing values to a guest.

use std::any::Any;

use stoker_runtime::Bits;

use super::place::check_length;
use super::{Context, MAX_FLAT_PARAMS, MAX_FLAT_RESULTS, Place, Scalar, Side, Span};
use crate::Result;
use crate::component::Type;
use crate::component::state::Components;
use crate::component::types::layout::Layout;

/// What values are written to. The guest's `realloc` runs meanwhile, and may grow its memory.
pub struct LowerContext<'a> {
    pub(in crate::component) cx: Context<'a>,
    pub(super) side: Side,
    /// Zeros at first, since a variant may leave some unused.
    pub(super) flat: &'a mut [Bits],
}

impl LowerContext<'_> {
    #[inline(always)]
    pub(crate) fn memory(&mut self) -> &mut [u8] {
        match self.side.memory {
            Some(memory) => self.cx.core.memory_mut(memory),
            None => &mut [],
        }
    }

    pub(crate) fn memory_and_data(&mut self) -> (&mut [u8], &mut dyn Any) {
        let memory = self.side.memory.expect("the validator requires a memory for a list");
        (self.cx.core.memory_mut(memory), self.cx.embedder.data())
    }

    /// Where the parameters of a lifted function go. If that is memory, it is allocated.
    #[inline]
    pub(crate) fn params(&mut self, tuple: Layout) -> Result<Place> {
        if tuple.flat as usize <= MAX_FLAT_PARAMS {
            return Ok(Place::Flat(0));
        }
        let span = self.reallocate(None, 1, tuple)?;
        self.flat[0] = span.address.into();
        Ok(span.place(0))
    }

    /// Where the results of a lowered function go. If that is memory, its caller has passed the address last.
    #[inline]
    pub(crate) fn results(&mut self, params: Layout, tuple: Layout) -> Result<Place> {
        if tuple.flat as usize <= MAX_FLAT_RESULTS {
            return Ok(Place::Flat(0));
        }
        let last = if params.flat as usize <= MAX_FLAT_PARAMS { params.flat as usize } else { 1 };
        let address = self.flat[last] as u32;
        Ok(Span::new("the room for a result", self.memory(), address, 1, tuple)?.place(0))
    }

    /// Has the guest make room for `len` elements, and checks what it returns.
    #[inline]
    pub(super) fn reallocate(&mut self, old: Option<Span>, len: usize, element: Layout) -> Result<Span> {
        let options = self.side.options;
        let realloc = options.realloc.expect("the validator requires realloc wherever it is needed");
        let old = old.map_or(0..0, Span::bytes);
        let mut flat = [old.start, old.len(), element.align as usize, len * element.size as usize].map(|it| it as Bits);
        self.cx.call_confined(options.instance, realloc, &mut flat)?;
        Span::new("the result of realloc", self.memory(), flat[0] as u32, len, element)
    }

    #[inline(always)]
    fn put(&mut self, to: Place, size: u32, bits: u64) {
        match to {
            Place::Flat(index) => self.flat[index] = bits.into(),
            Place::Memory(address) => {
                self.memory()[address..address + size as usize].copy_from_slice(&bits.to_le_bytes()[..size as usize]);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn scalar<T: Scalar>(&mut self, to: Place, value: T) {
        self.put(to, T::SIZE, value.encode());
    }

    /// Says which of its cases a variant has.
    #[inline(always)]
    pub(crate) fn case(&mut self, to: Place, cases: usize, case: usize) {
        self.put(to, Layout::discriminant_size(cases), case as u64);
    }

    /// Writes a set of `count` flags.
    #[inline(always)]
    pub fn flags(&mut self, to: Place, count: usize, bits: u32) {
        self.put(to, Layout::flags(count).size, bits.into());
    }

    #[inline(always)]
    pub(super) fn pointer(&mut self, to: Place, address: u32, len: u32) {
        self.scalar(to, address);
        self.scalar(to.plus(4, 1), len);
    }

    /// Allocates a list, whose elements are then to be written.
    #[inline]
    pub(crate) fn list(&mut self, to: Place, len: usize, element: Layout) -> Result<Span> {
        check_length(len, element.size as usize)?;
        let span = self.reallocate(None, len, element)?;
        self.pointer(to, span.address, len as u32);
        Ok(span)
    }

    /// Gives or lends a resource, as its type says.
    #[inline]
    pub(crate) fn handle(&mut self, ty: &Type, to: Place, rep: u32) -> Result<()> {
        let Components { trees, quota, .. } = self.cx.components();
        let (tree, instance) = (&mut trees[self.side.tree], self.side.options.instance);
        let index = match ty {
            Type::Own(resource) => tree.add_own(quota, instance, resource.index(), rep)?,
            Type::Borrow(resource) => tree.add_borrow(quota, instance, resource.index(), rep)?,
            _ => unreachable!("the type has been checked"),
        };
        self.scalar(to, index);
        Ok(())
    }
}
