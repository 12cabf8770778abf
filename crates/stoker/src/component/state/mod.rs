//! What a store keeps for its components.
//!
//! What the host calls an instance is a [`Tree`] here: an instance of the outermost component, with all those within it.

mod core_func;
mod handles;
mod host_handles;
mod linked;

use std::any::Any;
use std::sync::Arc;
use std::{mem, panic, thread};

use stoker_runtime::{Bits, Extern, InstanceId, MemoryId};

use self::core_func::CoreFunc;
use self::handles::Handle;
pub(super) use self::host_handles::{HostHandle, HostHandles, HostKey, Origin};
pub(super) use self::linked::{CoreItem, HostDestructor, Linked, LinkedStep};
use super::AbiTrap;
use super::plan::Nesting;
use super::slab::Slab;
use crate::{Caller, Result, State, Store};

/// What a store's components may take of the host's memory, besides what core modules can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How many bytes the host may allocate for the arguments, or the result, of one call. The default is 128 MiB.
    ///
    /// Lists and strings may overlap in a guest's memory, so its size is no bound on theirs.
    pub max_lifted_bytes: usize,
    /// How many entries all of the tables of handles may grow to. The default is 1,000,000.
    pub max_handles: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_lifted_bytes: 128 << 20, max_handles: 1_000_000 }
    }
}

impl<T> Store<T> {
    /// Replaces the limits on its components. Nothing shrinks.
    pub fn set_component_limits(&mut self, limits: Limits) {
        crate::Parts::parts_mut(self).1.common.components.quota.limits = limits;
    }
}

#[derive(Default)]
pub(crate) struct Components {
    pub(super) trees: Vec<Tree>,
    /// The tree whose core code is running. Trampolines serve every instance of their component, and this says which.
    pub(super) running: usize,
    pub(super) host_handles: HostHandles,
    pub(super) quota: Quota,
}

impl Components {
    /// Ends the host's call of a tree, or its instantiation. `loans` is how many the host had before.
    #[inline]
    pub(super) fn end_call<R>(&mut self, tree: usize, loans: usize, outcome: thread::Result<Result<R>>) -> Result<R> {
        self.host_handles.end_loans(loans);
        if !matches!(outcome, Ok(Ok(_))) {
            self.poison(tree);
        }
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// It will never run again, so others may have the room that its handles took.
    #[cold]
    fn poison(&mut self, tree: usize) {
        let tree = &mut self.trees[tree];
        tree.is_poisoned = true;
        for instance in &mut tree.instances {
            self.quota.handle_slots -= mem::take(&mut instance.handles).slot_count();
        }
    }
}

#[derive(Default)]
pub(super) struct Quota {
    pub limits: Limits,
    handle_slots: usize,
}

impl Quota {
    fn insert<T>(&mut self, table: &mut Slab<T>, handle: T) -> Result<u32> {
        if table.is_full() {
            let limit = self.limits.max_handles.min(Slab::<T>::MAX_LEN);
            if self.handle_slots >= limit {
                return Err(AbiTrap::TooManyHandles(limit).into());
            }
            self.handle_slots += 1;
        }
        Ok(table.insert(handle))
    }
}

pub(super) struct Tree {
    pub linked: Arc<Linked>,
    pub core_instances: Vec<InstanceId>,
    pub instances: Vec<InstanceState>,
    /// Once a call has failed, the guest's state is whatever it was half way through, and so is all of this.
    pub is_poisoned: bool,
    /// The plan's functions and memories, each found when it is first used.
    funcs: Vec<Option<CoreFunc>>,
    memories: Vec<Option<MemoryId>>,
    /// The instance and the index of each handle that is lent to a call that is under way.
    loans: Vec<(u32, u32)>,
    /// For each call of a lifted function that is under way, how many borrowed handles it has yet to drop.
    pub borrows: Vec<u32>,
}

pub(super) struct InstanceState {
    nesting: Nesting,
    may_enter: bool,
    pub may_leave: bool,
    handles: Slab<Handle>,
}

impl Tree {
    pub fn new(linked: Arc<Linked>) -> Self {
        let plan = linked.component.plan();
        let instance = |&nesting| InstanceState { nesting, may_enter: true, may_leave: true, handles: Slab::default() };
        Self {
            core_instances: Vec::with_capacity(plan.steps.len()),
            instances: plan.instances.iter().map(instance).collect(),
            is_poisoned: false,
            funcs: vec![None; plan.funcs.len()],
            memories: vec![None; plan.memories.len()],
            loans: Vec::new(),
            borrows: Vec::new(),
            linked,
        }
    }

    /// Whether the host may call into it. That enters the outermost instance, which any call that is under way has.
    #[inline]
    pub fn check_idle(&self) -> Result<()> {
        match (self.is_poisoned, self.instances[0].may_enter) {
            (true, _) => Err(AbiTrap::Poisoned.into()),
            (false, false) => Err(AbiTrap::CannotEnter.into()),
            (false, true) => Ok(()),
        }
    }

    /// Enters or leaves an instance, and those around it that the caller is not within. No caller means the host.
    #[inline]
    pub fn set_entered(&mut self, callee: u32, caller: Option<u32>, is_entered: bool) -> Result<()> {
        let mut next = Some(callee);
        while let Some(index) = next {
            let instance = &mut self.instances[index as usize];
            if caller.is_some_and(|caller| (index..instance.nesting.end).contains(&caller)) {
                break;
            }
            if is_entered && !instance.may_enter {
                return Err(AbiTrap::CannotEnter.into());
            }
            instance.may_enter = !is_entered;
            next = instance.nesting.parent;
        }
        Ok(())
    }

    #[inline]
    pub fn memory(&mut self, core: &mut stoker_runtime::Store, index: u32) -> MemoryId {
        self.memories[index as usize].unwrap_or_else(|| self.find_memory(core, index))
    }

    #[cold]
    fn find_memory(&mut self, core: &mut stoker_runtime::Store, index: u32) -> MemoryId {
        let Extern::Memory(memory) = self.find(core, &self.linked.memories[index as usize]) else {
            unreachable!("the validator has checked that it is a memory, and not a shared one")
        };
        *self.memories[index as usize].insert(memory)
    }

    #[cold]
    fn find_func(&mut self, core: &mut stoker_runtime::Store, index: u32) -> CoreFunc {
        let Extern::Func(func) = self.find(core, &self.linked.funcs[index as usize]) else {
            unreachable!("the validator has checked that it is a function")
        };
        *self.funcs[index as usize].insert(CoreFunc::new(core, func))
    }

    fn find(&self, core: &mut stoker_runtime::Store, item: &CoreItem) -> Extern {
        match item {
            CoreItem::Export(instance, entity) => core.entity(self.core_instances[*instance as usize], *entity),
            CoreItem::Trampoline(func) => Extern::Func(core.new_func(func.clone())),
        }
    }
}

/// A store's [`State`], without the type of its data. So the ABI is compiled once, and not for each embedder.
pub(super) trait Embedder: Any {
    fn components(&mut self) -> &mut Components;

    fn data(&mut self) -> &mut dyn Any;

    /// Calls one of a tree's core functions. `flat` holds the arguments, and gets the result.
    fn call(&mut self, core: &mut stoker_runtime::Store, tree: usize, func: u32, flat: &mut [Bits]) -> Result<()>;
}

impl<T: 'static> Embedder for State<T> {
    fn components(&mut self) -> &mut Components {
        &mut self.common.components
    }

    fn data(&mut self) -> &mut dyn Any {
        self.data_mut()
    }

    fn call(&mut self, core: &mut stoker_runtime::Store, tree: usize, func: u32, flat: &mut [Bits]) -> Result<()> {
        self.common.components.running = tree;
        let tree = &mut self.common.components.trees[tree];
        let func = tree.funcs[func as usize].unwrap_or_else(|| tree.find_func(core, func));
        func.call(Caller { core, state: self, instance: None }, flat).map_err(trap_if_thrown)
    }
}

/// Turns an exception into a trap, so that nothing beyond a component's boundary can catch it.
#[cold]
pub(super) fn trap_if_thrown(error: crate::Error) -> crate::Error {
    match error.exception() {
        Some(_) => crate::Error::from(AbiTrap::UncaughtException).with_backtrace_of(error),
        None => error,
    }
}
