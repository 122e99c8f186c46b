//! Exactly the rows that a model would get.

use attick_market::{Feed, Purpose, Recipe};

use super::table::{Column, Resets, Table, Ticks, check_names};
use crate::resets::RESET_COLUMNS;
use crate::source::Source;

const MID: &str = "mid";

/// The table about the rows, and their values one row after another, which is how training takes them.
/// `on_open` can watch the progress.
pub fn row_table(
    source: &Source,
    recipe: Recipe,
    on_open: impl FnOnce(&Feed),
) -> anyhow::Result<(Table, Vec<f32>)> {
    check_names("column of the recipe", &recipe.column_names(), &[&RESET_COLUMNS[..], &[MID]].concat())?;
    let mut feed = source.open(Purpose::Features(recipe))?;
    on_open(&feed);
    let mut ticks = Ticks::default();
    let mut resets = Resets::default();
    let mut mids = Vec::new();
    let mut values = Vec::new();
    let anomalies = feed.for_each_row(|_, row| {
        ticks.push(row.symbol, row.sequence, row.time_ns, row.status, &row.quote);
        resets.push(row.stream, row.reset_model);
        mids.push(row.mid);
        values.extend_from_slice(row.values);
        anyhow::Ok(())
    })?;
    let further = resets.into_columns().chain([(MID.into(), Column::Doubles(mids))]);
    Ok((ticks.into_table(&feed, anomalies, further), values))
}
