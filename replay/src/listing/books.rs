//! The rebuilt book, a row a tick.

use std::io::Write;

use attick_market::{Purpose, RESET_MARK, Status, Tick, is_new_day};

use crate::levels::{choose_levels, level_names, top_levels};
use crate::output::{CsvWriter, LastRows};
use crate::source::{InputNotes, Source};

/// By default the `levels` a side are as many as the feed records, or 10 of a full book.
pub fn write_books(source: &Source, levels: Option<usize>, out: impl Write) -> anyhow::Result<InputNotes> {
    let mut feed = source.open(Purpose::Books)?;
    let levels = choose_levels(&mut feed, levels);
    let names = ["symbol", "time_ns", "status"].map(String::from).into_iter().chain(level_names(levels));
    let mut csv = CsvWriter::new(out, names)?;
    let mut resets = Resets::default();
    let mut last_rows = LastRows::new();
    let anomalies = feed.for_each_tick(|symbol, tick| {
        csv.text(symbol).integer(tick.time_ns);
        if resets.is_hidden(tick) {
            csv.text(&format!("{}{RESET_MARK}", tick.status));
        } else {
            csv.text(tick.status.name());
        }
        last_rows
            .write(tick.symbol, top_levels(tick.book(), levels), &mut csv, |csv, level| _ = csv.level(level));
        anyhow::Ok(csv.end_row()?)
    })?;
    csv.flush()?;
    Ok(InputNotes::new(&feed, anomalies))
}

/// By slot, what a reader of the rows so far can tell of each symbol's resets.
#[derive(Default)]
struct Resets(Vec<Written>);

#[derive(Clone, Copy, Default)]
struct Written {
    last_ns: Option<i64>,
    /// A gap or a new day has been written, and no tick has reached the model since.
    shows_reset: bool,
}

impl Resets {
    /// Whether the symbol starts afresh at this tick for a cause that the rows do not show, such as a name
    /// that has passed to another contract.
    fn is_hidden(&mut self, tick: &Tick<'_>) -> bool {
        let slot = tick.symbol as usize;
        self.0.resize(self.0.len().max(slot + 1), Written::default());
        let written = &mut self.0[slot];
        // A symbol's first tick has nothing to forget.
        let starts_day =
            written.last_ns.replace(tick.time_ns).is_none_or(|last_ns| is_new_day(last_ns, tick.time_ns));
        written.shows_reset |= starts_day || tick.status == Status::Gap;
        let is_hidden = tick.restarts && !written.shows_reset;
        written.shows_reset &= !tick.status.reaches_model();
        is_hidden
    }
}
