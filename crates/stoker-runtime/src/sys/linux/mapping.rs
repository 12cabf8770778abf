//! Ranges of address space.
//!
//! A range is **reserved** with no access, and **committed** as it comes into use. Only committed pages count against
//! `ulimit -d` and strict overcommit, or go into a core dump.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_NONE};

use super::{check, memfd, page_size};

/// The size of a transparent huge page, where they are used.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Beside pages of 16 or 64 KiB, a huge one has 32 or 512 MiB, which would cost most guests more than it saved.
pub(super) fn uses_huge_pages() -> bool {
    page_size() == 4096
}

/// How many addresses the kernel gives a process. It puts the first thread's stack near the last, and its own data on that.
pub(crate) fn address_space() -> usize {
    // SAFETY: the call takes no pointer.
    (unsafe { libc::getauxval(libc::AT_RANDOM) } as usize).next_power_of_two()
}

const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
const READ_EXECUTE: c_int = libc::PROT_READ | libc::PROT_EXEC;

/// A range of zeroed pages, which take memory only once they are touched. It hands out addresses, never references.
#[derive(Debug)]
pub(crate) struct Mapping(Range<usize>);

#[derive(Clone, Copy)]
#[repr(i32)]
pub(crate) enum Advice {
    HugePages = libc::MADV_HUGEPAGE,
    SmallPages = libc::MADV_NOHUGEPAGE,
    NotForChildren = libc::MADV_DONTFORK,
    ZerosForChildren = libc::MADV_WIPEONFORK,
    NotInCoreDumps = libc::MADV_DONTDUMP,
    PopulateForReading = libc::MADV_POPULATE_READ,
    PopulateForWriting = libc::MADV_POPULATE_WRITE,
}

/// Maps a file, or zeros, and returns the address.
///
/// # Safety
/// With `MAP_FIXED`, nothing may need what is at `address` now.
unsafe fn map(address: usize, len: usize, protection: c_int, flags: c_int, file: Option<&File>) -> io::Result<usize> {
    let (flags, file) = file.map_or((flags | MAP_ANONYMOUS, -1), |file| (flags, file.as_raw_fd()));
    // SAFETY: promised by the caller. Otherwise the kernel chooses the address, and replaces nothing.
    match unsafe { libc::mmap(address as *mut _, len, protection, flags | MAP_NORESERVE, file, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        start => Ok(start as usize),
    }
}

impl Mapping {
    fn new(len: usize, protection: c_int, sharing: c_int, file: Option<&File>) -> io::Result<Self> {
        // SAFETY: the address is not fixed.
        let start = unsafe { map(0, len, protection, sharing, file) }?;
        Ok(Self(start..start + len))
    }

    /// Address space with no access.
    pub fn reserve(len: usize) -> io::Result<Self> {
        Self::new(len, PROT_NONE, MAP_PRIVATE, None)
    }

    /// The first `len` bytes of a file, to read.
    pub fn view(file: &File, len: usize) -> io::Result<Self> {
        Self::new(len, libc::PROT_READ, MAP_PRIVATE, Some(file))
    }

    /// Address space with no access, at a multiple of its length.
    pub fn reserve_aligned(len: usize) -> io::Result<Self> {
        let mut pages = Self::reserve(2 * len - page_size())?;
        let start = pages.start().next_multiple_of(len);
        let whole = std::mem::replace(&mut pages.0, start..start + len);
        drop([Self(whole.start..start), Self(start + len..whole.end)]);
        Ok(pages)
    }

    #[inline]
    pub fn start(&self) -> usize {
        self.0.start
    }

    #[inline]
    pub fn end(&self) -> usize {
        self.0.end
    }

    fn assert_holds(&self, range: &Range<usize>) {
        assert!(self.0.start <= range.start && range.end <= self.0.end, "{range:x?} is outside {self:x?}");
    }

    /// Makes the pages that hold a range readable and writable.
    pub fn commit(&self, range: Range<usize>) -> io::Result<()> {
        self.assert_holds(&range);
        let start = range.start / page_size() * page_size();
        // SAFETY: the pages are this mapping's, and their contents do not change.
        check(unsafe { libc::mprotect(start as *mut _, range.end - start, READ_WRITE) }).map(drop)
    }

    /// Takes away the access to some pages, which keep their contents and their memory until they are committed again.
    ///
    /// # Safety
    /// Nothing may use them any more.
    pub unsafe fn close(&self, range: Range<usize>) -> io::Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        self.assert_holds(&range);
        // SAFETY: the pages are this mapping's, and the caller has done with them.
        check(unsafe { libc::mprotect(range.start as *mut _, range.len(), PROT_NONE) }).map(drop)
    }

    /// Makes some pages as they were when they were reserved. Taking away their access would leave them charged.
    ///
    /// # Safety
    /// Nothing may use them any more.
    pub unsafe fn decommit(&self, range: Range<usize>) -> io::Result<()> {
        self.assert_holds(&range);
        // SAFETY: the pages are this mapping's, and the caller has done with them.
        unsafe { map(range.start, range.len(), PROT_NONE, MAP_PRIVATE | MAP_FIXED, None) }.map(drop)
    }

    /// # Safety
    /// Nothing may need the contents, if the advice changes them.
    unsafe fn madvise(&self, range: Range<usize>, advice: c_int) -> io::Result<()> {
        self.assert_holds(&range);
        if range.is_empty() {
            return Ok(());
        }
        // SAFETY: the pages are this mapping's, and the caller has promised the rest.
        check(unsafe { libc::madvise(range.start as *mut _, range.len(), advice) }).map(drop)
    }

    /// Tells the kernel how pages will be used. Nothing in this process depends on that, so a refusal is ignored.
    pub fn advise(&self, range: Range<usize>, advice: Advice) {
        if matches!(advice, Advice::HugePages) && !uses_huge_pages() {
            return;
        }
        let _ = self.require(range, advice);
    }

    /// The same where something does.
    pub fn require(&self, range: Range<usize>, advice: Advice) -> io::Result<()> {
        // SAFETY: no `Advice` changes the contents.
        unsafe { self.madvise(range, advice as c_int) }
    }

    /// Gets memory for some writable pages now, in one call and not a fault for each.
    ///
    /// Shared pages are charged one at a time, so this is also how to learn that there is no room for them, other than by
    /// `SIGBUS`. Before Linux 5.14 it does nothing.
    pub fn populate(&self, range: Range<usize>) -> io::Result<()> {
        // SAFETY: the advice does not change the contents.
        let outcome = unsafe { self.madvise(range, libc::MADV_POPULATE_WRITE) };
        match outcome.map_err(|error| error.raw_os_error()) {
            Err(Some(libc::ENOMEM | libc::EFAULT)) => Err(io::Error::from_raw_os_error(libc::ENOMEM)),
            _ => Ok(()),
        }
    }

    /// Gives private pages back to the kernel, and says whether it took them. They then read as zeros, or as their file does.
    ///
    /// # Safety
    /// Nothing may need their contents.
    pub unsafe fn discard(&self, range: Range<usize>) -> bool {
        // SAFETY: promised by the caller.
        unsafe { self.madvise(range, libc::MADV_DONTNEED) }.is_ok()
    }

    /// The same for pages that [`map_code`](Self::map_code) returned.
    ///
    /// # Safety
    /// Nothing may need their contents, at either address.
    pub unsafe fn discard_shared(&self, range: Range<usize>) {
        // SAFETY: promised by the caller.
        let _ = unsafe { self.madvise(range, libc::MADV_REMOVE) };
    }

    /// Replaces some pages with a writable copy of a file, which is made a page at a time as they are written.
    pub fn map_file(&mut self, range: Range<usize>, file: &File) -> io::Result<()> {
        self.assert_holds(&range);
        // SAFETY: the pages that it replaces are this mapping's, which is borrowed exclusively.
        unsafe { map(range.start, range.len(), READ_WRITE, MAP_PRIVATE | MAP_FIXED, Some(file)) }.map(drop)
    }

    /// Returns `len` writable bytes, and replaces the range `code` with an executable view of their start.
    ///
    /// They are a file in memory, which QEMU, Valgrind and `PR_SET_MDWE` all allow. They are anonymous if that is preferred and
    /// possible, or if the process can have no such file, under `ulimit -f` or with no descriptor free.
    pub fn map_code(&mut self, code: Range<usize>, len: usize, prefers_anonymous: bool) -> io::Result<Self> {
        self.assert_holds(&code);
        let writable = match prefers_anonymous {
            true => self.alias_anonymous(&code, len).or_else(|_| self.alias_file(&code, len)),
            false => self.alias_file(&code, len).or_else(|_| self.alias_anonymous(&code, len)),
        }?;
        // The child of a `fork` would write its code over its parent's, and a dump would read every page into existence.
        for advice in [Advice::NotForChildren, Advice::NotInCoreDumps] {
            self.advise(code.clone(), advice);
            writable.advise(writable.0.clone(), advice);
        }
        Ok(writable)
    }

    fn alias_file(&mut self, code: &Range<usize>, len: usize) -> io::Result<Self> {
        let file = memfd::sparse_file(len)?;
        // SAFETY: the pages that it replaces are this mapping's, which is borrowed exclusively.
        unsafe { map(code.start, code.len(), READ_EXECUTE, MAP_SHARED | MAP_FIXED, Some(&file)) }?;
        Self::new(len, READ_WRITE, MAP_SHARED, Some(&file))
    }

    fn alias_anonymous(&mut self, code: &Range<usize>, len: usize) -> io::Result<Self> {
        // `PR_SET_MDWE` lets a mapping stop being executable, but not start.
        let pages = Self::new(len, READ_EXECUTE, MAP_SHARED, None)?;
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: as above. An old size of zero asks for a second mapping of the same pages, and leaves the first.
        if unsafe { libc::mremap(pages.start() as *mut _, 0, code.len(), flags, code.start) } == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // The kernel tells `perf` nothing of `mremap`, but does of a change of protection.
        for protection in [libc::PROT_EXEC, READ_EXECUTE] {
            // SAFETY: nothing runs or reads there yet.
            check(unsafe { libc::mprotect(code.start as *mut _, code.len(), protection) })?;
        }
        pages.commit(pages.0.clone())?;
        Ok(pages)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            // SAFETY: the range is this mapping's, and whoever holds an address in it also keeps `self` alive.
            unsafe { libc::munmap(self.0.start as *mut _, self.0.len()) };
        }
    }
}

/// An empty vector for a table that is read at random. If it is large, huge pages spare most of the TLB's misses.
pub(crate) fn table_with_capacity<T>(capacity: usize) -> Vec<T> {
    let table = Vec::<T>::with_capacity(capacity);
    let start = (table.as_ptr() as usize).next_multiple_of(HUGE_PAGE);
    let end = (table.as_ptr() as usize + capacity * size_of::<T>()) / HUGE_PAGE * HUGE_PAGE;
    if start < end && uses_huge_pages() {
        // SAFETY: the pages are within the vector's allocation, and the advice does not change their contents.
        unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_HUGEPAGE) };
    }
    table
}
