//! Keeping a fork from costing the parent's ticks their page faults.
//!
//! A fork makes each private page read-only until its next store, which then faults and copies it. So the
//! memory that ticks write is listed, and handled in one of two ways. The whole pages inside a large span are
//! withheld from the child, and the fork never touches them. All the rest shares its pages with other
//! people's data, and is made writable again before `fork` returns to the parent.

use std::ops::Range;

use crate::fork::{Duties, Process, duties};
use crate::pages::{advise, pages_inside, stack};

/// Less than this is quicker to copy than to withhold.
const MIN_WITHHELD_BYTES: usize = 32 << 10;
/// Each takes up to two of the 65,530 mappings that Linux allows a process, and the host needs its share.
const MAX_WITHHELD_SPANS: usize = 8192;

/// A list of the addresses that some values take up.
#[derive(Default)]
pub struct Spans(Vec<Range<usize>>);

impl Spans {
    /// Adds the value itself, and not what it points to.
    pub fn add<T: ?Sized>(&mut self, value: &T) {
        let start = std::ptr::from_ref(value).addr();
        self.0.push(start..start + size_of_val(value));
    }

    /// Adds all of a vector's capacity.
    pub fn add_capacity<T>(&mut self, items: &Vec<T>) {
        let start = items.as_ptr().addr();
        self.0.push(start..start + items.capacity() * size_of::<T>());
    }
}

impl Extend<Range<usize>> for Spans {
    fn extend<I: IntoIterator<Item = Range<usize>>>(&mut self, spans: I) {
        self.0.extend(spans);
    }
}

/// For as long as this lives, a store to its memory takes no page fault after a fork.
pub struct Footprint {
    process: Process,
    key: u64,
    withheld: Vec<Range<usize>>,
}

impl Footprint {
    /// # Safety
    /// The memory is private, is in no other footprint, and is neither freed nor moved before this is
    /// dropped. A forked child, which finds zeros in parts of it, never reads, writes or frees it.
    pub unsafe fn new(spans: Spans) -> Self {
        let process = Process::current();
        let mut duties = duties();
        let mut withheld = Vec::new();
        let mut rewritten = Vec::new();
        for span in spans.0.into_iter().filter(|span| !span.is_empty()) {
            let inner = pages_inside(&span);
            let is_worth_it = inner.len() >= MIN_WITHHELD_BYTES && duties.withheld_spans < MAX_WITHHELD_SPANS;
            if is_worth_it && advise(&inner, libc::MADV_WIPEONFORK) {
                rewritten.extend([span.start..inner.start, inner.end..span.end]);
                withheld.push(inner);
                duties.withheld_spans += 1;
            } else {
                rewritten.push(span);
            }
        }
        Self::register(process, &mut duties, rewritten, withheld)
    }

    /// A footprint that withholds nothing, so a child may use the memory and the parent may free it at any
    /// time.
    pub fn shared_with_children(spans: Spans) -> Self {
        let process = Process::current();
        Self::register(process, &mut duties(), spans.0, Vec::new())
    }

    /// The stack that the calling function and its callees use.
    pub(crate) fn of_stack() -> Self {
        Self::shared_with_children(Spans(vec![stack()]))
    }

    fn register(
        process: Process,
        duties: &mut Duties,
        rewritten: Vec<Range<usize>>,
        withheld: Vec<Range<usize>>,
    ) -> Self {
        let key = duties.next_key;
        duties.next_key += 1;
        duties.rewritten.insert(key, rewritten);
        Self { process, key, withheld }
    }
}

impl Drop for Footprint {
    fn drop(&mut self) {
        if self.process.is_forked() {
            return;
        }
        let mut duties = duties();
        duties.rewritten.remove(&self.key);
        duties.withheld_spans -= self.withheld.len();
        // The allocator will give these pages to someone whose children need them.
        for span in &self.withheld {
            advise(span, libc::MADV_KEEPONFORK);
        }
    }
}
