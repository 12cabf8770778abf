//! Opening a file, changing its flags and closing it.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{FileType, OFlags, fcntl_setfl};

use super::sandbox::{self, Entry, Lookup};
use super::{FileSystem, digest};
use crate::host::error::{Errno, Result};
use crate::host::file::{Handle, Node, OpenFile};

/// How often to look for a FIFO's reader. The kernel offers nothing to poll for that.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

impl FileSystem {
    /// Takes over a folder that the embedder has opened for the guest.
    pub(crate) fn preopen(&mut self, dir: Arc<File>, read_only: bool) -> OpenFile {
        let mut dir = OpenFile::new(Handle::Private(dir));
        dir.read_only = read_only;
        if let Some(files) = &mut self.virtual_files
            && let Ok(node) = dir.node()
        {
            files.opened(node.id);
        }
        dir
    }

    pub(crate) fn open(&mut self, dir: &OpenFile, path: &[u8], follow: bool, flags: OFlags) -> Result<OpenFile> {
        if flags.intersects(OFlags::RWMODE | OFlags::CREATE | OFlags::TRUNC) {
            dir.permit_change()?;
        }
        let lookup = Lookup { dir: dir.base()?, path, follow };
        let may_change = self.virtual_files.is_some() && flags.intersects(OFlags::CREATE | OFlags::TRUNC);
        let before = may_change.then(|| sandbox::stat(lookup));
        let is_new = matches!(before, Some(Err(_)));
        let mut file = OpenFile::new(Handle::Private(self.open_patiently(lookup, flags)?.into()));
        file.read_only = dir.read_only;
        file.set_nonblocking(flags.contains(OFlags::NONBLOCK));

        let host_flags = self.host_flags(flags);
        let Some(files) = &mut self.virtual_files else { return Ok(file) };
        let node = file.node()?;
        files.opened(node.id);
        if is_new && let Ok(entry) = Entry::new(lookup.dir, lookup.path) {
            files.name_changed(&entry, true);
        }
        if node.kind != FileType::RegularFile {
            return Ok(file);
        }
        if is_new || flags.contains(OFlags::TRUNC) {
            if let Some(Ok(before)) = &before {
                files.replacing(before);
            }
            files.resized(&file, 0)?;
        }
        // To date the file we may have to read it, even if the guest may not.
        if flags & OFlags::RWMODE == OFlags::WRONLY {
            let flags = host_flags - (OFlags::RWMODE | OFlags::CREATE | OFlags::EXCL | OFlags::TRUNC);
            if let Some(readable) = digest::reopen(lookup, node, flags | OFlags::RDWR) {
                file.handle = Handle::Private(readable.into());
            }
        }
        Ok(file)
    }

    /// If `O_NONBLOCK` was our idea and not the guest's, we do the waiting that it took away: for a FIFO's reader, or
    /// for another process to give up a lease.
    fn open_patiently(&self, lookup: Lookup<'_>, flags: OFlags) -> Result<File> {
        let is_fifo = || sandbox::stat(lookup).is_ok_and(|stat| Node::from(&stat).kind == FileType::Fifo);
        let waits_here = self.waiter.is_cancellable() && !flags.contains(OFlags::NONBLOCK);
        loop {
            match sandbox::open(lookup, self.host_flags(flags)) {
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) if waits_here => self.waiter.sleep(RETRY_INTERVAL)?,
                Err(Errno::NXIO) if waits_here && is_fifo() => self.waiter.sleep(RETRY_INTERVAL)?,
                result => return Ok(result?),
            }
        }
    }

    /// A private file of a guest that may be cancelled must never block in the kernel.
    fn host_flags(&self, flags: OFlags) -> OFlags {
        let nonblocking = if self.waiter.is_cancellable() { OFlags::NONBLOCK } else { OFlags::empty() };
        flags | nonblocking | OFlags::NOCTTY
    }

    /// Sets `O_APPEND` and `O_NONBLOCK`. A standard stream's flags are not ours to change; `stream` gives their effect.
    pub(crate) fn set_flags(&self, file: &OpenFile, flags: OFlags) -> Result {
        if let Some(private) = file.private() {
            fcntl_setfl(private, self.host_flags(flags))?;
        }
        file.set_nonblocking(flags.contains(OFlags::NONBLOCK));
        Ok(())
    }

    pub(crate) fn close(&mut self, file: &OpenFile) {
        if let (Some(files), Some(private)) = (&mut self.virtual_files, file.private()) {
            files.closed(private, &self.waiter);
        }
    }
}
