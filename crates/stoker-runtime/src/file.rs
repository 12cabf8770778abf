//! Reading a module's file quickly.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::slice;

use stoker_module::{Bytes, MAX_MODULE_SIZE};

use crate::lease::Leased;
use crate::mapping::{Advice, HUGE_PAGE, Mapping, READ_WRITE};

/// Gets the contents of a file, or pipe, of at most [`MAX_MODULE_SIZE`] bytes. Later changes to it do not affect them.
///
/// If only a part is likely to be needed, a large file is mapped if a lease on it makes that safe. Otherwise it is read into huge
/// pages, since page faults are most of the cost of reading tens of megabytes.
pub fn read_file(path: &Path, is_needed_whole: bool) -> io::Result<Bytes> {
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
    if !is_needed_whole && let Some(leased) = Leased::new(&file) {
        return Ok(Box::new(leased));
    }

    let pages = Mapping::private(len + 2 * HUGE_PAGE, READ_WRITE)?;
    let start = pages.start().next_multiple_of(HUGE_PAGE);
    pages.advise(start..start + len.next_multiple_of(HUGE_PAGE), Advice::HugePages);
    // SAFETY: the range is within the new mapping, which is zeroed and not yet shared.
    file.read_exact_at(unsafe { slice::from_raw_parts_mut(start as *mut u8, len) }, 0)?;
    Ok(Box::new(Contents { _pages: pages, start, len }))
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
