//! Which slots are in use, and which team serves each.
//!
//! Slot i belongs to team i modulo the teams that are serving. That number grows as slots are taken and room
//! comes free, and a stream moves to its new team by itself, on its next tick.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::Error;
use crate::log::log;
use crate::mailbox::{Mailboxes, Slot};
use crate::protocol::Control;
use crate::reservation::Reservation;

pub(crate) struct Slots {
    /// It changes only under the lock.
    serving_teams: AtomicUsize,
    max_streams: usize,
    records: Mutex<Records>,
}

struct Records {
    /// For each slot that has ever been taken. A new one is taken only when none of these is free.
    is_in_use: Vec<bool>,
    given_back: Vec<Slot>,
    /// The slots in use, by team.
    counts: Vec<usize>,
    reservation: Reservation,
}

impl Records {
    /// A team with no streams is told to stay off the bus.
    fn tell_teams(&self, mailboxes: &Mailboxes) {
        for (team, &count) in self.counts.iter().enumerate() {
            mailboxes.control(team, if count > 0 { Control::Used } else { Control::Unused });
        }
    }
}

impl Slots {
    pub fn new(reservation: Reservation, max_streams: usize) -> Self {
        let records = Records { is_in_use: Vec::new(), given_back: Vec::new(), counts: vec![0], reservation };
        Self { serving_teams: 1.into(), max_streams, records: Mutex::new(records) }
    }

    #[inline]
    pub fn serving_teams(&self) -> usize {
        self.serving_teams.load(Relaxed)
    }

    #[inline]
    pub fn team_of(&self, slot_index: u32) -> usize {
        (slot_index % self.serving_teams() as u32) as usize
    }

    pub fn take(&self, mailboxes: &Mailboxes) -> Result<Slot, Error> {
        let mut records = self.records();
        let unused = records.is_in_use.len();
        let slot = match records.given_back.pop() {
            Some(slot) => slot,
            None if unused < self.max_streams => {
                records.is_in_use.push(false);
                Slot::new(unused as u32, self.team_of(unused as u32))
            }
            None => {
                return Err(Error::Limit(format!(
                    "all {} streams of this GPU runner are in use",
                    self.max_streams
                )));
            }
        };
        records.is_in_use[slot.index as usize] = true;
        records.counts[self.team_of(slot.index)] += 1;
        records.tell_teams(mailboxes);
        Ok(slot)
    }

    pub fn is_full(&self) -> bool {
        let records = self.records();
        records.given_back.is_empty() && records.is_in_use.len() == self.max_streams
    }

    pub fn give_back(&self, slot: Slot, mailboxes: &Mailboxes) {
        let mut records = self.records();
        records.is_in_use[slot.index as usize] = false;
        records.counts[self.team_of(slot.index)] -= 1;
        records.given_back.push(slot);
        records.tell_teams(mailboxes);
    }

    /// The blocks for the next lease: a team for each slot, as far as there is room.
    pub fn blocks_to_launch(&self, mailboxes: &Mailboxes) -> usize {
        let mut records = self.records();
        let wanted = records.is_in_use.len().min(mailboxes.teams());
        records.reservation.grow_towards(wanted);
        records.reservation.blocks()
    }

    /// Gives streams to the new teams that have shown that the card has room for them.
    pub fn admit_teams(&self, mailboxes: &Mailboxes) {
        let mut records = self.records();
        let serving = self.serving_teams();
        let admitted =
            (serving..mailboxes.teams()).take_while(|&team| mailboxes.has_been_on_time(team)).count();
        if admitted == 0 {
            return;
        }
        let teams = serving + admitted;
        let mut counts = vec![0; teams];
        for (index, &is_in_use) in records.is_in_use.iter().enumerate() {
            counts[index % teams] += usize::from(is_in_use);
        }
        records.counts = counts;
        records.tell_teams(mailboxes);
        self.serving_teams.store(teams, Relaxed);
        log!("{teams} teams serve {} slots", records.is_in_use.len());
    }

    fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
