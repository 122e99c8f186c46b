//! The symbol that a file's path gives to rows that name none.
//!
//! Files are of one symbol if their paths differ only in dates, counters and words like `part`. Any other
//! difference makes another symbol, since a model that starts afresh says so, and one fed two instruments
//! does not.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use crate::decode::clock::parse_date;
use crate::files::table::names::{self, SYMBOL};

const EXTENSIONS: &str = "csv tsv txt dat json jsonl ndjson parquet pq snappy gz zst zstd";
/// Words for a piece of a recording, after which a number of any length only counts the pieces.
const COUNTED_WORDS: &str = "part chunk piece segment batch day week month year hour session";
/// Other words that say when a file is from, or what kind of file it is.
const PIECE_WORDS: &str = "file data feed book books quotes ticks depth rows date dt morning afternoon \
    evening night am pm early late first second third one two three train valid val test jan feb mar apr \
    may jun jul aug sep oct nov dec january february march april june july august september october \
    november december mon tue wed thu fri sat sun monday tuesday wednesday thursday friday saturday \
    sunday";
/// A longer number may be a ticker, as in Tokyo and Shanghai.
const COUNTER_DIGITS: usize = 2;
/// Writers of datasets put a random id of this many hexadecimal digits in a file's name.
const RANDOM_ID_DIGITS: usize = 32;

#[derive(Default)]
pub struct FileSymbols {
    /// By what is left of a path without its dates and counters.
    by_identity: HashMap<Vec<String>, String>,
    taken: HashSet<String>,
}

impl FileSymbols {
    /// The name of the symbol's first file. LOBSTER's and Binance's files, whose folders cannot become
    /// columns, take the value of a folder like `symbol=AAPL`.
    pub fn name(&mut self, path: &Path) -> String {
        let whole = std::path::absolute(path).unwrap_or_else(|_| PathBuf::from(path));
        let folders = whole.ancestors().skip(1).filter_map(Path::file_name);
        let folders: Vec<_> = folders.map(|name| name.to_string_lossy().into_owned()).collect();
        let stem = if path == Path::new("-") { "stdin".into() } else { stem(path) };

        let partition = folders.iter().find_map(|folder| {
            folder.split_once('=').filter(|(key, _)| names::is_among(key, SYMBOL)).map(|(_, value)| value)
        });
        let mut telling: Vec<_> =
            folders.iter().filter(|folder| !identity(folder, true).is_empty()).collect();
        let mut own_identity = identity(&stem, false);
        if partition.is_some() {
            telling.retain(|folder| folder.contains('='));
            own_identity.clear();
        }
        let ticker_folder = telling.first().filter(|folder| own_identity.is_empty() && is_ticker(folder));
        let name = partition.or(ticker_folder.map(|folder| folder.as_str())).unwrap_or(&stem);
        let whole_identity =
            telling.iter().map(|folder| identity(folder, true)).chain([own_identity]).collect();

        let Self { by_identity, taken } = self;
        let known = by_identity.entry(whole_identity).or_insert_with(|| {
            let others = telling.iter().filter(|folder| !folder.ends_with(name));
            let mut candidates = std::iter::once(name.to_owned())
                .chain(others.take(1).map(|folder| format!("{name}@{folder}")))
                .chain((taken.len()..).map(|number| format!("{name}#{number}")));
            candidates.find(|candidate| taken.insert(candidate.clone())).unwrap_or_default()
        });
        known.clone()
    }
}

/// A name without the dates and counters around it: `BRK.B` for `BRK.B_2024-01-02`.
pub fn short_name(name: &str) -> Option<&str> {
    let words = telling_words(name, false);
    let last = words.last()?;
    name.get(name.find(words[0])?..name.rfind(last)? + last.len())
}

/// The file's name without its extensions. `BRK.B` has none.
fn stem(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let last_extension = name.rsplit_once('.').filter(|(rest, last)| !rest.is_empty() && !is_ticker(last));
    let mut stem = last_extension.map_or(&*name, |(rest, _)| rest);
    while let Some((rest, extension)) = stem.rsplit_once('.')
        && !rest.is_empty()
        && EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
    {
        stem = rest;
    }
    stem.into()
}

fn is_ticker(name: &str) -> bool {
    !name.contains(char::is_lowercase)
}

/// What in a file's or folder's name may tell one instrument from another.
fn identity(name: &str, is_folder: bool) -> String {
    // Spark and Dask follow the part's number with ids of their own.
    if name.strip_prefix("part-").is_some_and(|rest| rest.starts_with(|letter: char| letter.is_ascii_digit()))
    {
        return String::new();
    }
    // A partition's key says what its value is.
    if let Some((key, _)) = name.split_once('=') {
        return if is_piece_word(key) || names::is_among(key, names::DATE) {
            String::new()
        } else {
            name.into()
        };
    }
    telling_words(name, is_folder).join(" ")
}

/// The words of a name that are no dates or counters.
fn telling_words(name: &str, is_folder: bool) -> Vec<&str> {
    let words: Vec<_> =
        name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut kept = Vec::new();
    for (at, word) in words.iter().enumerate() {
        let before = at.checked_sub(1).map(|at| words[at]);
        let letters = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let digits = &word[letters.len()..];
        let is_piece = if letters.is_empty() {
            let is_counted = before.is_some_and(|word| is_in(word, COUNTED_WORDS));
            let is_short = digits.len() <= COUNTER_DIGITS && !before.is_some_and(is_followed_by_an_id);
            let starts_date =
                words.get(at + 1).is_some_and(|next| next.len() <= 2 && next.parse::<u8>().is_ok());
            is_counted
                || is_short
                || is_moment(digits)
                || is_year(digits) && (is_folder || at > 0 || starts_date)
        } else {
            let is_numbered = is_piece_word(letters) && (digits.len() <= COUNTER_DIGITS || is_moment(digits));
            is_numbered || is_in(letters, COUNTED_WORDS) || is_time_after_date(word) || is_random_id(word)
        };
        if !is_piece {
            kept.push(if is_moment(digits) { letters } else { word });
        }
    }
    kept
}

fn is_piece_word(word: &str) -> bool {
    is_in(word, COUNTED_WORDS) || is_in(word, PIECE_WORDS)
}

/// In capitals, `MAR` and `DAY` are tickers.
fn is_in(word: &str, list: &str) -> bool {
    !is_ticker(word) && list.split(' ').any(|known| word.eq_ignore_ascii_case(known))
}

/// Such as `stock` in `stock_7`, and the `C` or `P` before an option's strike.
fn is_followed_by_an_id(word: &str) -> bool {
    names::is_among(word, SYMBOL) || names::is_among(word, &["id", "asset", "c", "p"])
}

fn is_year(digits: &str) -> bool {
    digits.len() == 4 && ("1990".."2100").contains(&digits)
}

/// A month or a date with or without its time, or a count from the Unix epoch.
fn is_moment(digits: &str) -> bool {
    let is_date = |date: &str| is_year(&date[..4]) && parse_date(date.as_bytes()).is_some();
    match digits.len() {
        // Shenzhen has tickers like 200012.
        6 => digits >= "2010" && is_date(&format!("{digits}01")),
        10 | 13 | 16 | 19 if digits.starts_with('1') => true,
        8 | 10 | 12 | 14 => is_date(&digits[..8]),
        _ => false,
    }
}

/// Such as `02T09`, `20240102T093000Z` and the `00Z` that ends a time.
fn is_time_after_date(word: &str) -> bool {
    let is_digits = |text: &str| text.len() >= 2 && text.bytes().all(|byte| byte.is_ascii_digit());
    let unzoned = word.strip_suffix('Z').unwrap_or(word);
    unzoned
        .split_once('T')
        .map_or(unzoned.len() == 2 && is_digits(unzoned), |(day, time)| is_digits(day) && is_digits(time))
}

fn is_random_id(word: &str) -> bool {
    word.len() == RANDOM_ID_DIGITS && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(paths: &str) -> Vec<String> {
        let mut symbols = FileSymbols::default();
        paths.split(' ').map(|path| symbols.name(&Path::new("/srv/ticks").join(path))).collect()
    }

    #[test]
    fn files_named_by_day_or_part_are_one_symbol() {
        for (paths, name) in [
            ("2024-01-02.csv 2024-01-03.csv.gz", "2024-01-02"),
            ("AAPL_20231229.csv AAPL_20240102.csv", "AAPL_20231229"),
            ("AAPL20231229.csv AAPL20240102.csv", "AAPL20231229"),
            ("X-2024-01-02T09-00-00Z.csv X-2024-01-02T10-00-00Z.csv", "X-2024-01-02T09-00-00Z"),
            ("day1.csv day12.csv Day_100.csv", "day1"),
            ("monday.csv tuesday.csv", "monday"),
            ("2023/12/29/AAPL.csv 2024/01/02/AAPL.csv", "AAPL"),
            ("AAPL/2024-01-02.csv AAPL/2024-01-03.csv", "AAPL"),
            ("symbol=X/date=2024-01-02/a.parquet symbol=X/date=2024-01-03/b.parquet", "X"),
            ("part-00000-1f.snappy.parquet part-00001-2e.snappy.parquet", "part-00000-1f"),
        ] {
            assert!(names(paths).iter().all(|found| found == name), "{:?}", names(paths));
        }
    }

    #[test]
    fn any_other_difference_is_another_symbol() {
        for (paths, expected) in [
            ("AAPL.csv MSFT.csv", ["AAPL", "MSFT"]),
            ("BRK.A.csv BRK.B.csv", ["BRK.A", "BRK.B"]),
            ("MAR.csv SUN.csv", ["MAR", "SUN"]),
            ("ESH4.csv ESH5.csv", ["ESH4", "ESH5"]),
            ("rb2405.csv rb2410.csv", ["rb2405", "rb2410"]),
            ("2018.HK.csv 2020.HK.csv", ["2018.HK", "2020.HK"]),
            ("20240102_000001.csv 20240102_000002.csv", ["20240102_000001", "20240102_000002"]),
            ("book_600000.csv book_600001.csv", ["book_600000", "book_600001"]),
            ("book_7203.csv book_7267.csv", ["book_7203", "book_7267"]),
            ("stock_1.csv stock_2.csv", ["stock_1", "stock_2"]),
            ("AAPL/2024-01-02.csv MSFT/2024-01-02.csv", ["AAPL", "MSFT"]),
            ("binance/BTC.csv okx/BTC.csv", ["BTC", "BTC@okx"]),
            ("stock_id=0/a.parquet stock_id=1/a.parquet", ["0", "1"]),
            ("venue=A/symbol=X/a.parquet venue=B/symbol=X/a.parquet", ["X", "X@venue=B"]),
            ("k=1/part-0.parquet k=2/part-0.parquet", ["part-0", "part-0@k=2"]),
        ] {
            assert_eq!(names(paths), expected);
        }
    }
}
