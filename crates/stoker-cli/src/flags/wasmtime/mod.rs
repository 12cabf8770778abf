//! Wasmtime's option groups, `-W`, `-S`, `-O`, `-C` and `-D`, so that its command lines work here.
//!
//! `table` has a row for each key, `key` reads one from a command line, and `settings` holds what they come to. `wasi` has
//! the part of that which only a component can use.

mod key;
mod others;
mod settings;
mod table;
mod wasi;

use anyhow::bail;
use stoker::Config;

use self::key::{Given, Parser};
pub use self::others::advice_for_flag;
pub use self::settings::Settings;

const KEYS: &str = "KEY[=VALUE],...";

#[derive(clap::Args)]
#[command(next_help_heading = "Wasmtime's options (the key `help` lists a group's keys)")]
#[group(skip)]
pub struct Args {
    /// Limits and features, such as fuel=1000000,max-memory-size=0x1000000
    #[arg(short = 'W', long, value_name = KEYS, value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = Parser(&table::WASM))]
    wasm: Vec<Given>,
    /// What the program gets of WASI, such as inherit-env
    #[arg(short = 'S', long, value_name = KEYS, value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = Parser(&table::WASI))]
    wasi: Vec<Given>,
    /// Wasmtime's tuning, of which only the limits have an effect
    #[arg(short = 'O', long, value_name = KEYS, value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = Parser(&table::OPTIMIZE))]
    optimize: Vec<Given>,
    /// Compilation, such as cache=n
    #[arg(short = 'C', long, value_name = KEYS, value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = Parser(&table::CODEGEN))]
    codegen: Vec<Given>,
    /// Wasmtime's aids to debugging, which have no effect
    #[arg(short = 'D', long, value_name = KEYS, value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = Parser(&table::DEBUG))]
    debug: Vec<Given>,
}

impl Args {
    fn given(&self) -> impl Iterator<Item = &Given> {
        [&self.wasm, &self.wasi, &self.optimize, &self.codegen, &self.debug].into_iter().flatten()
    }

    /// Of a key that is given twice, the last counts.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        self.given().for_each(|given| given.apply(&mut settings));
        settings
    }

    /// Configures an engine for test scripts, which have every feature and no limits.
    pub fn apply_to_scripts(&self, config: &mut Config) -> anyhow::Result<()> {
        for given in self.given() {
            let mut alone = Settings::default();
            given.apply(&mut alone);
            if alone.restricts_guest() {
                bail!("{given} restricts the guest, and test scripts cannot be restricted; leave it out");
            }
        }
        self.settings().apply(config);
        Ok(())
    }
}
