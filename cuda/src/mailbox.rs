//! The host's end of the mailbox: ticks and answers as stamped words in mapped memory.
//!
//! Each team has a few boxes. A thread claims any free one for the length of a call, so a paused thread holds
//! up no other. A box's requests are numbered one after another, and none is written until the last has been
//! answered. Each word carries that number, so a reader needs no flag or fence to know that it has all of them.

use crate::driver::Mapped;
use crate::error::Fault;
use crate::protocol::{
    BOXES, CONTROL_AT, Command, Control, HEADER_LEN, LEASE_AT, MailboxLayout, ON_TIME_AT, REQUESTS_AT,
};
use crate::watchdog::Wait;
use crossbeam_utils::CachePadded;
use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// A stream's place on the card. Its rings pass through its team's caches, so it is flushed there before it moves.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub index: u32,
    pub team: usize,
    /// The box in which a request missed its deadline. The card may yet act on it, so the slot's next request
    /// has to queue behind it there.
    late_box: Option<usize>,
}

impl Slot {
    pub const fn new(index: u32, team: usize) -> Self {
        Self { index, team, late_box: None }
    }
}

/// The first numbers of an order or a burst.
pub(crate) const fn header(first: u32, slot: &Slot, position: u64) -> [u32; HEADER_LEN] {
    [first, slot.index, position as u32, (position >> 32) as u32]
}

struct Claim {
    is_taken: AtomicBool,
    /// Of the last request. Only the holder touches it.
    sequence: AtomicU32,
}

pub(crate) struct Mailboxes {
    memory: Mapped,
    layout: MailboxLayout,
    claims: Vec<[CachePadded<Claim>; BOXES]>,
}

const fn stamped(bits: u32, sequence: u32) -> u64 {
    (sequence as u64) << 32 | bits as u64
}

const fn stamp_of(word: u64) -> u32 {
    (word >> 32) as u32
}

impl Mailboxes {
    /// Starts as if request `sequence` had just been answered in every box.
    ///
    /// # Safety
    /// The memory must outlive the mailboxes, and be used for nothing else.
    pub unsafe fn new(memory: Mapped, layout: MailboxLayout, sequence: u32) -> Self {
        let claim = |_| CachePadded::new(Claim { is_taken: false.into(), sequence: sequence.into() });
        let claims = (0..memory.bytes / 8 / layout.words).map(|_| std::array::from_fn(claim)).collect();
        let mailboxes = Self { memory, layout, claims };
        for team in 0..mailboxes.teams() {
            mailboxes.words(team).iter().for_each(|word| word.store(stamped(0, sequence), Relaxed));
        }
        mailboxes
    }

    pub fn teams(&self) -> usize {
        self.claims.len()
    }

    #[inline]
    fn words(&self, team: usize) -> &[AtomicU64] {
        // SAFETY: the promise made to `new`.
        let all = unsafe { self.memory.words() };
        &all[team * self.layout.words..][..self.layout.words]
    }

    pub fn control(&self, team: usize, control: Control) {
        self.words(team)[CONTROL_AT].store(control as u64, Relaxed);
    }

    /// Has every team leave now, and at once in any later lease.
    pub fn stop(&self) {
        (0..self.teams()).for_each(|team| self.control(team, Control::Stop));
    }

    /// The last lease that any team has started.
    pub fn started_lease(&self) -> u32 {
        self.words(0)[LEASE_AT].load(Relaxed) as u32
    }

    pub fn has_been_on_time(&self, team: usize) -> bool {
        self.words(team)[ON_TIME_AT].load(Relaxed) as u32 != 0
    }

    /// Sends one request and waits for the first `out.len()` numbers of its answer, at least one.
    #[inline]
    pub fn call(
        &self,
        wait: &mut Wait,
        slot: &mut Slot,
        (command, position): (Command, u64),
        row: &[f32],
        out: &mut [f32],
    ) -> Result<(), Fault> {
        let claims = &self.claims[slot.team];
        let allowed = slot.late_box.map_or(0..BOXES, |index| index..index + 1);
        let is_claimed = |&index: &usize| !claims[index].is_taken.swap(true, Acquire);
        let index = wait.until(|| allowed.clone().find(is_claimed))?;
        let outcome = self.converse(wait, slot, index, header(command as u32, slot, position), row, out);
        claims[index].is_taken.store(false, Release);
        outcome
    }

    #[inline]
    fn converse(
        &self,
        wait: &mut Wait,
        slot: &mut Slot,
        index: usize,
        header: [u32; HEADER_LEN],
        row: &[f32],
        out: &mut [f32],
    ) -> Result<(), Fault> {
        let (layout, words, counter) =
            (&self.layout, self.words(slot.team), &self.claims[slot.team][index].sequence);
        let request = &words[REQUESTS_AT + index * layout.request_stride..][..layout.order_len];
        let answer = &words[layout.answers_at + index * layout.answer_stride..][..layout.answer_stride];
        let mut read = |word: &AtomicU64, sequence: u32| {
            wait.until(|| Some(word.load(Acquire)).filter(|&word| stamp_of(word) == sequence))
        };
        let last = counter.load(Relaxed);
        read(&answer[0], last)?;

        let sequence = last.wrapping_add(1);
        let numbers =
            header.into_iter().chain(row.iter().map(|value| value.to_bits())).chain(std::iter::repeat(0));
        request.iter().zip(numbers).for_each(|(word, bits)| word.store(stamped(bits, sequence), Relaxed));
        if index > 0 {
            words[index].store(stamped(0, sequence), Release);
        }
        counter.store(sequence, Relaxed);

        slot.late_box = Some(index);
        for (word, value) in answer.iter().zip(out) {
            *value = f32::from_bits(read(word, sequence)? as u32);
        }
        slot.late_box = None;
        Ok(())
    }
}

/// How far the card has got, for the log.
impl fmt::Display for Mailboxes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on_time = (0..self.teams()).filter(|&team| self.has_been_on_time(team)).count();
        write!(out, "lease {} has started, and {on_time} teams have been whole", self.started_lease())?;
        for (team, index) in (0..self.teams()).flat_map(|team| (0..BOXES).map(move |index| (team, index))) {
            let words = self.words(team);
            let request = &words[REQUESTS_AT + index * self.layout.request_stride..];
            let [command, slot, position] = [0, 1, 2].map(|at| request[at].load(Relaxed) as u32);
            let sequence = stamp_of(request[0].load(Relaxed));
            if sequence
                != stamp_of(words[self.layout.answers_at + index * self.layout.answer_stride].load(Relaxed))
            {
                write!(out, "; team {team} has not answered request {sequence} in box {index}")?;
                write!(out, " (command {command}, slot {slot}, position {position})")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watchdog::Watchdog;
    use std::time::Duration;

    #[test]
    fn a_slot_queues_behind_its_late_request() {
        let layout = MailboxLayout::new(1, 1);
        let words: Vec<_> = (0..layout.words).map(|_| AtomicU64::new(0)).collect();
        let memory = Mapped { address: words.as_ptr() as u64, bytes: 8 * words.len() };
        // SAFETY: `words` outlives the mailboxes, and this test only plays the card's part in it.
        let mailboxes = unsafe { Mailboxes::new(memory, layout, 0) };
        let (watchdog, mut slot) = (Watchdog::new(quanta::Clock::mock().0, Duration::ZERO), Slot::new(0, 0));
        // The last request in each of the first two boxes, after a call that nobody answers.
        let mut requests = || {
            let outcome =
                mailboxes.call(&mut watchdog.tick_wait(), &mut slot, (Command::Tick, 0), &[1.0], &mut [0.0]);
            assert_eq!(outcome, Err(Fault::Deadline));
            [0, 1].map(|index| stamp_of(words[REQUESTS_AT + index * layout.request_stride].load(Relaxed)))
        };
        mailboxes.claims[0][0].is_taken.store(true, Relaxed);
        assert_eq!(requests(), [0, 1]);
        mailboxes.claims[0][0].is_taken.store(false, Relaxed);
        assert_eq!(requests(), [0, 1], "box 0 is free, but the card could serve it first");
        words[layout.answers_at + layout.answer_stride].store(stamped(0, 1), Relaxed);
        assert_eq!(requests(), [0, 2]);
    }
}
