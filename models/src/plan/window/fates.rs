//! Decides each row's fate: nothing reads it, the last window holds it, or it is computed.
//!
//! The pass starts from the answer and goes back through the tables. Each computed row makes the rows that it
//! reads needed, and a needed row is kept if its table slides.

use super::table::{Source, Table};
use super::tables::{TICK, TICKS, Tables};
use crate::plan::dependence::Dependence;
use crate::plan::stage::Span;
use std::ops::Range;

/// Past this many stages for one table, it is quicker to compute the rows between them too.
const MAX_RUNS: usize = 8;

/// The savings to make. A plan makes all; the others show what each is worth.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Savings {
    None,
    UnreadRows,
    All,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Unread,
    Kept,
    Computed,
}

/// Those of one table's rows.
pub struct Fates {
    rows: Vec<Fate>,
    /// Whether later ticks need the table, so that it is computed even for a tick that gets no answer.
    pub feeds_later: bool,
}

impl Fates {
    /// The stretches of computed rows.
    pub fn computed(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        self.rows.chunk_by(PartialEq::eq).filter_map(move |run| {
            end += run.len();
            (run[0] == Fate::Computed).then_some(end - run.len()..end)
        })
    }

    /// From the first kept row to the last.
    pub fn kept(&self) -> Option<Range<usize>> {
        self.hull(|&fate| fate == Fate::Kept)
    }

    /// From the first needed row to the last.
    pub fn live(&self) -> Option<Range<usize>> {
        self.hull(|&fate| fate != Fate::Unread)
    }

    fn hull(&self, counts: impl Fn(&Fate) -> bool) -> Option<Range<usize>> {
        Some(self.rows.iter().position(&counts)?..self.rows.iter().rposition(&counts)? + 1)
    }

    /// Keeps those needed rows that it can. A kept row needs the one that it comes from.
    fn settle(&mut self, table: &Table, may_keep: bool) {
        for row in 0..table.rows {
            if self.rows[row] != Fate::Unread {
                let is_kept = may_keep && table.timing.slides[row];
                self.rows[row] = if is_kept { Fate::Kept } else { Fate::Computed };
                if is_kept {
                    self.rows[row + table.timing.slide] = Fate::Computed;
                }
            }
        }
    }
}

/// The fates in each table, when the answer is at `output`.
pub fn decide(tables: &Tables, output: Span, savings: Savings) -> Vec<Fates> {
    let unread = |table: &Table| Fates { rows: vec![Fate::Unread; table.rows], feeds_later: false };
    let mut all: Vec<_> = tables.list.iter().map(unread).collect();
    let need = |all: &mut [Fates], addresses: Range<usize>, feeds_later: bool| {
        let id = tables.owner(addresses.start);
        all[id].rows[tables.list[id].rows_at(&addresses)].fill(Fate::Computed);
        all[id].feeds_later |= feeds_later;
    };
    need(&mut all, output.range(), false);
    need(&mut all, tables.list[TICK].span.range(), false);
    for (id, table) in tables.list.iter().enumerate().rev() {
        let (earlier, [fates, ..]) = all.split_at_mut(id) else { unreachable!("each table has fates") };
        let Some(live) = fates.live() else { continue };
        let carries_state =
            matches!(&table.source, Source::Computed(kind) if kind.dependence() == Dependence::LastResult);
        if savings == Savings::None {
            fates.rows.fill(Fate::Computed);
        } else if carries_state {
            fates.rows[..live.end].fill(Fate::Computed);
        }
        // Older ticks can come from nowhere but the last window.
        let may_keep = savings == Savings::All || id == TICKS;
        fates.settle(table, may_keep);
        for may_keep in [may_keep, false] {
            if let Some(live) = fates.live().filter(|_| fates.computed().count() > MAX_RUNS) {
                fates.rows[live].fill(Fate::Computed);
                fates.settle(table, may_keep);
            }
        }
        fates.feeds_later |= fates.kept().is_some();
        for row in fates.computed().flatten() {
            table.reads(row).into_iter().for_each(|addresses| need(earlier, addresses, fates.feeds_later));
        }
    }
    all
}
