//! Queues that a tick can use without waiting for a page.

use attick_process::Spans;
use rtrb::{Consumer, Producer, RingBuffer};

/// A queue whose pages are already mapped. Its memory, which lasts as long as either end, is added to
/// `spans`.
pub fn touched_queue<T>(
    capacity: usize,
    filler: impl Fn() -> T,
    spans: &mut Spans,
) -> (Producer<T>, Consumer<T>) {
    let (mut producer, mut consumer) = RingBuffer::new(capacity);
    while producer.push(filler()).is_ok() {}
    spans.add(producer.buffer());
    spans.add(consumer.read_chunk(capacity).expect("the queue is full").as_slices().0);
    while consumer.pop().is_ok() {}
    (producer, consumer)
}
