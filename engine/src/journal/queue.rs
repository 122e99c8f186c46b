//! The queue from a recording thread to the writer. When it is full a record is lost, since a tick must not
//! wait.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use attick_process::{Footprint, Spans};
use rtrb::{Consumer, Producer, RingBuffer};

use super::record::Header;

/// Over 100,000 events, so at a million a second the disk may stall for a tenth of a second.
const QUEUE_BYTES: usize = 16 << 20;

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
        let needed = size_of_val(&words) + tail.len();
        // The exact count is on the writer's cache line, so it is fetched only when the queue looks full.
        let has_room = self.bytes.cached_slots() >= needed || self.bytes.slots() >= needed;
        let Some(header) = header.before(COUNT - 1, tail).filter(|_| has_room) else { return false };
        words[0] = header;
        self.bytes.push_entire_slice(bytemuck::cast_slice(&words)).is_ok()
            && (tail.is_empty() || self.bytes.push_entire_slice(tail).is_ok())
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
