//! Times, as text or as a count of some unit.

use serde::{Deserialize, Serialize};
use time::format_description::BorrowedFormatItem;
use time::format_description::well_known::Rfc3339;
use time::macros::format_description;
use time::parsing::Parsed;
use time::{Date, OffsetDateTime, Time, UtcOffset};

use super::number::{Expected, Number};

pub const SECOND_NS: i64 = 1_000_000_000;
pub const DAY_NS: i64 = 86_400 * SECOND_NS;
const A_TIME: Expected = "a time, as a number or in the form 2024-01-31T09:30:00.123";
pub const A_CLEAR_UNIT: Expected = "a time in a clear unit (with --rename, name the column time_s, time_ms, \
    time_us or time_ns, or for a clock's digits time_hhmmss, time_hhmmssmmm or time_yyyymmddhhmmss)";

type Spelling = &'static [BorrowedFormatItem<'static>];

/// The year comes first or the month is a word: 01/02/2024 could be either of two days.
const DATE: Spelling = format_description!(
    version = 2,
    "[first [[year][first [-][/][.]][month padding:none][first [-][/][.]][day padding:none]] \
     [[year][month][day]] \
     [[day padding:none][first [-][ ]][month repr:short case_sensitive:false][first [-][ ]][year]]]"
);
const TIME_OF_DAY: Spelling = format_description!(
    version = 2,
    "[first [[hour padding:none]:[minute][optional [:[second][optional [[first [.][,]][subsecond]]]]]\
     [optional [ ]][optional [[first [Z][z][UTC][GMT]\
     [[offset_hour sign:mandatory][optional [[optional [:]][offset_minute]]]]]]][end]] \
     [[hour repr:12 padding:none]:[minute][optional [:[second][optional [.[subsecond]]]]] \
     [period case_sensitive:false][end]]]"
);

const DATE_AND_CLOCK_DIGITS: Spelling = format_description!(
    version = 2,
    "[year][month][day][hour][minute]\
     [optional [[second][optional [[optional [[first [.][,]]]][subsecond]]]]][end]"
);

/// What a number in a column of times counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
    /// 93000 is 09:30:00.
    ClockDigits,
    /// 93000500 is 09:30:00.5.
    ClockDigitsAndMilliseconds,
    /// 20240131093000 is 09:30:00 on that day. Further digits are a fraction of a second.
    DateAndClockDigits,
}

impl TimeUnit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Seconds => "seconds",
            Self::Milliseconds => "milliseconds",
            Self::Microseconds => "microseconds",
            Self::Nanoseconds => "nanoseconds",
            Self::ClockDigits => "HHMMSS",
            Self::ClockDigitsAndMilliseconds => "HHMMSSmmm",
            Self::DateAndClockDigits => "YYYYMMDDHHMMSS",
        }
    }

    /// The decimals down to a nanosecond.
    #[inline]
    fn decimals(self) -> i32 {
        match self {
            Self::Seconds | Self::ClockDigits | Self::DateAndClockDigits => 9,
            Self::Milliseconds | Self::ClockDigitsAndMilliseconds => 6,
            Self::Microseconds => 3,
            Self::Nanoseconds => 0,
        }
    }

    /// Seconds for a time of day, or else the one unit that puts the count between 1978 and 2255. The years
    /// before that are where 130000000 for 13:00, and 202401020930 for a day and its time, would fall.
    fn by_magnitude(count: f64) -> Option<Self> {
        let units = [Self::Seconds, Self::Milliseconds, Self::Microseconds, Self::Nanoseconds];
        let is_recent = |unit: &Self| (2.5e17..9e18).contains(&(count * 10f64.powi(unit.decimals())));
        if (0.0..86_400.0).contains(&count) { Some(Self::Seconds) } else { units.into_iter().find(is_recent) }
    }
}

/// Reads one column of times as nanoseconds. Text with no zone is taken as UTC.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Clock {
    /// Settled by the first number, unless the format or the column's name states it.
    unit: Option<TimeUnit>,
    /// The buffer in which a time gets the date and zone that it lacks.
    #[serde(skip)]
    completed: Vec<u8>,
}

impl Clock {
    pub fn new(unit: Option<TimeUnit>) -> Self {
        Self { unit, completed: Vec::new() }
    }

    pub fn unit(&self) -> Option<TimeUnit> {
        self.unit
    }

    /// What 1 stands for, once the column is known to count plain units of time.
    #[inline]
    pub fn unit_ns(&self) -> Option<i64> {
        use TimeUnit::*;
        let unit =
            self.unit.filter(|unit| matches!(unit, Seconds | Milliseconds | Microseconds | Nanoseconds))?;
        Some(10i64.pow(unit.decimals() as u32))
    }

    /// Reads the first `length` bytes of `text`; see [`Number::parse`].
    #[inline]
    pub fn parse(&mut self, text: &[u8], length: usize, point: u8) -> Result<i64, Expected> {
        let cell = &text[..length];
        let is_text = matches!(cell, [_, _, _, _, b'-', _, _, b'-', ..] | [_, _, b':', ..]);
        let number = if is_text { None } else { Number::parse(text, length, point) };
        let Some(number) = number else { return self.parse_text(cell.trim_ascii()).ok_or(A_TIME) };
        if self.unit.is_none() {
            self.unit = TimeUnit::by_magnitude(number.float());
        }
        let unit = self.unit.ok_or(A_CLEAR_UNIT)?;
        if unit == TimeUnit::DateAndClockDigits {
            return from_date_and_clock_digits(cell.trim_ascii())
                .ok_or("the digits of a date and a time of day");
        }
        let count = number.unabridged()?.rounded(unit.decimals());
        let count = count.ok_or("a time between the years 1678 and 2261")?;
        match unit {
            TimeUnit::ClockDigits | TimeUnit::ClockDigitsAndMilliseconds => {
                from_clock_digits(count).ok_or("the digits of a time of day")
            }
            _ => Ok(count),
        }
    }

    /// A date, a time of day, both, a duration in days, or a count that ends in `ns`.
    fn parse_text(&mut self, text: &[u8]) -> Option<i64> {
        if let Some(count) = text.strip_suffix(b"ns") {
            return Number::parse(count, count.len(), b'.')?.rounded(0);
        }
        match self.usual_spelling(text).or_else(|| any_spelling(text)) {
            Some(moment) => nanoseconds(moment),
            None => self.duration(text),
        }
    }

    /// As pandas writes a timedelta: `0 days 09:30:00.25`, `-1 days +23:59:59`, or `2 days` in a column of
    /// whole days.
    fn duration(&mut self, text: &[u8]) -> Option<i64> {
        let (days, rest) = str::from_utf8(text).ok()?.split_once(" days")?;
        let within_day_ns = match rest.as_bytes() {
            [] => 0,
            [b' ', b'+', clock @ ..] | [b' ', clock @ ..] => {
                let has_no_zone = clock.iter().all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'));
                nanoseconds(self.usual_spelling(clock).filter(|_| has_no_zone)?)?
            }
            _ => return None,
        };
        days.parse::<i64>().ok()?.checked_mul(DAY_NS)?.checked_add(within_day_ns)
    }

    /// RFC 3339, with or without its date and zone, whose parser is several times faster than the general
    /// one.
    fn usual_spelling(&mut self, text: &[u8]) -> Option<OffsetDateTime> {
        self.completed.clear();
        if text.get(2) == Some(&b':') {
            self.completed.extend_from_slice(b"1970-01-01T");
        }
        self.completed.extend_from_slice(text);
        if !matches!(text, [.., b'Z' | b'z'] | [.., b'+' | b'-', _, _, b':', _, _]) {
            self.completed.push(b'Z');
        }
        OffsetDateTime::parse(str::from_utf8(&self.completed).ok()?, &Rfc3339).ok()
    }
}

fn any_spelling(text: &[u8]) -> Option<OffsetDateTime> {
    let (date, time_text) = match leading_date(text) {
        Some((date, [])) => return Some(date.midnight().assume_utc()),
        Some((date, [b'T' | b't' | b' ' | b'D' | b'-', rest @ ..])) => (date, rest),
        _ => (OffsetDateTime::UNIX_EPOCH.date(), text),
    };
    let mut parsed = Parsed::new();
    parsed.parse_items(time_text, TIME_OF_DAY).ok()?;
    let offset = if parsed.offset_hour().is_some() { parsed.try_into().ok()? } else { UtcOffset::UTC };
    Some(date.with_time(Time::try_from(parsed).ok()?).assume_offset(offset))
}

fn leading_date(text: &[u8]) -> Option<(Date, &[u8])> {
    let mut parsed = Parsed::new();
    let rest = parsed.parse_items(text, DATE).ok()?;
    Some((parsed.try_into().ok()?, rest))
}

/// The start of a date that is the whole text. Unlike a [`Clock`], it takes 20240131 for a date.
pub fn parse_date(text: &[u8]) -> Option<i64> {
    let (date, _) = leading_date(text).filter(|(_, rest)| rest.is_empty())?;
    nanoseconds(date.midnight().assume_utc())
}

fn nanoseconds(moment: OffsetDateTime) -> Option<i64> {
    moment.unix_timestamp().checked_mul(SECOND_NS)?.checked_add(moment.nanosecond().into())
}

fn from_date_and_clock_digits(text: &[u8]) -> Option<i64> {
    let mut parsed = Parsed::new();
    parsed.parse_items(text, DATE_AND_CLOCK_DIGITS).ok()?;
    nanoseconds(Date::try_from(parsed).ok()?.with_time(parsed.try_into().ok()?).assume_utc())
}

/// The time of day for the number HHMMSS, given in billionths.
pub fn from_clock_digits(billionths: i64) -> Option<i64> {
    let digits = billionths / SECOND_NS;
    let [hours, minutes, seconds] = [digits / 10_000, digits / 100 % 100, digits % 100];
    let is_valid = billionths >= 0 && hours < 24 && minutes < 60 && seconds < 60;
    is_valid.then(|| ((hours * 60 + minutes) * 60 + seconds) * SECOND_NS + billionths % SECOND_NS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<i64, Expected> {
        Clock::default().parse(text.as_bytes(), text.len(), b'.')
    }

    #[test]
    fn one_moment_in_every_spelling() {
        for text in [
            "2024-02-29T09:30:00.25Z",
            "2024-02-29 09:30:00.250000000+00:00",
            "2024/02/29 9:30:00,25",
            "2024-02-29T04:30:00.25-0500",
            "2024-02-29 09:30:00.25 UTC",
            "2024.02.29D09:30:00.250000000000",
            "2024/2/29 17:30:00.25 +08",
            "20240229-09:30:00.250",
            "29-FEB-2024 09:30:00.25",
            "2024-02-29 9:30:00.25 AM",
            "1709199000.25",
            "1709199000250",
            "1709199000250000",
            "1.70919900025e18",
        ] {
            assert_eq!(parse(text), Ok(1_709_199_000_250_000_000), "{text}");
        }
        assert_eq!(parse("09:30:00.004"), parse("34200.004"));
        assert_eq!(parse("9:30"), parse("34200"));
        assert_eq!(parse("2024-02-29 1:00 PM"), parse("2024-02-29T13:00:00Z"));
        assert_eq!(parse("2024-02-29T00:00-00:30"), parse("2024-02-29T00:30:00Z"));
        assert_eq!(parse("35821.088778456004"), Ok(35_821_088_778_456));
    }

    #[test]
    fn a_timedelta_is_what_pandas_makes_of_it() {
        for (text, time_ns) in [
            ("0 days 09:30:00", 34_200_000_000_000),
            ("0 days 09:30:00.000001", 34_200_000_001_000),
            ("1 days 00:00:00.000000001", 86_400_000_000_001),
            ("-1 days +23:59:59.500000", -500_000_000),
            ("2 days", 172_800_000_000_000),
        ] {
            assert_eq!(parse(text), Ok(time_ns), "{text}");
        }
    }

    #[test]
    fn doubtful_times_are_refused() {
        for text in [
            "93000",
            "130000000",
            "202401020930",
            "2024-02-29 09:30 EST",
            "2024-02-29T",
            "01/02/2024 09:30",
            "2023-02-29",
            "34200004241176",
            "1.70920E+15",
            "30:00.3",
            "9999-01-01",
            "0 days 09:30:00+01:00",
            "0 days 24:00:00",
            "0.5 days",
            "200000 days",
            "",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
