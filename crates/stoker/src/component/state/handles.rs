//! The table of handles that each component instance has. A resource type is named by its index in the plan.

use super::{Quota, Tree};
use crate::Result;
use crate::component::AbiTrap;
use crate::component::plan::ResourceDef;

pub(super) struct Handle {
    resource: u32,
    rep: u32,
    /// Whether it is lent to a call that is under way.
    is_lent: bool,
    /// If it is borrowed, the place in [`Tree::borrows`] of the call that must drop it.
    borrower: Option<u32>,
}

impl Tree {
    #[inline]
    fn handle(&mut self, instance: u32, resource: u32, index: u32) -> Result<&mut Handle> {
        let handle = self.instances[instance as usize].handles.get_mut(index).ok_or(AbiTrap::UnknownHandle(index))?;
        // The host may have supplied one type for two imports.
        let types = &self.linked.resources;
        match handle.resource == resource || types[handle.resource as usize] == types[resource as usize] {
            true => Ok(handle),
            false => Err(AbiTrap::WrongHandleType(index).into()),
        }
    }

    pub fn rep(&mut self, instance: u32, resource: u32, index: u32) -> Result<u32> {
        Ok(self.handle(instance, resource, index)?.rep)
    }

    pub fn add_own(&mut self, quota: &mut Quota, instance: u32, resource: u32, rep: u32) -> Result<u32> {
        quota.insert(
            &mut self.instances[instance as usize].handles,
            Handle { resource, rep, is_lent: false, borrower: None },
        )
    }

    /// Lends a resource to the innermost call. The instance that defines it gets the representation, and needs no handle.
    pub fn add_borrow(&mut self, quota: &mut Quota, instance: u32, resource: u32, rep: u32) -> Result<u32> {
        let def = self.linked.component.plan().resources[resource as usize];
        if matches!(def, ResourceDef::Defined { instance: definer, .. } if definer == instance) {
            return Ok(rep);
        }
        let borrower = self.borrows.len() - 1;
        self.borrows[borrower] += 1;
        let handle = Handle { resource, rep, is_lent: false, borrower: Some(borrower as u32) };
        quota.insert(&mut self.instances[instance as usize].handles, handle)
    }

    /// Removes a handle, and returns the representation if the handle owned it.
    pub fn remove(&mut self, instance: u32, resource: u32, index: u32) -> Result<Option<u32>> {
        let Handle { rep, is_lent, borrower, .. } = *self.handle(instance, resource, index)?;
        if is_lent {
            return Err(AbiTrap::HandleIsLent(index).into());
        }
        self.instances[instance as usize].handles.remove(index);
        let Some(borrower) = borrower else { return Ok(Some(rep)) };
        self.borrows[borrower as usize] -= 1;
        Ok(None)
    }

    pub fn take_own(&mut self, instance: u32, resource: u32, index: u32) -> Result<u32> {
        Ok(self.remove(instance, resource, index)?.ok_or(AbiTrap::HandleIsBorrowed(index))?)
    }

    /// Keeps a handle in its table until its loan is [ended](Self::end_loans), and returns the representation.
    ///
    /// Calls nest, so a handle's first loan outlasts any other. Only that is recorded, however often a guest names the handle.
    #[inline]
    pub fn lend(&mut self, instance: u32, resource: u32, index: u32) -> Result<u32> {
        let handle = self.handle(instance, resource, index)?;
        let rep = handle.rep;
        if !std::mem::replace(&mut handle.is_lent, true) {
            self.loans.push((instance, index));
        }
        Ok(rep)
    }

    #[inline]
    pub fn loan_count(&self) -> usize {
        self.loans.len()
    }

    /// Ends all but the first so many loans.
    #[inline]
    pub fn end_loans(&mut self, kept: usize) {
        while self.loans.len() > kept
            && let Some((instance, index)) = self.loans.pop()
        {
            self.instances[instance as usize].handles.get_mut(index).expect("a lent handle stays").is_lent = false;
        }
    }
}
