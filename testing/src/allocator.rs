//! Counts a thread's calls to the allocator, for tests of code that must make none.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

thread_local!(static CALLS: Cell<u64> = const { Cell::new(0) });

/// The system's allocator, with a count. A test program makes it its `#[global_allocator]`.
pub struct CountingAllocator;

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller keeps the contract of `alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller keeps the contract of `alloc_zeroed`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the pointer came from the system's allocator, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How often `work` takes or frees memory on the calling thread.
///
/// # Panics
/// Unless [`CountingAllocator`] is the global one, since the count would always be 0.
#[track_caller]
pub fn allocator_calls_in(work: impl FnOnce()) -> u64 {
    let start = CALLS.get();
    drop(black_box(Box::new(0)));
    let before = CALLS.get();
    assert_eq!(before - start, 2, "expected CountingAllocator as the #[global_allocator]");
    work();
    CALLS.get() - before
}
