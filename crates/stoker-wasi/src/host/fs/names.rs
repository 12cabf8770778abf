//! Making, moving and removing names.

use std::fs::File;

use rustix::fs::{AtFlags, Mode, linkat, mkdirat, readlinkat, renameat, symlinkat, unlinkat};

use super::FileSystem;
use super::sandbox::Entry;
use crate::host::error::{Errno, Result};
use crate::host::file::OpenFile;

impl FileSystem {
    pub(crate) fn create_directory(&mut self, dir: &OpenFile, path: &[u8]) -> Result {
        let entry = Entry::new(changeable(dir)?, path)?;
        mkdirat(&entry, entry.name, Mode::from_raw_mode(0o777))?;
        self.added(&entry);
        Ok(())
    }

    /// Removes a file or, with `REMOVEDIR`, a directory.
    pub(crate) fn remove(&mut self, dir: &OpenFile, path: &[u8], flags: AtFlags) -> Result {
        let entry = Entry::new(changeable(dir)?, path)?;
        let removed = self.hold(&entry);
        unlinkat(&entry, entry.name, flags)?;
        self.removed(&entry, removed);
        Ok(())
    }

    pub(crate) fn rename(
        &mut self,
        old_dir: &OpenFile,
        old_path: &[u8],
        new_dir: &OpenFile,
        new_path: &[u8],
    ) -> Result {
        let (old_dir, new_dir) = (changeable(old_dir)?, changeable(new_dir)?);
        let (old, new) = (Entry::new(old_dir, old_path)?, Entry::new(new_dir, new_path)?);
        let replaced = self.hold(&new);
        renameat(&old, old.name, &new, new.name)?;
        self.removed(&old, replaced);
        if let Some(files) = &mut self.virtual_files
            && let Ok(moved) = new.locate()
        {
            files.renamed(&moved);
        }
        self.added(&new);
        Ok(())
    }

    /// Follows no final link: `linkat` cannot be told to follow one only as far as the sandbox reaches. The source
    /// must be changeable too, since the file could be written under its new name.
    pub(crate) fn link(&mut self, old_dir: &OpenFile, old_path: &[u8], new_dir: &OpenFile, new_path: &[u8]) -> Result {
        let (old_dir, new_dir) = (changeable(old_dir)?, changeable(new_dir)?);
        let old = Entry::for_link(old_dir, old_path, Errno::PERM)?;
        let new = Entry::for_link(new_dir, new_path, Errno::EXIST)?;
        linkat(&old, old.name, &new, new.name, AtFlags::empty())?;
        self.added(&new);
        Ok(())
    }

    pub(crate) fn symlink(&mut self, target: &[u8], dir: &OpenFile, path: &[u8]) -> Result {
        let entry = Entry::for_link(changeable(dir)?, path, Errno::EXIST)?;
        require_relative(target)?;
        symlinkat(target, &entry, entry.name)?;
        self.added(&entry);
        Ok(())
    }

    pub(crate) fn read_link(&self, dir: &OpenFile, path: &[u8]) -> Result<Vec<u8>> {
        let entry = Entry::for_link(dir.base()?, path, Errno::INVAL)?;
        let target = readlinkat(&entry, entry.name, Vec::new())?.into_bytes();
        require_relative(&target)?;
        Ok(target)
    }

    /// In a deterministic run, keeps hold of a file that is about to lose its name, to see whether that was its last.
    fn hold(&self, entry: &Entry<'_>) -> Option<File> {
        self.virtual_files.as_ref().and_then(|_| entry.locate().ok())
    }

    fn added(&mut self, entry: &Entry<'_>) {
        if let Some(files) = &mut self.virtual_files {
            files.name_changed(entry, true);
        }
    }

    fn removed(&mut self, entry: &Entry<'_>, held: Option<File>) {
        if let Some(files) = &mut self.virtual_files {
            files.name_changed(entry, false);
            held.inspect(|file| files.unlinked(file));
        }
    }
}

fn changeable(dir: &OpenFile) -> Result<&File> {
    Ok(dir.permit_change()?.base()?)
}

/// An absolute target names a place on the host. The guest could not follow it, and may neither learn nor plant one.
fn require_relative(target: &[u8]) -> Result<(), Errno> {
    if target.starts_with(b"/") { Err(Errno::PERM) } else { Ok(()) }
}
