//! Asking the kernel which pages have been written.

use std::fs::File;
use std::mem;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

use libc::{PAGE_IS_FILE, PAGE_IS_PFNZERO, PAGE_IS_PRESENT, PAGE_IS_SWAPPED, page_region, pm_scan_arg};

use super::{Advice, Mapping, check, page_size};

/// How many runs of pages one call reports.
const RUNS: usize = 256;

/// This process's page map. In the child of a `fork`, the file would still describe the parent.
///
/// A child is known by a mark that the kernel wipes for it. Its process id may be its parent's, in another namespace.
fn page_map() -> Option<&'static File> {
    static PAGE_MAP: OnceLock<Option<(Mapping, File)>> = OnceLock::new();

    let open = || {
        let mark = Mapping::reserve(page_size()).ok()?;
        let page = mark.start()..mark.end();
        mark.commit(page.clone()).and_then(|()| mark.require(page, Advice::ZerosForChildren)).ok()?;
        // SAFETY: the page is writable, and nothing else has its address.
        unsafe { (mark.start() as *mut u8).write(1) };
        Some((mark, File::open("/proc/self/pagemap").ok()?))
    };
    let (mark, file) = PAGE_MAP.get_or_init(open).as_ref()?;
    // SAFETY: the page is readable, and is never written again.
    (unsafe { (mark.start() as *const u8).read_volatile() } != 0).then_some(file)
}

/// The runs of pages in a private mapping that have a copy of their own. Every other page reads as zeros or, within `file`, as
/// that does. A copy that is all zeros may have been merged with the kernel's page of zeros, so within `file` that counts too.
///
/// There is no answer if they are more than `limit` bytes, or before Linux 6.7.
pub(crate) fn private_pages(range: Range<usize>, file: Range<usize>, limit: usize) -> Option<Vec<Range<usize>>> {
    let mut runs = [page_region { start: 0, end: 0, categories: 0 }; RUNS];
    let (mut found, mut size, mut start) = (Vec::new(), 0, range.start);
    while start < range.end {
        // SAFETY: it is all integers.
        let mut scan: pm_scan_arg = unsafe { mem::zeroed() };
        scan.size = size_of::<pm_scan_arg>() as u64;
        (scan.start, scan.end) = (start as u64, range.end as u64);
        (scan.vec, scan.vec_len) = (runs.as_mut_ptr() as u64, RUNS as u64);
        (scan.category_mask, scan.category_inverted) = (PAGE_IS_FILE.into(), PAGE_IS_FILE.into());
        scan.return_mask = PAGE_IS_PFNZERO.into();
        scan.category_anyof_mask = u64::from(PAGE_IS_PRESENT | PAGE_IS_SWAPPED);
        // SAFETY: with no flags, the kernel writes only to `scan` and to so many `runs`.
        let count = check(unsafe { libc::ioctl(page_map()?.as_raw_fd(), libc::PAGEMAP_SCAN, &mut scan) }).ok()?;
        for run in &runs[..count as usize] {
            let mut pages = run.start as usize..run.end as usize;
            if run.categories & u64::from(PAGE_IS_PFNZERO) != 0 {
                pages = pages.start.max(file.start)..pages.end.min(file.end);
            }
            size += pages.len();
            found.extend((!pages.is_empty()).then_some(pages));
        }
        if size > limit || scan.walk_end as usize <= start {
            return None;
        }
        start = scan.walk_end as usize;
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_of_zeros_is_private_only_in_place_of_a_file_and_a_child_has_no_answer() {
        let pages = Mapping::reserve(4 * page_size()).unwrap();
        let page = |index: usize| pages.start() + index * page_size()..pages.start() + (index + 1) * page_size();
        let all = pages.start()..pages.end();
        pages.commit(all.clone()).unwrap();
        pages.advise(all.clone(), Advice::SmallPages);
        // SAFETY: the pages are writable, and only this has them.
        unsafe {
            (page(0).start as *mut u8).write_volatile(1);
            (1..4).for_each(|index| _ = (page(index).start as *const u8).read_volatile());
        }
        // An older kernel cannot say.
        let Some(found) = private_pages(all, page(2), usize::MAX) else { return };
        assert_eq!(found, [page(0), page(2)]);

        let mut status = -1;
        // SAFETY: the child only reads what has been initialised, and exits.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(page_map().is_some().into()),
                child => libc::waitpid(child, &mut status, 0),
            };
        }
        assert_eq!(status, 0);
    }
}
