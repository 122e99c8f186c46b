//! Writes the stages that bring each row's fate about.
//!
//! They come in three groups: those that move kept rows up, those that compute what the newest tick does not
//! touch, and those that wait for it.

use super::description::{Window, Work};
use super::fates::{Fates, Savings, decide};
use super::fuse::fuse;
use super::gather::{Piece, gathers};
use super::lower::lower;
use super::rows::{of_rows, row_multiply_adds};
use super::table::{Source, Table};
use super::tables::{TICK, TICKS, Tables};
use crate::plan::buffers::{self, Buffer};
use crate::plan::limits::require_few_stages;
use crate::plan::matrix::Accuracy;
use crate::plan::program::Plan;
use crate::plan::stage::{Ahead, General, Kind, Span, Stage};
use crate::{Error, Graph};
use std::collections::BTreeSet;
use std::ops::Range;

pub fn plan(graph: &Graph) -> Result<Plan, Error> {
    let mut lowered = lower(graph)?;
    let output = lowered.output;
    fuse(&mut lowered.tables, output);
    let tables = &lowered.tables;
    let ticks = tables.list[TICKS].rows;
    let fates = decide(tables, output, Savings::All);
    let mut schedule = Schedule { ticks, ..Schedule::default() };
    for (table, fates) in tables.list.iter().zip(&fates) {
        schedule.add(tables, table, fates);
    }
    let Schedule { shifts, ahead, urgent, buffers, constants, .. } = schedule;
    let window = Window {
        ticks,
        statics: graph.statics,
        ahead: shifts.len() + ahead.len(),
        constants,
        offered_threads: 1,
        work: Work {
            whole: multiply_adds(tables, &decide(tables, output, Savings::None), 0),
            live: multiply_adds(tables, &decide(tables, output, Savings::UnreadRows), 0),
            computed: multiply_adds(tables, &fates, 0),
            urgent: multiply_adds(tables, &fates, ticks),
        },
        threads: vec![0; shifts.len() + ahead.len() + urgent.len()],
    };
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
        window: Some(window),
        owners: Vec::new(),
        rings: lowered.rings,
    };
    require_few_stages(&plan.stages)?;
    let buffers = divide(&plan, buffers);
    buffers::share(&mut plan, &buffers);
    Ok(plan)
}

#[derive(Default)]
struct Schedule {
    ticks: usize,
    shifts: Vec<Stage>,
    ahead: Vec<Stage>,
    urgent: Vec<Stage>,
    /// Each with the address at which its urgent rows start, if it has others too.
    buffers: Vec<(Buffer, Option<usize>)>,
    constants: Vec<(Span, Vec<f32>)>,
}

impl Schedule {
    fn add(&mut self, tables: &Tables, table: &Table, fates: &Fates) {
        let Some(live) = fates.live() else { return };
        let is_urgent = |row: &usize| table.timing.ticks_needed[*row] == self.ticks;
        let flat = |rows: &Range<usize>| table.span.after(rows.start).part(0, rows.len() * table.span.stride);
        let stage = |Piece { rows, output, kind }| Stage {
            workers: 1,
            rows,
            output,
            kind,
            feeds_later: fates.feeds_later,
            ahead: Ahead::Nothing,
        };
        let is_made = matches!(table.source, Source::Copied(_) | Source::Computed(_));
        let buffer = Buffer { range: flat(&live).range(), lasts: !is_made || fates.kept().is_some() };
        let first_urgent = live.clone().find(is_urgent).filter(|&row| row > live.start);
        self.buffers.push((buffer, first_urgent.map(|row| table.span.after(row).offset)));
        if let Some(numbers) = table.fixed(flat(&live).range()) {
            self.constants.push((flat(&live), numbers.to_vec()));
        }
        if let Some(output) = fates.kept().map(|rows| flat(&rows)) {
            let kind = Kind::General(General::Shift { input: output.after(table.timing.slide) });
            self.shifts.push(stage(Piece { rows: 1, output, kind }));
        }
        for run in fates.computed() {
            let first_urgent = run.clone().find(is_urgent).unwrap_or(run.end);
            self.ahead.extend(pieces(tables, table, run.start..first_urgent).into_iter().map(stage));
            self.urgent.extend(pieces(tables, table, first_urgent..run.end).into_iter().map(stage));
        }
    }
}

fn pieces(tables: &Tables, table: &Table, rows: Range<usize>) -> Vec<Piece> {
    match &table.source {
        _ if rows.is_empty() => Vec::new(),
        Source::Given | Source::Fixed(_) => Vec::new(),
        Source::Copied(origins) => gathers(tables, table, origins, rows),
        Source::Computed(kind) => {
            vec![Piece { rows: rows.len(), output: table.span.after(rows.start), kind: of_rows(kind, rows) }]
        }
    }
}

/// Cuts each buffer where its urgent rows start, if nothing reads across, so that those before need not last.
fn divide(plan: &Plan, buffers: Vec<(Buffer, Option<usize>)>) -> Vec<Buffer> {
    let passing = buffers.iter().filter(|(buffer, _)| !buffer.lasts);
    let mut cuts: BTreeSet<_> = passing.flat_map(|(_, cut)| *cut).collect();
    let reads = plan.stages.iter().flat_map(|stage| stage.kind.reads(0..stage.rows));
    for read in reads.chain([plan.output.range()]) {
        cuts.extract_if(read.start + 1..read.end, |_| true).count();
    }
    let parts = buffers.into_iter().flat_map(|(Buffer { range, lasts }, cut)| {
        let cut = cut.filter(|cut| cuts.contains(cut)).unwrap_or(range.end);
        [range.start..cut, cut..range.end].map(|range| Buffer { range, lasts })
    });
    parts.filter(|buffer| !buffer.range.is_empty()).collect()
}

/// Those of the computed rows that need at least `ticks` of the window's ticks.
fn multiply_adds(tables: &Tables, fates: &[Fates], ticks: usize) -> u64 {
    let of_table = |(table, fates): (&Table, &Fates)| match &table.source {
        Source::Computed(kind) => {
            let rows = fates.computed().flatten().filter(|&row| table.timing.ticks_needed[row] >= ticks);
            rows.map(|row| row_multiply_adds(kind, row) as u64).sum()
        }
        _ => 0,
    };
    tables.list.iter().zip(fates).map(of_table).sum()
}
