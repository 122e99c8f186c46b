//! Nasdaq TotalView-ITCH 5.0: the meaning of its messages, and a stream of them with a length before each.
//!
//! A message names its stock by a two-byte locate code, which a directory message or an add ties to a name
//! for the day. The numbers beside `size`, `price` and `big_endian` are the specification's offsets.

use serde::{Deserialize, Serialize};

use super::account::Item;
use super::error::{Decoded, shown};
use super::levels::by_slot;
use super::output::Output;
use super::protocol::{Protocol, StreamProtocol};
use crate::event::{Event, Kind, PRICE_SCALE, Side};
use crate::new_day::is_new_day;

const PRICE_UNIT: i64 = PRICE_SCALE / 10_000;
pub const LENGTH_BYTES: usize = 2;
/// The type, the stock's locate code, a tracking number and the time.
pub const HEADER_BYTES: usize = 11;
const LOCATE_CODES: usize = 1 << 16;
pub const UNNAMED: &str = "of stocks that no message had named yet";

/// The length of each type of message that is read; 0 for those that are skipped.
const LENGTHS: [u8; 256] = {
    let types = b"SRHhAFECXDUPQB";
    let known = [12, 39, 25, 21, 36, 40, 31, 36, 23, 19, 35, 44, 40, 19];
    let mut lengths = [0; 256];
    let mut at = 0;
    while at < types.len() {
        lengths[types[at] as usize] = known[at];
        at += 1;
    }
    lengths
};

/// The lengths of the specification's other types, none of which changes a book.
const SKIPPED_LENGTHS: [(u8, usize); 9] = [
    (b'Y', 20),
    (b'L', 26),
    (b'V', 35),
    (b'W', 12),
    (b'K', 28),
    (b'J', 35),
    (b'I', 50),
    (b'N', 20),
    (b'O', 48),
];

/// The length that the specification gives a type of message.
pub fn length_of(letter: u8) -> Option<usize> {
    match LENGTHS[usize::from(letter)] {
        0 => SKIPPED_LENGTHS.iter().find(|&&(known, _)| known == letter).map(|&(_, length)| length),
        length => Some(length.into()),
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Stock {
    /// Padded with spaces. All zeros until a message has named the locate code.
    name: [u8; 8],
    slot: Option<u32>,
    has_orders: bool,
    is_halted_everywhere: bool,
    /// For operational reasons.
    is_halted_on_nasdaq: bool,
    /// A trading action has given its state.
    has_state: bool,
}

impl Stock {
    fn is_halted(&self) -> bool {
        self.is_halted_everywhere || self.is_halted_on_nasdaq
    }

    /// Adds an event that is no tick, if the stock is read.
    fn push(&self, kind: Kind, time_ns: i64, output: &mut Output) {
        output.events.extend(self.slot.map(|symbol| Event::new(kind, symbol, time_ns).more()));
    }
}

/// What the messages so far have said, by locate code.
#[derive(Default, Serialize, Deserialize)]
pub struct Stocks {
    by_locate: Vec<Stock>,
    /// The start of messages was seen, so every book is whole.
    from_start: bool,
    /// Messages were lost, so no book is, except of a stock listed since.
    in_gap: bool,
    /// Some stock's trading state has been given. A file that was filtered to orders has none.
    has_spin: bool,
    /// The opening spin of trading states was seen whole, so a stock that it left out is halted.
    spin_is_over: bool,
    pub last_time_ns: i64,
}

#[inline(always)]
pub fn big_endian<const BYTES: usize>(message: &[u8], at: usize) -> u64 {
    let mut bytes = [0; 8];
    bytes[8 - BYTES..].copy_from_slice(&message[at..at + BYTES]);
    u64::from_be_bytes(bytes)
}

/// The six bytes that end the header. Eight are read, as that is one load.
#[inline]
pub fn time_of(message: &[u8]) -> Option<i64> {
    (message.len() >= HEADER_BYTES)
        .then(|| (big_endian::<8>(message, HEADER_BYTES - 8) & ((1 << 48) - 1)) as i64)
}

impl Stocks {
    pub fn reserve(&mut self) {
        self.by_locate.reserve(LOCATE_CODES.saturating_sub(self.by_locate.len()));
    }

    /// Adds the events of one message.
    #[inline(always)]
    pub fn decode(&mut self, message: &[u8], output: &mut Output) -> Decoded<()> {
        let Some(&letter) = message.first() else { return Ok(()) };
        let expected = usize::from(LENGTHS[usize::from(letter)]);
        let Some(time_ns) = time_of(message).filter(|_| message.len() == expected) else {
            return pass_over_message(letter, expected, message.len(), output);
        };
        if time_ns < self.last_time_ns && is_new_day(self.last_time_ns, time_ns) {
            self.start_day(time_ns, output);
        }
        self.last_time_ns = time_ns;
        let locate = big_endian::<2>(message, 1) as usize;
        let size = |at| f64::from(big_endian::<4>(message, at) as u32);
        let price = |at| big_endian::<4>(message, at) as i64 * PRICE_UNIT;
        let order = |kind| Event { order_id: big_endian::<8>(message, 11), ..Event::new(kind, 0, time_ns) };
        let event = match letter {
            b'A' | b'F' => {
                // Two comparisons that never fail cost less than a branch on the side, which is random.
                if message[19] != b'B' && message[19] != b'S' {
                    return Err(format!("expected a side of B or S, found {:?}", message[19] as char));
                }
                self.named(locate, &message[24..32], output)?.has_orders = true;
                let side = if message[19] == b'B' { Side::Bid } else { Side::Ask };
                Event { side, size: size(20), price: price(32), ..order(Kind::Add) }
            }
            b'D' => order(Kind::Delete),
            b'X' => Event { size: size(19), ..order(Kind::Reduce) },
            b'E' => Event { size: size(19), ..order(Kind::Fill) },
            b'C' if message[31] == b'Y' => Event { size: size(19), price: price(32), ..order(Kind::FillAt) },
            // An execution that is not printable is counted in a later print, such as a cross.
            b'C' => Event { size: size(19), ..order(Kind::ReduceTraded) },
            b'U' => Event {
                new_order_id: big_endian::<8>(message, 19),
                size: size(27),
                price: price(31),
                ..order(Kind::Replace)
            },
            // A hidden order's side is always given as B, so the aggressor is unknown.
            b'P' => Event::trade(0, time_ns, None, price(32), size(20)),
            b'Q' | b'B' => Event::new(Kind::Nothing, 0, time_ns),
            _ => return self.change_state(letter, locate, message, output),
        };
        // A recording that starts in mid-session has no name for a stock until its first new order.
        match self.by_locate.get(locate) {
            Some(&Stock { slot: Some(symbol), .. }) => output.events.push(Event { symbol, ..event }),
            Some(stock) if stock.name != [0; 8] => {}
            _ => output.account.pass_over(Item::Message, UNNAMED, ""),
        }
        Ok(())
    }

    /// Forgets every stock, since locate codes and order ids are given out again each day.
    #[cold]
    pub fn start_day(&mut self, time_ns: i64, output: &mut Output) {
        let mut by_locate = std::mem::take(&mut self.by_locate);
        by_locate.drain(..).for_each(|stock| stock.push(Kind::Reset, time_ns, output));
        *self = Self { by_locate, last_time_ns: time_ns, ..Self::default() };
    }

    /// The specification has a stock that is absent from the opening spin treated as halted.
    fn end_spin(&mut self, output: &mut Output) {
        self.spin_is_over = self.from_start && self.has_spin;
        for stock in self.by_locate.iter_mut().filter(|stock| self.spin_is_over && !stock.has_state) {
            stock.is_halted_everywhere = true;
            stock.push(Kind::Halt, self.last_time_ns, output);
        }
    }

    #[cold]
    fn change_state(
        &mut self,
        letter: u8,
        locate: usize,
        message: &[u8],
        output: &mut Output,
    ) -> Decoded<()> {
        let time_ns = self.last_time_ns;
        if letter == b'S' {
            match message[11] {
                // The start of messages, and of system hours.
                b'O' => {
                    self.start_day(time_ns, output);
                    self.from_start = true;
                }
                b'S' => self.end_spin(output),
                _ => {}
            }
            return Ok(());
        }
        self.has_spin |= letter == b'H';
        let name = &message[11..19];
        let is_new = self.by_locate.get(locate).is_none_or(|stock| stock.name != name);
        let is_whole = !self.in_gap || is_new;
        let stock = self.named(locate, name, output)?;
        let was_halted = stock.is_halted();
        match letter {
            // The directory comes before a stock's first order, but may be sent again during the day.
            b'R' if !stock.has_orders && is_whole => stock.push(Kind::Clear, time_ns, output),
            b'H' => {
                stock.is_halted_everywhere = message[19] != b'T';
                stock.has_state = true;
            }
            b'h' if message[19] == b'Q' => stock.is_halted_on_nasdaq = message[20] != b'T',
            _ => {}
        }
        if let Some(symbol) = stock.slot.filter(|_| was_halted != stock.is_halted()) {
            let kind = if was_halted { Kind::Resume } else { Kind::Halt };
            output.events.push(Event::new(kind, symbol, time_ns));
        }
        Ok(())
    }

    #[inline]
    fn named(&mut self, locate: usize, name: &[u8], output: &mut Output) -> Decoded<&mut Stock> {
        if self.by_locate.get(locate).is_none_or(|stock| stock.name != name) {
            self.learn_name(locate, name, output)?;
        }
        Ok(&mut self.by_locate[locate])
    }

    #[cold]
    fn learn_name(&mut self, locate: usize, name: &[u8], output: &mut Output) -> Decoded<()> {
        let stock = by_slot(&mut self.by_locate, locate);
        if stock.has_orders {
            let [known, found] = [&stock.name, name].map(|name| shown(name.trim_ascii()));
            return Err(format!("expected the stock {known} for locate code {locate}, found {found}"));
        }
        *stock = Stock { slot: output.symbols.slot(name.trim_ascii())?, ..Stock::default() };
        stock.name.copy_from_slice(name);
        stock.is_halted_everywhere = self.spin_is_over;
        self.start_book(locate, output);
        Ok(())
    }

    /// Says what is known of a stock's book when it gets its slot.
    fn start_book(&self, locate: usize, output: &mut Output) {
        let stock = &self.by_locate[locate];
        let mut push = |kind| stock.push(kind, self.last_time_ns, output);
        if self.in_gap {
            push(Kind::Gap);
        } else if self.from_start && !stock.has_orders {
            push(Kind::Clear);
            push(if stock.is_halted() { Kind::Halt } else { Kind::Resume });
        } else if stock.is_halted() {
            push(Kind::Halt);
        }
    }
}

/// A message of a type that is not read, or else the error of one whose length is wrong.
fn pass_over_message(letter: u8, expected: usize, found: usize, output: &mut Output) -> Decoded<()> {
    match expected {
        0 if letter.is_ascii_alphanumeric() => {
            output.account.pass_over(Item::Message, "of a type that leaves the book alone", [letter]);
            Ok(())
        }
        0 => Err(format!("expected a letter as the type of a message, found byte {letter}")),
        _ => Err(format!(
            "expected {expected} bytes in an ITCH 5.0 message of type {}, found {found}",
            letter as char
        )),
    }
}

impl Protocol for Stocks {
    fn serve(&mut self, name: &[u8], slot: Option<u32>, output: &mut Output) {
        let mut padded = [b' '; 8];
        let Some(start) = padded.get_mut(..name.len()) else { return };
        start.copy_from_slice(name);
        for locate in 0..self.by_locate.len() {
            if self.by_locate[locate].name == padded {
                self.by_locate[locate].slot = slot;
                self.start_book(locate, output);
            }
        }
    }

    fn lose_messages(&mut self, output: &mut Output) {
        self.by_locate.iter().for_each(|stock| stock.push(Kind::Gap, self.last_time_ns, output));
        self.in_gap = true;
    }
}

impl StreamProtocol for Stocks {
    /// Some of Nasdaq's own samples have 0 for every length. With no type after it, a 0 ends a session.
    #[inline(always)]
    fn record_length(&mut self, bytes: &[u8]) -> Decoded<Option<usize>> {
        let length = match *bytes {
            [] | [_] | [0, 0] => return Ok(None),
            [0, 0, 0, ..] => 0,
            [0, 0, letter, ..] => length_of(letter).ok_or_else(|| {
                format!("expected a known type of message after a length of 0, found {:?}", letter as char)
            })?,
            [high, low, ..] => u16::from_be_bytes([high, low]).into(),
        };
        Ok(Some(LENGTH_BYTES + length))
    }

    fn is_filler(record: &[u8]) -> bool {
        record == [0; LENGTH_BYTES]
    }

    #[inline(always)]
    fn decode_record(&mut self, record: &[u8], output: &mut Output) -> Decoded<()> {
        self.decode(&record[LENGTH_BYTES..], output)
    }
}
