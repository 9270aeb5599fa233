//! Counts each thread's use of the heap, so that tests can run side by side.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// Bytes, from the start of a measurement.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Held at its end.
    pub left: isize,
    /// The most that were held at once.
    pub peak: usize,
    /// All that were taken. Whatever is copied or built shows here, so it stands for work.
    pub taken: usize,
}

const NOTHING: Usage = Usage {
    left: 0,
    peak: 0,
    taken: 0,
};

thread_local!(static USAGE: Cell<Usage> = const { Cell::new(NOTHING) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: isize) {
    let old = USAGE.get();
    let left = old.left + change;
    USAGE.set(Usage {
        left,
        peak: old.peak.max(left.max(0) as usize),
        taken: old.taken + change.max(0) as usize,
    });
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Usage) {
    USAGE.set(NOTHING);
    (work(), USAGE.get())
}
