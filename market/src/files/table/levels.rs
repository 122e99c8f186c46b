//! The columns that hold a book's levels, under the names that people give them.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::cursor::{Rows, Table};
use super::names::{LEVEL_COUNT, LEVEL_MARKS, LEVEL_PRICE, LEVEL_SIDES, LEVEL_SIZE, Names};
use super::stored_levels::StoredLevels;
use crate::decode::error::{FeedError, Result};
use crate::decode::levels::with_order_count;
use crate::decode::needs::Needs;
use crate::decode::number::{Expected, Number};
use crate::event::{Event, Kind, Side};
use crate::limits::Limits;

/// A level's four columns, in the order of `attick book`.
pub const PARTS: [&str; 4] = ["ask price", "ask size", "bid price", "bid size"];

pub struct LevelColumns {
    /// For each level from the best, the columns of its [`PARTS`].
    levels: Vec<[usize; 4]>,
    /// For each level, the columns that count the orders of its ask and its bid. Empty unless they are read.
    counts: Vec<[usize; 2]>,
    unpriced: Cell<u64>,
    stored: StoredLevels,
}

impl LevelColumns {
    /// Ask price, ask size, bid price and bid size for each level, from column `first`.
    pub fn in_book_order(first: usize, levels: usize) -> Self {
        let starts = (0..levels).map(|level| first + PARTS.len() * level);
        Self::new(starts.map(|at| [at, at + 1, at + 2, at + 3]).collect())
    }

    fn new(levels: Vec<[usize; 4]>) -> Self {
        Self { levels, counts: Vec::new(), unpriced: Cell::new(0), stored: StoredLevels::default() }
    }

    /// `None` if no name in the header is that of a level's size.
    pub fn from_header(table: &Table) -> Result<Option<Self>> {
        let [usual, others @ ..] = LEVEL_SIDES;
        let found = match Self::with_sides(table, usual) {
            Ok(Some(levels)) => Some(levels),
            lacking => match others.into_iter().find_map(|sides| Self::with_sides(table, sides).ok()?) {
                Some(levels) => Some(levels),
                None => lacking?,
            },
        };
        found.iter().flat_map(Self::columns).try_for_each(|column| table.refuse_raw_bytes(column))?;
        Ok(found)
    }

    fn with_sides(table: &Table, sides: [Names; 2]) -> Result<Option<Self>> {
        let names = table.names.iter().enumerate();
        let mut found: Vec<_> =
            names.filter_map(|(column, name)| LevelName::parse(column, name, sides)).collect();
        if !found.iter().any(LevelName::is_size) {
            return Ok(None);
        }
        // Beside numbered levels, a bare `bid` or `best_ask` only repeats the first.
        if found.iter().any(|name| name.level.is_some()) {
            found.retain(|name| name.level.is_some());
        }
        let mut levels = BTreeMap::<_, [Option<usize>; 4]>::new();
        for LevelName { column, level, part } in found {
            if let Some(other) = levels.entry(level.unwrap_or(1)).or_default()[part].replace(column) {
                let problem = format!(
                    "expected one column for the {}, found both {} and {}; \
                     pass over one with --rename 'NAME='",
                    PARTS[part],
                    table.title(other),
                    table.title(column)
                );
                return Err(FeedError::new(table.name(), problem));
            }
        }
        if levels.len() > Limits::LEVELS_PER_SIDE {
            return Err(table.header_error(format_args!("at most {} levels", Limits::LEVELS_PER_SIDE)));
        }
        let first = usize::from(!levels.contains_key(&0));
        let complete = (first..first + levels.len()).map(|level| {
            match levels.get(&level).copied().unwrap_or_default() {
                [Some(a), Some(b), Some(c), Some(d)] => Ok([a, b, c, d]),
                parts => {
                    let missing = PARTS[parts.iter().take_while(|part| part.is_some()).count()];
                    Err(table.header_error(format_args!(
                        "a column for the {missing} of level {level} \
                         (name it with --rename 'THEIRS{{n}}={}_{{n}}')",
                        missing.replace(' ', "_")
                    )))
                }
            }
        });
        Ok(Some(Self::new(complete.collect::<Result<_>>()?)))
    }

    /// Also reads the counts of orders, if the features need them and every level has a column for each side.
    pub fn with_order_counts(mut self, table: &Table, needs: Needs) -> Self {
        if !needs.contents.order_counts {
            return self;
        }
        let level_of = |column: usize| number_in_name(&table.names[column]);
        let is_count_of = |name: &str, side: usize| {
            let letters: String = name.chars().filter(char::is_ascii_alphabetic).collect();
            let mut fields = LEVEL_SIDES[0][side].iter().filter_map(|word| without(&letters, word));
            fields.any(|field| LEVEL_COUNT.contains(&field))
        };
        let by_level = [0, 1].map(|side| -> BTreeMap<_, _> {
            let columns = (0..table.names.len()).filter(|&column| is_count_of(&table.names[column], side));
            columns.map(|column| (level_of(column), column)).collect()
        });
        let counts = self.levels.iter().map(|&[price, ..]| {
            Some([*by_level[0].get(&level_of(price))?, *by_level[1].get(&level_of(price))?])
        });
        self.counts = counts.collect::<Option<_>>().unwrap_or_default();
        self
    }

    pub fn has_order_counts(&self) -> bool {
        !self.counts.is_empty()
    }

    pub fn count_columns(&self) -> impl Iterator<Item = usize> {
        self.counts.iter().flatten().copied()
    }

    pub fn levels(&self) -> usize {
        self.levels.len()
    }

    /// Each level's [`PARTS`] in turn.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.levels.iter().flatten().copied()
    }

    /// The count of sizes with a price of 0 that were left out since the last call.
    pub fn take_unpriced(&self) -> u64 {
        self.unpriced.take()
    }

    /// As [`read`](Self::read), for prices in currency units.
    #[inline]
    pub fn read_in_currency(&mut self, table: &Table, base: Event, events: &mut Vec<Event>) -> Result<()> {
        if let Rows::Chunks(rows) = &table.rows
            && self.counts.is_empty()
            && self.stored.read(rows, &self.levels, base, events)
        {
            return Ok(());
        }
        self.read(table, base, events, |number| number.price().map(Some))
    }

    /// Adds the current row's levels as events like `base`. A level is absent if its size is 0, if it has
    /// neither price nor size, or if `to_price` says so.
    #[inline]
    pub fn read(
        &self,
        table: &Table,
        base: Event,
        events: &mut Vec<Event>,
        to_price: impl FnMut(Number) -> std::result::Result<Option<i64>, Expected>,
    ) -> Result<()> {
        if self.counts.is_empty() {
            self.read_cells::<false>(table, base, events, to_price)
        } else {
            self.read_cells::<true>(table, base, events, to_price)
        }
    }

    #[inline]
    fn read_cells<const HAS_COUNTS: bool>(
        &self,
        table: &Table,
        base: Event,
        events: &mut Vec<Event>,
        mut to_price: impl FnMut(Number) -> std::result::Result<Option<i64>, Expected>,
    ) -> Result<()> {
        for (side, first_part) in [(Side::Ask, 0), (Side::Bid, 2)] {
            let mut previous = None;
            for (depth, level) in self.levels.iter().enumerate() {
                let price_column = level[first_part];
                let size_column = level[first_part + 1];
                let size = table.optional_number(size_column, Number::size);
                if matches!(size, Ok(Some(0.0))) {
                    continue;
                }
                let Some(price) = table.optional_number(price_column, &mut to_price)? else {
                    if size?.is_some() {
                        return Err(table.cell_error(price_column, "a price, as the level has a size"));
                    }
                    continue;
                };
                let Some(price) = price else { continue };
                let size =
                    size?.ok_or_else(|| table.cell_error(size_column, "a size, as the level has a price"))?;
                if previous
                    .is_some_and(|better| if side == Side::Ask { price <= better } else { price >= better })
                {
                    self.take_out_of_order(table, price_column, price)?;
                    continue;
                }
                previous = Some(price);
                let event = Event { kind: Kind::Level, side, price, size, last: false, ..base };
                events.push(if HAS_COUNTS {
                    with_order_count(event, table.number(self.counts[depth][first_part / 2], Number::id)?)
                } else {
                    event
                });
            }
        }
        Ok(())
    }

    /// In an auction, some venues put the size that is left unmatched on the second level, with a price of 0.
    #[cold]
    fn take_out_of_order(&self, table: &Table, price_column: usize, price: i64) -> Result<()> {
        if price != 0 {
            let expected = "a price worse than the previous level's (the levels are out of order)";
            return Err(table.cell_error(price_column, expected));
        }
        self.unpriced.update(|count| count + 1);
        Ok(())
    }
}

/// What a column's name says of its place in the book.
struct LevelName {
    column: usize,
    level: Option<usize>,
    /// An index into [`PARTS`].
    part: usize,
}

impl LevelName {
    /// A name is a side and a field in either order, with at most one number anywhere in it.
    fn parse(column: usize, name: &str, sides: [Names; 2]) -> Option<Self> {
        let level = number_in_name(name)?;
        let letters: String = name.chars().filter(char::is_ascii_alphabetic).collect();
        let unmarked = LEVEL_MARKS.iter().filter_map(|mark| without(&letters, mark));
        let part = unmarked.chain([letters.as_str()]).find_map(|letters| part_named(letters, sides))?;
        Some(Self { column, level, part })
    }

    fn is_size(&self) -> bool {
        self.part % 2 == 1
    }
}

/// The one number in a name, if it has one. `None` if it has several.
fn number_in_name(name: &str) -> Option<Option<usize>> {
    let mut numbers = name.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty());
    numbers.next().map(str::parse).transpose().ok().filter(|_| numbers.next().is_none())
}

fn part_named(letters: &str, sides: [Names; 2]) -> Option<usize> {
    sides.iter().enumerate().find_map(|(side, words)| {
        words.iter().find_map(|word| match without(letters, word)? {
            // A side alone is its price, unless it is only a letter.
            "" if word.len() > 1 => Some(2 * side),
            field if LEVEL_PRICE.contains(&field) => Some(2 * side),
            field if LEVEL_SIZE.contains(&field) => Some(2 * side + 1),
            _ => None,
        })
    })
}

/// The rest of `letters`, if they start or end with the word.
fn without<'a>(letters: &'a str, word: &str) -> Option<&'a str> {
    letters.strip_prefix(word).or(letters.strip_suffix(word))
}
