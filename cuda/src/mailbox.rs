//! The host's end of the mailbox: ticks and answers as stamped words in mapped memory.
//!
//! Each team has a few boxes. A thread claims any free one for the length of a call, so a paused thread holds
//! up no other. A box's requests are numbered one after another, and none is written until the last has been
//! answered. Each word carries that number, so a reader needs no flag or fence to know that it has all of
//! them.

use crate::driver::Mapped;
use crate::error::Fault;
use crate::protocol::{
    BOXES, CONTROL_AT, Command, Control, Header, LEASE_AT, MailboxLayout, ON_TIME_AT, REQUESTS_AT, header,
    request_bits,
};
use crate::watchdog::Wait;
use crossbeam_utils::CachePadded;
use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};

/// A stream's place on the card. Its rings pass through its team's caches, so it is flushed there before it
/// moves.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub index: u32,
    pub team: usize,
    /// The box in which a request missed its deadline. The card may yet act on it, so the slot's next request
    /// has to queue behind it there.
    pub late_box: Option<usize>,
}

impl Slot {
    pub const fn new(index: u32, team: usize) -> Self {
        Self { index, team, late_box: None }
    }
}

struct Claim {
    is_taken: AtomicBool,
    /// Of the last request. Only the holder touches it.
    sequence: AtomicU32,
}

pub(crate) struct Mailboxes {
    memory: Mapped,
    pub layout: MailboxLayout,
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
        let mut claimed = self.claim(wait, slot.team, slot.late_box)?;
        claimed.post(header(command, slot.index, position), row);
        slot.late_box = Some(claimed.index);
        claimed.await_answer(wait, out)?;
        slot.late_box = None;
        Ok(())
    }

    /// Waits for that box of the team, or for any, and until its last request has been answered.
    #[inline]
    pub fn claim(&self, wait: &mut Wait, team: usize, only: Option<usize>) -> Result<ClaimedBox<'_>, Fault> {
        let claims = &self.claims[team];
        let allowed = only.map_or(0..BOXES, |index| index..index + 1);
        let takes = |&index: &usize| !claims[index].is_taken.swap(true, Acquire);
        let index = wait.until(|| allowed.clone().find(takes))?;
        let claimed =
            ClaimedBox { index, claim: &claims[index], words: self.words(team), layout: &self.layout };
        claimed.await_answer(wait, &mut [0.0])?;
        Ok(claimed)
    }
}

/// A box that no other thread uses until this is dropped.
pub(crate) struct ClaimedBox<'a> {
    pub index: usize,
    claim: &'a Claim,
    words: &'a [AtomicU64],
    layout: &'a MailboxLayout,
}

impl ClaimedBox<'_> {
    /// The last request must have been answered.
    #[inline]
    pub fn post(&mut self, header: Header, row: &[f32]) {
        let sequence = self.claim.sequence.load(Relaxed).wrapping_add(1);
        let request = &self.words[REQUESTS_AT + self.index * self.layout.request_stride..];
        for (word, bits) in request[..self.layout.request_len].iter().zip(request_bits(header, row)) {
            word.store(stamped(bits, sequence), Relaxed);
        }
        if self.index > 0 {
            self.words[self.index].store(stamped(0, sequence), Release);
        }
        self.claim.sequence.store(sequence, Relaxed);
    }

    /// Waits for the first `out.len()` numbers of the answer to the last request.
    #[inline]
    pub fn await_answer(&self, wait: &mut Wait, out: &mut [f32]) -> Result<(), Fault> {
        let sequence = self.claim.sequence.load(Relaxed);
        let answer = &self.words[self.layout.answers_at + self.index * self.layout.answer_stride..];
        for (word, value) in answer.iter().zip(out) {
            let word = wait.until(|| Some(word.load(Acquire)).filter(|&word| stamp_of(word) == sequence))?;
            *value = f32::from_bits(word as u32);
        }
        Ok(())
    }

    fn batch(&self) -> &[AtomicU64] {
        &self.words[self.layout.batches_at + self.index * self.layout.batch_stride..]
            [..self.layout.batch_stride]
    }

    /// As [`Self::post`] for up to `batch_rows` rows. Their words have no stamps: the request vouches for
    /// them. `waves` is the most rows that any one stream has.
    pub fn post_batch<'r>(&mut self, waves: usize, rows: impl Iterator<Item = (Header, &'r [f32])>) {
        let mut count = 0;
        for (words, (header, row)) in self.batch().chunks(self.layout.request_len / 2).zip(rows) {
            let mut bits = request_bits(header, row).map(u64::from);
            for word in words {
                let [low, high] = [(); 2].map(|()| bits.next().unwrap_or(0));
                word.store(high << u32::BITS | low, Relaxed);
            }
            count += 1;
        }
        fence(Release);
        self.post(header(Command::Batch, self.index as u32, (waves as u64) << u32::BITS | count), &[]);
    }

    /// One row's answer, once the batch has been answered.
    pub fn read_batch_answer(&self, row: usize, out: &mut [f32]) {
        let first = self.layout.batch_rows * self.layout.request_len + row * out.len();
        for (value, at) in out.iter_mut().zip(first..) {
            let word = self.batch()[at / 2].load(Relaxed);
            *value = f32::from_bits((word >> (at as u32 % 2 * u32::BITS)) as u32);
        }
    }
}

impl Drop for ClaimedBox<'_> {
    #[inline]
    fn drop(&mut self) {
        self.claim.is_taken.store(false, Release);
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
        let layout = MailboxLayout::new(1, 1, 0);
        let words: Vec<_> = (0..layout.words).map(|_| AtomicU64::new(0)).collect();
        let memory = Mapped { address: words.as_ptr() as u64, bytes: 8 * words.len() };
        // SAFETY: `words` outlives the mailboxes, and this test only plays the card's part in it.
        let mailboxes = unsafe { Mailboxes::new(memory, layout, 0) };
        let watchdog = Watchdog::new(quanta::Clock::mock().0, Duration::ZERO);
        let mut slot = Slot::new(0, 0);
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
