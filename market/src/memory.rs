//! Reserving memory, and bringing it near before it is needed.

use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::Zeroable;

use crate::limits::MarketError;

/// Indices are `u32`.
const MAX_ITEMS: usize = 1 << 31;
const CACHE_LINE_BYTES: usize = 64;
const SMALLEST_PAGE_BYTES: usize = 4096;
#[cfg(target_os = "linux")]
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// When a pool of the books takes its memory.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reservation {
    AtOnce,
    AsNeeded,
}

/// An empty vector that can take `count` items without allocating.
pub(crate) fn reserve<T>(count: usize, what: &'static str) -> Result<Vec<T>, MarketError> {
    let mut items = Vec::new();
    if count >= MAX_ITEMS || items.try_reserve_exact(count).is_err() {
        return Err(MarketError::OutOfMemory { count, what });
    }
    #[cfg(target_os = "linux")]
    prefer_huge_pages(items.spare_capacity_mut());
    Ok(items)
}

/// `count` items of zeros, whose pages the system backs only once they are written.
pub(crate) fn zeroed<T: Zeroable>(count: usize, what: &'static str) -> Result<Vec<T>, MarketError> {
    let items = (count < MAX_ITEMS).then(|| bytemuck::try_zeroed_vec(count).ok()).flatten();
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
    let mut items = items.ok_or(MarketError::OutOfMemory { count, what })?;
    #[cfg(target_os = "linux")]
    prefer_huge_pages(&mut items);
    Ok(items)
}

/// Thousands of books are read at random, and with small pages most reads would also miss the TLB. The
/// first pages stay small, so that a few books stay cheap.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<T>(memory: &mut [T]) {
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.wrapping_add(HUGE_PAGE_BYTES / 2).align_offset(HUGE_PAGE_BYTES) + HUGE_PAGE_BYTES / 2;
    let length = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    // SAFETY: the range lies inside `memory`, or is empty, and the advice changes no contents.
    unsafe { libc::madvise(start.wrapping_add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
}

/// Makes room for `count` items in all.
#[cold]
pub(crate) fn enlarge<T>(items: &mut Vec<T>, count: usize, what: &'static str) -> Result<(), MarketError> {
    if count >= MAX_ITEMS || items.try_reserve_exact(count - items.len()).is_err() {
        return Err(MarketError::OutOfMemory { count, what });
    }
    #[cfg(target_os = "linux")]
    prefer_huge_pages_throughout(addresses(items));
    Ok(())
}

/// Advice on a part would split the mapping, which could then be enlarged only by copying it.
#[cfg(target_os = "linux")]
fn prefer_huge_pages_throughout(memory: Range<usize>) {
    if memory.len() > HUGE_PAGE_BYTES {
        // SAFETY: `sysconf` has no preconditions.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let start = memory.start / page_bytes * page_bytes;
        // SAFETY: the advice changes no contents, so it may reach to the edges of the first and last page.
        unsafe {
            libc::madvise(std::ptr::without_provenance_mut(start), memory.end - start, libc::MADV_HUGEPAGE)
        };
    }
}

/// Makes the system back all of a vector's capacity now, and not at its first use.
pub(crate) fn prefault<T>(items: &mut Vec<T>) {
    let spare = items.spare_capacity_mut();
    spare.fill_with(MaybeUninit::zeroed);
    std::hint::black_box(spare);
}

/// Makes the system back items that came from [`zeroed`]. Their values stay.
pub(crate) fn touch<T: Copy>(items: &mut [T]) {
    let items_per_page = (SMALLEST_PAGE_BYTES / size_of::<T>()).max(1);
    for page in items.chunks_mut(items_per_page) {
        let last = page.len() - 1;
        for at in [0, last] {
            page[at] = std::hint::black_box(page[at]);
        }
    }
}

/// The addresses of all of a vector's capacity.
pub(crate) fn addresses<T>(items: &Vec<T>) -> Range<usize> {
    let start = items.as_ptr().addr();
    start..start + items.capacity() * size_of::<T>()
}

/// Starts to load the cache lines from item `index` on, which need not exist.
#[inline(always)]
pub(crate) fn prefetch<const LINES: usize, T>(items: &[T], index: usize) {
    for line in 0..LINES {
        let address = items.as_ptr().wrapping_add(index).cast::<i8>().wrapping_add(CACHE_LINE_BYTES * line);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch reads nothing and cannot fault, whatever the address.
        unsafe {
            std::arch::x86_64::_mm_prefetch(address, std::arch::x86_64::_MM_HINT_T0)
        };
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch reads nothing and cannot fault, whatever the address.
        unsafe {
            std::arch::asm!(
                "prfm pldl1keep, [{}]",
                in(reg) address,
                options(nostack, readonly, preserves_flags),
            )
        };
        let _ = address;
    }
}
