//! One of Binance's messages: which stream it is of, and what it holds.

use serde::{Deserialize, Serialize};

use super::backlog::PriceLevel;
use super::book::{DepthSnapshot, DepthUpdate, MarketKind, PARTIAL_DEPTHS};
use super::fields::{Fields, LevelsFlaw, SideField, number_in, offset_in};
use super::json::{Flaw, JsonCursor, Parsed};
use super::trade::{ReportedTrade, TradeStream};
use crate::decode::clock::Clock;
use crate::decode::error::{Decoded, shown};
use crate::decode::number::{Expected, Number};

/// Futures list these among their trades, though they took nothing from the book.
const OFF_BOOK_TRADES: [&[u8]; 3] = [b"INSURANCE_FUND", b"ADL", b"NA"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Diffs,
    /// The answer to a request for the book. Spot's `depth5` to `depth20` look the same without their names.
    Snapshots,
    /// `depth5` to `depth20`, or `bookTicker` with 1: each message has that many of the best levels.
    Top(usize),
    Trades(TradeStream),
    /// Another of Binance's.
    Other,
    /// Nothing shows it to be Binance's.
    Foreign,
}

/// The clocks of a recording, each of which learns its unit from its first time.
#[derive(Default, Serialize, Deserialize)]
pub struct Clocks {
    local: Clock,
    venue: Clock,
}

pub struct Message<'a> {
    line: &'a [u8],
    /// What comes before the JSON.
    stamp: &'a [u8],
    fields: Fields<'a>,
    pub stream: Stream,
}

/// Whether a text has one of the words that only Binance's messages of depth have.
pub fn speaks_of_depth(text: &[u8]) -> bool {
    ["\"depthUpdate\"", "\"lastUpdateId\""]
        .iter()
        .any(|word| memchr::memmem::find(text, word.as_bytes()).is_some())
}

/// Whether a line is one whole `bookTicker` of a combined stream, going by its envelope alone. Beside depth,
/// these are most of a recording's lines, and none of their fields is used.
#[inline]
pub fn is_book_ticker(line: &[u8]) -> bool {
    let mut braces = memchr::memchr_iter(b'{', line);
    let (Some(envelope), Some(data)) = (braces.next(), braces.next()) else { return false };
    let start = &line[envelope..data];
    start.starts_with(br#"{"stream":""#)
        && start.ends_with(br#"@bookTicker","data":"#)
        && line.ends_with(b"}}")
        && braces.next().is_none()
}

#[cold]
fn unsound_message(flaw: Flaw) -> String {
    format!("column {}: expected a sound message, found one that lacks {}", flaw.column, flaw.expected)
}

/// Checks that the rest of a line is one value.
fn check_json(line: &[u8], start: usize) -> Parsed<()> {
    let mut cursor = JsonCursor::new(line, start);
    cursor.value()?;
    cursor.expect_end()
}

impl<'a> Message<'a> {
    /// `None` for a line with no JSON. Unless `is_binance`, JSON of another shape is foreign, and not
    /// damaged. The message's lists of levels are left in `levels`.
    #[inline]
    pub fn parse(line: &'a [u8], is_binance: bool, levels: &mut Vec<PriceLevel>) -> Decoded<Option<Self>> {
        let Some(brace) = memchr::memchr(b'{', line).or(line.ends_with(b"[]").then(|| line.len() - 1)) else {
            return Ok(None);
        };
        levels.clear();
        let stamp = line[..brace].trim_ascii_end();
        let mut message = Self { line, stamp, fields: Fields::default(), stream: Stream::Foreign };
        // The streams of all symbols' tickers send lists.
        if let Some(stamp) = stamp.strip_suffix(b"[") {
            check_json(line, stamp.len()).map_err(unsound_message)?;
            let stream = if is_binance { Stream::Other } else { Stream::Foreign };
            return Ok(Some(Self { stamp, stream, ..message }));
        }
        match message.fields.read(line, brace, levels) {
            Ok(()) => message.stream = message.find_stream(),
            Err(_) if !is_binance && !speaks_of_depth(line) && check_json(line, brace).is_ok() => {
                message.fields = Fields::default();
            }
            Err(flaw) => return Err(unsound_message(flaw)),
        }
        Ok(Some(message))
    }

    /// The line's leading time, or else the venue's.
    pub fn time_ns(&self, clocks: &mut Clocks) -> Decoded<Option<i64>> {
        let stamp = match self.stamp.trim_ascii_end() {
            [stamp @ .., b',' | b';' | b':'] => stamp,
            stamp => stamp,
        };
        let (clock, text) = match (stamp, self.fields.time) {
            ([], None) => return Ok(None),
            ([], Some(time)) => (&mut clocks.venue, time),
            _ => (&mut clocks.local, stamp),
        };
        let time_ns = clock.parse(&self.line[offset_in(self.line, text)..], text.len(), b'.');
        time_ns.map(Some).map_err(|expected| format!("expected {expected}, found {}", shown(text)))
    }

    /// In the letter case in which it is written.
    pub fn symbol(&self) -> Option<&str> {
        let of_stream = || Some(self.fields.stream.as_ref()?.split_once('@')?.0);
        self.fields.symbol.as_deref().or_else(of_stream)
    }

    /// What to call its stream in the account.
    pub fn label(&self) -> &str {
        self.stream_name().or(self.fields.kind.as_deref()).unwrap_or_default()
    }

    /// Only futures put the venue's time on their snapshots and on their best levels.
    pub fn likely_market(&self) -> MarketKind {
        if self.fields.time.is_some() { MarketKind::Futures } else { MarketKind::Spot }
    }

    pub fn update(&self) -> Decoded<DepthUpdate> {
        let (Some(first), Some(last)) = (self.fields.first_id, self.fields.last_id) else {
            return Err("expected the fields U and u in a depth update, found some missing".into());
        };
        Ok(DepthUpdate { first, last, previous: self.fields.previous_id })
    }

    /// Futures' `depth5` to `depth20` look like diffs without their names. But they always have that many
    /// levels a side, best first, where a diff lists its bids from the lowest. Gives that number.
    pub fn disguised_top(&self, levels: &[PriceLevel]) -> Option<usize> {
        let (bids, asks) = levels.split_at(levels.len() / 2);
        let is_top = self.fields.stream.is_none()
            && self.fields.previous_id.is_some()
            && PARTIAL_DEPTHS.contains(&asks.len())
            && bids.len() == asks.len()
            && bids.iter().zip(asks).all(|(bid, ask)| bid.is_bid && !ask.is_bid)
            && levels.iter().all(|level| level.size > 0.0)
            && bids.is_sorted_by(|better, worse| better.price > worse.price);
        is_top.then_some(asks.len())
    }

    pub fn snapshot(&self) -> DepthSnapshot {
        DepthSnapshot {
            last: self.fields.snapshot_id.unwrap_or_default(),
            likely_market: self.likely_market(),
        }
    }

    /// Checks the levels that [`parse`](Self::parse) has left, or puts those of a `bookTicker` there.
    pub fn complete_levels(&self, levels: &mut Vec<PriceLevel>) -> Decoded<()> {
        let Fields { bids, asks, bid_size, ask_size, .. } = self.fields;
        for (is_bid, name, field, size) in [(true, "bids", bids, bid_size), (false, "asks", asks, ask_size)] {
            match (field, size.filter(|_| self.stream == Stream::Top(1))) {
                (SideField::Levels, _) => {}
                (SideField::Absent, _) => return Err(format!("expected a list of {name}, found none")),
                (SideField::Other(price, _), Some(size)) => levels.push(PriceLevel {
                    is_bid,
                    price: self.number(price, Number::price)?,
                    size: self.number(size, Number::size)?,
                }),
                (SideField::Other(_, LevelsFlaw::Shape(flaw)), None) => return Err(unsound_message(flaw)),
                (SideField::Other(_, LevelsFlaw::Number(text, expected)), None) => {
                    return Err(self.bad_value(text, expected));
                }
            }
        }
        Ok(())
    }

    /// `None` for a trade that took nothing from the book.
    pub fn trade(&self) -> Decoded<Option<ReportedTrade>> {
        let Fields { trade_price: Some(price), trade_size: Some(size), buyer_is_maker: Some(maker), .. } =
            self.fields
        else {
            return Err("expected the fields p, q and m in a trade, found some missing".into());
        };
        let trade = ReportedTrade {
            market: if self.fields.has_spot_mark { MarketKind::Spot } else { MarketKind::Futures },
            price: self.number(price, Number::price)?,
            size: self.number(size, Number::size)?,
            is_sale: match maker {
                b"true" => true,
                b"false" => false,
                _ => return Err(self.bad_value(maker, "true or false")),
            },
        };
        let is_off_book = self.fields.trade_type.is_some_and(|word| OFF_BOOK_TRADES.contains(&word));
        Ok((!is_off_book).then_some(trade))
    }

    fn number<T>(&self, text: &[u8], convert: fn(Number) -> Result<T, Expected>) -> Decoded<T> {
        number_in(self.line, text, convert).map_err(|expected| self.bad_value(text, expected))
    }

    #[cold]
    fn bad_value(&self, text: &[u8], expected: Expected) -> String {
        format!("column {}: expected {expected}, found {}", offset_in(self.line, text) + 1, shown(text))
    }

    /// Such as `depth@100ms`, without the symbol.
    fn stream_name(&self) -> Option<&str> {
        let whole = self.fields.stream.as_deref()?;
        Some(whole.bytes().position(|byte| byte == b'@').map_or(whole, |at| &whole[at + 1..]))
    }

    fn find_stream(&self) -> Stream {
        let fields = &self.fields;
        let name = self.stream_name();
        let after_depth = name.map_or(Some(""), |name| name.strip_prefix("depth"));
        let depth = after_depth.and_then(|rest| rest.split('@').next()?.parse().ok());
        let has_best_levels =
            fields.last_id.is_some() && fields.bid_size.is_some() && fields.ask_size.is_some();
        match (fields.kind.as_deref(), depth) {
            (_, Some(levels)) if fields.bids.is_present() => Stream::Top(levels),
            // `rpiDepth` is another book, with the orders that only retail flow may take.
            (Some("depthUpdate"), _) if after_depth.is_some() => Stream::Diffs,
            _ if fields.snapshot_id.is_some() && !name.is_some_and(|name| name.starts_with("rpi")) => {
                Stream::Snapshots
            }
            (None | Some("bookTicker"), _) if has_best_levels => Stream::Top(1),
            (Some("trade"), _) => Stream::Trades(TradeStream::Single),
            (Some("aggTrade"), _) => Stream::Trades(TradeStream::Aggregated),
            (None, _) if name.is_none() => Stream::Foreign,
            _ => Stream::Other,
        }
    }
}
