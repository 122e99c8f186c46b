//! How each row relates to time: the newest tick that it needs, and whether the last window had it already.

use super::tables::{Source, Table, Tables};
use crate::plan::Dependence;
use std::collections::HashMap;
use std::ops::Range;

#[derive(Clone, PartialEq)]
pub struct Motion {
    /// For each row, how many of the window's ticks it and the rows before it wait for. 0 is a steady row.
    pub latest: Vec<usize>,
    /// The rows that equal the row `slide` further on in the last window.
    pub slides: Vec<bool>,
    pub slide: usize,
}

/// Part of what a row is made from. Rows of one table that are made from the same are equal.
#[derive(PartialEq, Eq, Hash)]
enum Ingredient {
    Number(u32),
    Run(Range<usize>),
}

impl Motion {
    pub fn steady(rows: usize) -> Self {
        Self { latest: vec![0; rows], slides: vec![false; rows], slide: 0 }
    }

    pub fn newest(ticks: usize) -> Self {
        Self { latest: vec![ticks], ..Self::steady(1) }
    }

    pub fn window(ticks: usize) -> Self {
        Self {
            latest: (1..=ticks).collect(),
            slides: (1..=ticks).map(|tick| tick < ticks).collect(),
            slide: 1,
        }
    }

    pub fn of(tables: &Tables, table: &Table) -> Self {
        let own: Vec<_> = (0..table.rows).map(|row| tables.latest(table.reads(row))).collect();
        let mut motion = Self::steady(table.rows);
        // Made to ascend, so that the rows that wait for the newest tick are the last ones.
        let mut latest = 0;
        for (row, own) in own.iter().enumerate() {
            latest = latest.max(*own);
            motion.latest[row] = latest;
        }
        let depends_on_place =
            matches!(&table.source, Source::Computed(kind) if kind.dependence() != Dependence::Row);
        if depends_on_place {
            return motion;
        }
        // A row made from constants alone is not kept: its chain of copies could start before the first tick.
        let before = |row: usize| (own[row] > 0).then(|| tables.ingredients(table, row, Table::earlier))?;
        let before: Vec<_> = (0..table.rows).map(before).collect();
        if before.iter().all(Option::is_none) {
            return motion;
        }
        let now: Vec<_> = (0..table.rows).map(|row| tables.ingredients(table, row, |_, _| Some(0))).collect();
        let row_of: HashMap<_, _> = now.iter().zip(0usize..).collect();
        let distance = |row: usize| row_of.get(&before[row])?.checked_sub(row).filter(|&rows| rows > 0);
        let mut distances: Vec<_> = (0..table.rows).filter_map(distance).collect();
        distances.sort_unstable();
        if let Some(&[slide, ..]) = distances.chunk_by(PartialEq::eq).max_by_key(|alike| alike.len()) {
            motion.slide = slide;
            for row in 0..table.rows - slide {
                motion.slides[row] = before[row] == now[row + slide];
            }
        }
        motion
    }
}

impl Table {
    /// How much further on the last window held the numbers at these addresses.
    fn earlier(&self, addresses: &Range<usize>) -> Option<usize> {
        let (rows, motion) = (self.rows_at(addresses), &self.motion);
        if motion.latest[rows.end - 1] == 0 {
            return Some(0);
        }
        motion.slides[rows].iter().all(|&slides| slides).then_some(motion.slide * self.span.stride)
    }
}

impl Tables {
    pub fn latest(&self, reads: impl IntoIterator<Item = Range<usize>>) -> usize {
        let latest = |addresses: Range<usize>| {
            let table = self.at(addresses.start);
            table.motion.latest[table.rows_at(&addresses).end - 1]
        };
        reads.into_iter().map(latest).max().unwrap_or(0)
    }

    fn ingredients(
        &self,
        table: &Table,
        row: usize,
        distance: impl Fn(&Table, &Range<usize>) -> Option<usize>,
    ) -> Option<Vec<Ingredient>> {
        let mut ingredients = Vec::new();
        for run in table.reads(row) {
            if let Some(numbers) = self.fixed(run.clone()) {
                ingredients.extend(numbers.iter().map(|number| Ingredient::Number(number.to_bits())));
            } else {
                let distance = distance(self.at(run.start), &run)?;
                ingredients.push(Ingredient::Run(run.start + distance..run.end + distance));
            }
        }
        Some(ingredients)
    }
}
