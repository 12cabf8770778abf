//! Reading a saved profile, and finding the modules that it was made from. What is read here joins the command's
//! [inputs], with all that it depends on.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use stoker::ErrorKind;
use stoker_module::Module;
use stoker_report::{Metric, Profile};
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

/// The values of `--metric`.
pub fn metrics() -> impl TypedValueParser<Value = Metric> {
    PossibleValuesParser::new(Metric::ALL.map(Metric::name)).try_map(|name| name.parse::<Metric>())
}

/// Loads a module to be looked at, and never run.
pub fn module(path: &Path) -> anyhow::Result<Rc<Module>> {
    inputs::add(path);
    stoker::read_module(path).map(Rc::new).with_context(named(path))
}

/// A profile can name any path, and reading a pipe or a device might never end.
fn recorded_module(path: &Path) -> anyhow::Result<Rc<Module>> {
    ensure!(!path.as_os_str().is_empty(), "the module was not read from a file");
    match path.metadata() {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error).with_context(named(path)),
        found => ensure!(found.is_ok_and(|file| file.is_file()), "{} is gone", path.display()),
    }
    module(path)
}

/// Parts a want of memory, which ends the command, from a module that cannot be had, which the command may do without.
fn unless_out_of_memory(loaded: anyhow::Result<Rc<Module>>) -> anyhow::Result<anyhow::Result<Rc<Module>>> {
    let is_out_of_memory = |error: &stoker::Error| error.kind() == ErrorKind::Resource;
    match loaded {
        Err(error) if error.downcast_ref().is_some_and(is_out_of_memory) => Err(error),
        loaded => Ok(loaded),
    }
}

impl Modules {
    /// Reads a file that `stoker profile` saved, or that an instrumented module did.
    pub fn profile(&self, path: &Path) -> anyhow::Result<Profile> {
        inputs::add(path);
        self.replaceable_profile(path)
    }

    /// The same, but an output may replace the file itself.
    pub fn replaceable_profile(&self, path: &Path) -> anyhow::Result<Profile> {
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
        let (module, path) = self.original(counts)?;
        if counts.lost_targets() != 0 {
            terminal::warning(format_args!("{} indirect calls found no room for their targets", counts.lost_targets()));
        }
        Ok(counts.to_profile(&module, &std::path::absolute(path)?)?)
    }

    /// The module that was instrumented, and where it now is.
    fn original<'a>(&'a self, counts: &'a Counts) -> anyhow::Result<(Rc<Module>, &'a Path)> {
        for path in &self.moved {
            let module = module(path)?;
            if counts.are_of(&module) {
                return Ok((module, path));
            }
        }
        let path = counts.path();
        let need = format!("these counts need {} as it was before it was instrumented", path.display());
        match unless_out_of_memory(recorded_module(path))? {
            Ok(module) if counts.are_of(&module) => Ok((module, path)),
            Ok(_) => bail!("{need}, and it has changed; give it with --module"),
            Err(error) => bail!("{need}, and {error:#}; give it with --module"),
        }
    }

    /// Each of a profile's modules, or why it cannot be had. It is an error if one that the user named is not among them.
    pub fn find(&self, profile: &Profile) -> anyhow::Result<Vec<anyhow::Result<Rc<Module>>>> {
        let mut given = vec![None; profile.modules.len()];
        for path in &self.moved {
            let module = module(path)?;
            let places: Vec<_> = (0..given.len()).filter(|&place| profile.modules[place].describes(&module)).collect();
            ensure!(!places.is_empty(), "{} is a different module from the one that was profiled", path.display());
            places.into_iter().for_each(|place| given[place] = Some(module.clone()));
        }
        let find = |(given, info): (Option<Rc<Module>>, &stoker_report::ModuleInfo)| match given {
            Some(module) => Ok(module),
            None => recorded_module(&info.path).and_then(|module| {
                ensure!(info.describes(&module), "{} has changed since it was profiled", info.path.display());
                Ok(module)
            }),
        };
        given.into_iter().zip(&profile.modules).map(find).map(unless_out_of_memory).collect()
    }
}
