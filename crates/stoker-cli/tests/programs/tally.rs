//! Fills some collections through an allocator that keeps a tally.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Bytes and blocks: in all, at the peak and live.
static TALLY: [AtomicU64; 6] = [const { AtomicU64::new(0) }; 6];

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn add(size: usize) {
    TALLY[0].fetch_add(size as u64, Relaxed);
    TALLY[1].fetch_add(1, Relaxed);
    let (bytes, blocks) = (TALLY[4].fetch_add(size as u64, Relaxed) + size as u64, TALLY[5].fetch_add(1, Relaxed) + 1);
    if bytes > TALLY[2].fetch_max(bytes, Relaxed) {
        TALLY[3].store(blocks, Relaxed);
    }
}

fn remove(size: usize) {
    TALLY[4].fetch_sub(size as u64, Relaxed);
    TALLY[5].fetch_sub(1, Relaxed);
}

// SAFETY: every call is passed on to `System`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        add(layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        remove(layout.size());
        unsafe { System.dealloc(old, layout) }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        remove(layout.size());
        add(size);
        unsafe { System.realloc(old, layout, size) }
    }
}

/// Gives one number of the tally.
#[unsafe(no_mangle)]
pub extern "C" fn run(which: usize) -> u64 {
    let mut rows: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for number in 0..5000u64 {
        rows.entry(format!("row {}", number * number % 97)).or_default().push(number);
        black_box(vec![0u8; number as usize % 300]);
    }
    std::mem::forget(black_box(rows.pop_first()));
    drop(rows);
    TALLY[which].load(Relaxed)
}
