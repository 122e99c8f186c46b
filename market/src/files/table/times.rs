//! A row's time, from one column or from a date, a time of day and milliseconds.

use super::cursor::Table;
use super::names::{self, DATE, INDEX, MILLISECONDS, TIME};
use super::uses::Uses;
use crate::decode::clock::{A_CLEAR_UNIT, Clock, DAY_NS, SECOND_NS, TimeUnit, from_clock_digits, parse_date};
use crate::decode::error::Result;
use crate::decode::number::Number;

const MILLISECOND_NS: i64 = 1_000_000;
/// Midnight in any zone is a whole number of these from midnight in UTC.
const ZONE_STEP_NS: i64 = 15 * 60 * SECOND_NS;
/// The number 80000 is 22:13:20 in seconds, and 08:00:00 as a clock's digits. Few recordings start that late
/// in the day, and many that early.
const EARLIEST_OPENING_DIGITS: i64 = 70_000;
/// The years 2000 to 2039, in days since 1900.
const SPREADSHEET_DAYS: std::ops::Range<i64> = 36_526..51_136;
/// The ends of names that state a unit. Databento's `ts_recv` and `ts_event` are in nanoseconds.
const UNITS: [(&str, TimeUnit); 9] = [
    ("ns", TimeUnit::Nanoseconds),
    ("recv", TimeUnit::Nanoseconds),
    ("event", TimeUnit::Nanoseconds),
    ("us", TimeUnit::Microseconds),
    ("ms", TimeUnit::Milliseconds),
    ("s", TimeUnit::Seconds),
    ("hhmmss", TimeUnit::ClockDigits),
    ("hhmmssmmm", TimeUnit::ClockDigitsAndMilliseconds),
    ("yyyymmddhhmmss", TimeUnit::DateAndClockDigits),
];

#[derive(Default)]
pub struct TimeColumns {
    time: Option<usize>,
    clock: Clock,
    is_unit_stated: bool,
    /// Added to a time that is only a time of day.
    date: Option<DateColumn>,
    milliseconds: Option<usize>,
}

struct DateColumn {
    column: usize,
    clock: Clock,
    /// The last cell and its value, which nearly every row repeats.
    last: Option<(Vec<u8>, i64)>,
}

impl TimeColumns {
    /// Takes its columns from those not yet used. `table` is on its first row, if `has_row`.
    pub fn find(table: &Table, has_row: bool, uses: &mut Uses) -> Result<Self> {
        let named = table.find_known(TIME, |column| uses.is_free(column));
        let holds_time = |column| has_row && uses.is_free(column) && table.holds_time(column);
        let time = named.or_else(|| table.find_known(INDEX, holds_time));
        let date = table.find_known(DATE, |column| uses.is_free(column));
        if let (None, Some(date)) = (time, date)
            && let Some(unknown) = (0..table.names.len()).find(|&column| column != date && holds_time(column))
        {
            return Err(table.doubt(unknown, "may hold the time of day", "time"));
        }
        let unit = time.and_then(|column| stated_unit(table, column));
        let mut times = Self {
            time,
            clock: Clock::new(unit),
            is_unit_stated: unit.is_some(),
            date: date.map(|column| DateColumn { column, clock: Clock::default(), last: None }),
            milliseconds: time.and_then(|_| table.find_known(MILLISECONDS, |column| uses.is_free(column))),
        };
        if let Some(column) = time {
            if has_row {
                times.settle_unit(table, column)?;
            }
            let unit = times.clock.unit().filter(|_| has_row && table.any_number(column).is_some());
            uses.take(column, unit.map_or("time".into(), |unit| format!("time in {}", unit.name())));
        }
        date.into_iter().for_each(|column| uses.take(column, "date"));
        times.milliseconds.into_iter().for_each(|column| uses.take(column, "milliseconds"));
        Ok(times)
    }

    pub fn has_time_of_day(&self) -> bool {
        self.time.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.time.is_none() && self.date.is_none()
    }

    /// 0 if the table has no time.
    #[inline]
    pub fn read(&mut self, table: &Table) -> Result<i64> {
        let Some(column) = self.time else {
            return self.date.as_mut().map_or(Ok(0), |date| date.read(table));
        };
        let time_ns = table.time(column, &mut self.clock)?;
        if self.date.is_none() && self.milliseconds.is_none() {
            return Ok(time_ns);
        }
        let midnight_ns = self.midnight_before(table, column, time_ns)?;
        let whole_ns = time_ns.checked_add(midnight_ns + self.fraction_after(table, time_ns)?);
        whole_ns.ok_or_else(|| table.cell_error(column, "a time between the years 1678 and 2261"))
    }

    /// Refuses a first time that passes for seconds since midnight, but more likely counts something else.
    fn settle_unit(&mut self, table: &Table, column: usize) -> Result<()> {
        // A damaged cell is reported when its row is read.
        let Ok(time_ns) = table.time(column, &mut self.clock) else { return Ok(()) };
        if self.is_unit_stated || table.any_number(column).is_none() {
            return Ok(());
        }
        let seconds = time_ns / SECOND_NS;
        let is_padded = matches!(table.text(column), [b'0', b'0'..=b'9', ..]);
        let is_opening = self.date.is_some() && seconds >= EARLIEST_OPENING_DIGITS;
        if from_clock_digits(time_ns).is_some() && (is_padded || is_opening) {
            return Err(table.cell_error(column, A_CLEAR_UNIT));
        }
        let promises_date = ["date", "stamp"].iter().any(|word| table.names[column].contains(word));
        if promises_date && self.date.is_none() && SPREADSHEET_DAYS.contains(&seconds) {
            let expected = "a date and time, and not a spreadsheet's count of days \
                            (if these are seconds, name the column time_s with --rename)";
            return Err(table.cell_error(column, expected));
        }
        Ok(())
    }

    /// 0 if there is no date column, or if the time has a date of its own.
    fn midnight_before(&mut self, table: &Table, column: usize, time_ns: i64) -> Result<i64> {
        // A zone can move a time of day into the day before or after.
        let Some(date) = self.date.as_mut().filter(|_| (-DAY_NS..3 * DAY_NS).contains(&time_ns)) else {
            return Ok(0);
        };
        if time_ns >= DAY_NS && !self.is_unit_stated && table.any_number(column).is_some() {
            return Err(table.cell_error(column, A_CLEAR_UNIT));
        }
        let midnight_ns = date.read(table)?;
        if midnight_ns % ZONE_STEP_NS != 0 {
            return Err(
                table.cell_error(date.column, "a date with no time, as another column has the time of day")
            );
        }
        Ok(midnight_ns)
    }

    fn fraction_after(&self, table: &Table, time_ns: i64) -> Result<i64> {
        // A time with a fraction of its own has the milliseconds in it already.
        let Some(column) = self.milliseconds.filter(|_| time_ns % SECOND_NS == 0) else { return Ok(0) };
        let within_a_second = |number: Number| number.whole().filter(|count| (0..1000).contains(count));
        let count =
            table.number(column, |number| within_a_second(number).ok_or("milliseconds from 0 to 999"))?;
        Ok(count * MILLISECOND_NS)
    }
}

impl DateColumn {
    fn read(&mut self, table: &Table) -> Result<i64> {
        if table.is_stored_as_time(self.column) {
            return table.time(self.column, &mut self.clock);
        }
        let text = table.text(self.column);
        if let Some((_, time_ns)) = self.last.as_ref().filter(|(last, _)| last == text) {
            return Ok(*time_ns);
        }
        let time_ns = parse_date(text).map_or_else(|| table.time(self.column, &mut self.clock), Ok)?;
        if table.any_number(self.column).is_some() && SPREADSHEET_DAYS.contains(&(time_ns / SECOND_NS)) {
            return Err(table.cell_error(self.column, "a date in the form 2024-01-31"));
        }
        self.last = Some((text.to_vec(), time_ns));
        Ok(time_ns)
    }
}

fn stated_unit(table: &Table, column: usize) -> Option<TimeUnit> {
    let name = table.headings[column].name();
    let known = TIME.iter().find(|known| names::is_same(name, known))?;
    let stated = UNITS.iter().find(|(end, _)| known.rsplit('_').next() == Some(end));
    // Tardis's snapshots count microseconds.
    stated.map(|&(_, unit)| unit).or(table.find(&["asks[0].amount"]).map(|_| TimeUnit::Microseconds))
}
