//! The counters of what the runtime does for a guest: instantiations, throws, allocations and collections.

use stoker_counters::{Counters, Family, Kind};
use stoker_runtime::{Activity, Store};

use crate::families::*;

/// Whether each allocation must call the runtime, to be counted.
pub(crate) fn counts_allocations(counters: &Counters) -> bool {
    counters.wants(&GC_ALLOCATION) || counters.wants(&GC_ALLOCATION_BYTES)
}

pub(crate) fn count_activity(counters: &Counters, store: &Store, activity: Activity<'_>) {
    let add = |family: &Family, member: &dyn Fn() -> String, amount: u64| {
        if counters.wants(family) {
            let added = counters.add(Kind::Dynamic, family.name(&[&member()]), family.fidelity(), amount as i64);
            added.expect("a family's name is well formed");
        }
    };
    match activity {
        Activity::Thrown { tag, is_caught } => {
            let name = || store.tag_name(tag).unwrap_or_else(|| "host".into());
            add(&EXCEPTION_THROW, &name, 1);
            if is_caught {
                add(&EXCEPTION_CATCH, &name, 1);
            }
        }
        Activity::Allocated { module, ty, bytes } => {
            if module.definitions[ty as usize].kind != stoker_module::Kind::Func {
                add(&GC_ALLOCATION, &|| module.type_name(ty), 1);
                add(&GC_ALLOCATION_BYTES, &|| module.type_name(ty), bytes);
            }
        }
        Activity::Instantiated { is_mapped, is_reused } => {
            add(&INSTANCE_CREATED, &String::new, 1);
            add(&INSTANCE_MAPPED, &String::new, is_mapped.into());
            add(&INSTANCE_REUSED, &String::new, is_reused.into());
        }
        Activity::Collected { is_major, live, freed, took } => {
            add(&GC_COLLECTION, &String::new, 1);
            add(&GC_MAJOR, &String::new, is_major.into());
            add(&GC_LIVE_BYTES, &String::new, live);
            add(&GC_FREED_BYTES, &String::new, freed);
            add(&GC_PAUSE, &String::new, took.as_micros() as u64);
        }
    }
}
