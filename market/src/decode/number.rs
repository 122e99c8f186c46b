//! Decimal numbers, read exactly.

/// What a cell should have held, for a message of the form "expected ..., found ...".
pub type Expected = &'static str;

/// Digits that always fit in a `u64`.
const MAX_DIGITS: usize = 19;
const POWERS_OF_TEN: [u64; MAX_DIGITS + 1] = {
    let mut powers = [1; MAX_DIGITS + 1];
    let mut exponent = 1;
    while exponent <= MAX_DIGITS {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};
/// A word with 1 in each byte.
pub const ONES: u64 = 0x0101_0101_0101_0101;
/// A number with this many digits was printed from a float, and its last digits are noise.
const FLOAT_DIGITS: u32 = 16;

/// `digits` times ten to the `exponent`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    digits: u64,
    exponent: i32,
    negative: bool,
    scientific: bool,
}

impl From<i64> for Number {
    #[inline(always)]
    fn from(value: i64) -> Self {
        Self { digits: value.unsigned_abs(), exponent: 0, negative: value < 0, scientific: false }
    }
}

impl Number {
    /// `digits` divided by ten to the `decimals`.
    #[inline(always)]
    pub fn with_decimals(digits: i64, decimals: i32) -> Self {
        Self { exponent: -decimals, ..digits.into() }
    }

    /// Reads the first `length` bytes of `text`. Having eight more after them makes it faster.
    #[inline(always)]
    pub fn parse(text: &[u8], length: usize, point: u8) -> Option<Self> {
        if let (1..=8, Some(bytes)) = (length, text.first_chunk())
            && let Some(number) = Self::parse_short(bytes, length, point)
        {
            return Some(number);
        }
        match Self::leading(text, length, point) {
            Some((number, taken)) if taken == length => Some(number),
            _ => Self::parse_any(&text[..length], point),
        }
    }

    /// One to eight bytes of digits, with at most one point, as a single word. Most cells are that short.
    #[inline(always)]
    fn parse_short(bytes: &[u8; 8], length: usize, point: u8) -> Option<Self> {
        let mut word = digit_values(bytes) << (64 - 8 * length);
        let mut decimals = 0;
        let others = non_digits(word);
        if others != 0 {
            let point_at = others.trailing_zeros() - 7;
            if length == 1 || others & (others - 1) != 0 || (word >> point_at) as u8 != point ^ b'0' {
                return None;
            }
            // The digits before the point move up into its place.
            let before_point = (1 << point_at) - 1;
            word = (word & before_point) << 8 | word & !before_point << 8;
            decimals = 7 - point_at as i32 / 8;
        }
        Some(Self { digits: value_of_digits(word), exponent: -decimals, negative: false, scientific: false })
    }

    /// The digits, with at most one point, that the first `most` bytes of `text` start with, and their
    /// length. `None` if there are none or too many, or perhaps if `text` ends within eight bytes of them.
    #[inline(always)]
    pub fn leading(text: &[u8], most: usize, point: u8) -> Option<(Self, usize)> {
        let (mut digits, whole_end) = append_digits(0, text, 0, most)?;
        let mut end = whole_end;
        let mut decimals = 0;
        if whole_end < most && text[whole_end] == point {
            (digits, end) = append_digits(digits, text, whole_end + 1, most)?;
            decimals = end - whole_end - 1;
        }
        let number = Self { digits, exponent: -(decimals as i32), negative: false, scientific: false };
        (1..=MAX_DIGITS).contains(&(whole_end + decimals)).then_some((number, end))
    }

    /// Also takes spaces around, a sign and an exponent. Digits beyond what 64 bits hold are dropped.
    #[inline(never)]
    fn parse_any(text: &[u8], point: u8) -> Option<Self> {
        let (negative, text) = match text.trim_ascii() {
            [b'-', rest @ ..] | [0xe2, 0x88, 0x92, rest @ ..] => (true, rest),
            [b'+', rest @ ..] | rest => (false, rest),
        };
        let mut number = Self { digits: 0, exponent: 0, negative, scientific: false };
        let mut any_digit = false;
        let mut after_point = false;
        let mut full = false;
        for (at, &byte) in text.iter().enumerate() {
            match byte {
                b'0'..=b'9' => {
                    let longer =
                        number.digits.checked_mul(10).and_then(|tens| tens.checked_add((byte - b'0').into()));
                    full |= longer.is_none();
                    number.digits = longer.filter(|_| !full).unwrap_or(number.digits);
                    number.exponent += i32::from(full) - i32::from(after_point);
                    any_digit = true;
                }
                b'e' | b'E' => {
                    number.exponent += i32::from(str::from_utf8(&text[at + 1..]).ok()?.parse::<i16>().ok()?);
                    number.scientific = true;
                    break;
                }
                _ if byte == point && !after_point => after_point = true,
                _ => return None,
            }
        }
        any_digit.then_some(number)
    }

    /// The magnitude times ten to `decimals`, to the nearest whole number, and whether that is exact.
    #[inline(always)]
    fn scaled(self, decimals: i32) -> Option<(u64, bool)> {
        let shift = self.exponent + decimals;
        match POWERS_OF_TEN.get(shift.unsigned_abs() as usize) {
            Some(&power) if shift >= 0 => Some((self.digits.checked_mul(power)?, true)),
            Some(&power) => {
                let rest = self.digits % power;
                Some((self.digits / power + u64::from(rest >= power / 2), rest == 0))
            }
            None => (shift < 0 || self.digits == 0).then_some((0, self.digits == 0)),
        }
    }

    #[inline(always)]
    fn signed(self, magnitude: u64) -> Option<i64> {
        if self.negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
    }

    /// The number times ten to `decimals`, rounded.
    #[inline(always)]
    pub fn rounded(self, decimals: i32) -> Option<i64> {
        self.signed(self.scaled(decimals)?.0)
    }

    /// The number, if it is whole.
    #[inline(always)]
    pub fn whole(self) -> Option<i64> {
        self.signed(self.scaled(0).filter(|&(_, exact)| exact)?.0)
    }

    /// Whether it is written with exactly this many decimals.
    pub fn has_decimals(self, decimals: i32) -> bool {
        self.exponent == -decimals && !self.scientific
    }

    /// Refuses a long id or time that a spreadsheet has cut down to six digits, such as 1.58570E+15.
    #[inline(always)]
    pub fn unabridged(self) -> Result<Self, Expected> {
        let abridged = self.scientific && self.digits < 1_000_000 && self.float().abs() >= 1e11;
        if abridged { Err("all of the number's digits (a spreadsheet has dropped some)") } else { Ok(self) }
    }

    #[inline(always)]
    pub fn id(self) -> Result<u64, Expected> {
        match self.unabridged()?.scaled(0) {
            // Without an exponent of its own, it has one only if digits were dropped.
            Some((id, true)) if !self.negative && (self.scientific || self.exponent <= 0) => Ok(id),
            _ => Err("a whole number that is not negative"),
        }
    }

    /// A price in currency units, as billionths.
    #[inline(always)]
    pub fn price(self) -> Result<i64, Expected> {
        let too_large = "a price within ±9223372036";
        match self.scaled(9).ok_or(too_large)? {
            (_, false) if !self.is_float_noise() => {
                Err("a price with at most 9 decimals (round the prices, or rescale them to a smaller unit)")
            }
            (billionths, _) => self.signed(billionths).ok_or(too_large),
        }
    }

    /// Whether rounding to billionths loses only what printing a float added, as in 585.3299999999999.
    #[cold]
    fn is_float_noise(self) -> bool {
        let rounded = self.scaled(9).map_or(0.0, |(billionths, _)| billionths as f64 / 1e9);
        self.digits >= POWERS_OF_TEN[FLOAT_DIGITS as usize - 1]
            && (rounded / self.float().abs() - 1.0).abs() < 1e-7
    }

    #[inline(always)]
    pub fn size(self) -> Result<f64, Expected> {
        let size = self.float();
        // The bits of whatever is negative or not finite are larger. Only -0 among them is sound.
        if size.to_bits() < f64::INFINITY.to_bits() || self.digits == 0 {
            Ok(size)
        } else {
            Err("a size that is finite and not negative")
        }
    }

    /// The nearest float64.
    #[inline(always)]
    pub fn float(self) -> f64 {
        let magnitude = match POWERS_OF_TEN.get(self.exponent.wrapping_neg() as usize) {
            Some(1) => self.digits as f64,
            // Both numbers are exact in float64, so the one rounding gives the nearest.
            Some(&power) if self.digits < 1 << 53 => self.digits as i64 as f64 / power as f64,
            _ => self.long_float(),
        };
        if self.negative { -magnitude } else { magnitude }
    }

    #[inline(never)]
    fn long_float(self) -> f64 {
        // Room for 20 digits, the letter, and an exponent of 10 digits with its sign.
        let mut text = [0; 32];
        let mut length = 0;
        for part in [itoa::Buffer::new().format(self.digits), "e", itoa::Buffer::new().format(self.exponent)]
        {
            text[length..][..part.len()].copy_from_slice(part.as_bytes());
            length += part.len();
        }
        str::from_utf8(&text[..length]).ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
    }
}

/// Appends the run of digits from `start`, eight at a time, and gives where it ends, which is at most
/// `limit`.
#[inline(always)]
fn append_digits(mut digits: u64, text: &[u8], start: usize, limit: usize) -> Option<(u64, usize)> {
    let mut at = start;
    loop {
        let (value, taken) = leading_digits(text.get(at..)?.first_chunk()?, limit - at);
        digits = digits.wrapping_mul(POWERS_OF_TEN[taken]).wrapping_add(value);
        at += taken;
        if taken < 8 || at >= limit || !text.get(at)?.is_ascii_digit() {
            return Some((digits, at));
        }
    }
}

/// How many digits a text starts with. Those in its last seven bytes may not be counted.
#[inline(always)]
pub fn leading_digit_count(text: &[u8]) -> usize {
    let mut count = 0;
    for bytes in text.as_chunks().0 {
        let digits = non_digits(digit_values(bytes)).trailing_zeros() as usize / 8;
        count += digits;
        if digits < 8 {
            break;
        }
    }
    count
}

/// The value and the count of the digits at the start of eight bytes, up to `most` of them.
#[inline(always)]
fn leading_digits(bytes: &[u8; 8], most: usize) -> (u64, usize) {
    let word = digit_values(bytes);
    let count = (non_digits(word).trailing_zeros() / 8).min(most as u32);
    (value_of_digits(word.unbounded_shl(64 - 8 * count)), count as usize)
}

/// Each byte that is a digit becomes its value. The first byte is the word's lowest.
#[inline(always)]
fn digit_values(bytes: &[u8; 8]) -> u64 {
    u64::from_le_bytes(*bytes) ^ (u64::from(b'0') * ONES)
}

/// Adding 0x76 sets the top bit of a byte above 9. A carry spoils only the bytes after such a one.
#[inline(always)]
fn non_digits(word: u64) -> u64 {
    (word.wrapping_add(0x76 * ONES) | word) & (0x80 * ONES)
}

/// Joins eight digits' values: first in pairs, then in fours.
#[inline(always)]
fn value_of_digits(word: u64) -> u64 {
    let pairs = (word.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    fn number(text: &str) -> Number {
        Number::parse(format!("{text}99999999").as_bytes(), text.len(), b'.').unwrap()
    }

    #[test]
    fn prices_are_exact() {
        for (text, billionths) in [
            ("0.29", 290_000_000),
            ("150000.01", 150_000_010_000_000),
            ("-37.63", -37_630_000_000),
            (" 5.8533E+02 ", 585_330_000_000),
            ("585.3299999999999", 585_330_000_000),
            ("585.330000000000040927261579782", 585_330_000_000),
            (".000000001", 1),
            ("0e999", 0),
        ] {
            assert_eq!(number(text).price(), Ok(billionths), "{text}");
        }
        for text in ["0.0000000012", "1.2345678901234567e-9", "9223372037", "1e30"] {
            assert!(number(text).price().is_err(), "{text}");
        }
    }

    #[test]
    fn ids_keep_all_64_bits() {
        assert_eq!(number("18446744073709551615").id(), Ok(u64::MAX));
        assert!(number("18446744073709551616").id().is_err());
        assert!(number("6.41236E+12").id().is_err());
        assert_eq!(number("8.17593e5").id(), Ok(817_593));
    }

    #[test]
    fn both_parsers_agree_with_the_standard_library() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(1);
        for _ in 0..200_000 {
            let length = random.random_range(0..19);
            let alphabet = b"01234567890123456789012345678901234567890123456789....-e/:";
            let text: String =
                (0..length).map(|_| alphabet[random.random_range(0..alphabet.len())] as char).collect();
            let fast = Number::parse(format!("{text}12345678").as_bytes(), length, b'.');
            assert_eq!(fast, Number::parse_any(text.as_bytes(), b'.'), "{text}");
            if fast.is_some() || !text.contains('e') {
                assert_eq!(fast.map(Number::float), text.parse().ok(), "{text}");
            }
        }
    }
}
