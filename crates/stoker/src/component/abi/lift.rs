//! Reading values from a guest.

use stoker_runtime::Bits;

use super::{Place, Scalar, Side, Span};
use crate::component::state::Components;
use crate::component::types::layout::Layout;
use crate::component::{AbiTrap, Type};
use crate::{Result, StoreId};

/// What values are read from. No guest runs meanwhile.
pub struct LiftContext<'a> {
    pub(in crate::component) store: StoreId,
    pub(in crate::component) components: &'a mut Components,
    pub(in crate::component) side: Side,
    pub(in crate::component) memory: &'a [u8],
    flat: &'a [Bits],
    /// How many more bytes the host may allocate.
    budget: usize,
}

impl<'a> LiftContext<'a> {
    #[inline]
    pub(in crate::component) fn new(
        core: &'a stoker_runtime::Store,
        components: &'a mut Components,
        side: Side,
        flat: &'a [Bits],
    ) -> Self {
        let memory = side.memory.map_or(&[][..], |memory| core.memory(memory));
        let budget = components.quota.limits.max_lifted_bytes;
        Self { store: StoreId(core.id()), components, side, memory, flat, budget }
    }

    /// Where all the parameters, or all the results, are.
    #[inline]
    pub(crate) fn values(&self, tuple: Layout, max_flat: usize) -> Result<Place> {
        if tuple.flat as usize <= max_flat {
            return Ok(Place::Flat(0));
        }
        Ok(Span::new("a call's values", self.memory, self.flat[0] as u32, 1, tuple)?.place(0))
    }

    /// To be called before the host allocates.
    #[inline]
    pub(crate) fn charge(&mut self, bytes: usize) -> Result<()> {
        let exceeded = || AbiTrap::TooMuchLifted(self.components.quota.limits.max_lifted_bytes);
        self.budget = self.budget.checked_sub(bytes).ok_or_else(exceeded)?;
        Ok(())
    }

    /// What takes `size` bytes in memory takes a whole core value otherwise.
    #[inline(always)]
    fn bits(&self, from: Place, size: u32) -> u64 {
        match from {
            Place::Flat(index) if size == 8 => self.flat[index] as u64,
            Place::Flat(index) => (self.flat[index] as u32).into(),
            Place::Memory(address) => {
                let mut bytes = [0; 8];
                bytes[..size as usize].copy_from_slice(&self.memory[address..address + size as usize]);
                u64::from_le_bytes(bytes)
            }
        }
    }

    #[inline(always)]
    pub(crate) fn scalar<T: Scalar>(&self, from: Place) -> Result<T> {
        T::decode(self.bits(from, T::SIZE))
    }

    /// Which of its cases a variant has.
    #[inline(always)]
    pub fn case(&self, from: Place, cases: usize) -> Result<usize> {
        match self.bits(from, Layout::discriminant_size(cases)) as u32 {
            found if (found as usize) < cases => Ok(found as usize),
            found => Err(AbiTrap::InvalidDiscriminant { found, cases }.into()),
        }
    }

    /// Bits that stand for no flag are dropped.
    #[inline(always)]
    pub fn flags(&self, from: Place, count: usize) -> u32 {
        (self.bits(from, Layout::flags(count).size) & ((1 << count) - 1)) as u32
    }

    /// The address and the length of a string or a list, as the guest gave them.
    #[inline(always)]
    pub(super) fn pointer(&self, from: Place) -> (u32, u32) {
        (self.bits(from, 4) as u32, self.bits(from.plus(4, 1), 4) as u32)
    }

    #[inline]
    pub(crate) fn list(&self, from: Place, element: Layout) -> Result<Span> {
        let (address, len) = self.pointer(from);
        Span::new("a list", self.memory, address, len as usize, element)?.limited()
    }

    /// Takes or borrows a handle, as its type says, and returns its representation.
    #[inline]
    pub(crate) fn handle(&mut self, ty: &Type, from: Place) -> Result<u32> {
        let (instance, index) = (self.side.options.instance, self.bits(from, 4) as u32);
        let tree = &mut self.components.trees[self.side.tree];
        match ty {
            Type::Own(resource) => tree.take_own(instance, resource.index(), index),
            Type::Borrow(resource) => tree.lend(instance, resource.index(), index),
            _ => unreachable!("the type has been checked"),
        }
    }
}
