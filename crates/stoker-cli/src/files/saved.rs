//! Reading a saved profile, and finding the modules that it was made from.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use stoker::{Config, Engine, ErrorKind, Module};
use stoker_report::Profile;
use stoker_rewrite::Counts;

use crate::files::inputs;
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
    match path.metadata() {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error).with_context(named(path)),
        found => ensure!(found.is_ok_and(|file| file.is_file()), "{} is gone", path.display()),
    }
    module(path)
}

/// Parts a want of memory, which ends the command, from a module that cannot be had, which the command may do without.
fn unless_out_of_memory(loaded: anyhow::Result<Module>) -> anyhow::Result<anyhow::Result<Module>> {
    let is_out_of_memory = |error: &stoker::Error| {
        error.kind() == ErrorKind::Resource
            || error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::OutOfMemory)
    };
    match loaded {
        Err(error) if error.downcast_ref().is_some_and(is_out_of_memory) => Err(error),
        loaded => Ok(loaded),
    }
}

impl Modules {
    /// Reads a file that `stoker profile` saved, or that an instrumented module did. What it depends on joins the command's
    /// [inputs].
    pub fn profile(&self, path: &Path) -> anyhow::Result<Profile> {
        let read = || {
            let mut file = File::open(path)?;
            let mut bytes = Vec::new();
            (&mut file).take(Counts::HEAD_SIZE).read_to_end(&mut bytes)?;
            if !Counts::begin(&bytes) {
                return Ok(Profile::read(bytes.as_slice().chain(file))?);
            }
            file.read_to_end(&mut bytes)?;
            self.rebuild(&Counts::parse(&bytes)?)
        };
        let profile = read().with_context(named(path))?;
        let recorded = profile.modules.iter().map(|module| &module.path);
        recorded.chain(&self.moved).for_each(|path| inputs::add(path));
        profile.source_paths().for_each(inputs::add);
        Ok(profile)
    }

    fn rebuild(&self, counts: &Counts) -> anyhow::Result<Profile> {
        inputs::add(counts.path());
        let is_original = |module: &Module| counts.are_of(module.parsed());
        let moved = self.moved.iter().map(|path| module(path)).collect::<anyhow::Result<Vec<_>>>()?;
        let mut original = moved.into_iter().find(is_original);
        if original.is_none() {
            original = unless_out_of_memory(recorded_module(counts.path()))?.ok().filter(is_original);
        }
        let Some(module) = original else {
            let path = counts.path().display();
            bail!("these counts need {path} as it was before it was instrumented; give it with --module");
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
        given.into_iter().zip(&profile.modules).map(find).map(unless_out_of_memory).collect()
    }
}
