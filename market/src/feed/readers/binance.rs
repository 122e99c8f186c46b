//! Binance spot and futures depth, as JSON lines with or without a local time before each.

use std::path::Path;

use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Reader;
use super::binance_sync::{Books, Levels, Snapshot, Update};
use crate::feed::error::shown;
use crate::feed::text::{Clock, Lines, Number};
use crate::feed::{FeedError, Result, Sink};
use crate::{Event, Kind, Side};

const WHOSE_SNAPSHOT: &str =
    "expected a \"symbol\" field in each snapshot of a file with several symbols, found one without";

type Pairs<'a> = Vec<(&'a RawValue, &'a RawValue)>;
type Decoded<T> = std::result::Result<T, String>;

/// Other streams use the same letters for other things, so most fields wait until the type is known.
#[derive(Deserialize)]
struct Message<'a> {
    stream: Option<&'a str>,
    #[serde(borrow, alias = "result")]
    data: Option<&'a RawValue>,
    #[serde(rename = "e")]
    kind: Option<&'a str>,
    #[serde(rename = "E")]
    time: Option<&'a RawValue>,
    #[serde(rename = "s", alias = "symbol")]
    symbol: Option<String>,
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
}

struct Binance {
    lines: Lines,
    decoder: Decoder,
}

struct Decoder {
    books: Books,
    local_clock: Clock,
    venue_clock: Clock,
    /// A snapshot, with its symbol and time if it has them, that waits for the next update to supply the rest.
    held: Option<(Snapshot, Option<String>, Option<i64>)>,
    unnamed: String,
    any_json: bool,
    any_depth: bool,
    time_ns: Option<i64>,
}

pub fn recognises(start: &[u8]) -> bool {
    let first_line = start.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    memmem::find(first_line, b"{\"").is_some()
        || ["\"depthUpdate\"", "\"lastUpdateId\""]
            .iter()
            .any(|word| memmem::find(start, word.as_bytes()).is_some())
}

pub fn open(lines: Lines, path: &Path, sink: &mut Sink) -> Box<dyn Reader> {
    let decoder = Decoder {
        books: std::mem::take(&mut sink.carried.binance),
        local_clock: Clock::default(),
        venue_clock: Clock::default(),
        held: None,
        unnamed: sink.symbols.unnamed(path),
        any_json: false,
        any_depth: false,
        time_ns: None,
    };
    Box::new(Binance { lines, decoder })
}

/// Parses a part of a line. An error's column counts from the start of the line.
fn parse<'a, T: Deserialize<'a>>(line: &[u8], part: &'a [u8]) -> Decoded<T> {
    serde_json::from_slice(part).map_err(|error| {
        let (column, text) =
            (part.as_ptr().addr() - line.as_ptr().addr() + error.column(), error.to_string());
        format!(
            "column {column}: expected a Binance message, found: {:.100}",
            text.split(" at line").next().unwrap_or_default()
        )
    })
}

fn read_levels(line: &[u8], message: &Message<'_>) -> Decoded<Levels> {
    let mut levels = Levels::new();
    for (side, name, pairs) in [(Side::Bid, "bids", message.bids), (Side::Ask, "asks", message.asks)] {
        let pairs = pairs.ok_or_else(|| format!("expected a list of {name}, found none"))?;
        for (price, size) in parse::<Pairs<'_>>(line, pairs.get().as_bytes())? {
            levels.push((
                side,
                read_number(line, price, Number::price)?,
                read_number(line, size, Number::size)?,
            ));
        }
    }
    Ok(levels)
}

fn read_number<T>(
    line: &[u8],
    value: &RawValue,
    convert: fn(Number) -> std::result::Result<T, &'static str>,
) -> Decoded<T> {
    let text = value.get().trim_matches('"').as_bytes();
    let at = text.as_ptr().addr() - line.as_ptr().addr();
    let number = Number::parse(&line[at..], text.len(), b'.').ok_or("a number").and_then(convert);
    number.map_err(|expected| format!("column {}: expected {expected}, found {}", at + 1, shown(text)))
}

fn read_time(clock: &mut Clock, text: &[u8]) -> Decoded<i64> {
    clock
        .parse(text, text.len(), b'.')
        .map_err(|expected| format!("expected {expected}, found {}", shown(text)))
}

impl Decoder {
    fn decode(&mut self, line: &[u8], sink: &mut Sink) -> Decoded<()> {
        let Some(start) = memchr::memchr(b'{', line) else {
            let is_title = !self.any_json || line.trim_ascii().is_empty();
            return if is_title {
                Ok(())
            } else {
                Err(format!("expected a JSON object, found {}", shown(line)))
            };
        };
        self.any_json = true;
        let outer: Message<'_> = parse(line, &line[start..])?;
        let (stream_symbol, stream) = outer.stream.and_then(|stream| stream.split_once('@')).unzip();
        // `depth5`, `depth10` and `depth20` carry the top levels in messages that look like the real thing.
        if stream
            .and_then(|stream| stream.strip_prefix("depth"))
            .is_some_and(|rest| rest.starts_with(char::is_numeric))
        {
            return Ok(());
        }
        let mut message = match outer.data.map(RawValue::get).filter(|data| data.starts_with('{')) {
            Some(data) => parse::<Message<'_>>(line, data.as_bytes())
                .map(|inner| Message { symbol: inner.symbol.or(outer.symbol), ..inner })?,
            None => outer,
        };
        if message.kind != Some("depthUpdate") && message.snapshot_id.is_none() {
            return Ok(());
        }
        let stamp = line[..start].trim_ascii_end();
        let stamp = stamp
            .strip_suffix(b",")
            .or(stamp.strip_suffix(b";"))
            .or(stamp.strip_suffix(b":"))
            .unwrap_or(stamp);
        let time_ns = match (stamp, message.time) {
            ([], None) => None,
            ([], Some(time)) => Some(read_time(&mut self.venue_clock, time.get().as_bytes())?),
            _ => Some(read_time(&mut self.local_clock, stamp)?),
        };
        self.pass_time(time_ns);
        let name = message.symbol.take().or(stream_symbol.map(String::from)).map(|name| name.to_uppercase());
        let levels = read_levels(line, &message)?;
        if let Some(name) = &name {
            self.books.several_symbols |= self.books.first_symbol.get_or_insert_with(|| name.clone()) != name;
        }
        self.any_depth = true;
        self.release_snapshot(sink)?;
        if let Some(last) = message.snapshot_id {
            self.held = Some((Snapshot { last, levels }, name, time_ns));
            let known = self.time_ns.is_some() && self.books.first_symbol.is_some();
            return if known { self.release_snapshot(sink) } else { Ok(()) };
        }
        let (Some(name), Some(first), Some(last), Some(time_ns)) =
            (name, message.first, message.last, time_ns)
        else {
            return Err("expected the fields s, U, u and E in a depth update, found some missing".into());
        };
        if let Some(symbol) = sink.symbols.slot(name.as_bytes())? {
            let update = Update { first, last, previous: message.previous, levels };
            self.books.of(symbol).update(
                update,
                Event::new(Kind::Nothing, symbol, time_ns),
                &mut sink.events,
            );
        }
        Ok(())
    }

    /// A file that starts before the last one ended does not go on from it.
    fn pass_time(&mut self, time_ns: Option<i64>) {
        let Some(time_ns) = time_ns else { return };
        if self.time_ns.replace(time_ns).is_none() && time_ns < self.books.last_time_ns {
            self.books = Books::default();
        }
        self.books.last_time_ns = time_ns;
    }

    fn release_snapshot(&mut self, sink: &mut Sink) -> Decoded<()> {
        self.books.used_unnamed_snapshot |= matches!(self.held, Some((_, None, _)));
        if self.books.used_unnamed_snapshot && self.books.several_symbols {
            return Err(WHOSE_SNAPSHOT.into());
        }
        let Some((snapshot, name, time_ns)) = self.held.take() else { return Ok(()) };
        let name = name.as_ref().or(self.books.first_symbol.as_ref()).unwrap_or(&self.unnamed);
        if let Some(symbol) = sink.symbols.slot(name.as_bytes())? {
            let tick = Event::new(Kind::Nothing, symbol, time_ns.or(self.time_ns).unwrap_or(0));
            self.books.of(symbol).snapshot(&snapshot, tick, &mut sink.events);
        }
        Ok(())
    }
}

impl Reader for Binance {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        if !self.lines.advance()? {
            return Ok(false);
        }
        self.decoder
            .decode(self.lines.line(), sink)
            .map(|()| true)
            .map_err(|problem| self.lines.error(problem))
    }

    fn is_drained(&self) -> bool {
        self.lines.is_drained()
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        let refuse = |problem: &str| FeedError::new(self.lines.name(), problem);
        self.decoder.release_snapshot(sink).map_err(|problem| refuse(&problem))?;
        if !self.decoder.any_depth {
            return Err(refuse("expected Binance's depth snapshot and its diff stream, found neither"));
        }
        if self.decoder.books.never_started() {
            return Err(refuse(
                "expected a snapshot (a line with lastUpdateId) to start the book from, found only updates",
            ));
        }
        sink.carried.binance = std::mem::take(&mut self.decoder.books);
        Ok(())
    }
}
