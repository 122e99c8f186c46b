//! The columns that hold a book's levels, under the names that people give them.

use std::collections::BTreeMap;

use super::Table;
use crate::feed::text::{Expected, Number};
use crate::feed::{FeedError, Result};
use crate::{Event, Kind, Limits, Side};

const SIDES: [(Side, &[&str]); 2] =
    [(Side::Ask, &["ask", "asks", "offer", "offers"]), (Side::Bid, &["bid", "bids"])];
const PRICES: &[&str] = &["price", "px", "prc", "p", ""];
const SIZES: &[&str] = &["size", "sz", "amount", "qty", "quantity", "volume", "vol", "q", "v"];

/// For each level from the best: the price and size columns of the ask, and then of the bid.
pub struct LevelColumns(Vec<[[usize; 2]; 2]>);

impl LevelColumns {
    /// Ask price, ask size, bid price and bid size for each level, from column `first`.
    pub fn in_book_order(first: usize, levels: usize) -> Self {
        Self((0..levels).map(|level| first + 4 * level).map(|at| [[at, at + 1], [at + 2, at + 3]]).collect())
    }

    /// `None` if no name in the header is that of a level's size.
    pub fn from_header(table: &Table) -> Result<Option<Self>> {
        let found: Vec<_> = table
            .names
            .iter()
            .enumerate()
            .filter_map(|(column, name)| Some((column, parse_name(name)?)))
            .collect();
        if !found.iter().any(|(_, (_, part))| part % 2 == 1) {
            return Ok(None);
        }
        // Beside numbered levels, a bare `bid` or `best_ask` only repeats the first.
        let numbered = found.iter().any(|(_, (number, _))| number.is_some());
        let mut levels = BTreeMap::<_, [Option<usize>; 4]>::new();
        for (column, (number, part)) in
            found.into_iter().filter(|(_, (number, _))| number.is_some() == numbered)
        {
            if let Some(other) = levels.entry(number.unwrap_or(1)).or_default()[part].replace(column) {
                let (first, second) = (&table.names[other], &table.names[column]);
                return Err(FeedError::new(
                    table.name(),
                    format_args!(
                        "expected one column for each price and size, found both {first} and {second}"
                    ),
                ));
            }
        }
        if levels.len() > Limits::LEVELS_PER_SIDE {
            return Err(table.header_error(format_args!("at most {} levels", Limits::LEVELS_PER_SIDE)));
        }
        let first = usize::from(!levels.contains_key(&0));
        let complete = (first..first + levels.len()).map(|number| {
            match levels.get(&number).copied().unwrap_or_default() {
                [Some(a), Some(b), Some(c), Some(d)] => Ok([[a, b], [c, d]]),
                parts => {
                    let missing = ["ask price", "ask size", "bid price", "bid size"]
                        [parts.iter().take_while(|part| part.is_some()).count()];
                    Err(table.header_error(format_args!("a column for the {missing} of level {number}")))
                }
            }
        });
        complete.collect::<Result<_>>().map(|levels| Some(Self(levels)))
    }

    pub fn levels(&self) -> usize {
        self.0.len()
    }

    /// Adds the current row's levels as events like `base`. A level is absent if its size is 0, if it has
    /// neither price nor size, or if `to_price` says so.
    #[inline]
    pub fn read(
        &self,
        table: &Table,
        base: Event,
        events: &mut Vec<Event>,
        mut to_price: impl FnMut(Number) -> std::result::Result<Option<i64>, Expected>,
    ) -> Result<()> {
        for (index, (side, _)) in SIDES.into_iter().enumerate() {
            let mut previous = None;
            for level in &self.0 {
                let [price_column, size_column] = level[index];
                let Some(price) = table.optional_number(price_column, &mut to_price)? else {
                    if table.optional_number(size_column, Number::size)?.is_some_and(|size| size > 0.0) {
                        return Err(table.cell_error(price_column, "a price, as the level has a size"));
                    }
                    continue;
                };
                let Some(price) = price else { continue };
                let size = table.number(size_column, Number::size)?;
                if size > 0.0 {
                    if previous.replace(price) == Some(price) {
                        return Err(table.cell_error(price_column, "a price other than the previous level's"));
                    }
                    events.push(Event { kind: Kind::Level, side, price, size, last: false, ..base });
                }
            }
        }
        Ok(())
    }
}

/// The level's number, if the name has one, and the column's place among a level's four.
fn parse_name(name: &str) -> Option<(Option<usize>, usize)> {
    let letters: String = name.chars().filter(char::is_ascii_alphabetic).collect();
    let mut numbers = name.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty());
    let number = numbers.next().map(str::parse).transpose().ok().filter(|_| numbers.next().is_none())?;
    let letters = ["best", "level", "lvl", "l"]
        .iter()
        .find_map(|word| {
            letters.strip_prefix(word).or(letters.strip_suffix(word).filter(|rest| !rest.ends_with("vo")))
        })
        .unwrap_or(&letters);
    SIDES.iter().enumerate().find_map(|(index, (_, words))| {
        let fields = || {
            words.iter().flat_map(|word| [letters.strip_prefix(word), letters.strip_suffix(word)]).flatten()
        };
        let part = [PRICES, SIZES].iter().position(|known| fields().any(|field| known.contains(&field)))?;
        Some((number, 2 * index + part))
    })
}
