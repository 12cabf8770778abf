//! The flags that say what a profile measures.

use std::time::Duration;

use anyhow::{bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use stoker::{Allocator, Config, Module};
use stoker_report::Clock;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Also record the calling-context tree, which gives inclusive costs
    #[arg(long)]
    stacks: bool,
    /// Count only while a function that matches is on the stack: a whole name, or a pattern such as '*parse*'
    #[arg(long, value_name = "PATTERN", value_parser = NonEmptyStringValueParser::new())]
    pub only: Option<String>,
    /// Sample where the time goes, and count nothing: time on a processor, or with --time=wall waits too
    #[arg(long, value_name = "CLOCK", num_args = 0..=1, require_equals = true, default_missing_value = "cpu")]
    #[arg(conflicts_with_all = ["stacks", "only", "allocations", "allocator"])]
    time: Option<Time>,
    /// How many samples to take each second
    #[arg(long, value_name = "N", default_value_t = 1000, requires = "time", value_parser = clap::value_parser!(u32).range(1..=20_000))]
    rate: u32,
    /// Record each allocation, and what is never freed. Instructions are then counted only with --stacks
    #[arg(long, conflicts_with = "only")]
    allocations: bool,
    /// Do that, and watch this allocator too: a name and its parameters, such as 'arena_alloc(_, size)' or 'pool_put(free)'
    #[arg(long, value_name = "FUNCTION", conflicts_with = "only")]
    allocator: Vec<Allocator>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Time {
    Cpu,
    Wall,
}

impl Args {
    pub fn records_allocations(&self) -> bool {
        self.allocations || !self.allocator.is_empty()
    }

    pub fn apply(&self, config: &mut Config) {
        config.profile(self.stacks || self.time.is_none() && !self.records_allocations()).stacks(self.stacks);
        config.profile_allocations(self.records_allocations()).sample_period(Duration::from_secs(1) / self.rate);
        self.only.iter().for_each(|pattern| _ = config.profile_only(pattern));
        self.allocator.iter().for_each(|allocator| _ = config.allocator(allocator.clone()));
        match self.time {
            Some(Time::Cpu) => _ = config.profile_time(Clock::Cpu),
            Some(Time::Wall) => _ = config.profile_time(Clock::Wall),
            None => {}
        }
    }

    /// Fails unless `--only`, if it was given, picks some function.
    pub fn check_part(&self, modules: &[&Module]) -> anyhow::Result<()> {
        let hint = "it must match a whole name, and a function that is always inlined is not in the module";
        match self.only.as_ref().filter(|_| !modules.iter().any(|module| module.is_profiled())) {
            Some(pattern) => bail!("--only: no function matches `{pattern}`; {hint}"),
            None => Ok(()),
        }
    }

    /// Fails unless the program has each allocator that was named, and some way to allocate.
    pub fn check_allocators(&self, modules: &[&Module]) -> anyhow::Result<()> {
        if let Some(missing) = self.allocator.iter().find(|it| !modules.iter().any(|module| module.has_allocator(it))) {
            bail!(
                "--allocator: no function fits `{missing}`; it must match a whole name, those parameters must be integers, \
                 and one with a size must return one"
            );
        }
        ensure!(
            !self.records_allocations() || modules.iter().any(|module| module.has_allocations()),
            "--allocations: found no allocator, such as `malloc`, `operator new` or `__rust_alloc`; keep the module's names \
             (do not strip it, and give wasm-opt -g), or name its own, as in --allocator 'my_alloc(size)' --allocator 'my_free(free)'"
        );
        Ok(())
    }
}
