//! The symbols whose window model could start on its next answer now.

use std::collections::VecDeque;

/// Seats in the order of their last ticks, each at most once, so it never outgrows its memory.
pub struct Ahead {
    seats: VecDeque<usize>,
    is_listed: Box<[bool]>,
}

impl Ahead {
    pub fn new(seats: usize) -> Self {
        Self { seats: VecDeque::with_capacity(seats), is_listed: vec![false; seats].into() }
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
