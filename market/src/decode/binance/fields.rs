//! The fields of one of Binance's messages, as they are written.

use std::borrow::Cow;

use super::backlog::PriceLevel;
use super::json::{Flaw, JsonCursor, Parsed};
use crate::decode::number::{Expected, Number};

/// What stands under `b` or `a`. Other streams use those letters for other things, so a flaw in them counts
/// only once the message is known to have levels.
#[derive(Clone, Copy, Default)]
pub enum SideField<'a> {
    #[default]
    Absent,
    /// A list of prices and sizes, which have been added to the message's levels.
    Levels,
    /// Anything else, such as the best price, with what would be wrong with it as a list of levels.
    Other(&'a [u8], LevelsFlaw<'a>),
}

#[derive(Clone, Copy)]
pub enum LevelsFlaw<'a> {
    Shape(Flaw),
    Number(&'a [u8], Expected),
}

#[derive(Default)]
pub struct Fields<'a> {
    pub stream: Option<Cow<'a, str>>,
    pub kind: Option<Cow<'a, str>>,
    pub symbol: Option<Cow<'a, str>>,
    pub time: Option<&'a [u8]>,
    pub snapshot_id: Option<u64>,
    pub first_id: Option<u64>,
    pub last_id: Option<u64>,
    pub previous_id: Option<u64>,
    pub bids: SideField<'a>,
    pub asks: SideField<'a>,
    pub bid_size: Option<&'a [u8]>,
    pub ask_size: Option<&'a [u8]>,
    pub trade_price: Option<&'a [u8]>,
    pub trade_size: Option<&'a [u8]>,
    pub buyer_is_maker: Option<&'a [u8]>,
    /// Only spot's trades have the field `M`.
    pub has_spot_mark: bool,
    /// What kind of order a futures trade filled.
    pub trade_type: Option<&'a [u8]>,
}

/// Reads a part of a line, given as a slice of it, as a number.
#[inline(always)]
pub fn number_in<T>(
    line: &[u8],
    text: &[u8],
    convert: impl FnOnce(Number) -> Result<T, Expected>,
) -> Result<T, Expected> {
    Number::parse(&line[offset_in(line, text)..], text.len(), b'.').ok_or("a number").and_then(convert)
}

#[inline(always)]
pub fn offset_in(line: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - line.as_ptr().addr()
}

impl<'a> Fields<'a> {
    /// Reads the object that starts at `start` and ends the line, out of the envelope of a combined stream or
    /// of a response if it has one. Its lists of levels are added to `levels`, the bids first.
    #[inline]
    pub fn read(&mut self, line: &'a [u8], start: usize, levels: &mut Vec<PriceLevel>) -> Parsed<()> {
        let mut cursor = JsonCursor::new(line, start);
        let mut has_envelope = false;
        cursor.object(|cursor, key| match key {
            b"stream" => cursor.text().map(|name| self.stream = name),
            b"data" | b"result" if cursor.peek() == b'{' => {
                has_envelope = true;
                *self = Self { stream: self.stream.take(), symbol: self.symbol.take(), ..Self::default() };
                levels.clear();
                cursor.object(|cursor, key| self.read_field(key, cursor, line, levels))
            }
            // Of an envelope's own fields only the symbol counts, and only if the message has none.
            b"s" | b"symbol" if has_envelope => {
                cursor.text().map(|name| self.symbol = self.symbol.take().or(name))
            }
            _ if has_envelope => cursor.value().map(drop),
            _ => self.read_field(key, cursor, line, levels),
        })?;
        cursor.expect_end()
    }

    #[inline]
    fn read_field(
        &mut self,
        key: &[u8],
        cursor: &mut JsonCursor<'a>,
        line: &'a [u8],
        levels: &mut Vec<PriceLevel>,
    ) -> Parsed<()> {
        match key {
            b"e" => self.kind = cursor.text()?,
            b"s" | b"symbol" => self.symbol = cursor.text()?,
            b"E" => self.time = cursor.value()?,
            b"lastUpdateId" => self.snapshot_id = cursor.unsigned()?,
            b"U" => self.first_id = cursor.unsigned()?,
            b"u" => self.last_id = cursor.unsigned()?,
            b"pu" => self.previous_id = cursor.unsigned()?,
            b"b" | b"bids" => {
                let asks = levels.len();
                self.bids.read(true, cursor, line, levels)?;
                levels.rotate_left(asks);
            }
            b"a" | b"asks" => self.asks.read(false, cursor, line, levels)?,
            b"B" => self.bid_size = cursor.value()?,
            b"A" => self.ask_size = cursor.value()?,
            b"p" => self.trade_price = cursor.value()?,
            b"q" => self.trade_size = cursor.value()?,
            b"m" => self.buyer_is_maker = cursor.value()?,
            b"M" => self.has_spot_mark = cursor.value()?.is_some(),
            b"X" => self.trade_type = cursor.value()?,
            _ => _ = cursor.value()?,
        }
        Ok(())
    }
}

impl<'a> SideField<'a> {
    pub fn is_present(self) -> bool {
        !matches!(self, Self::Absent)
    }

    fn read(
        &mut self,
        is_bid: bool,
        cursor: &mut JsonCursor<'a>,
        line: &'a [u8],
        levels: &mut Vec<PriceLevel>,
    ) -> Parsed<()> {
        if self.is_present() {
            return Err(cursor.flaw("each side once"));
        }
        let start = cursor.at;
        let mut bad_number = None;
        let shape = cursor.list(|cursor| {
            let pair_start = cursor.at;
            if let Some(level) = read_usual_pair(cursor, is_bid) {
                levels.push(level);
                return Ok(());
            }
            cursor.at = pair_start;
            let [price, size] = read_pair(cursor)?;
            match (number_in(line, price, Number::price), number_in(line, size, Number::size)) {
                (Ok(price), Ok(size)) => levels.push(PriceLevel { is_bid, price, size }),
                (Err(expected), _) => _ = bad_number.get_or_insert(LevelsFlaw::Number(price, expected)),
                (_, Err(expected)) => _ = bad_number.get_or_insert(LevelsFlaw::Number(size, expected)),
            }
            Ok(())
        });
        *self = match shape.err().map(LevelsFlaw::Shape).or(bad_number) {
            None => Self::Levels,
            Some(flaw) => {
                cursor.at = start;
                cursor.value()?.map_or(Self::Absent, |text| Self::Other(text, flaw))
            }
        };
        Ok(())
    }
}

/// A pair as Binance writes it, `["9.5","2"]`, whose digits are looked at only once.
#[inline(always)]
fn read_usual_pair(cursor: &mut JsonCursor<'_>, is_bid: bool) -> Option<PriceLevel> {
    cursor.take(b'[').then_some(())?;
    let price = cursor.quoted_number()?.price().ok()?;
    cursor.take(b',').then_some(())?;
    let size = cursor.quoted_number()?.size().ok()?;
    cursor.take(b']').then_some(PriceLevel { is_bid, price, size })
}

/// Any price and size. Older recordings have an empty list after them.
#[inline(always)]
fn read_pair<'a>(cursor: &mut JsonCursor<'a>) -> Parsed<[&'a [u8]; 2]> {
    const A_PAIR: Expected = "a price and a size";
    cursor.expect(b'[', A_PAIR)?;
    let price = cursor.value()?.ok_or_else(|| cursor.flaw(A_PAIR))?;
    cursor.expect(b',', A_PAIR)?;
    let size = cursor.value()?.ok_or_else(|| cursor.flaw(A_PAIR))?;
    if !cursor.take(b']') {
        cursor.expect(b',', A_PAIR)?;
        cursor.value()?;
        cursor.expect(b']', A_PAIR)?;
    }
    Ok([price, size])
}
