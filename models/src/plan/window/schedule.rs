//! Decides each row's fate, and writes the stages that bring it about.

use super::gather::gathers;
use super::lower::Lowering;
use super::tables::{Source, TICK, TICKS, Table, Tables};
use super::{Savings, Window, Work};
use crate::Error;
use crate::plan::buffers::{self, Buffer};
use crate::plan::limits::require_few_stages;
use crate::plan::{Accuracy, Ahead, Dependence, General, Kind, Plan, Span, Stage};
use std::collections::BTreeSet;
use std::ops::Range;

/// Past this many stages for one table, it is quicker to compute the rows between them too.
const MAX_RUNS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Dead,
    Kept,
    Computed,
}

struct Fates {
    rows: Vec<Fate>,
    feeds_later: bool,
}

impl Fates {
    fn runs(&self, fate: Fate) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        self.rows.chunk_by(PartialEq::eq).filter_map(move |run| {
            end += run.len();
            (run[0] == fate).then_some(end - run.len()..end)
        })
    }

    fn hull(&self, counts: impl Fn(&Fate) -> bool) -> Option<Range<usize>> {
        Some(self.rows.iter().position(&counts)?..self.rows.iter().rposition(&counts)? + 1)
    }

    fn kept(&self) -> Option<Range<usize>> {
        self.hull(|&fate| fate == Fate::Kept)
    }

    fn live(&self) -> Option<Range<usize>> {
        self.hull(|&fate| fate != Fate::Dead)
    }

    /// Takes needed rows as `Computed`, and keeps those that it can. A kept row needs the one that it comes from.
    fn settle(&mut self, table: &Table, reuse: bool) {
        for row in 0..table.rows {
            if self.rows[row] != Fate::Dead {
                let is_kept = reuse && table.motion.slides[row];
                self.rows[row] = if is_kept { Fate::Kept } else { Fate::Computed };
                if is_kept {
                    self.rows[row + table.motion.slide] = Fate::Computed;
                }
            }
        }
    }
}

fn decide(tables: &Tables, output: Span, savings: Savings) -> Vec<Fates> {
    let unread = |table: &Table| Fates { rows: vec![Fate::Dead; table.rows], feeds_later: false };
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
        if !savings.dead_rows {
            fates.rows.fill(Fate::Computed);
        } else if matches!(&table.source, Source::Computed(kind) if kind.dependence() == Dependence::LastResult)
        {
            fates.rows[..live.end].fill(Fate::Computed);
        }
        // Older ticks can come from nowhere but the last window.
        let reuse = savings.reuse || id == TICKS;
        fates.settle(table, reuse);
        for reuse in [reuse, false] {
            if let Some(live) = fates.live().filter(|_| fates.runs(Fate::Computed).count() > MAX_RUNS) {
                fates.rows[live].fill(Fate::Computed);
                fates.settle(table, reuse);
            }
        }
        fates.feeds_later |= fates.kept().is_some();
        for row in fates.runs(Fate::Computed).flatten() {
            table.reads(row).into_iter().for_each(|addresses| need(earlier, addresses, fates.feeds_later));
        }
    }
    all
}

pub fn schedule(lowered: Lowering, statics: usize, savings: Savings) -> Result<Plan, Error> {
    let Lowering { ref tables, output, .. } = lowered;
    let (ticks, all) = (tables.list[TICKS].rows, decide(tables, output, savings));
    let is_urgent = |table: &Table, row: usize| !savings.work_ahead || table.motion.latest[row] == ticks;
    let (mut shifts, mut phases) = (Vec::new(), [Vec::new(), Vec::new()]);
    let (mut buffers, mut constants) = (Vec::new(), Vec::new());
    for (table, fates) in tables.list.iter().zip(&all) {
        let Some(live) = fates.live() else { continue };
        let flat = |rows: &Range<usize>| table.span.after(rows.start).part(0, rows.len() * table.span.stride);
        let stage = |(rows, output, kind)| Stage {
            workers: 1,
            rows,
            output,
            kind,
            feeds_later: fates.feeds_later,
            ahead: Ahead::Nothing,
        };
        let is_made = matches!(table.source, Source::Copied(_) | Source::Computed(_));
        let lasts = !is_made || fates.kept().is_some();
        let first_urgent = live.clone().find(|&row| is_urgent(table, row)).filter(|&row| row > live.start);
        buffers.push((
            Buffer { range: flat(&live).range(), lasts },
            first_urgent.map(|row| table.span.after(row).offset),
        ));
        if let Some(numbers) = tables.fixed(flat(&live).range()) {
            constants.push((flat(&live), numbers.to_vec()));
        }
        if let Some(kept) = fates.kept().map(|rows| flat(&rows)) {
            shifts.push(stage((
                1,
                kept,
                Kind::General(General::Shift { input: kept.after(table.motion.slide) }),
            )));
        }
        for run in fates.runs(Fate::Computed) {
            let urgent = run.clone().find(|&row| is_urgent(table, row)).unwrap_or(run.end);
            for (phase, rows) in phases.iter_mut().zip([run.start..urgent, urgent..run.end]) {
                phase.extend(pieces(tables, table, rows).into_iter().map(stage));
            }
        }
    }
    let [ahead, urgent] = phases;
    let work = |savings, counts: &dyn Fn(&Table, usize) -> bool| {
        let mut total = 0;
        for (table, fates) in tables.list.iter().zip(decide(tables, output, savings)) {
            let rows = fates.runs(Fate::Computed).flatten().filter(|&row| counts(table, row));
            total += rows.map(|row| multiply_adds(table, row) as u64).sum::<u64>();
        }
        total
    };
    let work = Work {
        whole: work(Savings { dead_rows: false, reuse: false, ..savings }, &|_, _| true),
        live: work(Savings { reuse: false, ..savings }, &|_, _| true),
        computed: work(savings, &|_, _| true),
        urgent: work(savings, &is_urgent),
    };
    let ahead_len = if savings.work_ahead { shifts.len() + ahead.len() } else { 0 };
    let mut plan = Plan {
        stages: shifts.into_iter().chain(ahead).chain(urgent).collect(),
        input: tables.list[TICK].span,
        output,
        kept: Vec::new(),
        row_len: 0,
        accuracy: Accuracy::Exact,
        workers: 1,
        categories: lowered.categories(),
        reach: ticks as u64,
        window: Some(Window { ticks, statics, ahead: ahead_len, constants, work }),
        owners: Vec::new(),
        rings: lowered.rings,
    };
    require_few_stages(&plan.stages)?;
    let buffers = divide(&plan, buffers);
    buffers::share(&mut plan, &buffers);
    Ok(plan)
}

/// Cuts each buffer where its urgent rows start, if nothing reads across, so that those before need not last.
fn divide(plan: &Plan, buffers: Vec<(Buffer, Option<usize>)>) -> Vec<Buffer> {
    let mut cuts: BTreeSet<_> =
        buffers.iter().filter(|(buffer, _)| !buffer.lasts).flat_map(|(_, cut)| *cut).collect();
    for read in
        plan.stages.iter().flat_map(|stage| stage.kind.reads(0..stage.rows)).chain([plan.output.range()])
    {
        cuts.extract_if(read.start + 1..read.end, |_| true).count();
    }
    let parts = buffers.into_iter().flat_map(|(Buffer { range, lasts }, cut)| {
        let cut = cut.filter(|cut| cuts.contains(cut)).unwrap_or(range.end);
        [range.start..cut, cut..range.end].map(|range| Buffer { range, lasts })
    });
    parts.filter(|buffer| !buffer.range.is_empty()).collect()
}

/// The rows, output and kind of each stage that makes these rows.
fn pieces(tables: &Tables, table: &Table, rows: Range<usize>) -> Vec<(usize, Span, Kind)> {
    let mut kind = match &table.source {
        _ if rows.is_empty() => return Vec::new(),
        Source::Given | Source::Fixed(_) => return Vec::new(),
        Source::Copied(cells) => return gathers(tables, table, cells, rows),
        Source::Computed(kind) => kind.clone(),
    };
    match &mut kind {
        Kind::FullAttention(attention) => {
            attention.query = attention.query.after(rows.start);
            attention.bias = attention.bias.map(|bias| bias.part(rows.start, rows.len()));
            attention.seen = attention.seen[rows.clone()].to_vec();
        }
        Kind::General(General::Matmul { left, right, group, skipped }) => {
            (*left, *right) = (left.after(rows.start), right.after(rows.start / *group * left.len));
            *skipped = rows.start % *group;
        }
        Kind::Rnn(rnn) => (rnn.gates, rnn.restarts) = (rnn.gates.after(rows.start), rows.start == 0),
        other => other.inputs_mut().into_iter().for_each(|span| *span = span.after(rows.start)),
    }
    vec![(rows.len(), table.span.after(rows.start), kind)]
}

fn multiply_adds(table: &Table, row: usize) -> usize {
    match &table.source {
        Source::Computed(Kind::FullAttention(attention)) => {
            attention.seen[row] * (attention.query.len + table.span.len)
        }
        Source::Computed(Kind::General(General::Matmul { left, right, .. })) => left.len * right.len,
        Source::Computed(kind) => kind.matrices().iter().map(|matrix| matrix.rows() * matrix.columns()).sum(),
        _ => 0,
    }
}
