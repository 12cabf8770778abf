//! Reading a saved profile, and finding the modules that it was made from.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use stoker::{Config, Engine, Module};
use stoker_report::Profile;
use stoker_rewrite::Counts;

use crate::terminal::{self, named};

#[derive(clap::Args)]
#[group(skip)]
pub struct Modules {
    /// A module that has moved since it was profiled
    #[arg(long = "module", value_name = "MODULE")]
    pub moved: Vec<PathBuf>,
}

/// Loads a module to be looked at, and never run.
pub fn module(path: &Path) -> anyhow::Result<Module> {
    Module::from_file(&Engine::new(Config::new().lazy_validation(true)), path).with_context(named(path))
}

/// A profile can name any path, and reading a pipe or a device might never end.
fn recorded_module(path: &Path) -> anyhow::Result<Module> {
    ensure!(path.is_file(), "{} is gone", path.display());
    module(path)
}

impl Modules {
    /// Reads a file that `stoker profile` saved, or that an instrumented module did.
    pub fn profile(&self, path: &Path) -> anyhow::Result<Profile> {
        let read = || {
            let mut file = BufReader::new(File::open(path)?);
            if !file.fill_buf()?.starts_with(Counts::MARK.as_bytes()) {
                return Ok(Profile::read(file)?);
            }
            let mut text = Vec::new();
            file.read_to_end(&mut text)?;
            self.rebuild(&Counts::parse(&text)?)
        };
        read().with_context(named(path))
    }

    fn rebuild(&self, counts: &Counts) -> anyhow::Result<Profile> {
        let moved = self.moved.iter().map(|path| module(path)).collect::<anyhow::Result<Vec<_>>>()?;
        let mut candidates =
            moved.into_iter().chain(std::iter::once_with(|| recorded_module(counts.path()).ok()).flatten());
        let Some(module) = candidates.find(|module| counts.are_of(module.parsed())) else {
            bail!(
                "these counts need {} as it was before it was instrumented; give it with --module",
                counts.path().display()
            );
        };
        if counts.lost_targets() != 0 {
            terminal::warning(format_args!("{} indirect calls found no room for their targets", counts.lost_targets()));
        }
        Ok(counts.to_profile(module.parsed(), &std::path::absolute(module.path().unwrap_or(counts.path()))?)?)
    }

    /// Each of a profile's modules, or why it cannot be had. It is an error if one that the user named is not among them.
    pub fn find(&self, profile: &Profile) -> anyhow::Result<Vec<anyhow::Result<Module>>> {
        let mut given = vec![None; profile.modules.len()];
        for path in &self.moved {
            let module = module(path)?;
            let places: Vec<_> =
                (0..given.len()).filter(|&place| profile.modules[place].describes(module.parsed())).collect();
            ensure!(!places.is_empty(), "{} is a different module from the one that was profiled", path.display());
            places.into_iter().for_each(|place| given[place] = Some(module.clone()));
        }
        let find = |(given, info): (Option<Module>, &stoker_report::ModuleInfo)| match given {
            Some(module) => Ok(module),
            None => recorded_module(&info.path).and_then(|module| {
                ensure!(info.describes(module.parsed()), "{} has changed since it was profiled", info.path.display());
                Ok(module)
            }),
        };
        Ok(given.into_iter().zip(&profile.modules).map(find).collect())
    }
}
