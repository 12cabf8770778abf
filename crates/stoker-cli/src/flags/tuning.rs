//! The flags that steer the compilers.

use stoker::policy::Overrides;
use stoker::{Config, Tier};

use crate::flags::{cache, values, wasmtime};

#[derive(clap::Args)]
#[command(next_help_heading = "Compilation")]
#[group(skip)]
pub struct Args {
    /// Which compilers to use
    #[arg(long, default_value_t, value_parser = values::tier())]
    tier: Tier,
    /// Tune the policy, as in 'count=500,{parse_*}(count=0)'. `stoker options` lists the keys
    #[arg(long, value_name = "OPTIONS")]
    jit: Vec<Overrides>,
    /// Neither read nor write the code cache
    #[arg(long, overrides_with = "no_cache")]
    no_cache: bool,
    #[command(flatten)]
    cache: cache::Location,
}

impl Args {
    pub fn config(&self, wasmtime: &wasmtime::Settings) -> Config {
        let mut config = Config::new();
        config.tier(self.tier).lazy_validation(true);
        for overrides in &self.jit {
            config.jit_overrides(overrides.clone());
        }
        if let Some(folder) = self.cache.folder().filter(|_| !self.no_cache && !wasmtime.no_cache) {
            config.cache(folder, self.cache.max_size());
        }
        wasmtime.apply(&mut config);
        config
    }
}
