//! Telling a feed that is grouped by symbol from one whose symbols' clocks merely disagree.
//!
//! A *turn* is a run of one symbol's ticks. In a grouped feed, a turn goes over the same time again:
//!
//! ```text
//! grouped      A 10  A 20  A 30  B 11  B 21  B 31
//! B runs slow  A 10  B  8  A 20  B 18  A 30  B 28
//! ```
//!
//! Under a slow clock a turn retraces the one before only by chance, and the symbols keep taking turns. So a
//! feed is grouped if many of its turns retrace, or if a symbol has all its ticks in one turn, and time does
//! not move on at the start or the end of that turn.
//!
//! Coarse times can hide it. `A 7  A 7  B 7  B 7  A 8  A 8` may be grouped within each second, or may be
//! bursts in their true order. Such *tied* turns only raise a doubt.

use crate::decode::levels::by_slot;

/// With this many, a share of retracing turns is no chance.
const RETRACES_TO_REFUSE: u64 = 32;
/// Two symbols that are grouped within each period retrace at every second turn, and more do so more often.
/// Ticks that interleave at random do so at fewer than one in six, whatever their clocks. The same share
/// serves for ties, which they make at one turn in four at most.
const TURNS_PER_RETRACE: u64 = 3;

/// The slots of two symbols whose turns showed it, in the order of the feed.
pub type Witnesses = [usize; 2];

#[derive(Clone, Copy)]
struct Turn {
    slot: usize,
    ticks: u64,
    first_ns: i64,
    last_ns: i64,
}

impl Turn {
    fn retraces(self, before: Self) -> bool {
        self.first_ns.max(before.first_ns) < self.last_ns.min(before.last_ns)
    }

    /// Both have several ticks, and the times say nothing of their order.
    fn is_tied_with(self, before: Self) -> bool {
        self.ticks.min(before.ticks) > 1 && before.first_ns == self.last_ns
    }

    fn is_no_later_than(self, before: Self) -> bool {
        self.first_ns < before.last_ns || self.is_tied_with(before)
    }
}

/// What one symbol has done today.
#[derive(Clone, Copy, Default)]
struct Member {
    turns: u64,
    /// Time did not move on beside a turn of several ticks.
    step_back: Option<Witnesses>,
}

#[derive(Clone, Default)]
pub struct Grouping {
    current: Option<Turn>,
    before: Option<Turn>,
    /// By slot.
    members: Vec<Member>,
    /// The turns that have ended and followed another, and those of them that retraced it.
    turns: u64,
    retraces: u64,
    last_retrace: Option<Witnesses>,
    /// Those that were tied with it.
    ties: u64,
    last_tie: Option<Witnesses>,
    /// Of the days that have ended.
    single_turn: Option<Witnesses>,
}

impl Grouping {
    /// Takes a tick, and gives the verdict if the feed has now shown itself to be grouped.
    pub fn take(&mut self, slot: usize, time_ns: i64) -> Option<Witnesses> {
        if let Some(turn) = self.current.as_mut().filter(|turn| turn.slot == slot) {
            turn.ticks += 1;
            turn.last_ns = turn.last_ns.max(time_ns);
            return None;
        }
        self.end_turn();
        self.current = Some(Turn { slot, ticks: 1, first_ns: time_ns, last_ns: time_ns });
        by_slot(&mut self.members, slot).turns += 1;
        self.single_turn.or(self.frequent_retrace().filter(|_| self.retraces >= RETRACES_TO_REFUSE))
    }

    /// The times start again, so the next turn follows none.
    pub fn end_day(&mut self) {
        self.end_turn();
        self.before = None;
        let found = self.members.drain(..).find_map(|member| member.step_back.filter(|_| member.turns == 1));
        self.single_turn = self.single_turn.or(found);
    }

    /// The verdict on a feed that has ended, which may have been too short for [`take`](Self::take).
    pub fn verdict_at_end(&self) -> Option<Witnesses> {
        let ended = self.ended();
        ended.single_turn.or(ended.frequent_retrace())
    }

    /// Whether a feed that has ended had so many tied turns that it may be grouped.
    pub fn doubt_at_end(&self) -> Option<Witnesses> {
        let ended = self.ended();
        ended.last_tie.filter(|_| ended.is_frequent(ended.ties))
    }

    fn ended(&self) -> Self {
        let mut ended = self.clone();
        ended.end_day();
        ended
    }

    fn is_frequent(&self, turns: u64) -> bool {
        turns * TURNS_PER_RETRACE >= self.turns
    }

    fn frequent_retrace(&self) -> Option<Witnesses> {
        self.last_retrace.filter(|_| self.is_frequent(self.retraces))
    }

    fn end_turn(&mut self) {
        let Some(turn) = self.current.take() else { return };
        let Some(before) = self.before.replace(turn) else { return };
        let witnesses = Some([before.slot, turn.slot]);
        self.turns += 1;
        if turn.retraces(before) {
            self.retraces += 1;
            self.last_retrace = witnesses;
        }
        if turn.is_tied_with(before) {
            self.ties += 1;
            self.last_tie = witnesses;
        }
        if turn.is_no_later_than(before) {
            for long_turn in [before, turn].iter().filter(|turn| turn.ticks > 1) {
                self.members[long_turn.slot].step_back = witnesses;
            }
        }
    }
}
