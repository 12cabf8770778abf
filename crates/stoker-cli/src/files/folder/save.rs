//! One run's part in a folder: its profile, and the copies of its modules.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use stoker_module::Module;
use stoker_report::{Ending, ModuleInfo, Profile, Run, SourceFiles};

use super::stamp::Stamp;
use super::{EXTENSION, MODULES, kept_path};
use crate::files::module;
use crate::files::output::{self, OutputFile};

/// How many characters of a module's name a profile's has, so that it fits in 255 bytes.
const MAX_NAME: usize = 50;

pub struct RunFolder {
    path: PathBuf,
    module: PathBuf,
    /// That of the module's file before it was loaded, if it is the program's only one.
    stamp: Option<Stamp>,
    /// What an earlier run found of a file with that stamp, as a profile that has no counts.
    record: Option<Profile>,
}

impl RunFolder {
    /// Makes the folder, if a path is written as one: with a final slash. It is called before the main module is loaded.
    pub fn open(path: &Path, module: &Path, has_preloads: bool) -> io::Result<Option<Self>> {
        if !path.as_os_str().as_bytes().ends_with(b"/") {
            return Ok(None);
        }
        let stamp = (!has_preloads && !module::is_stdin(module)).then(|| Stamp::of(module)).flatten();
        let mut folder = Self { path: output::make_folder(path)?, module: module.into(), stamp, record: None };
        folder.record = folder.read_record();
        Ok(Some(folder))
    }

    fn record_path(&self) -> Option<PathBuf> {
        Some(self.path.join(MODULES).join("stamps").join(self.stamp?.name()))
    }

    /// A record is of use only while its module is kept.
    fn read_record(&self) -> Option<Profile> {
        let record = Profile::load(self.record_path().filter(|path| path.is_file())?).ok()?;
        let size = self.module.metadata().ok()?.len();
        matches!(&record.modules[..], [info] if self.has_copy(info, size)).then_some(record)
    }

    fn has_copy(&self, info: &ModuleInfo, size: u64) -> bool {
        kept_path(&self.path, info).symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == size)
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

    /// Takes note of the main module as soon as it has been loaded.
    pub fn loaded(&mut self, module: &Module) -> anyhow::Result<()> {
        self.stamp.take_if(|stamp| Stamp::of(&self.module) != Some(*stamp));
        if let Some(record) = &self.record {
            ensure!(self.stamp.is_some(), "{}: the file changed while it was being read", self.module.display());
            module.assume_hash(record.modules[0].hash);
        }
        // Without this section the names come from DWARF.
        self.stamp.take_if(|_| module.custom_section("name").is_empty());
        Ok(())
    }

    /// Keeps what a report of the profile will need, unless an earlier run has.
    pub fn keep<'m>(&self, profile: &mut Profile, modules: impl Iterator<Item = &'m Module>) -> io::Result<()> {
        if let Some(record) = &self.record {
            profile.copy_source_hashes(record);
            return Ok(());
        }
        modules.zip(&profile.modules).try_for_each(|(module, info)| self.keep_module(module, info))?;
        let Some(path) = self.record_path() else { return Ok(()) };
        let mut record = Profile::new(Run::new(Ending::Unknown), &[], Vec::new(), None);
        record.modules.clone_from(&profile.modules);
        record.copy_source_hashes(profile);
        write(&path, &record.to_bytes())
    }

    fn keep_module(&self, module: &Module, info: &ModuleInfo) -> io::Result<()> {
        let path = kept_path(&self.path, info);
        if let Some(side_files) = SourceFiles::here().pack_side_files(module) {
            write(&SourceFiles::pack_path(&path), &side_files)?;
        }
        if self.has_copy(info, module.bytes().len() as u64) { Ok(()) } else { write(&path, module.bytes()) }
    }
}

fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    output::make_own_folder(path.parent().expect("it is in the folder"))?;
    output::open_own(path)?.commit(|out| out.write_all(contents))
}
