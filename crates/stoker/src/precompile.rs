//! Filling the code cache ahead of a run.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use stoker_policy::Request;
use stoker_runtime::CodeKind;

use crate::adaptive::STACK_SIZE;
use crate::compile::Failure;
use crate::method_profile::from_exact;
use crate::{Error, ErrorKind, Module, Profile, Result, Tier};

/// What [`Module::precompile`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Precompiled {
    /// How many functions it optimised and stored.
    pub compiled: usize,
    /// How many the cache had already.
    pub cached: usize,
    /// How many will start in baseline code all the same, because they are excluded, or the optimiser or the cache
    /// cannot take them.
    pub skipped: usize,
}

impl Module {
    /// Optimises functions into the engine's cache, on every processor, for engines that are configured alike.
    ///
    /// With a `profile` of this module, those are the functions that ran, and their counts guide the optimiser. Without,
    /// they are all. `progress` is told how many bytes of them are done, and how many there are.
    pub fn precompile(&self, profile: Option<&Profile>, progress: impl Fn(u64, u64) + Sync) -> Result<Precompiled> {
        let module = self.0.parsed();
        if self.0.engine.0.config.tier == Tier::Baseline {
            return Err(Error::usage("the baseline tier uses no cache, so there is nothing to compile for it"));
        }
        let shelf = self.0.shelf().ok_or_else(|| Error::usage("the engine has no cache that it can use"))?;
        let mut functions = match profile {
            Some(profile) => self.adopt(profile)?,
            None => module.defined_functions().collect(),
        };
        // The largest go first, so that no thread is left with one at the end.
        let size = |&function: &u32| module.body(function).len();
        functions.sort_by_key(|function| std::cmp::Reverse(size(function)));

        let total: usize = functions.iter().map(size).sum();
        let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let work = || {
            let mut tally = Precompiled::default();
            while let Some(function) = functions.get(next.fetch_add(1, Relaxed)).filter(|_| shelf.has_room()) {
                self.precompile_one(*function, profile.is_some(), &mut tally)?;
                progress((done.fetch_add(size(function), Relaxed) + size(function)) as u64, total as u64);
            }
            Ok::<_, Error>(tally)
        };
        let tallies = thread::scope(|scope| {
            let others = 1..thread::available_parallelism().map_or(1, usize::from);
            let others: Vec<_> = others
                .filter_map(|_| thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work).ok())
                .collect();
            let own = work();
            others
                .into_iter()
                .map(|other| other.join().expect("no compiler's panic gets here"))
                .chain([own])
                .collect::<Result<Vec<_>>>()
        })?;
        if let Some(problem) = shelf.failure() {
            return Err(Error::new(ErrorKind::Resource, format!("cannot write to the cache: {problem}")));
        }
        let sum = |field: fn(&Precompiled) -> usize| tallies.iter().map(field).sum();
        Ok(Precompiled { compiled: sum(|it| it.compiled), cached: sum(|it| it.cached), skipped: sum(|it| it.skipped) })
    }

    /// Stores the method profiles that an exact one implies, and returns the functions that ran.
    fn adopt(&self, profile: &Profile) -> Result<Vec<u32>> {
        let module = self.0.parsed();
        let hash = module.hash();
        let number = profile.modules.iter().position(|known| hash == known.hash);
        let number = number.ok_or_else(|| Error::usage("the profile is of a different module"))? as u32;
        let own = profile
            .functions
            .iter()
            .filter(|it| it.id.module == number && module.defined_functions().contains(&it.id.index));
        let adopt = |exact: &stoker_report::FunctionProfile| {
            from_exact(exact).inspect(|implied| self.0.save_profile(exact.id.index, implied));
            exact.id.index
        };
        Ok(own.map(adopt).collect())
    }

    fn precompile_one(&self, function: u32, replace: bool, tally: &mut Precompiled) -> Result<()> {
        let this = &*self.0;
        if this.is_excluded(function) {
            tally.skipped += 1;
            return Ok(());
        }
        let probes = this.probes(function, CodeKind::Optimized)?;
        let request = Request { method: this.method_id(function), entry: None, level: this.level(function) };
        if !replace && this.shelf().is_some_and(|shelf| this.cached_code(shelf, function, &probes).is_ok()) {
            tally.cached += 1;
            return Ok(());
        }
        match probes.is_repeatable.then(|| this.compile_well(request, probes.get())) {
            Some(Ok(code)) => {
                this.save_code(function, &probes, &code);
                tally.compiled += 1;
            }
            Some(Err(Failure::Fatal(error))) => return Err(error),
            Some(Err(Failure::Refused(_))) | None => tally.skipped += 1,
        }
        Ok(())
    }
}
