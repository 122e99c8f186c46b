//! Pages of memory: which ones a span or the stack lies on, and advice to the system about them.

use std::ops::Range;

/// More stack than a tick uses, and less than the smallest that a thread gets by default.
const STACK_BYTES: usize = 64 << 10;

/// Enough for the frames of the nearest callers.
const CALLERS_BYTES: usize = 4 << 10;

/// Takes the page faults now, on the thread that has forked. That may be the one that hands in ticks.
pub fn make_writable<'a>(spans: impl Iterator<Item = &'a Range<usize>>) {
    // Small values mostly lie on the pages of the one before, and then need no call of their own.
    let mut done = 0..0;
    for span in spans.filter(|span| !span.is_empty()) {
        if span.start < done.start || span.end > done.end {
            done = pages_around(span);
            advise(&done, libc::MADV_POPULATE_WRITE);
        }
    }
    // Downwards a page at a time, because nothing says where the stack starts or ends.
    let pages = pages_around(&stack()).step_by(page_bytes()).rev();
    let mut taken = pages.map(|page| advise(&(page..page + page_bytes()), libc::MADV_POPULATE_WRITE));
    let _ = taken.any(|is_taken| is_taken) && taken.all(|is_taken| is_taken);
}

#[inline(always)]
pub fn stack() -> Range<usize> {
    let marker = 0_u8;
    let here = std::ptr::from_ref(&marker).addr();
    here.saturating_sub(STACK_BYTES)..here + CALLERS_BYTES
}

fn page_bytes() -> usize {
    // SAFETY: the call takes only a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub fn pages_inside(span: &Range<usize>) -> Range<usize> {
    span.start.next_multiple_of(page_bytes())..span.end / page_bytes() * page_bytes()
}

fn pages_around(span: &Range<usize>) -> Range<usize> {
    span.start / page_bytes() * page_bytes()..span.end.next_multiple_of(page_bytes())
}

/// Tells whether the advice was taken. Where it is not, as before Linux 5.14, ticks are slower but no less
/// right.
pub fn advise(pages: &Range<usize>, advice: libc::c_int) -> bool {
    // SAFETY: none of the advice given here changes what this process finds at any address.
    unsafe { libc::madvise(std::ptr::without_provenance_mut(pages.start), pages.len(), advice) == 0 }
}
