//! A table of a book a row.

use crate::decode::account::{Account, Item};
use crate::decode::error::Result;
use crate::decode::levels::{start_copied_levels, unknown_depth};
use crate::decode::needs::Contents;
use crate::event::{Event, Kind};
use crate::files::table::cursor::Table;
use crate::files::table::levels::{LevelColumns, PARTS};
use crate::files::table::names;
use crate::files::table::uses::Uses;
use crate::status::Status;

/// Follows the status of a tick at which its symbol starts afresh, where neither a gap nor the time shows
/// that.
pub const RESET_MARK: &str = "+reset";

/// Other words than attick's own for a status. Venues differ on what `auction` or `closed` means for a book.
const STATUS_WORDS: [(&str, Status); 8] = [
    ("open", Status::Ok),
    ("trading", Status::Ok),
    ("continuous", Status::Ok),
    ("normal", Status::Ok),
    ("active", Status::Ok),
    ("halt", Status::Halted),
    ("paused", Status::Halted),
    ("suspended", Status::Halted),
];

pub struct Books {
    levels: LevelColumns,
    status_column: Option<usize>,
}

impl Books {
    pub fn new(table: &Table, levels: LevelColumns, uses: &mut Uses) -> Self {
        uses.take_series(levels.columns(), PARTS.iter().map(|part| format!("best {part}")));
        uses.take_series(
            levels.count_columns(),
            ["best ask orders".into(), "best bid orders".into()].into_iter(),
        );
        Self { levels, status_column: uses.take_known(table, names::STATUS) }
    }

    pub fn contents(&self) -> Contents {
        Contents { order_counts: self.levels.has_order_counts(), ..Contents::NONE }
    }

    pub fn levels(&self) -> usize {
        self.levels.levels()
    }

    /// Of a status, it keeps what the levels themselves cannot show.
    #[inline]
    pub fn read(&mut self, table: &Table, symbol: u32, time_ns: i64, events: &mut Vec<Event>) -> Result<()> {
        let (status, resets) =
            self.status_column.map_or(Ok((Status::Ok, false)), |column| read_status(table, column))?;
        if resets {
            events.push(Event::new(Kind::Reset, symbol, time_ns).more());
        }
        let kind = match status {
            Status::Gap => Kind::Gap,
            Status::Halted => Kind::Halt,
            _ => Kind::Resume,
        };
        let base = Event::new(kind, symbol, time_ns);
        start_copied_levels(base, kind == Kind::Gap, events);
        if status == Status::Partial {
            events.push(unknown_depth(symbol, time_ns));
        }
        self.levels.read_in_currency(table, base, events)?;
        events.push(base);
        Ok(())
    }

    pub fn finish(&self, account: &mut Account) {
        let reason = "in part, for a size with a price of 0 behind a better level";
        account.pass_over_many(self.levels.take_unpriced(), Item::Message, reason, b"");
    }
}

/// A row's status, and whether it has the [`RESET_MARK`].
#[inline]
fn read_status(table: &Table, column: usize) -> Result<(Status, bool)> {
    let cell = table.text(column);
    let unmarked = cell.strip_suffix(RESET_MARK.as_bytes());
    let word = unmarked.unwrap_or(cell);
    let mut known = Status::ALL.iter().map(|&status| (status.name(), status)).chain(STATUS_WORDS);
    match known.find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes())) {
        Some((_, status)) => Ok((status, unmarked.is_some())),
        None if table.is_missing(column) => Ok((Status::Ok, false)),
        None => {
            let expected = format_args!(
                "a status such as ok, halted, gap or partial (write one of those, or pass over the column \
                 with --rename '{:.60}=')",
                table.headings[column].written
            );
            Err(table.cell_error(column, expected))
        }
    }
}
