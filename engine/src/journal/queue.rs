//! The queue from a recording thread to the writer. When it is full a record is lost, since a tick must not
//! wait.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use attick_process::{Footprint, Spans};
use rtrb::{Consumer, CopyToUninit, Producer, RingBuffer};

use super::record::Header;
use crate::predictions::{LINE_WORDS, start_to_own};

/// Over 100,000 events, so at a million a second the disk may stall for a tenth of a second.
const QUEUE_BYTES: usize = 16 << 20;
/// The queue is too long to stay in a core's caches, and a store that waits for its line holds up all those of
/// the model behind it. So each record asks for the lines of one that is a few ticks away.
const FETCH_AHEAD_BYTES: usize = 512;
const LINE_BYTES: usize = LINE_WORDS * size_of::<u64>();

/// The recording thread's end.
pub struct Sender {
    /// First, so that it is dropped before the queue.
    _footprint: Footprint,
    bytes: Producer<u8>,
    /// Records that have been lost since the last hole was recorded.
    unreported: u64,
    /// How many holes have been recorded.
    holes: u64,
    lost: Arc<AtomicU64>,
}

/// The writer's end.
pub struct Receiver {
    bytes: Consumer<u8>,
    /// What has left the queue and is not in a block yet. It may end in a part of a record.
    pub pending: Vec<u8>,
}

/// Both ends of a queue whose pages are already mapped. Each record that it loses is added to `lost`.
pub fn connect(lost: Arc<AtomicU64>) -> (Sender, Receiver) {
    let (mut producer, consumer) = RingBuffer::new(QUEUE_BYTES);
    let mut spans = Spans::default();
    spans.add(producer.buffer());
    let mut room = producer.write_chunk_uninit(QUEUE_BYTES).expect("the queue is empty");
    let memory = room.as_mut_slices().0;
    // SAFETY: the slice is that many bytes long.
    unsafe { memory.as_mut_ptr().write_bytes(u8::MAX, memory.len()) };
    spans.add(memory);
    // SAFETY: the sender holds an end of the queue, and no forked child uses or drops an engine.
    let footprint = unsafe { Footprint::new(spans) };
    let sender = Sender { _footprint: footprint, bytes: producer, unreported: 0, holes: 0, lost };
    (sender, Receiver { bytes: consumer, pending: Vec::new() })
}

impl Sender {
    /// Queues a record, or counts it as lost. The first of `words` is left for the header.
    #[inline]
    pub fn send<const COUNT: usize>(&mut self, header: Header, words: [u64; COUNT], tail: &[u8]) {
        if self.unreported > 0 || !self.try_send(header, words, tail) {
            self.lose();
        }
    }

    #[inline]
    fn try_send<const COUNT: usize>(&mut self, header: Header, mut words: [u64; COUNT], tail: &[u8]) -> bool {
        let Some(header) = header.before(COUNT - 1, tail) else { return false };
        words[0] = header;
        let words: &[u8] = bytemuck::cast_slice(&words);
        let Ok(mut room) = self.bytes.write_chunk_uninit(words.len() + tail.len()) else { return false };
        match room.as_mut_slices() {
            (whole, []) => {
                let (for_words, for_tail) = whole.split_at_mut(words.len());
                words.copy_to_uninit(for_words);
                tail.copy_to_uninit(for_tail);
                let ahead = whole.as_ptr().wrapping_add(whole.len().max(FETCH_AHEAD_BYTES));
                for offset in (0..whole.len().min(FETCH_AHEAD_BYTES)).step_by(LINE_BYTES) {
                    start_to_own(ahead.wrapping_add(offset));
                }
            }
            (last, first) => copy_round_the_end([words, tail], last, first),
        }
        // SAFETY: the words and the tail have filled the room.
        unsafe { room.commit_all() };
        true
    }

    #[cold]
    fn lose(&mut self) {
        self.unreported += 1;
        self.lost.fetch_add(1, Relaxed);
    }

    /// Records the hole, if there is one and the writer has caught up. Until then every record is lost.
    #[inline]
    pub fn close_hole(&mut self, header: Header, tail: &[u8]) {
        // Waiting for half of the queue makes one hole, where taking each free byte would make thousands.
        if self.unreported > 0
            && self.bytes.slots() >= QUEUE_BYTES / 2
            && self.try_send(header, [0, self.unreported], tail)
        {
            self.unreported = 0;
            self.holes += 1;
        }
    }

    /// A number that stays the same for as long as nothing is lost. `None` within a hole.
    #[inline]
    pub fn unbroken_stretch(&self) -> Option<u64> {
        (self.unreported == 0).then_some(self.holes)
    }
}

/// Fills the last bytes of the queue and then its first.
#[cold]
fn copy_round_the_end<'a>(
    parts: [&[u8]; 2],
    mut last: &'a mut [MaybeUninit<u8>],
    mut first: &'a mut [MaybeUninit<u8>],
) {
    for part in parts {
        let (before, after) = part.split_at(part.len().min(last.len()));
        for (bytes, room) in [(before, &mut last), (after, &mut first)] {
            bytes.copy_to_uninit(room.split_off_mut(..bytes.len()).expect("the room fits the record"));
        }
    }
}

impl Receiver {
    /// Moves all that is in the queue to `pending`.
    pub fn fetch(&mut self) {
        if let Ok(waiting) = self.bytes.read_chunk(self.bytes.slots()) {
            let (first, second) = waiting.as_slices();
            self.pending.extend_from_slice(first);
            self.pending.extend_from_slice(second);
            waiting.commit_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_whole_wherever_the_end_of_the_queue_cuts_it() {
        let record = *b"words and a tail";
        let (words, tail) = record.split_at(5);
        for cut in 0..=record.len() {
            let mut room = [MaybeUninit::new(0); 16];
            let (last, first) = room.split_at_mut(cut);
            copy_round_the_end([words, tail], last, first);
            // SAFETY: every byte was given a value at the start.
            assert_eq!(room.map(|byte| unsafe { byte.assume_init() }), record);
        }
    }
}
