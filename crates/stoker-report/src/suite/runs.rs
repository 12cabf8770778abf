//! Summing the runs of each program.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::{DifferentModules, Metric, Profile};

/// The counts of any number of runs, in the room that one profile of each program takes.
#[derive(Default)]
pub struct Runs {
    /// By the hash of all that two profiles must have in common to be summed.
    sums: BTreeMap<[u8; 32], Profile>,
}

impl Runs {
    /// Adds a profile's counts, without its stacks, time or allocations. It must have [some](Metric::Instructions).
    ///
    /// It is an error if the profile disagrees with an earlier one about the code of their module.
    pub fn add(&mut self, mut profile: Profile) -> Result<(), DifferentModules> {
        (profile.stacks, profile.time, profile.allocations) = (None, None, None);
        match self.sums.entry(key(&profile)) {
            Entry::Occupied(sum) => sum.into_mut().merge(profile)?,
            Entry::Vacant(place) => _ = place.insert(profile),
        }
        Ok(())
    }

    /// The sum of each program's runs. The order does not depend on that in which they were added.
    pub fn into_sums(self) -> impl ExactSizeIterator<Item = Profile> {
        self.sums.into_values()
    }
}

impl Profile {
    /// For a run that did not read its module's line table: takes the hashes of the source from one that did.
    #[doc(hidden)]
    pub fn copy_source_hashes(&mut self, other: &Self) {
        self.source_hashes.clone_from(&other.source_hashes);
    }
}

/// An edited comment can leave a module as it was. The runs before and after stay apart, so that the later ones still count.
fn key(profile: &Profile) -> [u8; 32] {
    let modules: Vec<_> = profile.modules.iter().map(|module| (module.hash, module.name())).collect();
    let is_counted = profile.check_metric(Metric::Instructions).is_ok();
    let common = (modules, is_counted, &profile.run.only, &profile.source_hashes);
    blake3::hash(&postcard::to_allocvec(&common).expect("every list knows its length")).into()
}
