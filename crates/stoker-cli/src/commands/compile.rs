//! `stoker compile`.

use std::path::PathBuf;

use anyhow::Context;
use stoker::{Engine, Precompiled};

use crate::Status;
use crate::files::{inputs, module, saved};
use crate::flags::{events, tuning, wasmtime};
use crate::terminal::{self, progress};

#[derive(clap::Args)]
pub struct Args {
    /// A module, in the binary or the text format, or - for standard input
    module: PathBuf,
    /// Compile only the functions that ran in this profile, and be guided by its counts
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Compile for runs that will use these, since each needs code of its own
    #[arg(long = "for", value_name = "FEATURES", value_delimiter = ',')]
    features: Vec<Feature>,
    #[command(flatten)]
    tuning: tuning::Args,
    #[command(flatten)]
    events: events::Args,
    #[command(flatten)]
    wasmtime: wasmtime::Args,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Feature {
    Fuel,
    Timeout,
    Deterministic,
    Profile,
    Stacks,
}

pub fn main(args: &Args) -> anyhow::Result<Status> {
    let has = |feature| args.features.contains(&feature);
    let counts = has(Feature::Profile) || has(Feature::Stacks);
    let wasmtime = args.wasmtime.settings();
    let has_timeout = has(Feature::Timeout) || wasmtime.timeout.is_some();
    let mut config = args.tuning.config(&wasmtime);
    config.consume_fuel(has(Feature::Fuel) || wasmtime.fuel.is_some()).deterministic(has(Feature::Deterministic));
    config.profile(counts).stacks(has(Feature::Stacks)).interruptible(counts || has_timeout);
    let modules = saved::Modules { moved: vec![args.module.clone()] };
    inputs::add_module(&args.module);
    let profile = args.profile.as_ref().map(|path| modules.profile(path)).transpose()?;
    let log = args.events.subscribe(&mut config)?;
    let engine = Engine::new(&config);

    let name = || module::name(&args.module);
    let module = module::load(&engine, &args.module)?;
    wasmtime.admit(&module).with_context(name)?;
    let result = module.precompile(profile.as_ref(), |done, total| progress::show(bar(done, total)));
    progress::clear();
    let Precompiled { compiled, cached, skipped, .. } = result.with_context(name)?;
    log.finish(&engine)?;
    terminal::to_stdout(|out| {
        writeln!(out, "{compiled} functions compiled, {cached} already cached, {skipped} skipped")
    })?;
    Ok(0)
}

fn bar(done: u64, total: u64) -> String {
    const WIDTH: usize = 30;
    let share = |whole: usize| (done * whole as u64 / total.max(1)) as usize;
    format!("[{:-<WIDTH$}] {:3}% compiled", "#".repeat(share(WIDTH)), share(100))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_bar_fills_in_proportion() {
        assert_eq!(super::bar(0, 0), "[------------------------------]   0% compiled");
        assert_eq!(super::bar(1, 3), "[##########--------------------]  33% compiled");
        assert_eq!(super::bar(3, 3), "[##############################] 100% compiled");
    }
}
