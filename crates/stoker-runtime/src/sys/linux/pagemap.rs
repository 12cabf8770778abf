//! Asking the kernel which pages have been written.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use std::{mem, process};

use libc::{PAGE_IS_FILE, PAGE_IS_PFNZERO, PAGE_IS_PRESENT, PAGE_IS_SWAPPED, page_region, pm_scan_arg};

use super::check;

/// How many runs of pages one call reports.
const RUNS: usize = 256;

/// This process's page map. In the child of a `fork`, the file would still describe the parent.
fn page_map() -> Option<&'static File> {
    static PAGE_MAP: OnceLock<Option<(u32, File)>> = OnceLock::new();

    let open = || Some((process::id(), File::open("/proc/self/pagemap").ok()?));
    let (owner, file) = PAGE_MAP.get_or_init(open).as_ref()?;
    (*owner == process::id()).then_some(file)
}

/// The runs of pages in a private mapping that have a copy of their own. Every other page reads as zeros, or as its file does.
///
/// There is no answer if they are more than `limit` bytes, or before Linux 6.7.
pub(crate) fn private_pages(range: Range<usize>, limit: usize) -> Option<Vec<Range<usize>>> {
    let not_private = u64::from(PAGE_IS_FILE | PAGE_IS_PFNZERO);
    let mut runs = [page_region { start: 0, end: 0, categories: 0 }; RUNS];
    let (mut found, mut size, mut start) = (Vec::new(), 0, range.start);
    while start < range.end {
        // SAFETY: it is all integers.
        let mut scan: pm_scan_arg = unsafe { mem::zeroed() };
        scan.size = size_of::<pm_scan_arg>() as u64;
        (scan.start, scan.end) = (start as u64, range.end as u64);
        (scan.vec, scan.vec_len) = (runs.as_mut_ptr() as u64, RUNS as u64);
        (scan.category_mask, scan.category_inverted) = (not_private, not_private);
        scan.category_anyof_mask = u64::from(PAGE_IS_PRESENT | PAGE_IS_SWAPPED);
        // SAFETY: with no flags, the kernel writes only to `scan` and to so many `runs`.
        let count = check(unsafe { libc::ioctl(page_map()?.as_raw_fd(), libc::PAGEMAP_SCAN, &mut scan) }).ok()?;
        for run in &runs[..count as usize] {
            found.push(run.start as usize..run.end as usize);
            size += (run.end - run.start) as usize;
        }
        if size > limit || scan.walk_end as usize <= start {
            return None;
        }
        start = scan.walk_end as usize;
    }
    Some(found)
}
