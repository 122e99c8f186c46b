//! The watch on columns that are not read, as one of them may tell instruments apart.
//!
//! Two instruments in one book give ticks that look sound, so a column is refused as soon as it acts as a
//! symbol would: its words change, or its whole numbers change other than by counting up. It is cleared once
//! it shows a fraction, a time or a truth value, which no symbol is.
//!
//! That goes by the column's name too. In a table of books, [`Turns`] also watches every column by the
//! prices.

use foldhash::HashMap;

use super::turns::{BestPrices, Turns};
use crate::decode::error::{FeedError, Result};
use crate::decode::levels::by_slot;
use crate::event::{Event, Kind, Side};
use crate::files::carried::Unfinished;
use crate::files::table::cursor::Table;
use crate::files::table::names::{self, Hint};
use crate::files::table::uses::Uses;
use crate::jumps::FirmMid;

/// Of the other columns that have changed, a refusal names this many.
const OTHERS_SHOWN: usize = 10;

#[derive(Default)]
pub struct UnreadColumns {
    watched: Vec<Watched>,
    /// A column whose number has just risen, which a table of one row an instrument also shows.
    risen: Option<usize>,
    /// By slot, the last book's mid.
    mids: Vec<FirmMid>,
    turns: Turns,
}

struct Watched {
    column: usize,
    name: String,
    hint: Hint,
    /// By slot.
    pasts: Vec<Past>,
}

/// What a column has held in one symbol's rows.
#[derive(Clone, Default, PartialEq)]
enum Past {
    #[default]
    Nothing,
    Word(Box<[u8]>),
    First(i64),
    Constant(i64),
    Counting(i64),
}

#[derive(PartialEq)]
enum Verdict {
    Open,
    Risen,
    Cleared,
    Suspect,
}

impl Unfinished for UnreadColumns {}

impl UnreadColumns {
    /// The watch on a new table. It goes on from the file before, as a table may be split between two
    /// instruments. Beside a symbol column that can be trusted, only names like `expiry` leave a doubt.
    pub fn continued(self, table: &Table, uses: &Uses, has_symbol: bool) -> Self {
        let mut earlier: HashMap<_, _> =
            self.watched.into_iter().map(|each| (each.name, each.pasts)).collect();
        let unread = || uses.free().filter(|&column| !table.headings[column].is_passed_over());
        let watched = unread().filter_map(|column| {
            let hint = names::hint(table.headings[column].name());
            let is_doubtful =
                matches!(hint, Hint::Instrument | Hint::Month) || hint != Hint::Measure && !has_symbol;
            let name = table.names[column].clone();
            is_doubtful.then(|| Watched {
                column,
                hint,
                pasts: earlier.remove(&name).unwrap_or_default(),
                name,
            })
        });
        Self {
            watched: watched.collect(),
            risen: None,
            mids: self.mids,
            turns: self.turns.continued(table, unread()),
        }
    }

    #[inline]
    pub fn check(&mut self, table: &Table, symbol: u32) -> Result<()> {
        if self.watched.is_empty() {
            return Ok(());
        }
        self.risen = None;
        let mut suspects = Vec::new();
        self.watched.retain_mut(|watched| {
            let verdict = watched.judge(table, symbol as usize);
            match verdict {
                Verdict::Suspect => suspects.push(watched.column),
                Verdict::Risen => self.risen = Some(watched.column),
                Verdict::Open | Verdict::Cleared => {}
            }
            verdict != Verdict::Cleared
        });
        suspects.split_first().map_or(Ok(()), |(&column, others)| Err(refusal(table, column, others)))
    }

    /// After `check`, takes the events of the same row's book.
    #[inline]
    pub fn check_book(&mut self, table: &Table, symbol: u32, events: &[Event]) -> Result<()> {
        if self.watched.is_empty() && self.turns.is_empty() {
            return Ok(());
        }
        let best = |side| {
            events
                .iter()
                .find(|event| matches!(event.kind, Kind::Level | Kind::CountedLevel) && event.side == side)
        };
        let (Some(bid), Some(ask)) = (best(Side::Bid), best(Side::Ask)) else { return Ok(()) };
        let mid = FirmMid::of(bid.price, ask.price);
        let previous = std::mem::replace(by_slot(&mut self.mids, symbol as usize), mid);
        if let Some(column) = self.risen.filter(|_| mid.jumps_from(previous)) {
            return Err(refusal(table, column, &[]));
        }
        refuse_turns(table, self.turns.check(table, symbol, BestPrices { bid: bid.price, ask: ask.price }))
    }

    pub fn check_end(&self, table: &Table) -> Result<()> {
        refuse_turns(table, self.turns.check_end())
    }
}

impl Watched {
    fn judge(&mut self, table: &Table, slot: usize) -> Verdict {
        let past = by_slot(&mut self.pasts, slot);
        if self.hint == Hint::Month && *past == Past::Nothing && is_calendar_month(table.text(self.column)) {
            return Verdict::Cleared;
        }
        if matches!(self.hint, Hint::Instrument | Hint::Month) {
            return past.take_word(table.text(self.column));
        }
        let has_words = matches!(past, Past::Word(_));
        if let Some(number) = table.any_number(self.column).filter(|_| !has_words) {
            if self.hint == Hint::OnlyWords || number.float().fract() != 0.0 {
                return Verdict::Cleared;
            }
            if let Some(whole) = number.whole() {
                return past.take_number(whole);
            }
        }
        if table.is_missing(self.column) {
            return Verdict::Open;
        }
        if *past == Past::Nothing && (table.holds_time(self.column) || is_truth(table.text(self.column))) {
            return Verdict::Cleared;
        }
        past.take_word(table.text(self.column))
    }
}

impl Past {
    fn take_word(&mut self, word: &[u8]) -> Verdict {
        match self {
            Self::Nothing => *self = Self::Word(word.into()),
            Self::Word(known) if **known == *word => {}
            _ => return Verdict::Suspect,
        }
        Verdict::Open
    }

    fn take_number(&mut self, number: i64) -> Verdict {
        let verdict;
        (*self, verdict) = match *self {
            Self::Nothing => (Self::First(number), Verdict::Open),
            Self::First(last) | Self::Constant(last) if number == last => {
                (Self::Constant(number), Verdict::Open)
            }
            Self::First(last) | Self::Counting(last) if number > last => {
                (Self::Counting(number), Verdict::Risen)
            }
            _ => return Verdict::Suspect,
        };
        verdict
    }
}

fn is_truth(word: &[u8]) -> bool {
    word.eq_ignore_ascii_case(b"true") || word.eq_ignore_ascii_case(b"false")
}

/// A contract's month is more often written H4, MAR24 or 202403.
fn is_calendar_month(cell: &[u8]) -> bool {
    matches!(cell, [b'0'..=b'9'] | [b'0' | b'1', b'0'..=b'9'] | [b'1' | b'2', _, _, _, b'-', ..])
}

fn refuse_turns(table: &Table, column: Option<usize>) -> Result<()> {
    let may = "may tell several instruments apart: each of its values has prices of its own";
    column.map_or(Ok(()), |column| Err(table.doubt(column, may, names::SYMBOL[0])))
}

#[cold]
fn refusal(table: &Table, column: usize, others: &[usize]) -> FeedError {
    let others: Vec<_> = others.iter().take(OTHERS_SHOWN).map(|&other| table.title(other)).collect();
    let also = if others.is_empty() { String::new() } else { format!(" (as may {})", others.join(", ")) };
    table.doubt(column, format_args!("may tell several instruments apart{also}"), names::SYMBOL[0])
}
