//! Finds the rows that the last window has computed already.
//!
//! Two rows of a table are equal if they are made from the same numbers. So each row's operands are followed
//! one tick back, to where the last window held them, and looked up among the operands of the other rows.
//! Row 3 of a convolution with two taps is made from ticks 3 and 4. A tick ago those were ticks 4 and 5, from
//! which row 4 was made, so the table slides by one row.

use super::table::{Source, Table, Timing, owner};
use crate::plan::dependence::Dependence;
use crate::plan::stage::{General, Kind};
use std::collections::HashMap;
use std::ops::Range;

/// Part of what a row is made from.
#[derive(PartialEq, Eq, Hash)]
enum Ingredient<'a> {
    /// The bits of constants.
    Numbers(&'a [u32]),
    Run(Range<usize>),
}

/// `None` if the last window did not hold all of a row's operands.
type Recipe<'a> = Option<Vec<Ingredient<'a>>>;

/// The timing of `table`, whose operands are all in `earlier`.
pub fn timing(earlier: &[Table], table: &Table) -> Timing {
    let mut timing = Timing::steady(table.rows);
    let can_slide = rows_stand_alone(table);
    let mut before = Vec::new();
    let mut most_needed = 0;
    for row in 0..table.rows {
        let reads = table.reads(row);
        let needed = ticks_needed(earlier, reads.iter().cloned());
        // Made to ascend, so that the rows that wait for the newest tick are the last ones.
        most_needed = needed.max(most_needed);
        timing.ticks_needed[row] = most_needed;
        // A row made from constants alone is not kept: its chain of copies could start before the first tick.
        before.push(if can_slide && needed > 0 { recipe(earlier, reads, distance_back) } else { None });
    }
    if before.iter().all(Option::is_none) {
        return timing;
    }
    let now: Vec<_> = (0..table.rows).map(|row| recipe(earlier, table.reads(row), |_, _| Some(0))).collect();
    if let Some(slide) = commonest_slide(&before, &now) {
        timing.slide = slide;
        for row in 0..table.rows - slide {
            timing.slides[row] = before[row] == now[row + slide];
        }
    }
    timing
}

/// How many of the window's ticks the numbers at these addresses wait for.
pub fn ticks_needed(list: &[Table], reads: impl IntoIterator<Item = Range<usize>>) -> usize {
    reads.into_iter().map(|run| list[owner(list, run.start)].ticks_needed(&run)).max().unwrap_or(0)
}

/// Whether a row's numbers follow from what it reads, wherever in the table it is.
fn rows_stand_alone(table: &Table) -> bool {
    match &table.source {
        Source::Computed(Kind::General(General::Matmul { .. })) => true,
        Source::Computed(kind) => kind.dependence() == Dependence::Row,
        Source::Given | Source::Fixed(_) | Source::Copied(_) => true,
    }
}

/// Rows can be alike, as when a model picks one column twice. The second of them is then paired with the
/// second, and so on.
fn commonest_slide<'a>(before: &[Recipe<'a>], now: &[Recipe<'a>]) -> Option<usize> {
    let mut unpaired = HashMap::<&Recipe, Vec<usize>>::new();
    for (row, recipe) in now.iter().enumerate().rev() {
        unpaired.entry(recipe).or_default().push(row);
    }
    let distance = |(row, recipe): (usize, &Recipe<'a>)| {
        let alike = unpaired.get_mut(recipe)?;
        std::iter::from_fn(|| alike.pop()).find(|&other| other > row).map(|other| other - row)
    };
    let mut distances: Vec<_> = before.iter().enumerate().filter_map(distance).collect();
    distances.sort_unstable();
    distances.chunk_by(PartialEq::eq).max_by_key(|alike| alike.len()).map(|alike| alike[0])
}

/// How much further on the last window held the numbers at these addresses.
fn distance_back(table: &Table, addresses: &Range<usize>) -> Option<usize> {
    if table.ticks_needed(addresses) == 0 {
        return Some(0);
    }
    let slides = table.timing.slides[table.rows_at(addresses)].iter().all(|&slides| slides);
    slides.then_some(table.timing.slide * table.span.stride)
}

fn recipe(
    list: &[Table],
    reads: Vec<Range<usize>>,
    distance: impl Fn(&Table, &Range<usize>) -> Option<usize>,
) -> Recipe<'_> {
    let ingredient = |run: Range<usize>| {
        let table = &list[owner(list, run.start)];
        if let Some(numbers) = table.fixed(run.clone()) {
            return Some(Ingredient::Numbers(bytemuck::cast_slice(numbers)));
        }
        let distance = distance(table, &run)?;
        Some(Ingredient::Run(run.start + distance..run.end + distance))
    };
    reads.into_iter().map(ingredient).collect()
}
