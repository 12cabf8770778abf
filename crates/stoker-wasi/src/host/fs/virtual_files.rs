//! The metadata that a deterministic guest sees: the same for every copy of a tree, on any file system.
//!
//! A file is read for its digest when the guest first asks for its metadata, and not before. From then on the guest's
//! own changes are mixed into that digest, so that a loop which writes and asks again takes linear time.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::IoSlice;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{FileType, Stat, fstat, tell};

use super::dates::{self, Calendar};
use super::digest::{Digest, Source};
use super::metadata::{Metadata, NewTime, NewTimes};
use super::sandbox::Entry;
use crate::host::clocks::ClockId;
use crate::host::error::Result;
use crate::host::file::{FileId, Node, OpenFile};
use crate::host::virtual_clock::{EPOCH, Moment, VirtualClock};
use crate::host::wait::Waiter;

const DEVICE: u64 = 1;

#[derive(Debug)]
pub(super) struct VirtualFiles {
    /// The files that the guest has met, and that still exist.
    files: BTreeMap<FileId, VirtualFile>,
    last_inode: u64,
    /// The changed files that have no date yet, by the moment of their latest change.
    undated: BTreeSet<(Moment, FileId)>,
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
    /// Whether the guest has written to it since it last closed it.
    is_being_written: bool,
    /// Whether it held text when the guest last finished writing it.
    is_text: bool,
    /// The times that the guest has chosen. They are the same in every run, so it may read them back.
    accessed: Option<u64>,
    modified: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
enum History {
    #[default]
    Given,
    /// Changed by the guest, who has not looked since at this or any later change.
    Undated(Moment),
    Dated(u64),
}

impl VirtualFiles {
    pub(super) fn new(clock: VirtualClock) -> Self {
        Self { files: BTreeMap::new(), last_inode: 0, undated: BTreeSet::new(), calendar: Calendar::new(clock) }
    }

    /// Files are numbered in the order in which the guest asks, so hard links still share a number.
    pub(super) fn inode(&mut self, id: FileId) -> u64 {
        *self.files.entry(id).or_default().inode.get_or_insert_with(|| {
            self.last_inode += 1;
            self.last_inode
        })
    }

    pub(super) fn id(&mut self, real: FileId) -> FileId {
        FileId { device: DEVICE, inode: self.inode(real) }
    }

    /// Replaces whatever in `real` would differ in a copy.
    pub(super) fn metadata(&mut self, real: &Metadata, source: Source<'_>, waiter: &Waiter) -> Result<Metadata> {
        let id = self.id(real.id);
        let file = self.files.entry(real.id).or_default();
        let mut digest = file.current_digest(real, source, waiter)?;
        let (links, size) = if real.kind == FileType::Directory { (1, 0) } else { (real.links, real.size) };
        digest.add(size, &[]);
        let changed = match file.history {
            History::Given => dates::given(digest),
            History::Dated(time) => dates::changed(time, digest),
            History::Undated(moment) => {
                if is_cacheable(real) && file.descriptors == 0 {
                    self.calendar.closed_file_seen(moment, digest);
                }
                self.date_changes_up_to(moment);
                dates::changed(self.calendar.clock.date(moment), digest)
            }
        };
        let file = self.file(real.id);
        let (accessed, modified) = (file.accessed.unwrap_or(EPOCH), file.modified.unwrap_or(changed));
        Ok(Metadata { id, kind: real.kind, links, size, accessed, modified, changed })
    }

    pub(super) fn set_times(&mut self, id: FileId, times: NewTimes) {
        match times.accessed {
            NewTime::Keep => {}
            NewTime::Now => self.file(id).accessed = Some(self.calendar.clock.now(ClockId::Realtime)),
            NewTime::At(time) => self.file(id).accessed = Some(time),
        }
        match times.modified {
            NewTime::Keep => {}
            NewTime::Now => _ = self.change(id),
            NewTime::At(time) => self.change(id).modified = Some(time),
        }
    }

    /// The file that `stat` describes is losing its contents or its name, so that another may be taken for it.
    pub(super) fn replacing(&mut self, stat: &Stat) {
        let real = Metadata::from(stat);
        if is_cacheable(&real) {
            match self.file(real.id).history {
                History::Given => self.calendar.given_file_replaced(real.size),
                History::Dated(date) => self.calendar.dated_file_replaced(date),
                History::Undated(_) => {}
            }
        }
    }

    /// The guest is about to write `sources`, at `offset` or else at the file's position.
    pub(super) fn written(&mut self, open: &OpenFile, offset: Option<u64>, sources: &[IoSlice<'_>]) -> Result {
        if sources.is_empty() || !has_contents(open)? {
            return Ok(());
        }
        if !matches!(self.file(open.node()?.id).history, History::Undated(_)) {
            self.replacing(&open.stat()?);
        }
        if let Some(VirtualFile { digest: Some(digest), .. }) = self.change_contents(open)? {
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

    pub(super) fn closed(&mut self, private: &File, waiter: &Waiter) {
        let Ok(stat) = fstat(private) else { return };
        let real = Metadata::from(&stat);
        let file = self.file(real.id);
        file.descriptors = file.descriptors.saturating_sub(1);
        // A cancellation is left for the guest's next wait.
        if std::mem::take(&mut file.is_being_written)
            && real.links > 0
            && let Ok(digest) = file.current_digest(&real, Source::Open(private.as_fd()), waiter)
        {
            file.is_text = is_text(private);
            self.calendar.written_file_closed(digest);
            self.placed(&real);
        }
        self.forget_if_gone(&stat);
    }

    /// The guest has taken a name away from `file`.
    pub(super) fn unlinked(&mut self, file: &File) {
        if let Ok(stat) = fstat(file) {
            self.replacing(&stat);
            self.forget_if_gone(&stat);
        }
    }

    /// The guest has moved `file` to another name, perhaps over a given file.
    pub(super) fn renamed(&mut self, file: &File) {
        if let Ok(stat) = fstat(file) {
            self.placed(&Metadata::from(&stat));
        }
    }

    /// Only text can be a cache's source. The cache's own files are replaced too, and a jump for those would age their sources.
    fn placed(&mut self, real: &Metadata) {
        if let VirtualFile { is_text: true, history: History::Undated(_), .. } = self.file(real.id) {
            self.calendar.written_text_placed(real.size);
        }
    }

    /// Some file systems give a dead file's inode to the next new one, and some do not. The guest must not see which.
    fn forget_if_gone(&mut self, stat: &Stat) {
        let id = Node::from(stat).id;
        if stat.st_nlink == 0
            && self.file(id).descriptors == 0
            && let Some(VirtualFile { history: History::Undated(moment), .. }) = self.files.remove(&id)
        {
            self.undated.remove(&(moment, id));
        }
    }

    fn file(&mut self, id: FileId) -> &mut VirtualFile {
        self.files.entry(id).or_default()
    }

    /// Makes a file the newest of all.
    fn change(&mut self, id: FileId) -> &mut VirtualFile {
        let file = self.files.entry(id).or_default();
        if let History::Undated(earlier) = file.history {
            self.undated.remove(&(earlier, id));
        }
        let moment = self.calendar.clock.next_moment();
        self.undated.insert((moment, id));
        file.history = History::Undated(moment);
        file.version = None;
        file.modified = None;
        file
    }

    fn change_contents(&mut self, open: &OpenFile) -> Result<Option<&mut VirtualFile>> {
        if !has_contents(open)? {
            return Ok(None);
        }
        let file = self.change(open.node()?.id);
        file.is_being_written = true;
        Ok(Some(file))
    }

    /// Dating the earlier changes too keeps their order, whatever the clock does next.
    fn date_changes_up_to(&mut self, last: Moment) {
        while let Some(&(moment, id)) = self.undated.first()
            && moment <= last
        {
            self.undated.pop_first();
            self.file(id).history = History::Dated(self.calendar.clock.date(moment));
        }
    }
}

/// A standard stream, a pipe or a device keeps nothing of what is written to it.
fn has_contents(open: &OpenFile) -> Result<bool> {
    Ok(!open.is_stdio() && open.node()?.kind == FileType::RegularFile)
}

/// Takes a file for text if there is no zero byte near its start.
fn is_text(file: &File) -> bool {
    let mut start = [0; 512];
    file.read_at(&mut start, 0).is_ok_and(|len| !start[..len].contains(&0))
}

/// Whether a file of the same size and date could hold something else.
fn is_cacheable(real: &Metadata) -> bool {
    real.kind == FileType::RegularFile && real.size > 0
}

impl VirtualFile {
    /// Reads the file if it is new to us, or if someone other than the guest has changed it.
    fn current_digest(&mut self, real: &Metadata, source: Source<'_>, waiter: &Waiter) -> Result<Digest> {
        // A digest with the guest's changes mixed in is not the one that reading would give, so it must outlast a
        // rename. That moves the host's change time and, on some file systems, a directory's modification time.
        let is_untouched = matches!(self.history, History::Given);
        let version = match real.kind {
            _ if is_untouched => (real.size, real.changed),
            FileType::Directory => (0, 0),
            _ => (real.size, real.modified),
        };
        if self.version.is_some_and(|known| known != version) {
            self.digest = None;
            self.modified = None;
            if let History::Dated(_) = self.history {
                // It is no longer the guest's work, so its new contents alone must date it.
                self.history = History::Given;
                self.version = None;
                return self.current_digest(real, source, waiter);
            }
        }
        self.version = Some(version);
        if let Some(digest) = self.digest {
            return Ok(digest);
        }

        let node = Node { kind: real.kind, id: real.id };
        let read = source.with_fd(node, |fd| Digest::of(fd, real.kind, real.size, waiter));
        Ok(*self.digest.insert(read.transpose()?.unwrap_or_default()))
    }
}
