//! Mapping a module's file, so that only the parts that are used are ever read.
//!
//! A build that overwrote a mapped file would change, or crash, a program that is running. So the file is mapped only under
//! a **lease**: the kernel then makes whoever opens it for writing wait, and signals a thread of ours. That puts a private
//! copy at the same address, and lets go.
//!
//! The kernel waits for `/proc/sys/fs/lease-break-time`, usually 45 seconds. If this process is stopped for all that time,
//! the module is lost, and it is replaced with zeros, which are not a valid function. Nor does the kernel take
//! `O_RDONLY | O_TRUNC` for a write: another program that opens the file so empties it under the mapping.

use std::ffi::c_int;
use std::fs::{File, Metadata};
use std::io;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{ptr, slice};

use crate::mapping::{Mapping, READ_WRITE};

/// It is sent to the keeper alone, and is ignored by default if it ever goes astray.
const SIGNAL: c_int = libc::SIGURG;

// From `asm-generic/fcntl.h`.
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

/// A file on any other kind, such as a network's, can be changed where this kernel does not see it.
const LOCAL_FILE_SYSTEMS: [libc::c_long; 6] = [
    libc::EXT4_SUPER_MAGIC,
    libc::XFS_SUPER_MAGIC,
    libc::BTRFS_SUPER_MAGIC,
    libc::F2FS_SUPER_MAGIC,
    libc::TMPFS_MAGIC,
    libc::OVERLAYFS_SUPER_MAGIC,
];

/// The contents that a file had when it was mapped.
pub struct Leased {
    shared: Arc<Shared>,
    keeper: Option<JoinHandle<()>>,
}

struct Shared {
    file: File,
    about: Metadata,
    pages: Mapping,
    is_dropped: AtomicBool,
}

impl Leased {
    /// Fails unless the file is local, the user's own, and not open for writing.
    pub fn new(file: &File) -> Option<Self> {
        let mut system = MaybeUninit::uninit();
        // SAFETY: the call fills `system` if it succeeds.
        let kind =
            unsafe { (libc::fstatfs(file.as_raw_fd(), system.as_mut_ptr()) == 0).then(|| system.assume_init().f_type) };
        LOCAL_FILE_SYSTEMS.contains(&kind?).then_some(())?;

        let (file, about) = (file.try_clone().ok()?, file.metadata().ok()?);
        let pages = Mapping::of_file(&file, about.len() as usize).ok()?;
        let shared = Arc::new(Shared { file, about, pages, is_dropped: AtomicBool::new(false) });
        let ((answer, is_leased), kept) = (mpsc::sync_channel(1), shared.clone());
        let keeper = thread::Builder::new().name("stoker-lease".into()).spawn(move || kept.keep(&answer)).ok()?;
        is_leased.recv().ok().map(|()| Self { shared, keeper: Some(keeper) })
    }
}

impl Shared {
    fn control(&self, command: c_int, argument: usize) -> io::Result<c_int> {
        // SAFETY: the commands here take a number, or the address of something that outlives the call.
        match unsafe { libc::fcntl(self.file.as_raw_fd(), command, argument) } {
            -1 => Err(io::Error::last_os_error()),
            answer => Ok(answer),
        }
    }

    fn is_unchanged(&self) -> bool {
        let state = |about: &Metadata| (about.len(), about.mtime(), about.mtime_nsec());
        self.file.metadata().is_ok_and(|now| state(&now) == state(&self.about))
    }

    /// Takes the lease and says so, then holds it until a writer comes or the module is dropped.
    fn keep(&self, answer: &mpsc::SyncSender<()>) {
        // SAFETY: the set is initialised before it is read, and only this thread's mask changes.
        let (signals, owner) = unsafe {
            let mut signals = MaybeUninit::uninit();
            libc::sigemptyset(signals.as_mut_ptr());
            libc::sigaddset(signals.as_mut_ptr(), SIGNAL);
            libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), ptr::null_mut());
            (signals.assume_init(), [F_OWNER_TID, libc::gettid()])
        };
        // Taking a lease makes the whole process the owner, unless there is one already.
        let steps = [
            (F_SETOWN_EX, owner.as_ptr() as usize),
            (F_SETSIG, SIGNAL as usize),
            (libc::F_SETLEASE, libc::F_RDLCK as usize),
        ];
        let release = || self.control(libc::F_SETLEASE, libc::F_UNLCK as usize);
        if !(steps.into_iter().all(|(command, argument)| self.control(command, argument).is_ok())
            && self.is_unchanged())
        {
            let _ = release();
            return;
        }
        let _ = answer.send(());
        let is_held = || self.control(libc::F_GETLEASE, 0).is_ok_and(|lease| lease == libc::F_RDLCK);
        // With no memory for a copy, the best left to do is to keep the writer waiting.
        while !self.is_dropped.load(SeqCst) && (is_held() || self.replace(true).is_err()) {
            // SAFETY: the set is initialised, and no details are asked for.
            unsafe { libc::sigwaitinfo(&signals, ptr::null_mut()) };
        }
        // Letting go fails only if the kernel has taken the lease away. The file's time alone would not tell, since that can
        // be set without opening it.
        if release().is_err() && !self.is_unchanged() {
            let _ = self.replace(false);
        }
    }

    /// Puts private pages in the mapping's place: a copy of the file, or zeros.
    fn replace(&self, copies: bool) -> io::Result<()> {
        let len = self.about.len() as usize;
        let copy = Mapping::private(len, READ_WRITE)?;
        if copies && self.file.metadata()?.len() == self.about.len() {
            // SAFETY: the mapping is new, zeroed and that long.
            self.file.read_exact_at(unsafe { slice::from_raw_parts_mut(copy.start() as *mut u8, len) }, 0)?;
        }
        // SAFETY: the contents are the same, unless the kernel has already let them be changed.
        unsafe { self.pages.replace_with(copy) }
    }
}

impl Deref for Leased {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the pages stay mapped while `self` lives, and the lease keeps their contents.
        unsafe { slice::from_raw_parts(self.shared.pages.start() as *const u8, self.shared.about.len() as usize) }
    }
}

impl Drop for Leased {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, SeqCst);
        if let Some(keeper) = self.keeper.take() {
            // SAFETY: the thread has not been joined. It has the signal blocked, so that waits for it if it is early.
            unsafe { libc::pthread_kill(keeper.as_pthread_t(), SIGNAL) };
            let _ = keeper.join();
        }
    }
}
