//! The metadata that a deterministic guest sees: the same for every copy of a tree, on any file system.
//!
//! A file is read for its digest when the guest first asks for its metadata, and not before. From then on the guest's
//! own changes are mixed into that digest, so that a loop which writes and asks again takes linear time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::IoSlice;
use std::os::fd::AsFd;

use rustix::fs::{FileType, fstat, tell};

use super::dates::{self, Calendar, Period};
use super::digest::{Digest, Source};
use super::metadata::{Metadata, NewTime, NewTimes};
use super::sandbox::Entry;
use crate::host::clocks::EPOCH;
use crate::host::error::Result;
use crate::host::file::{FileId, Node, OpenFile};
use crate::host::wait::Waiter;

const DEVICE: u64 = 1;

#[derive(Debug, Default)]
pub(super) struct VirtualFiles {
    /// The files that the guest has met, and that still exist.
    files: BTreeMap<FileId, VirtualFile>,
    last_inode: u64,
    /// The changed files that have no period yet, by the number of their latest change. Periods are few, so none is
    /// spent until the guest looks.
    undated: BTreeMap<u64, FileId>,
    last_change: u64,
    calendar: Calendar,
}

#[derive(Debug, Default)]
struct VirtualFile {
    inode: Option<u64>,
    descriptors: u32,
    history: History,
    digest: Option<Digest>,
    /// The host's size and time for the contents that `digest` stands for. Unknown just after the guest changes them.
    version: Option<(u64, u64)>,
    /// Whether it bears the mark of a file that is being written.
    unfinished: bool,
    /// The times that the guest has chosen. They are the same in every run, so it may read them back.
    accessed: Option<u64>,
    modified: Option<u64>,
}

#[derive(Debug, Default)]
enum History {
    #[default]
    Given,
    Leftover,
    /// Changed by the guest. The number is its key in `undated`.
    Undated(u64),
    Dated(Period),
}

impl VirtualFiles {
    /// Files are numbered in the order in which the guest asks, so hard links still share a number.
    pub(super) fn inode(&mut self, id: FileId) -> u64 {
        *self.files.entry(id).or_default().inode.get_or_insert_with(|| {
            self.last_inode += 1;
            self.last_inode
        })
    }

    /// Replaces whatever in `real` would differ in a copy.
    pub(super) fn metadata(&mut self, real: &Metadata, source: Source<'_>, waiter: &Waiter) -> Result<Metadata> {
        let id = FileId { device: DEVICE, inode: self.inode(real.id) };
        if let History::Undated(change) = self.file(real.id).history {
            self.date_changes_up_to(change);
        }
        let file = self.file(real.id);
        let mut digest = file.current_digest(real, source, waiter)?;
        let (links, size) = if real.kind == FileType::Directory { (1, 0) } else { (real.links, real.size) };
        digest.add(size, &[]);
        let period = match &file.history {
            History::Dated(period) => period,
            History::Leftover => &dates::LEFTOVER,
            History::Given | History::Undated(_) => &dates::GIVEN,
        };
        let changed = dates::date(period, digest);
        let (accessed, modified) = (file.accessed.unwrap_or(EPOCH), file.modified.unwrap_or(changed));
        Ok(Metadata { id, kind: real.kind, links, size, accessed, modified, changed })
    }

    pub(super) fn set_times(&mut self, node: Node, source: Source<'_>, times: NewTimes, now: u64) {
        match times.accessed {
            NewTime::Keep => {}
            NewTime::Now => self.file(node.id).accessed = Some(now),
            NewTime::At(time) => self.file(node.id).accessed = Some(time),
        }
        match times.modified {
            NewTime::Keep => return,
            NewTime::Now => _ = self.change(node.id),
            NewTime::At(time) => {
                // Unless the guest chose a time to come, what it writes next must be newer.
                if time <= now {
                    self.date_changes_up_to(self.last_change);
                    self.calendar.pass(time);
                }
                self.change(node.id).modified = Some(time);
            }
        }
        if node.kind == FileType::RegularFile && !self.file(node.id).unfinished {
            source.with_fd(node, dates::mark_finished);
        }
    }

    /// The guest is about to write `sources`, at `offset` or else at the file's position.
    pub(super) fn written(&mut self, open: &OpenFile, offset: Option<u64>, sources: &[IoSlice<'_>]) -> Result {
        if !sources.is_empty()
            && let Some(VirtualFile { digest: Some(digest), .. }) = self.change_contents(open)?
        {
            let offset = match offset {
                Some(offset) => offset,
                None => tell(open.fd()?)?,
            };
            sources.iter().for_each(|source| digest.add(offset, source));
        }
        Ok(())
    }

    pub(super) fn resized(&mut self, open: &OpenFile, size: u64) -> Result {
        match self.change_contents(open)? {
            // Nothing of the old contents is left, so the date must not depend on them.
            Some(file) if size == 0 => file.digest = None,
            Some(VirtualFile { digest: Some(digest), .. }) => digest.add(size, &[]),
            _ => {}
        }
        Ok(())
    }

    /// The guest has added `entry` to its directory, or removed it.
    pub(super) fn name_changed(&mut self, entry: &Entry<'_>, added: bool) {
        if let Ok(dir) = fstat(entry)
            && let Some(digest) = &mut self.change(Node::from(&dir).id).digest
        {
            digest.add(added.into(), entry.name);
        }
    }

    pub(super) fn opened(&mut self, id: FileId) {
        self.file(id).descriptors += 1;
    }

    pub(super) fn closed(&mut self, private: &File) {
        let Ok(stat) = fstat(private) else { return };
        let file = self.file(Node::from(&stat).id);
        file.descriptors = file.descriptors.saturating_sub(1);
        if std::mem::take(&mut file.unfinished) {
            dates::mark_finished(private.as_fd());
        }
        self.forget_if_gone(private);
    }

    /// Some file systems give a dead file's inode to the next new one, and some do not. The guest must not see which.
    pub(super) fn forget_if_gone(&mut self, file: &File) {
        if let Ok(stat) = fstat(file)
            && let id = Node::from(&stat).id
            && stat.st_nlink == 0
            && self.file(id).descriptors == 0
            && let Some(VirtualFile { history: History::Undated(change), .. }) = self.files.remove(&id)
        {
            self.undated.remove(&change);
        }
    }

    fn file(&mut self, id: FileId) -> &mut VirtualFile {
        self.files.entry(id).or_default()
    }

    /// Makes a file the newest of all.
    fn change(&mut self, id: FileId) -> &mut VirtualFile {
        let file = self.files.entry(id).or_default();
        if let History::Undated(earlier) = file.history {
            self.undated.remove(&earlier);
        }
        self.last_change += 1;
        self.undated.insert(self.last_change, id);
        file.history = History::Undated(self.last_change);
        file.version = None;
        file.modified = None;
        file
    }

    /// Gives nothing for a standard stream, a pipe or a device, whose contents are not kept.
    fn change_contents(&mut self, open: &OpenFile) -> Result<Option<&mut VirtualFile>> {
        if open.is_stdio() || open.node()?.kind != FileType::RegularFile {
            return Ok(None);
        }
        let file = self.change(open.node()?.id);
        if !file.unfinished {
            dates::mark_unfinished(open.fd()?);
            file.unfinished = true;
        }
        Ok(Some(file))
    }

    fn date_changes_up_to(&mut self, last: u64) {
        while let Some(first) = self.undated.first_entry()
            && *first.key() <= last
        {
            let id = first.remove();
            self.file(id).history = History::Dated(self.calendar.next_period());
        }
    }
}

impl VirtualFile {
    /// Reads the file if it is new to us, or if someone other than the guest has changed it.
    fn current_digest(&mut self, real: &Metadata, source: Source<'_>, waiter: &Waiter) -> Result<Digest> {
        // A digest with the guest's changes mixed in is not the one that reading would give, so it must outlast a
        // rename. That moves the host's change time and, on some file systems, a directory's modification time.
        let is_untouched = matches!(self.history, History::Given | History::Leftover);
        let version = match real.kind {
            _ if is_untouched => (real.size, real.changed),
            FileType::Directory => (0, 0),
            _ => (real.size, real.modified),
        };
        if self.version.is_some_and(|known| known != version) {
            self.digest = None;
            self.modified = None;
        }
        self.version = Some(version);
        if let Some(digest) = self.digest {
            return Ok(digest);
        }

        let read = source.with_fd(Node { kind: real.kind, id: real.id }, |fd| {
            if is_untouched && real.kind == FileType::RegularFile {
                self.history = if dates::is_leftover(fd, real.modified) { History::Leftover } else { History::Given };
            }
            Digest::of(fd, real.kind, real.size, waiter)
        });
        Ok(*self.digest.insert(read.transpose()?.unwrap_or_default()))
    }
}
