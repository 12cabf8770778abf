//! The flags that say where the code cache is, and how large.

use std::env;
use std::path::PathBuf;

use crate::flags::values;

#[derive(clap::Args)]
#[group(skip)]
pub struct Location {
    /// The code cache's folder [default: $STOKER_CACHE_DIR, else stoker in $XDG_CACHE_HOME or ~/.cache]
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,
    /// The most that it may hold, in MiB
    #[arg(long, value_name = "MIB", env = "STOKER_CACHE_SIZE", default_value_t = 1024)]
    #[arg(value_parser = values::mebibytes(0..=u32::MAX))]
    cache_size: u32,
}

impl Location {
    /// `None` for a user who has no home. One that does not exist is not ours to make.
    pub fn folder(&self) -> Option<PathBuf> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let caches = || {
            variable("XDG_CACHE_HOME")
                .filter(|path| path.is_absolute())
                .or_else(|| Some(variable("HOME").filter(|home| home.is_dir())?.join(".cache")))
        };
        self.cache_dir.clone().or_else(|| variable("STOKER_CACHE_DIR")).or_else(|| Some(caches()?.join("stoker")))
    }

    pub fn max_size(&self) -> u64 {
        u64::from(self.cache_size) << 20
    }
}
