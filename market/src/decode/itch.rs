//! The meaning of ITCH 5.0 messages.

use super::account::Item;
use super::error::shown;
use crate::files::sink::Sink;
use crate::{Event, Kind, PRICE_SCALE, Side, is_new_day};

const PRICE_UNIT: i64 = PRICE_SCALE / 10_000;
/// The type, the stock's locate code, a tracking number and the time.
const HEADER_BYTES: usize = 11;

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

#[derive(Clone, Copy, Default)]
struct Stock {
    /// Padded with spaces. All zeros until a message has named the locate code.
    name: [u8; 8],
    slot: Option<u32>,
    has_orders: bool,
    /// Halted across markets, and halted on Nasdaq for operational reasons.
    halts: [bool; 2],
    /// A trading action has given its state.
    has_state: bool,
}

impl Stock {
    fn is_halted(&self) -> bool {
        self.halts != [false; 2]
    }
}

/// What the messages so far have said, by locate code.
#[derive(Default)]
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
                0 if letter.is_ascii_alphanumeric() => {
                    sink.account.pass_over(Item::Message, "of a type that leaves the book alone", [letter]);
                    Ok(())
                }
                0 => Err(format!("expected a letter as the type of a message, found byte {letter}")),
                _ => Err(format!(
                    "expected {expected} bytes in an ITCH 5.0 message of type {}, found {}",
                    letter as char,
                    message.len()
                )),
            };
        };
        if time_ns < self.last_time_ns && is_new_day(self.last_time_ns, time_ns) {
            self.start_day(time_ns, sink);
        }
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
        match self.by_locate.get(locate) {
            Some(&Stock { slot: Some(symbol), .. }) => sink.events.push(Event { symbol, ..event }),
            Some(stock) if stock.name != [0; 8] => {}
            _ => sink.account.pass_over(Item::Message, "of stocks that no message had named yet", ""),
        }
        Ok(())
    }

    /// Forgets every stock, since locate codes and order ids are given out again each day.
    #[cold]
    pub fn start_day(&mut self, time_ns: i64, sink: &mut Sink) {
        let slots = self.by_locate.iter().filter_map(|stock| stock.slot);
        sink.events.extend(slots.map(|symbol| Event::new(Kind::Reset, symbol, time_ns).more()));
        *self = Self { last_time_ns: time_ns, ..Self::default() };
    }

    /// The specification has a stock that is absent from the opening spin treated as halted.
    fn end_spin(&mut self, sink: &mut Sink) {
        self.spin_is_over = self.from_start && self.has_spin;
        for stock in self.by_locate.iter_mut().filter(|stock| self.spin_is_over && !stock.has_state) {
            stock.halts[0] = true;
            sink.events
                .extend(stock.slot.map(|symbol| Event::new(Kind::Halt, symbol, self.last_time_ns).more()));
        }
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
            match message[11] {
                // The start of messages, and of system hours.
                b'O' => {
                    self.start_day(time_ns, sink);
                    self.from_start = true;
                }
                b'S' => self.end_spin(sink),
                _ => {}
            }
            return Ok(());
        }
        self.has_spin |= letter == b'H';
        let is_new = self.by_locate.get(locate).is_none_or(|stock| stock.name != message[11..19]);
        let whole = !self.in_gap;
        let stock = self.named(locate, &message[11..19], sink)?;
        let Some(symbol) = stock.slot else { return Ok(()) };
        let was_halted = stock.is_halted();
        match letter {
            // The directory comes before a stock's first order, but may be sent again during the day.
            b'R' if !stock.has_orders && (whole || is_new) => {
                sink.events.push(Event::clear(symbol, time_ns).more())
            }
            b'H' => {
                stock.halts[0] = message[19] != b'T';
                stock.has_state = true;
            }
            b'h' if message[19] == b'Q' => stock.halts[1] = message[20] != b'T',
            _ => {}
        }
        if was_halted != stock.is_halted() {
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
        stock.halts[0] = self.spin_is_over;
        let first = match (self.in_gap, self.from_start) {
            (true, _) => &[Kind::Gap][..],
            (false, true) if self.spin_is_over => &[Kind::Clear, Kind::Halt],
            (false, true) => &[Kind::Clear, Kind::Resume],
            (false, false) => &[],
        };
        if let Some(symbol) = stock.slot {
            sink.events.extend(first.iter().map(|&kind| Event::new(kind, symbol, self.last_time_ns).more()));
        }
        Ok(())
    }
}
