//! Reading a module's file quickly.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::{slice, thread};

use stoker_module::{Bytes, MAX_MODULE_SIZE};

use crate::mapping::{Advice, HUGE_PAGE, Mapping, READ_WRITE};

/// The size from which a file is worth a second thread.
const SHARED_READ: usize = 4 * HUGE_PAGE;

/// Reads a whole file, or pipe, of at most [`MAX_MODULE_SIZE`] bytes.
///
/// Page faults are most of the cost of reading tens of megabytes, so a large file goes into huge pages. Mapping the file
/// would be cheaper still, but then a build that overwrote it would change, or crash, a program that is running.
pub fn read_file(path: &Path) -> io::Result<Bytes> {
    let too_large = || io::Error::new(io::ErrorKind::FileTooLarge, "a module may not be larger than 1 GiB");
    let file = File::open(path)?;
    let len = file.metadata()?.len();
    if len > MAX_MODULE_SIZE {
        return Err(too_large());
    }
    let len = len as usize;
    if len < HUGE_PAGE / 2 {
        let mut bytes = Vec::with_capacity(len);
        file.take(MAX_MODULE_SIZE + 1).read_to_end(&mut bytes)?;
        return if bytes.len() as u64 > MAX_MODULE_SIZE { Err(too_large()) } else { Ok(Box::new(bytes)) };
    }

    let pages = Mapping::private(len + 2 * HUGE_PAGE, READ_WRITE)?;
    let start = pages.start().next_multiple_of(HUGE_PAGE);
    pages.advise(start..start + len.next_multiple_of(HUGE_PAGE), Advice::HugePages);
    // SAFETY: the range is within the new mapping, which is zeroed and not yet shared.
    read_in_halves(&file, unsafe { slice::from_raw_parts_mut(start as *mut u8, len) })?;
    Ok(Box::new(Contents { _pages: pages, start, len }))
}

/// Clearing and filling the pages is bound by the processor, so a second thread nearly halves the wait.
fn read_in_halves(file: &File, bytes: &mut [u8]) -> io::Result<()> {
    if bytes.len() >= SHARED_READ {
        let (first, second) = bytes.split_at_mut((bytes.len() / 2).next_multiple_of(HUGE_PAGE));
        let middle = first.len() as u64;
        let shared = thread::scope(|scope| {
            let helper = thread::Builder::new().spawn_scoped(scope, || file.read_exact_at(second, middle)).ok()?;
            Some(file.read_exact_at(first, 0).and(helper.join().expect("reading does not panic")))
        });
        if let Some(result) = shared {
            return result;
        }
    }
    file.read_exact_at(bytes, 0)
}

struct Contents {
    _pages: Mapping,
    start: usize,
    len: usize,
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the range is within `_pages`, and is never written again.
        unsafe { slice::from_raw_parts(self.start as *const u8, self.len) }
    }
}
