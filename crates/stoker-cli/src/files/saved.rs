//! Reading a saved profile, and finding the modules that it was made from. What is read here joins the command's
//! [inputs], with all that it depends on.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use stoker::{Binary, ErrorKind};
use stoker_module::Module;
use stoker_report::{Metric, ModuleInfo, Profile};
use stoker_rewrite::Counts;

use crate::files::folder::Profiles;
use crate::files::inputs;
use crate::terminal::{self, named};

#[derive(clap::Args)]
#[group(skip)]
pub struct Modules {
    /// A module or a component that has moved since it was profiled
    #[arg(long = "module", value_name = "MODULE")]
    pub moved: Vec<PathBuf>,
}

/// The values of `--metric`.
pub fn metrics() -> impl TypedValueParser<Value = Metric> {
    PossibleValuesParser::new(Metric::ALL.map(Metric::name)).try_map(|name| name.parse::<Metric>())
}

fn read(path: &Path) -> anyhow::Result<Binary> {
    inputs::add(path);
    Binary::read_whole(path).with_context(named(path))
}

/// Loads a core module to be rewritten, or as it was before that.
pub fn module(path: &Path) -> anyhow::Result<Rc<Module>> {
    let binary = read(path)?;
    ensure!(
        !binary.is_component(),
        "{}: it is a component, and only core modules can be instrumented or given hints; `stoker profile` counts one as it is",
        path.display()
    );
    binary.parse_module().map(Rc::new).with_context(named(path))
}

/// Loads a module, or a component's core modules, to be looked at and never run.
fn modules(path: &Path) -> anyhow::Result<Vec<Rc<Module>>> {
    Ok(read(path)?.parse_modules().with_context(named(path))?.into_iter().map(Rc::new).collect())
}

/// A profile can name any path, and reading a pipe or a device might never end.
fn check_recorded(path: &Path) -> anyhow::Result<&Path> {
    ensure!(!path.as_os_str().is_empty(), "the module was not read from a file");
    match path.metadata() {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error).with_context(named(path)),
        found => ensure!(found.is_ok_and(|file| file.is_file()), "{} is gone", path.display()),
    }
    Ok(path)
}

/// The files that one profile has led to, so that a component is read once for all its modules.
#[derive(Default)]
pub struct Files(HashMap<PathBuf, Vec<Rc<Module>>>);

impl Files {
    /// The module at a path, or in the component there, if that is the one that was profiled.
    pub fn profiled_module(&mut self, path: &Path, info: &ModuleInfo) -> anyhow::Result<Rc<Module>> {
        let modules = match self.0.entry(path.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(modules(check_recorded(path)?)?),
        };
        find_among(modules, info).with_context(|| format!("{} has changed since it was profiled", path.display()))
    }
}

fn find_among(modules: &[Rc<Module>], info: &ModuleInfo) -> Option<Rc<Module>> {
    modules.iter().find(|module| info.describes(module)).cloned()
}

/// Adds the modules and the sources that a profile was made from to the command's inputs.
pub fn add_inputs_of(profile: &Profile) {
    profile.modules.iter().for_each(|module| inputs::add(&module.path));
    profile.source_paths().for_each(inputs::add);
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
        self.read(path).inspect(add_inputs_of)
    }

    /// The same, but the caller adds the file and [what it was made from](add_inputs_of) to the inputs.
    pub fn read(&self, path: &Path) -> anyhow::Result<Profile> {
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
        self.moved.iter().for_each(|path| inputs::add(path));
        read().with_context(named(path))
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
        match unless_out_of_memory(check_recorded(path).and_then(module))? {
            Ok(module) if counts.are_of(&module) => Ok((module, path)),
            Ok(_) => bail!("{need}, and it has changed; give it with --module"),
            Err(error) => bail!("{need}, and {error:#}; give it with --module"),
        }
    }

    /// The sum of some profiles of one program, and where those were. An output may replace them only if `are_replaceable`.
    pub fn sum(&self, paths: &[PathBuf], are_replaceable: bool) -> anyhow::Result<(Profile, Profiles)> {
        let (mut sum, mut had_stacks) = (None::<(Profile, PathBuf)>, false);
        let profiles = Profiles::visit(paths, |path| {
            if !are_replaceable && !inputs::add_profile(path) {
                return Ok(());
            }
            let profile = self.read(path)?;
            had_stacks |= profile.stacks.is_some();
            let Some((sum, first)) = &mut sum else {
                sum = Some((profile, path.into()));
                return Ok(());
            };
            sum.merge(profile).with_context(|| format!("cannot add {} to {}", path.display(), first.display()))
        })?;
        let (sum, _) = sum.expect("there is a path, and a folder with no profiles is refused");
        if had_stacks && sum.stacks.is_none() {
            terminal::note("the sum has no stacks, as some of the profiles have none");
        }
        add_inputs_of(&sum);
        Ok((sum, profiles))
    }

    /// It is an error if a module that the user named is in none of the sums.
    pub fn finder<'a>(&self, sums: &[Profile], profiles: &'a Profiles) -> anyhow::Result<Finder<'a>> {
        let load = |path: &PathBuf| {
            let modules = modules(path)?;
            let is_profiled = sums.iter().flat_map(|sum| &sum.modules).any(|info| find_among(&modules, info).is_some());
            ensure!(is_profiled, "{} is a different module from the one that was profiled", path.display());
            Ok(modules)
        };
        let given: Vec<_> = self.moved.iter().map(load).collect::<anyhow::Result<_>>()?;
        Ok(Finder { given: given.concat(), profiles })
    }
}

/// Looks for a module among those that the user named, then beside the profiles, and then where it was.
pub struct Finder<'a> {
    given: Vec<Rc<Module>>,
    profiles: &'a Profiles,
}

impl Finder<'_> {
    /// Each of a profile's modules, or why it cannot be had.
    pub fn find(&self, profile: &Profile) -> anyhow::Result<Vec<anyhow::Result<Rc<Module>>>> {
        let mut files = Files::default();
        profile.modules.iter().map(|info| unless_out_of_memory(self.find_one(info, &mut files))).collect()
    }

    fn find_one(&self, info: &ModuleInfo, files: &mut Files) -> anyhow::Result<Rc<Module>> {
        if let Some(module) = find_among(&self.given, info) {
            return Ok(module);
        }
        let mut damage = None;
        for path in self.profiles.kept(info) {
            match files.profiled_module(&path, info) {
                Ok(module) => return Ok(module),
                Err(error) => damage = Some(error.context("the folder's copy of a module is unusable")),
            }
        }
        files.profiled_module(&info.path, info).map_err(|error| damage.unwrap_or(error))
    }
}
