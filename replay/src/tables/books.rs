//! The rebuilt book, a row a tick.

use attick_market::{Feed, Purpose};

use super::table::{Column, Table, Ticks};
use crate::levels::{choose_levels, level_names, top_levels};
use crate::quotes::level_cells;
use crate::source::Source;

/// The columns of `attick book`, and `reset` where a symbol starts afresh. `on_open` can watch the progress.
pub fn book_table(
    source: &Source,
    levels: Option<usize>,
    on_open: impl FnOnce(&Feed),
) -> anyhow::Result<Table> {
    let mut feed = source.open(Purpose::Books)?;
    on_open(&feed);
    let levels = choose_levels(&mut feed, levels);
    let mut ticks = Ticks::default();
    let mut ticks_by_symbol = Vec::new();
    let mut resets = Vec::new();
    let mut cells: Vec<_> = level_names(levels).map(|_| Vec::new()).collect();
    let anomalies = feed.for_each_tick(|_, tick| {
        let slot = tick.symbol as usize;
        ticks_by_symbol.resize(ticks_by_symbol.len().max(slot + 1), 0);
        ticks.push(tick.symbol, ticks_by_symbol[slot], tick.time_ns, tick.status, &tick.book().quote());
        ticks_by_symbol[slot] += 1;
        resets.push(tick.restarts);
        for (column, value) in cells.iter_mut().zip(top_levels(tick.book(), levels).flat_map(level_cells)) {
            column.push(value);
        }
        anyhow::Ok(())
    })?;
    let levels = level_names(levels).zip(cells.into_iter().map(Column::Doubles));
    Ok(ticks.into_table(
        &feed,
        anomalies,
        [("reset".into(), Column::Flags(resets))].into_iter().chain(levels),
    ))
}
