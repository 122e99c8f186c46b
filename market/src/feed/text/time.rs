//! Times, as ISO 8601 text or as a count of some unit.

use super::{Expected, Number};

const SECOND_NS: i64 = 1_000_000_000;
pub const DAY_NS: i64 = 86_400 * SECOND_NS;
const A_TIME: Expected = "a time, as a number or in the form 2024-01-31T09:30:00.123";

/// The value is the number of decimals down to a nanosecond.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeUnit {
    Seconds = 9,
    Milliseconds = 6,
    Microseconds = 3,
    Nanoseconds = 0,
}

impl TimeUnit {
    /// Seconds for a time of day, or else the one unit that puts the count between 1973 and 2255.
    fn by_magnitude(count: f64) -> Option<Self> {
        let units = [Self::Seconds, Self::Milliseconds, Self::Microseconds, Self::Nanoseconds];
        let is_recent = |&unit: &Self| (1e17..9e18).contains(&(count * 10f64.powi(unit as i32)));
        if (0.0..2.0 * 86_400.0).contains(&count) {
            Some(Self::Seconds)
        } else {
            units.into_iter().find(is_recent)
        }
    }
}

/// Reads one column of times as nanoseconds. Text with no zone is taken as UTC.
#[derive(Clone, Default)]
pub struct Clock {
    /// Settled by the first number, unless the format or the column's name states it.
    unit: Option<TimeUnit>,
    /// The last date read, which nearly every row repeats.
    date: Option<([u8; 10], i64)>,
}

impl Clock {
    pub fn new(unit: Option<TimeUnit>) -> Self {
        Self { unit, date: None }
    }

    /// Reads the first `length` bytes of `text`; see [`Number::parse`].
    #[inline]
    pub fn parse(&mut self, text: &[u8], length: usize, point: u8) -> Result<i64, Expected> {
        let cell = &text[..length];
        let number = if matches!(cell, [_, _, _, _, b'-', _, _, b'-', ..]) {
            None
        } else {
            Number::parse(text, length, point)
        };
        let Some(number) = number else { return self.parse_text(cell.trim_ascii()).ok_or(A_TIME) };
        if self.unit.is_none() {
            self.unit = TimeUnit::by_magnitude(number.float());
        }
        let unit = self
            .unit
            .ok_or("a time in a clear unit (name the column time_s, time_ms, time_us or time_ns)")?;
        number.unabridged()?.rounded(unit as i32).ok_or("a time between the years 1678 and 2261")
    }

    /// A date, a time of day, both, or a count that ends in `ns`.
    fn parse_text(&mut self, text: &[u8]) -> Option<i64> {
        if let Some(count) = text.strip_suffix(b"ns") {
            return Number::parse(count, count.len(), b'.')?.rounded(0);
        }
        let Some((date, rest)) = text.split_first_chunk::<10>().filter(|(date, _)| !date.contains(&b':'))
        else {
            return time_of_day(text);
        };
        let midnight_ns = match self.date {
            Some((known, midnight_ns)) if known == *date => midnight_ns,
            _ => self.date.insert((*date, parse_date(date)?)).1,
        };
        match rest {
            [] => Some(midnight_ns),
            [b'T' | b't' | b' ', rest @ ..] => midnight_ns.checked_add(time_of_day(rest)?),
            _ => None,
        }
    }
}

/// The start of a date written year first.
pub fn parse_date(text: &[u8]) -> Option<i64> {
    let (year, month, day) = match *text {
        [_, _, _, _, b'-' | b'/' | b'.', _, _, b'-' | b'/' | b'.', _, _] => {
            (&text[..4], &text[5..7], &text[8..])
        }
        [_, _, _, _, _, _, _, _] => (&text[..4], &text[4..6], &text[6..]),
        _ => return None,
    };
    let month = time::Month::try_from(digits(month)? as u8).ok()?;
    let date = time::Date::from_calendar_date(digits(year)? as i32, month, digits(day)? as u8).ok()?;
    date.midnight().assume_utc().unix_timestamp().checked_mul(SECOND_NS)
}

/// Hours and minutes, then optional seconds, fraction and zone.
fn time_of_day(text: &[u8]) -> Option<i64> {
    let (hours, rest) = text.split_at(text.iter().take(3).position(|&byte| byte == b':')?);
    let (minutes, mut rest) = rest[1..].split_at_checked(2)?;
    let (hours, minutes) =
        (digits(hours).filter(|&hours| hours < 24)?, digits(minutes).filter(|&minutes| minutes < 60)?);
    let mut time_ns = (hours * 60 + minutes) * 60 * SECOND_NS;
    if let [b':', tens, units, after @ ..] = rest {
        time_ns += digits(&[*tens, *units]).filter(|&seconds| seconds <= 60)? * SECOND_NS;
        rest = after;
        if let [b'.' | b',', after @ ..] = rest {
            let count = after.iter().take_while(|byte| byte.is_ascii_digit()).count();
            time_ns += digits(&after[..count.min(9)])? * 10i64.pow(9 - count.min(9) as u32);
            rest = &after[count..];
        }
    }
    let (sign, zone_hours, zone_minutes) = match *rest.trim_ascii_start() {
        [] | [b'Z' | b'z'] | [b'U', b'T', b'C'] => return Some(time_ns),
        [sign @ (b'+' | b'-'), a, b] => (sign, [a, b], *b"00"),
        [sign @ (b'+' | b'-'), a, b, c, d] | [sign @ (b'+' | b'-'), a, b, b':', c, d] => {
            (sign, [a, b], [c, d])
        }
        _ => return None,
    };
    let offset_ns = (digits(&zone_hours)? * 60 + digits(&zone_minutes)?) * 60 * SECOND_NS;
    Some(if sign == b'+' { time_ns - offset_ns } else { time_ns + offset_ns })
}

/// From one to nine digits.
fn digits(text: &[u8]) -> Option<i64> {
    let valid = !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    valid.then(|| text.iter().fold(0, |value, digit| 10 * value + i64::from(digit - b'0')))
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
            "1709199000.25",
            "1709199000250",
            "1709199000250000",
            "1.70919900025e18",
        ] {
            assert_eq!(parse(text), Ok(1_709_199_000_250_000_000), "{text}");
        }
        assert_eq!(parse("09:30:00.004"), parse("34200.004"));
        assert_eq!(parse("35821.088778456004"), Ok(35_821_088_778_456));
    }

    #[test]
    fn doubtful_times_are_refused() {
        for text in
            ["01/02/2024 09:30", "2023-02-29", "34200004241176", "1.70920E+15", "30:00.3", "9999-01-01", ""]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
