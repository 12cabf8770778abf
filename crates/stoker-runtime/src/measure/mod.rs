//! What a store counts that has no slot: call targets, types at casts, calling contexts, frames that never returned, samples
//! and allocations, and the suspended frames of goroutines.

mod contexts;
pub(crate) mod goroutines;
mod ledger;
mod pair_table;
mod pool;
mod stack_tree;
mod ticks;

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

pub use self::contexts::{CallTree, Context, MAX_CONTEXT_DEPTH, MAX_CONTEXTS};
pub(crate) use self::contexts::{ContextMark, Contexts, FrameContext};
use self::goroutines::Goroutines;
pub(crate) use self::ledger::{Block, Ledger};
pub use self::ledger::{Blocks, Tally};
use self::pair_table::{PairTable, ProbeSite};
pub use self::stack_tree::{MachineStack, MachineStacks, Place, Work};
pub(crate) use self::stack_tree::{StackTree, StackWriter};
pub use self::ticks::SamplerOptions;
pub(crate) use self::ticks::{Seen, Ticks};
use crate::Error;
use crate::gc::{header, is_i31};
use crate::objects::{ContextPtr, FuncRefPtr, Instance, LoadedModule, Objects};
use crate::shared::{PairRow, SharedRef};

/// How often a call through a table or a reference went to one function.
#[derive(Clone, Copy, Debug)]
pub struct CallCount {
    /// The number of the module that made the call.
    pub module: usize,
    /// The call's offset in that module.
    pub offset: u32,
    /// The callee's module and its index there. A host function that no instance imported has neither.
    pub target: Option<(usize, u32)>,
    /// How often.
    pub count: u64,
}

/// How often a cast was given one kind of operand.
#[derive(Clone, Copy, Debug)]
pub struct CastCount {
    /// The number of the cast's module.
    pub module: usize,
    /// Its offset there.
    pub offset: u32,
    /// What it was given.
    pub operand: Operand,
    /// How often.
    pub count: u64,
}

/// What a cast has been given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// Null.
    Null,
    /// An `i31`.
    I31,
    /// An object of the first of its module's types that is the same as the object's.
    Type(u32),
    /// A value of the host's, or an object of a type that the module does not define.
    Foreign,
}

/// The operand of a cast, reduced as its stub reduces it.
#[derive(Clone, Copy)]
pub(crate) struct CastSubject(u64);

impl CastSubject {
    /// # Safety
    /// `reference` must be one, and not to a function.
    pub unsafe fn of(reference: u64) -> Self {
        Self(match reference {
            0 => 0,
            _ if is_i31(reference) => PairRow::I31,
            // SAFETY: what is neither null nor an `i31` is an object.
            _ => PairRow::FIRST_TYPE + u64::from(unsafe { header(reference as usize) }.type_id),
        })
    }

    pub fn in_terms_of(self, module: &LoadedModule) -> Operand {
        match self.0 {
            0 => Operand::Null,
            PairRow::I31 => Operand::I31,
            ty => module.type_ids.index((ty - PairRow::FIRST_TYPE) as u32).map_or(Operand::Foreign, Operand::Type),
        }
    }
}

pub(crate) struct Measurements {
    /// How many frames were abandoned, by module and position.
    pub stops: HashMap<(usize, u32), u64>,
    targets: PairTable,
    casts: PairTable,
    /// Made at the first call, if code keeps them.
    pub contexts: Option<Box<Contexts>>,
    /// Made when Go first resumes a frame, if code says so.
    pub goroutines: Option<Box<Goroutines>>,
    /// Why a call could not be counted, until its stub comes back for that.
    pub failure: Option<Box<Error>>,
}

impl Measurements {
    pub fn new(shared: &SharedRef) -> Self {
        Self {
            stops: HashMap::new(),
            targets: PairTable::new(shared.clone(), |shared| &shared.targets),
            casts: PairTable::new(shared.clone(), |shared| &shared.casts),
            contexts: None,
            goroutines: None,
            failure: None,
        }
    }

    /// Makes ready to count a call's new target. If it is not new it has become usual, and it takes the call's two counter slots,
    /// from the one that `find_slot` gives, unless another has.
    pub fn add_target(
        &mut self,
        instance: &Instance,
        offset: u32,
        target: FuncRefPtr,
        find_slot: impl FnOnce() -> Option<u32>,
    ) {
        let (site, subject) = (ProbeSite { context: instance.context(), number: offset }, target.address() as u64);
        let Some(row) = self.targets.row(site, subject) else { return self.targets.insert(site, subject) };
        let slot = find_slot().filter(|&slot| instance.slot(slot).load(Relaxed) == 0);
        slot.inspect(|&slot| instance.slot(slot).store(subject, Relaxed));
        row.value.set(slot.map_or(u64::MAX, |slot| u64::from(slot) + 1));
    }

    /// Makes ready to count a cast's new kind of operand.
    pub fn add_cast(&mut self, context: ContextPtr, offset: u32, subject: CastSubject) {
        self.casts.insert(ProbeSite { context, number: offset }, subject.0);
    }

    pub fn call_counts(&self, objects: &Objects) -> impl Iterator<Item = CallCount> {
        self.targets.rows().map(|(site, row)| {
            // SAFETY: the subject is the address that `add_target` was given.
            let owner = unsafe { FuncRefPtr::new(row.subject as usize) }.owner();
            let instance = &objects.instances[site.context.instance()];
            let slot = u32::try_from(row.value.get()).ok().filter(|&slot| slot != 0);
            CallCount {
                module: instance.number,
                offset: site.number,
                target: owner.map(|(instance, index)| (objects.instances[instance].number, index)),
                count: row.count.get() + slot.map_or(0, |slot| instance.slot(slot).load(Relaxed)),
            }
        })
    }

    pub fn cast_counts(&self, objects: &Objects) -> impl Iterator<Item = CastCount> {
        self.casts.rows().map(|(site, row)| {
            let instance = &objects.instances[site.context.instance()];
            let operand = CastSubject(row.subject).in_terms_of(&instance.module);
            CastCount { module: instance.number, offset: site.number, operand, count: row.count.get() }
        })
    }
}
