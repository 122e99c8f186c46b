//! The ring's protocol: one writer's stamped slots, and how a reader follows them.
//!
//! The loom test compiles this same file over loom's atomics. The writer only ever stores, so nothing that a
//! reader does, or leaves in the memory, can delay or mislead it.

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::{AtomicU64, fence};

/// The bits of a record's first word that are the caller's; the others hold the slot's checksum.
const PAYLOAD_MASK: u64 = (1 << 40) - 1;

/// A cache line.
pub const LINE_WORDS: usize = 8;
/// The loops over a slot of this size, which holds up to eight outputs, are unrolled.
const USUAL_SLOT_WORDS: usize = 2 * LINE_WORDS;

/// How often a read is tried again because the writer got in its way. Each failure takes a new publication.
pub const ATTEMPTS: usize = 1000;

/// The stamp of a slot that is being written. No position has it, and fresh memory starts with it.
const UNSETTLED: u64 = 0;

/// What a slot held for a reader that wanted one position.
#[derive(Debug, PartialEq)]
pub enum Found {
    Record,
    /// An earlier position, or a write in progress.
    Pending,
    Overwritten,
    /// The stamp is right and the checksum is not: something other than the writer stored here.
    Damaged,
}

/// Guards against what others may store in a shared mapping. Torn reads are caught by the stamps alone.
///
/// It is on the way of every prediction: one multiplication a word made a hop 12 ns longer.
struct Checksum {
    sum: u64,
    turn: u32,
}

impl Checksum {
    /// Odd, so that 64 words in a row are each turned by another amount.
    const TURN_BITS: u32 = 9;
    /// 2^64 over the golden ratio, which carries every bit of the sum into the bits that are kept.
    const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

    #[inline]
    fn new(position: u64, first_word: u64) -> Self {
        Self {
            sum: position.wrapping_add((first_word & PAYLOAD_MASK) << PAYLOAD_MASK.leading_zeros()),
            turn: 0,
        }
    }

    /// Each word is turned by its own amount, so that changes to two of them do not cancel.
    #[inline]
    fn add(&mut self, word: u64) {
        self.turn += Self::TURN_BITS;
        self.sum = self.sum.wrapping_add(word.rotate_left(self.turn));
    }

    #[inline]
    fn finish(self) -> u64 {
        (!self.sum).wrapping_mul(Self::MIXER) & !PAYLOAD_MASK
    }
}

/// Stores a record behind the slot's stamp.
#[inline(always)]
pub fn write_slot(slot: &[AtomicU64], position: u64, record: &[u64]) {
    match (slot.first_chunk::<USUAL_SLOT_WORDS>(), <&[u64; USUAL_SLOT_WORDS - 1]>::try_from(record)) {
        (Some(slot), Ok(record)) => write_words(slot, position, record),
        _ => write_words(slot, position, record),
    }
}

#[inline(always)]
fn write_words(slot: &[AtomicU64], position: u64, record: &[u64]) {
    // Stores leave a core in order, so a slot's second line would otherwise be asked for only once the first
    // had come, which makes a hop between distant cores 100 ns longer.
    slot.get(LINE_WORDS).into_iter().for_each(|second_line| start_to_own(second_line));
    // This store also starts to fetch the cache line, which hides the time of the checksum.
    slot[0].store(UNSETTLED, Release);
    fence(Release);
    let mut checksum = Checksum::new(position, record[0]);
    for (word, &value) in slot[2..].iter().zip(&record[1..]) {
        word.store(value, Relaxed);
        checksum.add(value);
    }
    slot[1].store((record[0] & PAYLOAD_MASK) | checksum.finish(), Relaxed);
    slot[0].store(position + 1, Release);
}

/// Starts to take the cache line at any address from memory or from its readers, for a store that is to come.
#[inline(always)]
pub fn start_to_own<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction is only a hint, and an x86-64 processor that lacks it passes over it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, preserves_flags, readonly));
    }
}

/// Copies the record at `position` into `record`, if that is what the slot holds from start to end.
#[inline(always)]
pub fn read_slot(slot: &[AtomicU64], position: u64, record: &mut [u64]) -> Found {
    match (slot.first_chunk::<USUAL_SLOT_WORDS>(), <&mut [u64; USUAL_SLOT_WORDS - 1]>::try_from(&mut *record))
    {
        (Some(slot), Ok(record)) => read_words(slot, position, record),
        _ => read_words(slot, position, record),
    }
}

#[inline(always)]
fn read_words(slot: &[AtomicU64], position: u64, record: &mut [u64]) -> Found {
    let stamp = slot[0].load(Acquire);
    // A waiting reader then asks for both lines at once, and not for the second only once the first has come.
    let _ = slot.get(LINE_WORDS).map(|second_line| second_line.load(Relaxed));
    if stamp <= position {
        return Found::Pending;
    }
    if stamp - 1 > position {
        return Found::Overwritten;
    }
    let first_word = slot[1].load(Relaxed);
    record[0] = first_word & PAYLOAD_MASK;
    let mut checksum = Checksum::new(position, first_word);
    for (value, word) in record[1..].iter_mut().zip(&slot[2..]) {
        *value = word.load(Relaxed);
        checksum.add(*value);
    }
    fence(Acquire);
    if slot[0].load(Relaxed) != stamp {
        return Found::Overwritten;
    }
    if first_word & !PAYLOAD_MASK == checksum.finish() { Found::Record } else { Found::Damaged }
}

/// Copies the newer record of two slots that the writer fills in turn, so that one is whole even after the
/// writer has died in the other.
pub fn read_newer(pair: [&[AtomicU64]; 2], record: &mut [u64]) -> Found {
    let mut stamps = pair.map(|slot| slot[0].load(Acquire));
    if stamps[0] == UNSETTLED {
        // The writer may have finished the first slot, and begun on the second, between the two loads.
        stamps[0] = pair[0][0].load(Acquire);
    }
    let newer = usize::from(stamps[1] > stamps[0]);
    match stamps[newer] {
        UNSETTLED => Found::Pending,
        stamp => match read_slot(pair[newer], stamp - 1, record) {
            Found::Pending => Found::Overwritten,
            found => found,
        },
    }
}

/// [`read_newer`], tried again while the writer gets in its way. Tells whether it found a record.
pub fn read_settled(pair: [&[AtomicU64]; 2], record: &mut [u64]) -> bool {
    let mut attempts = (0..ATTEMPTS).map(|_| read_newer(pair, record));
    attempts.find(|found| *found != Found::Overwritten) == Some(Found::Record)
}

/// How another thread than their writer takes back the records in a pair of slots: it hides them at once, and
/// the writer erases them when it comes to it. Each word has one writer, and the pair is hidden while they
/// differ.
pub struct Withdrawals<'a> {
    /// The number of the last withdrawal that was asked for.
    pub asked: &'a AtomicU64,
    /// The last for which the pair has been erased.
    pub done: &'a AtomicU64,
}

impl Withdrawals<'_> {
    pub fn ask(&self, number: u64) {
        self.asked.store(number, Release);
    }

    pub fn complete(&self, number: u64, pair: [&[AtomicU64]; 2]) {
        erase(pair);
        self.done.store(number, Release);
    }

    /// Whether `read` found a record in the pair, with no withdrawal open at any moment meanwhile.
    #[inline]
    pub fn allow(&self, read: impl FnOnce() -> bool) -> bool {
        let done = self.done.load(Acquire);
        read() && self.asked.load(Acquire) == done
    }
}

/// Leaves a symbol with no newest record. Only its publisher may do this.
pub fn erase(pair: [&[AtomicU64]; 2]) {
    pair.into_iter().for_each(|slot| slot[0].store(UNSETTLED, Release));
}

/// One step of a reader along a lane.
#[derive(Debug, PartialEq)]
pub enum Step {
    Record,
    Missed(u64),
    Empty,
}

/// One writer's slots.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    /// How many records are published. Readers look here only to join or to catch up.
    pub head: &'a AtomicU64,
    pub slots: &'a [AtomicU64],
    /// A power of two, at least 2.
    pub capacity: u64,
    pub slot_words: usize,
}

impl Lane<'_> {
    #[inline]
    pub fn slot(&self, position: u64) -> &[AtomicU64] {
        &self.slots[(position & (self.capacity - 1)) as usize * self.slot_words..][..self.slot_words]
    }

    /// Publishes a record. Positions count up from 0.
    #[inline]
    pub fn publish(&self, position: u64, record: &[u64]) {
        write_slot(self.slot(position), position, record);
        self.head.store(position + 1, Release);
    }

    /// The number of records published, if the last of them bears it out. Rubbish in `head` would otherwise
    /// send a reader to a position that the writer never reaches.
    pub fn confirmed_head(&self, scratch: &mut [u64]) -> Option<u64> {
        let head = self.head.load(Acquire);
        (head == 0 || read_slot(self.slot(head - 1), head - 1, scratch) == Found::Record).then_some(head)
    }

    /// Reads the record at `*cursor`, or moves the cursor past records that are gone and counts them.
    ///
    /// A slot that is being overwritten looks like one not yet written. With `thorough` the head settles
    /// which, at the price of one more cache line shared with the writer.
    #[inline]
    pub fn follow(&self, cursor: &mut u64, record: &mut [u64], thorough: bool) -> Step {
        match read_slot(self.slot(*cursor), *cursor, record) {
            Found::Record => {
                *cursor += 1;
                Step::Record
            }
            Found::Pending if !thorough => Step::Empty,
            _ => self.catch_up(cursor, record),
        }
    }

    #[cold]
    fn catch_up(&self, cursor: &mut u64, record: &mut [u64]) -> Step {
        let Some(head) = self.confirmed_head(record).filter(|&head| head > *cursor) else {
            return Step::Empty;
        };
        // The head has passed the cursor, so a record that is absent now will never come.
        if read_slot(self.slot(*cursor), *cursor, record) == Found::Record {
            *cursor += 1;
            return Step::Record;
        }
        // Half a ring ahead of the writer's next lap, so as not to be overtaken again at once.
        let resume = if head - *cursor >= self.capacity { head - self.capacity / 2 } else { *cursor + 1 };
        Step::Missed(resume - std::mem::replace(cursor, resume))
    }
}
