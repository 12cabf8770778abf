//! Memory whose address never changes: ranges of pages, and single values.

use std::alloc::{Layout, alloc_zeroed};
use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};

/// The size of a page on x86-64.
pub const PAGE: usize = 4096;
/// The size of a transparent huge page.
pub const HUGE_PAGE: usize = 2 << 20;

pub const NO_ACCESS: c_int = libc::PROT_NONE;
pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

/// A range of zeroed pages, which take memory only once they are touched. It hands out addresses, never references.
#[derive(Debug)]
pub struct Mapping(Range<usize>);

impl Mapping {
    pub fn private(len: usize, protection: c_int) -> io::Result<Self> {
        Self::new(len, protection, libc::MAP_PRIVATE)
    }

    /// Writable pages that can be given a second address with [`alias_as_code`](Self::alias_as_code).
    ///
    /// The child of a `fork` does not get them. It would share them, and so write its code over its parent's.
    pub fn shared(len: usize) -> io::Result<Self> {
        let pages = Self::new(len, READ_WRITE, libc::MAP_SHARED)?;
        pages.advise(pages.0.clone(), Advice::NotForChildren);
        Ok(pages)
    }

    /// A read-only view of the start of a file, in place of zeros.
    pub fn of_file(file: &File, len: usize) -> io::Result<Self> {
        Self::map(len, libc::PROT_READ, libc::MAP_PRIVATE, file.as_raw_fd())
    }

    fn new(len: usize, protection: c_int, sharing: c_int) -> io::Result<Self> {
        Self::map(len, protection, sharing | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1)
    }

    fn map(len: usize, protection: c_int, flags: c_int, file: c_int) -> io::Result<Self> {
        // SAFETY: the kernel chooses the address, so nothing that exists is replaced.
        match unsafe { libc::mmap(ptr::null_mut(), len, protection, flags, file, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self(start as usize..start as usize + len)),
        }
    }

    #[inline]
    pub fn start(&self) -> usize {
        self.0.start
    }

    #[inline]
    pub fn end(&self) -> usize {
        self.0.end
    }

    fn check(&self, range: &Range<usize>) {
        assert!(self.0.start <= range.start && range.end <= self.0.end, "{range:x?} is outside {self:x?}");
    }

    pub fn protect(&self, range: Range<usize>, protection: c_int) -> io::Result<()> {
        self.check(&range);
        // SAFETY: the pages are this mapping's, and their contents do not change.
        match unsafe { libc::mprotect(range.start as *mut _, range.len(), protection) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Tells the kernel how pages will be used. Nothing in this process depends on that, so a refusal is ignored.
    pub fn advise(&self, range: Range<usize>, advice: Advice) {
        self.check(&range);
        // SAFETY: the pages are this mapping's, and no `Advice` changes their contents.
        unsafe { libc::madvise(range.start as *mut _, range.len(), advice as c_int) };
    }

    /// Gives pages back to the kernel, and says whether it took them. They then read as zeros, or as their file does.
    ///
    /// # Safety
    /// Nothing may need their contents.
    pub unsafe fn discard(&self, range: Range<usize>) -> bool {
        self.check(&range);
        // SAFETY: the pages are this mapping's, and the caller has done with them.
        range.is_empty() || unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_DONTNEED) } == 0
    }

    /// Replaces some pages with a writable copy of a file, which is made a page at a time as they are written.
    pub fn map_file(&mut self, range: Range<usize>, file: &File) -> io::Result<()> {
        self.check(&range);
        let flags = libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: the pages that it replaces are this mapping's, which is borrowed exclusively.
        match unsafe { libc::mmap(range.start as *mut _, range.len(), READ_WRITE, flags, file.as_raw_fd(), 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// Moves another mapping of the same length to this one's address, in one step.
    ///
    /// # Safety
    /// Whoever reads these pages must be content with the other's contents.
    pub unsafe fn replace_with(&self, other: Self) -> io::Result<()> {
        let (len, flags) = (self.0.len(), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        assert_eq!(other.0.len(), len);
        // SAFETY: both ranges are owned here, and the caller has vouched for the contents.
        if unsafe { libc::mremap(other.start() as *mut _, len, len, flags, self.start()) } == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // Its addresses may already be someone else's.
        std::mem::forget(other);
        Ok(())
    }

    /// Replaces the pages of `self` from `start` on with an executable view of the shared mapping `writable`.
    ///
    /// A `memfd` could do the same, but it needs a descriptor and counts against the limit on file sizes.
    pub fn alias_as_code(&mut self, start: usize, writable: &Self) -> io::Result<()> {
        let range = start..start + writable.0.len();
        self.check(&range);
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: an old size of zero asks for a second mapping of the same pages, and leaves the first. The pages
        // that it replaces are this mapping's, which is borrowed exclusively.
        if unsafe { libc::mremap(writable.start() as *mut _, 0, range.len(), flags, start) } == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        self.protect(range, libc::PROT_READ | libc::PROT_EXEC)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range was mapped by `new`, and whoever holds an address in it also keeps `self` alive.
        unsafe { libc::munmap(self.0.start as *mut _, self.0.len()) };
    }
}

#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Advice {
    HugePages = libc::MADV_HUGEPAGE,
    NotForChildren = libc::MADV_DONTFORK,
    PopulateForReading = libc::MADV_POPULATE_READ,
    PopulateForWriting = libc::MADV_POPULATE_WRITE,
}

/// An empty vector for a table that is read at random. If it is large, huge pages spare most of the TLB's misses.
pub fn table_with_capacity<T>(capacity: usize) -> Vec<T> {
    let table = Vec::<T>::with_capacity(capacity);
    let start = (table.as_ptr() as usize).next_multiple_of(HUGE_PAGE);
    let end = (table.as_ptr() as usize + capacity * size_of::<T>()) / HUGE_PAGE * HUGE_PAGE;
    if start < end {
        // SAFETY: the pages are within the vector's allocation, and the advice does not change their contents.
        unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_HUGEPAGE) };
    }
    table
}

/// So many zeros, whose pages take memory only once they are touched, unless there is no room for them.
pub fn try_zeros(len: usize) -> Option<Vec<u64>> {
    if len == 0 {
        return Some(Vec::new());
    }
    // SAFETY: the layout is not empty. It is that of a vector with this capacity, and zero is a valid element.
    unsafe {
        let first = NonNull::new(alloc_zeroed(Layout::array::<u64>(len).ok()?))?;
        Some(Vec::from_raw_parts(first.as_ptr().cast(), len, len))
    }
}

/// A heap value that generated code also reaches, by its address. A `Box` would claim to be the only way to it.
pub struct Pinned<T>(NonNull<T>);

// SAFETY: it owns its value, as a `Box` does.
unsafe impl<T: Send> Send for Pinned<T> {}

impl<T> From<Box<T>> for Pinned<T> {
    fn from(value: Box<T>) -> Self {
        Self(Box::leak(value).into())
    }
}

impl<T> Pinned<T> {
    pub fn new(value: T) -> Self {
        Box::new(value).into()
    }

    pub fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }
}

impl<T> std::ops::Deref for Pinned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the value lives as long as `self`, and what generated code writes in it is in `Cell`s.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a `Box`, and is freed only here.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// A value that is shared with generated code and owned by a store, such as a field of a context.
///
/// Only the thread that holds the store touches it, either from Rust or from generated code, never both at once.
#[derive(Clone, Copy)]
pub struct Field<T>(*mut T);

// SAFETY: it moves between threads only with the store that owns the value.
unsafe impl<T> Send for Field<T> {}

impl<T: Copy> Field<T> {
    /// # Safety
    /// A `T` must stay readable and writable at `address` for as long as the result is used.
    pub unsafe fn at(address: usize) -> Self {
        Self(address as *mut T)
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    pub fn get(self) -> T {
        // SAFETY: promised to `at`.
        unsafe { self.0.read_unaligned() }
    }

    pub fn set(self, value: T) {
        // SAFETY: promised to `at`.
        unsafe { self.0.write_unaligned(value) }
    }
}
