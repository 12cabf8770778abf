//! Following a direct call of an import to the core module that defines it.
//!
//! The modules of a component call one another all the time, so a call graph that stopped at each import would fall apart.

use std::collections::HashMap;

use stoker_report::{FunctionId, FunctionProfile};
use stoker_runtime::Store;

/// The function that each import of a component's modules leads to, or `None` if that is the host's or differs by instance.
#[derive(Clone, Default)]
pub(super) struct Links(HashMap<FunctionId, Option<FunctionId>>);

impl Links {
    pub fn of(store: &Store) -> Self {
        let id = |(module, index): (usize, u32)| FunctionId { module: module as u32, index };
        let mut links = Self::default();
        for instance in store.instances().filter(|&it| store.module_of(it).module().is_in_component()) {
            for (target, import) in store.import_targets(instance).zip(0..) {
                links.add(id((store.module_number(instance), import)), target.map(id));
            }
        }
        links
    }

    fn add(&mut self, import: FunctionId, target: Option<FunctionId>) {
        self.0.entry(import).or_insert(target).take_if(|known| Some(*known) != target);
    }

    /// Adds those of another store, whose functions are numbered in another way.
    pub fn absorb(&mut self, other: &Self, renumber: impl Fn(FunctionId) -> FunctionId) {
        other.0.iter().for_each(|(&import, target)| self.add(renumber(import), target.map(&renumber)));
    }

    /// Gives the direct calls of some functions their real targets.
    pub fn follow(&self, functions: &mut [FunctionProfile]) {
        if self.0.is_empty() {
            return;
        }
        let sites = functions.iter_mut().flat_map(|function| &mut function.call_sites);
        for target in sites.filter(|site| !site.indirect).flat_map(|site| &mut site.targets) {
            target.function = self.0.get(&target.function).copied().flatten().unwrap_or(target.function);
        }
    }
}
