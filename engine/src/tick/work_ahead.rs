//! The symbols whose window model could start on its next answer now.

use std::collections::VecDeque;

use attick_process::Spans;

/// Seats in the order of their last ticks, each at most once, so it never outgrows its memory.
pub struct Ahead {
    seats: VecDeque<usize>,
    is_listed: Box<[bool]>,
}

impl Ahead {
    /// Adds its memory to `spans`.
    pub fn new(seats: usize, spans: &mut Spans) -> Self {
        let queue = Vec::with_capacity(seats);
        let is_listed: Box<[bool]> = vec![false; seats].into();
        spans.add_capacity(&queue);
        spans.add(&is_listed[..]);
        // The conversion keeps the vector's memory.
        Self { seats: queue.into(), is_listed }
    }

    #[inline]
    pub fn add(&mut self, seat: usize) {
        if !std::mem::replace(&mut self.is_listed[seat], true) {
            self.seats.push_back(seat);
        }
    }

    #[inline]
    pub fn take(&mut self) -> Option<usize> {
        self.seats.pop_front().inspect(|&seat| self.is_listed[seat] = false)
    }
}
