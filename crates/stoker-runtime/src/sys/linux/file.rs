//! Reading a module's file quickly.
//!
//! It is read whole and never mapped, since nothing can keep a mapped file from being changed or cut short.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::{slice, thread};

use stoker_module::{Bytes, MAX_MODULE_SIZE};

use super::{Advice, HUGE_PAGE, Mapping};
use crate::lock;

/// Starting a thread takes as long as reading a small part of this.
const BYTES_PER_READER: usize = 2 * HUGE_PAGE;
/// Less than this is quicker in small pages.
const MIN_FOR_HUGE_PAGE: usize = HUGE_PAGE / 4;
/// More would wait for the memory's bandwidth.
const MAX_READERS: usize = 4;

/// Gets the contents of a file, or pipe, of at most [`MAX_MODULE_SIZE`] bytes. Later changes to it do not affect them.
///
/// The parts of a large file that `find_unwanted` names, in order, may be left as zeros.
pub fn read_file(path: &Path, find_unwanted: impl FnOnce(&File) -> Vec<Range<usize>>) -> io::Result<Bytes> {
    let file = File::open(path)?;
    let before = file.metadata()?;
    check_size(before.len())?;
    let len = before.len() as usize;
    let contents =
        if len < HUGE_PAGE / 2 { read_small(&file, len) } else { read_large(&file, len, &find_unwanted(&file)) };

    // The start of one build and the end of another might pass for a module.
    let version = |about: &Metadata| (about.len(), about.modified().ok());
    if before.is_file() && version(&file.metadata()?) != version(&before) {
        return Err(io::Error::other("the file changed while it was being read"));
    }
    contents
}

fn check_size(len: u64) -> io::Result<()> {
    if len > MAX_MODULE_SIZE {
        return Err(io::Error::new(ErrorKind::FileTooLarge, "a module may not be larger than 1 GiB"));
    }
    Ok(())
}

/// A pipe gives its length as zero.
fn read_small(file: &File, len: usize) -> io::Result<Bytes> {
    let mut bytes = Vec::with_capacity(len);
    file.take(MAX_MODULE_SIZE + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64)?;
    Ok(Box::new(bytes))
}

/// Reads into huge pages, since page faults would be most of the cost, and on several cores, which take a page at a time.
fn read_large(file: &File, len: usize, unwanted: &[Range<usize>]) -> io::Result<Bytes> {
    let pages = Mapping::reserve(len + 2 * HUGE_PAGE)?;
    let start = pages.start().next_multiple_of(HUGE_PAGE);
    let whole_pages = start..start + len.next_multiple_of(HUGE_PAGE);
    pages.commit(whole_pages.clone())?;
    pages.advise(whole_pages, Advice::HugePages);
    // SAFETY: the range is committed, zeroed and not yet shared.
    let buffer = unsafe { slice::from_raw_parts_mut(start as *mut u8, len) };

    let unread = Mutex::new(buffer.chunks_mut(HUGE_PAGE).zip((0..).step_by(HUGE_PAGE)));
    let read = || loop {
        let Some((chunk, offset)) = lock(&unread).next() else { return Ok::<_, io::Error>(()) };
        let parts = wanted(offset..offset + chunk.len(), unwanted);
        let unit = start + offset..start + offset + HUGE_PAGE;
        match &parts[..] {
            [first, ..] if parts.iter().map(Range::len).sum::<usize>() >= MIN_FOR_HUGE_PAGE => {
                pages.choose_pages(unit, start + first.start..start + first.end)
            }
            _ => pages.advise(unit, Advice::SmallPages),
        }
        for part in parts {
            file.read_exact_at(&mut chunk[part.start - offset..part.end - offset], part.start as u64)?;
        }
    };
    let readers = match (len / BYTES_PER_READER).min(MAX_READERS) {
        0 | 1 => 1,
        useful => useful.min(thread::available_parallelism().map_or(1, usize::from)),
    };
    thread::scope(|scope| {
        // A thread that is refused leaves more for the others.
        let others: Vec<_> =
            (1..readers).filter_map(|_| thread::Builder::new().spawn_scoped(scope, read).ok()).collect();
        read()?;
        others.into_iter().try_for_each(|other| other.join().expect("reading does not panic"))
    })?;
    Ok(Box::new(Contents { _pages: pages, range: start..start + len }))
}

/// What is left of a range without some others, which are in order.
fn wanted(range: Range<usize>, unwanted: &[Range<usize>]) -> Vec<Range<usize>> {
    let starts = [0].into_iter().chain(unwanted.iter().map(|gap| gap.end));
    let ends = unwanted.iter().map(|gap| gap.start).chain([usize::MAX]);
    starts
        .zip(ends)
        .map(|(start, end)| start.max(range.start)..end.min(range.end))
        .filter(|part| !part.is_empty())
        .collect()
}

struct Contents {
    _pages: Mapping,
    range: Range<usize>,
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the range is within `_pages`, and is never written again.
        unsafe { slice::from_raw_parts(self.range.start as *const u8, self.range.len()) }
    }
}
