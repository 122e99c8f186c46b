//! Nasdaq TotalView-ITCH 5.0: the meaning of its messages.
//!
//! A message names its stock by a two-byte locate code, which a directory message or an add ties to a name
//! for the day. The numbers beside `size`, `price` and `big_endian` are the specification's offsets.

use serde::{Deserialize, Serialize};

use super::account::Item;
use super::error::{Decoded, shown};
use super::itch_layout::{
    LENGTH_BYTES, READ_LENGTHS, big_endian, check_length, check_side, confirmed_length, stated_length,
    time_of,
};
use super::levels::by_slot;
use super::output::Output;
use super::protocol::{Protocol, StreamProtocol};
use crate::event::{Event, Kind, PRICE_SCALE, Side};
use crate::new_day::is_new_day;

const PRICE_UNIT: i64 = PRICE_SCALE / 10_000;
const LOCATE_CODES: usize = 1 << 16;
pub const UNNAMED: &str = "of stocks that no message had named yet";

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
    /// It has had the tick that tells of its gap.
    has_gap_tick: bool,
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
    /// The stocks from before a step back in time. It may have been damage, whose gap they must hear of.
    forgotten: Vec<Stock>,
    /// A stream's bad bytes have hidden where its next message starts.
    is_framing_lost: bool,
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

impl Stocks {
    pub fn reserve(&mut self) {
        for stocks in [&mut self.by_locate, &mut self.forgotten] {
            stocks.reserve(LOCATE_CODES.saturating_sub(stocks.len()));
        }
    }

    /// Adds the events of one message.
    #[inline(always)]
    pub fn decode(&mut self, message: &[u8], output: &mut Output) -> Decoded<()> {
        let Some(&letter) = message.first() else { return Ok(()) };
        let expected = usize::from(READ_LENGTHS[usize::from(letter)]);
        let Some(time_ns) = time_of(message).filter(|_| message.len() == expected) else {
            check_length(letter, message.len())?;
            output.account.pass_over(Item::Message, "of a type that leaves the book alone", [letter]);
            return Ok(());
        };
        if time_ns >= self.last_time_ns || letter == b'S' && message[11] == b'O' {
            self.last_time_ns = time_ns;
        } else {
            self.go_back(time_ns, output);
        }
        let locate = big_endian::<2>(message, 1) as usize;
        let size = |at| f64::from(big_endian::<4>(message, at) as u32);
        let price = |at| big_endian::<4>(message, at) as i64 * PRICE_UNIT;
        let order = |kind| Event { order_id: big_endian::<8>(message, 11), ..Event::new(kind, 0, time_ns) };
        let event = match letter {
            b'A' | b'F' => {
                check_side(message)?;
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
        let [mut by_locate, mut forgotten] = [&mut self.by_locate, &mut self.forgotten].map(std::mem::take);
        let in_gaps = forgotten.drain(..).filter(|stock| stock.has_gap_tick);
        in_gaps.chain(by_locate.drain(..)).for_each(|stock| stock.push(Kind::Reset, time_ns, output));
        *self = Self { by_locate, forgotten, last_time_ns: time_ns, ..Self::default() };
    }

    /// For a message that is stamped before the last. A step back may begin a day, but it ends no gap.
    #[cold]
    fn go_back(&mut self, time_ns: i64, output: &mut Output) {
        let in_gap = self.in_gap;
        if !is_new_day(self.last_time_ns, time_ns) {
            // In a gap, small steps must not add up to one that only the market takes for a new day.
            self.last_time_ns = if in_gap { self.last_time_ns } else { time_ns };
            return;
        }
        let [forgotten, mut by_locate] = [&mut self.by_locate, &mut self.forgotten].map(std::mem::take);
        by_locate.clear();
        for stock in &forgotten {
            stock.push(Kind::Reset, time_ns, output);
            if in_gap {
                stock.push(Kind::Gap, time_ns, output);
            }
        }
        *self = Self { by_locate, forgotten, in_gap, last_time_ns: time_ns, ..Self::default() };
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
        if let Some(earlier) = self.forgotten.get_mut(locate).filter(|earlier| earlier.name == name) {
            *earlier = Stock::default();
        }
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

impl Protocol for Stocks {
    fn serve(&mut self, name: &[u8], slot: Option<u32>, output: &mut Output) {
        let mut padded = [b' '; 8];
        let Some(start) = padded.get_mut(..name.len()) else { return };
        start.copy_from_slice(name);
        self.forgotten.iter_mut().filter(|stock| stock.name == padded).for_each(|stock| stock.slot = None);
        for locate in 0..self.by_locate.len() {
            if self.by_locate[locate].name == padded {
                self.by_locate[locate].slot = slot;
                self.by_locate[locate].has_gap_tick = false;
                self.start_book(locate, output);
            }
        }
    }

    fn lose_messages(&mut self, output: &mut Output) {
        for stock in self.by_locate.iter_mut().chain(&mut self.forgotten) {
            let Some(symbol) = stock.slot else { continue };
            let last = !std::mem::replace(&mut stock.has_gap_tick, true);
            output.events.push(Event { last, ..Event::new(Kind::Gap, symbol, self.last_time_ns) });
        }
        self.in_gap = true;
    }
}

impl StreamProtocol for Stocks {
    #[inline(always)]
    fn record_length(&mut self, bytes: &[u8]) -> Decoded<Option<usize>> {
        if self.is_framing_lost {
            return confirmed_length(bytes).inspect(|length| self.is_framing_lost = length.is_none());
        }
        stated_length(bytes).inspect_err(|_| self.is_framing_lost = true)
    }

    fn forget_half_record(&mut self) {
        self.is_framing_lost = false;
    }

    fn is_filler(record: &[u8]) -> bool {
        record == [0; LENGTH_BYTES]
    }

    #[inline(always)]
    fn decode_record(&mut self, record: &[u8], output: &mut Output) -> Decoded<()> {
        self.decode(&record[LENGTH_BYTES..], output)
    }
}
