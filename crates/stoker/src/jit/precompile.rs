//! Filling the code cache ahead of a run.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use stoker_policy::Request;
use stoker_report::FunctionProfile;
use stoker_runtime::CodeKind;

use super::Jit;
use super::compile::Failure;
use super::method_profile::from_exact;
use super::scheduler::STACK_SIZE;
use crate::cache::Records;
use crate::error::{CompileError, Result};

/// What [`Module::precompile`](crate::Module::precompile) did.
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

/// Optimises the functions that `ran`, guided by their counts, or else all. `progress` is told how many bytes of them are done,
/// and how many there are.
pub(crate) fn precompile(
    jit: &Jit,
    cache: &Records,
    ran: Option<Vec<&FunctionProfile>>,
    progress: impl Fn(u64, u64) + Sync,
) -> Result<Precompiled> {
    let module = jit.module.parsed();
    for exact in ran.iter().flatten() {
        from_exact(exact).inspect(|implied| cache.save_profile(exact.id.index, implied));
    }
    let mut functions: Vec<u32> = match &ran {
        Some(ran) => ran.iter().map(|exact| exact.id.index).collect(),
        None => module.defined_functions().collect(),
    };
    // The largest go first, so that no thread is left with one at the end.
    let size = |function: u32| module.body(function).len();
    functions.sort_by_key(|&function| std::cmp::Reverse(size(function)));

    let total: usize = functions.iter().copied().map(size).sum();
    let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let mut outcomes = Vec::new();
        while let Some(&function) = functions.get(next.fetch_add(1, Relaxed)).filter(|_| cache.files().has_room()) {
            outcomes.push(precompile_one(jit, cache, function, ran.is_some())?);
            progress((done.fetch_add(size(function), Relaxed) + size(function)) as u64, total as u64);
        }
        Ok::<_, CompileError>(outcomes)
    };
    let outcomes = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..thread::available_parallelism().map_or(1, usize::from)).filter_map(spawn).collect();
        let mut outcomes = work()?;
        for other in others {
            outcomes.extend(other.join().expect("no compiler's panic gets here")?);
        }
        Ok::<_, CompileError>(outcomes)
    })?;
    if let Some(problem) = cache.files().failure() {
        return Err(CompileError::Resource(format!("cannot write to the cache: {problem}").into()));
    }
    let count = |wanted| outcomes.iter().filter(|&&outcome| outcome == wanted).count();
    Ok(Precompiled {
        compiled: count(Outcome::Compiled),
        cached: count(Outcome::Cached),
        skipped: count(Outcome::Skipped),
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Compiled,
    Cached,
    Skipped,
}

fn precompile_one(jit: &Jit, cache: &Records, function: u32, replace: bool) -> Result<Outcome> {
    let options = jit.module.options(function);
    if options.is_excluded() {
        return Ok(Outcome::Skipped);
    }
    let probes = jit.instrumentation.probes(function, CodeKind::Optimized)?;
    if !replace && cache.code(function, &probes).is_ok() {
        return Ok(Outcome::Cached);
    }
    if !probes.is_repeatable {
        return Ok(Outcome::Skipped);
    }
    let request = Request { method: jit.module.method_id(function), entry: None, level: options.level() };
    match jit.compile_optimized(request, probes.get()) {
        Ok(code) => {
            cache.save_code(function, &probes, &code);
            Ok(Outcome::Compiled)
        }
        Err(Failure::Refused(_)) => Ok(Outcome::Skipped),
        Err(Failure::Fatal(error)) => Err(error),
    }
}
