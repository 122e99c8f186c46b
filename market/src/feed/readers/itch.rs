//! Nasdaq TotalView-ITCH 5.0: its messages, and files of them with a two-byte length before each.

use super::Reader;
use crate::feed::error::shown;
use crate::feed::source::Source;
use crate::feed::{Result, Sink};
use crate::{Event, Kind, PRICE_SCALE, Side};

const PRICE_UNIT: i64 = PRICE_SCALE / 10_000;
/// The type, the stock's locate code, a tracking number and the time.
pub const HEADER_BYTES: usize = 11;

/// The length of each type of message that is read; 0 for those that are skipped.
const LENGTHS: [u8; 256] = {
    let (types, known) = (b"SRHhAFECXDUPQB", [12, 39, 25, 21, 36, 40, 31, 36, 23, 19, 35, 44, 40, 19]);
    let (mut lengths, mut at) = ([0; 256], 0);
    while at < types.len() {
        lengths[types[at] as usize] = known[at];
        at += 1;
    }
    lengths
};

#[derive(Clone, Copy, Default)]
struct Stock {
    /// Padded with spaces. All zeros until a message has named the locate code.
    name: [u8; 8],
    slot: Option<u32>,
    has_orders: bool,
    /// Halted across markets, and halted on Nasdaq for operational reasons.
    halts: [bool; 2],
}

/// What the messages so far have said, by locate code.
#[derive(Default)]
pub struct Stocks {
    by_locate: Vec<Stock>,
    /// The start of messages was seen, so every book is whole.
    from_start: bool,
    /// Messages were lost, so no book is, except of a stock listed since.
    in_gap: bool,
    pub last_time_ns: i64,
}

#[inline(always)]
fn field<const BYTES: usize>(message: &[u8], at: usize) -> u64 {
    let mut bytes = [0; 8];
    bytes[8 - BYTES..].copy_from_slice(&message[at..at + BYTES]);
    u64::from_be_bytes(bytes)
}

#[inline]
pub fn time_of(message: &[u8]) -> Option<i64> {
    (message.len() >= HEADER_BYTES).then(|| (field::<8>(message, 3) & ((1 << 48) - 1)) as i64)
}

impl Stocks {
    /// Adds the events of one message.
    #[inline]
    pub fn decode(&mut self, message: &[u8], sink: &mut Sink) -> std::result::Result<(), String> {
        let Some(&letter) = message.first() else { return Ok(()) };
        let expected = usize::from(LENGTHS[usize::from(letter)]);
        let Some(time_ns) = time_of(message).filter(|_| message.len() == expected) else {
            return match expected {
                0 if letter.is_ascii_alphanumeric() => Ok(()),
                0 => Err(format!("expected a letter as the type of a message, found byte {letter}")),
                _ => Err(format!(
                    "expected {expected} bytes in an ITCH 5.0 message of type {}, found {}",
                    letter as char,
                    message.len()
                )),
            };
        };
        self.last_time_ns = time_ns;
        let locate = field::<2>(message, 1) as usize;
        let size = |at| f64::from(field::<4>(message, at) as u32);
        let price = |at| field::<4>(message, at) as i64 * PRICE_UNIT;
        let order = |kind| Event { order_id: field::<8>(message, 11), ..Event::new(kind, 0, time_ns) };
        let event = match letter {
            b'A' | b'F' => {
                if message[19] != b'B' && message[19] != b'S' {
                    return Err(format!("expected a side of B or S, found {:?}", message[19] as char));
                }
                self.named(locate, &message[24..32], sink)?.has_orders = true;
                let side = if message[19] == b'B' { Side::Bid } else { Side::Ask };
                Event { side, size: size(20), price: price(32), ..order(Kind::Add) }
            }
            b'D' => order(Kind::Delete),
            // C carries the price of the trade, but the order goes from the level where it rests.
            b'E' | b'C' | b'X' => Event { size: size(19), ..order(Kind::Reduce) },
            b'U' => Event {
                new_order_id: field::<8>(message, 19),
                size: size(27),
                price: price(31),
                ..order(Kind::Replace)
            },
            b'P' | b'Q' | b'B' => Event::new(Kind::Nothing, 0, time_ns),
            _ => return self.change_state(letter, locate, message, sink),
        };
        // A recording that starts in mid-session has no name for a stock until its first new order.
        if let Some(symbol) = self.by_locate.get(locate).and_then(|stock| stock.slot) {
            sink.events.push(Event { symbol, ..event });
        }
        Ok(())
    }

    /// Marks every book as having lost updates. It gives no tick.
    pub fn lose_messages(&mut self, sink: &mut Sink) {
        let slots = self.by_locate.iter().filter_map(|stock| stock.slot);
        sink.events.extend(slots.map(|symbol| Event::new(Kind::Gap, symbol, self.last_time_ns).more()));
        self.in_gap = true;
    }

    #[cold]
    fn change_state(
        &mut self,
        letter: u8,
        locate: usize,
        message: &[u8],
        sink: &mut Sink,
    ) -> std::result::Result<(), String> {
        let time_ns = self.last_time_ns;
        if letter == b'S' {
            if message[11] == b'O' {
                *self = Self { from_start: true, last_time_ns: time_ns, ..Self::default() };
            }
            return Ok(());
        }
        let is_new = self.by_locate.get(locate).is_none_or(|stock| stock.name != message[11..19]);
        let whole = !self.in_gap;
        let stock = self.named(locate, &message[11..19], sink)?;
        let Some(symbol) = stock.slot else { return Ok(()) };
        let was_halted = stock.halts != [false; 2];
        match letter {
            // The directory comes before a stock's first order, but may be sent again during the day.
            b'R' if !stock.has_orders && (whole || is_new) => {
                sink.events.push(Event::clear(symbol, time_ns).more())
            }
            b'H' => stock.halts[0] = message[19] != b'T',
            b'h' if message[19] == b'Q' => stock.halts[1] = message[20] != b'T',
            _ => {}
        }
        if was_halted != (stock.halts != [false; 2]) {
            sink.events.push(Event::new(if was_halted { Kind::Resume } else { Kind::Halt }, symbol, time_ns));
        }
        Ok(())
    }

    #[inline]
    fn named(
        &mut self,
        locate: usize,
        name: &[u8],
        sink: &mut Sink,
    ) -> std::result::Result<&mut Stock, String> {
        if self.by_locate.get(locate).is_none_or(|stock| stock.name != name) {
            self.learn_name(locate, name, sink)?;
        }
        Ok(&mut self.by_locate[locate])
    }

    #[cold]
    fn learn_name(&mut self, locate: usize, name: &[u8], sink: &mut Sink) -> std::result::Result<(), String> {
        self.by_locate.resize(self.by_locate.len().max(locate + 1), Stock::default());
        let stock = &mut self.by_locate[locate];
        if stock.has_orders {
            let [known, found] = [&stock.name, name].map(|name| shown(name.trim_ascii()));
            return Err(format!("expected the stock {known} for locate code {locate}, found {found}"));
        }
        *stock = Stock { slot: sink.symbols.slot(name.trim_ascii())?, ..Stock::default() };
        stock.name.copy_from_slice(name);
        let first = match (self.in_gap, self.from_start) {
            (true, _) => &[Kind::Gap][..],
            (false, true) => &[Kind::Clear, Kind::Resume],
            (false, false) => &[],
        };
        if let Some(symbol) = stock.slot {
            sink.events.extend(first.iter().map(|&kind| Event::new(kind, symbol, self.last_time_ns).more()));
        }
        Ok(())
    }
}

struct ItchFile {
    source: Source,
    stocks: Stocks,
}

pub fn recognises(start: &[u8]) -> bool {
    matches!(start, [0, 1..=64, letter, ..] if letter.is_ascii_alphabetic())
}

pub fn open(mut source: Source, sink: &mut Sink) -> Box<dyn Reader> {
    let mut stocks = std::mem::take(&mut sink.carried.itch);
    // A file that goes on from the one before it needs that one's names.
    let first_time_ns = source.look_ahead(2 + HEADER_BYTES).get(2..).and_then(time_of);
    if first_time_ns.is_none_or(|time_ns| time_ns < stocks.last_time_ns) {
        stocks = Stocks::default();
    }
    Box::new(ItchFile { source, stocks })
}

impl Reader for ItchFile {
    #[inline]
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        if self.source.peek(1)?.is_empty() {
            return Ok(false);
        }
        let length = 2 + field::<2>(self.source.require(2, "a message's length")?, 0) as usize;
        let decoded = self.stocks.decode(&self.source.require(length, "a message")?[2..], sink);
        decoded.map_err(|problem| self.source.error(problem))?;
        self.source.advance(length);
        Ok(true)
    }

    fn is_drained(&self) -> bool {
        self.source.buffered().is_empty()
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        sink.carried.itch = std::mem::take(&mut self.stocks);
        Ok(())
    }
}
