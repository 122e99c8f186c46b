//! One line of a Binance recording: which stream it is of, and what it holds.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::sync::{Levels, Market, PARTIAL_DEPTHS, Snapshot, Update};
use crate::Side;
use crate::decode::clock::Clock;
use crate::decode::error::shown;
use crate::decode::number::{Expected, Number};

pub type Decoded<T> = Result<T, String>;

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A price and a size. Older recordings have an empty list after them.
#[derive(Deserialize)]
struct Pair<'a>(#[serde(borrow)] &'a RawValue, #[serde(borrow)] &'a RawValue, #[serde(default)] IgnoredAny);

/// Other streams use the same letters for other things, so most fields wait until the type is known.
#[derive(Default, Deserialize)]
struct Fields<'a> {
    #[serde(borrow)]
    stream: Option<Text<'a>>,
    #[serde(alias = "result")]
    data: Option<&'a RawValue>,
    #[serde(borrow, rename = "e")]
    kind: Option<Text<'a>>,
    #[serde(rename = "E")]
    time: Option<&'a RawValue>,
    #[serde(borrow, rename = "s", alias = "symbol")]
    symbol: Option<Text<'a>>,
    #[serde(rename = "lastUpdateId")]
    snapshot_id: Option<u64>,
    #[serde(rename = "U")]
    first: Option<u64>,
    #[serde(rename = "u")]
    last: Option<u64>,
    #[serde(rename = "pu")]
    previous: Option<u64>,
    #[serde(rename = "b", alias = "bids")]
    bids: Option<&'a RawValue>,
    #[serde(rename = "a", alias = "asks")]
    asks: Option<&'a RawValue>,
    #[serde(rename = "B")]
    bid_size: Option<&'a RawValue>,
    #[serde(rename = "A")]
    ask_size: Option<&'a RawValue>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Diffs,
    /// The answer to a request for the book. Spot's `depth5` to `depth20` look the same without their names.
    Snapshots,
    /// `depth5` to `depth20`, or `bookTicker` with 1: each message has that many of the best levels.
    Top(usize),
    /// Another of Binance's.
    Other,
    /// Nothing shows it to be Binance's.
    Foreign,
}

/// The clocks of a recording, each of which learns its unit from its first time.
#[derive(Default)]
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

/// Parses a part of a line. An error's column counts from the start of the line.
fn parse<'a, T: Deserialize<'a>>(line: &[u8], part: &'a [u8]) -> Decoded<T> {
    serde_json::from_slice(part).map_err(|error| {
        let column = part.as_ptr().addr() - line.as_ptr().addr() + error.column();
        let text = error.to_string();
        format!(
            "column {column}: expected a sound message, found: {:.100}",
            text.split(" at line").next().unwrap_or_default()
        )
    })
}

impl<'a> Message<'a> {
    /// `None` for a line with no JSON. Unless `is_binance`, JSON of another shape is foreign, and not damaged.
    pub fn parse(line: &'a [u8], is_binance: bool) -> Decoded<Option<Self>> {
        let Some(brace) = memchr::memchr(b'{', line).or(line.ends_with(b"[]").then(|| line.len() - 1)) else {
            return Ok(None);
        };
        let before = line[..brace].trim_ascii_end();
        // The streams of all symbols' tickers send lists.
        if let Some(stamp) = before.strip_suffix(b"[") {
            parse::<IgnoredAny>(line, &line[stamp.len()..])?;
            let stream = if is_binance { Stream::Other } else { Stream::Foreign };
            return Ok(Some(Self { line, stamp, fields: Fields::default(), stream }));
        }
        let fields = match Fields::unwrap(line, &line[brace..]) {
            Err(_)
                if !is_binance
                    && !speaks_of_depth(line)
                    && parse::<IgnoredAny>(line, &line[brace..]).is_ok() =>
            {
                Fields::default()
            }
            fields => fields?,
        };
        Ok(Some(Self { line, stamp: before, stream: fields.stream(), fields }))
    }

    /// The line's leading time, or else the venue's.
    pub fn time_ns(&self, clocks: &mut Clocks) -> Decoded<Option<i64>> {
        let stamp = match self.stamp.trim_ascii_end() {
            [stamp @ .., b',' | b';' | b':'] => stamp,
            stamp => stamp,
        };
        let (clock, text) = match (stamp, self.fields.time) {
            ([], None) => return Ok(None),
            ([], Some(time)) => (&mut clocks.venue, time.get().as_bytes()),
            _ => (&mut clocks.local, stamp),
        };
        let time_ns = clock.parse(text, text.len(), b'.');
        time_ns.map(Some).map_err(|expected| format!("expected {expected}, found {}", shown(text)))
    }

    pub fn symbol(&self) -> Option<String> {
        let of_stream = || Some(self.fields.stream.as_ref()?.0.split_once('@')?.0);
        self.fields.symbol.as_ref().map(|symbol| &*symbol.0).or_else(of_stream).map(str::to_uppercase)
    }

    /// What to call its stream in the account.
    pub fn label(&self) -> &str {
        let kind = || Some(&*self.fields.kind.as_ref()?.0);
        self.fields.stream_name().or_else(kind).unwrap_or_default()
    }

    /// Only futures put the venue's time on their snapshots and on their best levels.
    pub fn likely_market(&self) -> Market {
        if self.fields.time.is_some() { Market::Futures } else { Market::Spot }
    }

    pub fn update(&self) -> Decoded<Update> {
        let (Some(first), Some(last)) = (self.fields.first, self.fields.last) else {
            return Err("expected the fields U and u in a depth update, found some missing".into());
        };
        Ok(Update { first, last, previous: self.fields.previous, levels: self.levels()? })
    }

    /// Futures' `depth5` to `depth20` look like diffs without their names. But they always have that many levels a
    /// side, best first, where a diff lists its bids from the lowest. Gives that number.
    pub fn disguised_top(&self, update: &Update) -> Option<usize> {
        let (bids, asks) = update.levels.split_at(update.levels.len() / 2);
        let is_top = self.fields.stream.is_none()
            && update.previous.is_some()
            && PARTIAL_DEPTHS.contains(&asks.len())
            && bids.len() == asks.len()
            && bids.iter().zip(asks).all(|(bid, ask)| bid.0 == Side::Bid && ask.0 == Side::Ask)
            && update.levels.iter().all(|&(_, _, size)| size > 0.0)
            && bids.is_sorted_by(|better, worse| better.1 > worse.1);
        is_top.then_some(asks.len())
    }

    pub fn snapshot(&self) -> Decoded<Snapshot> {
        let last = self.fields.snapshot_id.unwrap_or_default();
        Ok(Snapshot { last, likely_market: self.likely_market(), levels: self.levels()? })
    }

    pub fn levels(&self) -> Decoded<Levels> {
        let Fields { bids, asks, bid_size, ask_size, .. } = self.fields;
        let mut levels = Levels::new();
        for (side, name, value, size) in
            [(Side::Bid, "bids", bids, bid_size), (Side::Ask, "asks", asks, ask_size)]
        {
            let value = value.ok_or_else(|| format!("expected a list of {name}, found none"))?;
            let pairs = match size.filter(|_| self.stream == Stream::Top(1)) {
                Some(size) => vec![Pair(value, size, IgnoredAny)],
                None => parse(self.line, value.get().as_bytes())?,
            };
            levels.reserve(pairs.len());
            for Pair(price, size, _) in pairs {
                levels.push((side, self.number(price, Number::price)?, self.number(size, Number::size)?));
            }
        }
        Ok(levels)
    }

    fn number<T>(&self, value: &RawValue, convert: fn(Number) -> Result<T, Expected>) -> Decoded<T> {
        let text = value.get().trim_matches('"').as_bytes();
        let at = text.as_ptr().addr() - self.line.as_ptr().addr();
        let number = Number::parse(&self.line[at..], text.len(), b'.').ok_or("a number").and_then(convert);
        number.map_err(|expected| format!("column {}: expected {expected}, found {}", at + 1, shown(text)))
    }
}

impl<'a> Fields<'a> {
    /// Those of a message, taken out of the envelope of a combined stream or of a response if it has one.
    fn unwrap(line: &[u8], json: &'a [u8]) -> Decoded<Self> {
        let outer: Self = parse(line, json)?;
        let Some(data) = outer.data.map(RawValue::get).filter(|data| data.starts_with('{')) else {
            return Ok(outer);
        };
        let mut inner: Self = parse(line, data.as_bytes())?;
        inner.stream = outer.stream;
        inner.symbol = inner.symbol.or(outer.symbol);
        Ok(inner)
    }

    /// Such as `depth@100ms`, without the symbol.
    fn stream_name(&self) -> Option<&str> {
        let whole = &*self.stream.as_ref()?.0;
        Some(whole.split_once('@').map_or(whole, |(_, name)| name))
    }

    fn stream(&self) -> Stream {
        let name = self.stream_name();
        let kind = self.kind.as_ref().map(|kind| &*kind.0);
        let after_depth = name.map_or(Some(""), |name| name.strip_prefix("depth"));
        let depth = after_depth.and_then(|rest| rest.split('@').next()?.parse().ok());
        let has_best_levels = self.last.is_some() && self.bid_size.is_some() && self.ask_size.is_some();
        match (kind, depth) {
            (_, Some(levels)) if self.bids.is_some() => Stream::Top(levels),
            // `rpiDepth` is another book, with the orders that only retail flow may take.
            (Some("depthUpdate"), _) if after_depth.is_some() => Stream::Diffs,
            _ if self.snapshot_id.is_some() && !name.is_some_and(|name| name.starts_with("rpi")) => {
                Stream::Snapshots
            }
            (None | Some("bookTicker"), _) if has_best_levels => Stream::Top(1),
            (None, _) if name.is_none() => Stream::Foreign,
            _ => Stream::Other,
        }
    }
}
