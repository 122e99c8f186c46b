//! A mapped ring, and its parts as atomic words.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use memmap2::MmapRaw;

use super::lane::{Lane, Withdrawals};
use super::layout::{BLOCK_WORDS, CLOSED_WORD, Layout, REPORT_WORDS};

/// A mapped ring. Its layout is a private copy, so rubbish in the mapping cannot move an access out of
/// bounds.
pub struct Memory {
    mapping: MmapRaw,
    pub layout: Layout,
    pub output_names: Vec<String>,
}

impl Memory {
    pub fn new(mapping: MmapRaw, layout: Layout, output_names: Vec<String>) -> Self {
        assert_eq!(mapping.len(), layout.bytes());
        Self { mapping, layout, output_names }
    }

    #[inline]
    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and is only ever accessed as atomics.
        unsafe { std::slice::from_raw_parts(self.mapping.as_ptr().cast(), self.mapping.len() / 8) }
    }

    pub fn closed(&self) -> &AtomicU64 {
        &self.words()[CLOSED_WORD]
    }

    #[inline]
    fn symbol(&self, slot: usize) -> &[AtomicU64] {
        let words = BLOCK_WORDS + 2 * self.layout.slot_words;
        &self.words()[self.layout.symbols_start..self.layout.lanes_start][slot * words..][..words]
    }

    pub fn name(&self, slot: usize) -> &[AtomicU64] {
        &self.symbol(slot)[..BLOCK_WORDS]
    }

    /// The two slots that take turns to hold a symbol's newest prediction.
    #[inline]
    pub fn newest(&self, slot: usize) -> [&[AtomicU64]; 2] {
        self.symbol(slot)[BLOCK_WORDS..].split_at(self.layout.slot_words).into()
    }

    /// `None` in format 1.
    #[inline]
    pub fn withdrawals(&self, slot: usize) -> Option<Withdrawals<'_>> {
        let [asked, done] = self.words().get(self.layout.withdrawals_start + 2 * slot..)?.first_chunk()?;
        Some(Withdrawals { asked, done })
    }

    /// The names of the symbols that were removed last, as a lane of name slots. `None` in format 1.
    pub fn former_names(&self) -> Option<Lane<'_>> {
        let Layout { former_names_start, former_names, .. } = self.layout;
        let (head, slots) = self.words().get(former_names_start..)?.split_at_checked(BLOCK_WORDS)?;
        Some(Lane { head: &head[0], slots, capacity: former_names as u64, slot_words: BLOCK_WORDS })
    }

    /// `None` in formats 1 and 2.
    pub fn board(&self) -> Option<BoardSlots<'_>> {
        let board = self.words().get(self.layout.board_start..)?;
        let (reports, ticks) = board.split_at_checked(2 * REPORT_WORDS)?;
        Some(BoardSlots { reports: reports.split_at(REPORT_WORDS).into(), ticks })
    }

    fn lane(&self, index: usize) -> Lane<'_> {
        let Layout { shape, slot_words, lanes_start, lane_words, .. } = self.layout;
        let words = &self.words()[lanes_start + index * lane_words..][..lane_words];
        Lane { head: &words[0], slots: &words[BLOCK_WORDS..], capacity: shape.capacity as u64, slot_words }
    }
}

/// The slots that the monitor writes.
pub struct BoardSlots<'a> {
    /// They take turns, so that one is whole even after the writer has died in the other.
    pub reports: [&'a [AtomicU64]; 2],
    ticks: &'a [AtomicU64],
}

impl<'a> BoardSlots<'a> {
    /// Where the counts of the symbol in `slot` go.
    pub fn ticks(&self, slot: usize) -> &'a [AtomicU64] {
        &self.ticks[slot * BLOCK_WORDS..][..BLOCK_WORDS]
    }
}

/// A lane whose place is worked out once, since doing that for each prediction shows in the time of a hop.
#[derive(Clone)]
pub struct HeldLane {
    lane: Lane<'static>,
    _memory: Arc<Memory>,
}

impl HeldLane {
    pub fn new(memory: &Arc<Memory>, index: usize) -> Self {
        // SAFETY: the mapping lasts as long as `_memory`, and `get` lends the lane for no longer.
        let lasting = unsafe { &*Arc::as_ptr(memory) };
        Self { lane: lasting.lane(index), _memory: memory.clone() }
    }

    #[inline]
    pub fn get(&self) -> &Lane<'_> {
        &self.lane
    }
}
