//! The multiprocessors that this process's resident kernels hold.
//!
//! A runner starts with one team and adds others as its streams come. It adds one only while as much stays
//! free as it then holds, and at least any runner's team. So the next model of a swap gets the team that the
//! last one had, and grows into its place once it has gone.

use std::sync::{Mutex, MutexGuard, PoisonError};

use attick_process::Process;

use crate::error::Error;

struct Ledger {
    blocks: usize,
    /// The blocks in a team of each runner.
    team_sizes: Vec<usize>,
}

fn ledger() -> MutexGuard<'static, Ledger> {
    static LEDGER: Mutex<Ledger> = Mutex::new(Ledger { blocks: 0, team_sizes: Vec::new() });
    LEDGER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One runner's multiprocessors.
pub(crate) struct Reservation {
    team_size: usize,
    teams: usize,
    /// The blocks that the card has room for, this runner's and the others'.
    capacity: usize,
    process: Process,
}

impl Reservation {
    /// Room for one team.
    pub fn new(team_size: usize, capacity: usize) -> Result<Self, Error> {
        let mut ledger = ledger();
        check_room(team_size, capacity.saturating_sub(ledger.blocks))?;
        ledger.blocks += team_size;
        ledger.team_sizes.push(team_size);
        Ok(Self { team_size, teams: 1, capacity, process: Process::current() })
    }

    /// A cluster cannot span the card's sections, so fewer fit than a count of multiprocessors suggests.
    pub fn limit_teams_on_card(&mut self, teams: usize) -> Result<(), Error> {
        self.capacity = self.capacity.min(teams * self.team_size);
        check_room(self.team_size, self.capacity.saturating_sub(ledger().blocks - self.blocks()))
    }

    pub const fn blocks(&self) -> usize {
        self.teams * self.team_size
    }

    pub fn grow_towards(&mut self, teams: usize) {
        let mut ledger = ledger();
        let largest_team = ledger.team_sizes.iter().copied().max().unwrap_or(0);
        while self.teams < teams {
            let kept_free = largest_team.max(self.blocks() + self.team_size);
            if ledger.blocks + self.team_size + kept_free > self.capacity {
                break;
            }
            ledger.blocks += self.team_size;
            self.teams += 1;
        }
    }
}

fn check_room(team_size: usize, free: usize) -> Result<(), Error> {
    if team_size <= free {
        return Ok(());
    }
    Err(Error::Limit(format!(
        "the GPU has no room for a team of {team_size} blocks: {free} of its multiprocessors are free for one"
    )))
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // A thread that the fork left behind may hold the lock.
        if self.process.is_forked() {
            return;
        }
        let mut ledger = ledger();
        ledger.blocks -= self.blocks();
        let own = ledger.team_sizes.iter().position(|&size| size == self.team_size);
        ledger.team_sizes.swap_remove(own.expect("`new` entered it"));
    }
}
