//! One run's part in a folder: its profile, and the copies of its modules.

use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use anyhow::ensure;
use stoker_module::Module;
use stoker_report::{Ending, ModuleInfo, Profile, Run, SourceFiles};

use super::stamp::{Stamp, changed};
use super::{EXTENSION, MODULES, kept_path};
use crate::files::module;
use crate::files::output::{self, OutputFile};

/// How many characters of a module's name a profile's has, so that it fits in 255 bytes.
const MAX_NAME: usize = 50;

pub struct RunFolder {
    path: PathBuf,
    module: PathBuf,
    /// That of the module's or component's file before it was loaded, if it is the program's only one.
    stamp: Option<Stamp>,
    /// What an earlier run found of a file with that stamp, as a profile that has no counts. Its modules are in the order of the file.
    record: Option<Profile>,
}

/// What must stay as it is, for a record's hashes of the source to hold.
#[derive(Clone, Copy, PartialEq)]
enum Basis {
    /// The source was older than the module, so they are of the text that was compiled.
    Module,
    /// Some of it was newer, so they may be of an edit that is yet to be undone.
    Source,
}

impl RunFolder {
    /// Makes the folder, if a path is written as one: with a final slash. It is called before the main module is loaded.
    pub fn open(path: &Path, module: &Path, has_preloads: bool) -> io::Result<Option<Self>> {
        if !path.as_os_str().as_bytes().ends_with(b"/") {
            return Ok(None);
        }
        let stamp = (!has_preloads && !module::is_stdin(module)).then(|| Stamp::of(module)).flatten();
        let mut folder = Self { path: output::make_folder(path, module)?, module: module.into(), stamp, record: None };
        folder.record = folder.read_record(Basis::Module).or_else(|| folder.read_record(Basis::Source));
        Ok(Some(folder))
    }

    fn record_path(&self, basis: Basis) -> Option<PathBuf> {
        let suffix = if basis == Basis::Source { "-source" } else { "" };
        Some(self.path.join(MODULES).join("stamps").join(self.stamp?.name() + suffix))
    }

    /// A record is of use only while its modules are kept, and the copies are as the record's run left it.
    fn read_record(&self, basis: Basis) -> Option<Profile> {
        let path = self.record_path(basis)?;
        let written = path.metadata().ok().filter(fs::Metadata::is_file)?.modified().ok()?;
        let record = Profile::load(path).ok()?;
        let size = self.module.metadata().ok()?.len();
        let is_kept = |info: &ModuleInfo| {
            let copy = kept_path(&self.path, info);
            size_of_file(&copy).is_some_and(|kept| kept == size || info.name_in_component.is_some())
                && [SourceFiles::pack_path(&copy), copy].iter().filter_map(|path| changed(path)).all(|at| at <= written)
        };
        let is_kept = !record.modules.is_empty() && record.modules.iter().all(is_kept);
        (is_kept && (basis == Basis::Module || is_source_older(&record, written))).then_some(record)
    }

    /// Whether the module's DWARF must be read, for the profile to be saved.
    pub fn needs_dwarf(&self) -> bool {
        self.record.is_none()
    }

    /// A file for this run alone. Containers that share a folder may share process ids too, so its name is random.
    pub fn new_profile(&self) -> io::Result<OutputFile> {
        let name = self.module.file_stem().filter(|_| !module::is_stdin(&self.module)).unwrap_or("stdin".as_ref());
        let name: String = name.to_string_lossy().trim_start_matches('.').chars().take(MAX_NAME).collect();
        output::open_own(&self.path.join(format!("{name}-{:016x}.{EXTENSION}", RandomState::new().hash_one(()))))
    }

    /// Takes note of the program's modules as soon as they have been loaded.
    pub fn loaded(&mut self, modules: &[&Module]) -> anyhow::Result<()> {
        self.stamp.take_if(|stamp| Stamp::of(&self.module) != Some(*stamp));
        if let Some(record) = &self.record {
            let is_same = self.stamp.is_some() && record.modules.len() == modules.len();
            ensure!(is_same, "{}: the file changed while it was being read", self.module.display());
            modules.iter().zip(&record.modules).for_each(|(module, info)| module.assume_hash(info.hash));
        }
        self.stamp.take_if(|_| modules.iter().any(|module| may_be_named_by_dwarf(module)));
        Ok(())
    }

    /// Keeps what a report of the profile will need, unless an earlier run has. `modules` are as they were [loaded](Self::loaded).
    pub fn keep(&self, profile: &mut Profile, modules: &[&Module]) -> io::Result<()> {
        if let Some(record) = &self.record {
            profile.copy_source_hashes(record);
            return Ok(());
        }
        let info_of = |module: &&Module| profile.modules.iter().find(|info| info.describes(module)).cloned();
        let infos: Vec<_> = modules.iter().map(info_of).collect();
        for (module, info) in modules.iter().zip(&infos) {
            info.iter().try_for_each(|info| self.keep_module(module, info))?;
        }
        // A later run may instantiate the modules that this one did not.
        let Some(infos) = infos.into_iter().collect() else { return Ok(()) };
        let built = self.module.metadata().and_then(|file| file.modified());
        let basis = if built.is_ok_and(|at| is_source_older(profile, at)) { Basis::Module } else { Basis::Source };
        let Some(path) = self.record_path(basis) else { return Ok(()) };
        let mut record = Profile::new(Run::new(Ending::Unknown), &[], Vec::new(), None);
        record.modules = infos;
        record.copy_source_hashes(profile);
        write(&path, &record.to_bytes())
    }

    fn keep_module(&self, module: &Module, info: &ModuleInfo) -> io::Result<()> {
        let path = kept_path(&self.path, info);
        if let Some(side_files) = SourceFiles::here().pack_side_files(module) {
            write(&SourceFiles::pack_path(&path), &side_files)?;
        }
        let is_intact = size_of_file(&path) == Some(module.bytes().len() as u64)
            && fs::read(&path).is_ok_and(|copy| copy == module.bytes());
        if is_intact { Ok(()) } else { write(&path, module.bytes()) }
    }
}

/// It must be a regular one.
fn size_of_file(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file).map(|file| file.len())
}

/// The modules that a tool adds to a component have neither names nor DWARF.
fn may_be_named_by_dwarf(module: &Module) -> bool {
    let lacks = |section| module.custom_section(section).is_empty();
    lacks("name") && !(module.is_in_component() && lacks(".debug_info"))
}

fn is_source_older(profile: &Profile, time: SystemTime) -> bool {
    profile.source_paths().all(|path| changed(path).is_some_and(|at| at < time))
}

fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    output::make_own_folder(path.parent().expect("it is in the folder"))?;
    output::open_own(path)?.commit(|out| out.write_all(contents))
}
