//! Events in MoldUDP64, so that a recording of any format can be played over it exactly.
//!
//! ITCH cannot hold a fractional size, a level or a date. These two types of message can, and begin as ITCH's
//! do: a type, a symbol's number, two further bytes, and six bytes of nanoseconds. All numbers are
//! big-endian.
//!
//! | Type | The two bytes | Then |
//! |---|---|---|
//! | `$` | Zeros | The name of the symbol with that number |
//! | `#` | The kind; the side, plus 2 if it ends a tick | Time, order ids, price and size: 8 bytes each |

use serde::{Deserialize, Serialize};

use super::account::Item;
use super::error::Decoded;
use super::itch::UNNAMED;
use super::itch_layout::{HEADER_BYTES, big_endian};
use super::output::Output;
use crate::event::{Event, Kind, Side};
use crate::new_day::is_new_day;

/// Neither is a letter, so no type that Nasdaq adds can be taken for them.
const NAME_TYPE: u8 = b'$';
const EVENT_TYPE: u8 = b'#';
const LAST_FLAG: u8 = 2;
const EVENT_BYTES: usize = HEADER_BYTES + 5 * size_of::<u64>();

#[derive(Default, Serialize, Deserialize)]
struct NamedSymbol {
    name: Vec<u8>,
    slot: Option<u32>,
    /// Of its last event.
    time_ns: i64,
    is_halted: bool,
    /// Packets were lost, and no clear has come since.
    in_gap: bool,
}

/// What the messages so far have named, by the symbol's number.
#[derive(Default, Serialize, Deserialize)]
pub struct Relay {
    symbols: Vec<NamedSymbol>,
}

#[inline]
pub fn is_relayed(message: &[u8]) -> bool {
    matches!(message.first(), Some(&(NAME_TYPE | EVENT_TYPE)))
}

fn header(kind: u8, number: u16, details: [u8; 2], elapsed_ns: i64) -> Vec<u8> {
    [&[kind][..], &number.to_be_bytes(), &details, &elapsed_ns.to_be_bytes()[2..]].concat()
}

/// `elapsed_ns` counts from the start of the recording, and times the wait for a lost packet.
pub fn name_message(number: u16, elapsed_ns: i64, name: &str) -> Vec<u8> {
    [&header(NAME_TYPE, number, [0; 2], elapsed_ns), name.as_bytes()].concat()
}

pub fn event_message(number: u16, elapsed_ns: i64, event: &Event) -> Vec<u8> {
    let flags = event.side as u8 | if event.last { LAST_FLAG } else { 0 };
    let words =
        [event.time_ns as u64, event.order_id, event.new_order_id, event.price as u64, event.size.to_bits()];
    let header = header(EVENT_TYPE, number, [event.kind as u8, flags], elapsed_ns);
    [&header, words.map(u64::to_be_bytes).as_flattened()].concat()
}

/// The event of a message that [`event_message`] made, for this symbol.
pub fn read_event(message: &[u8], symbol: u32) -> Decoded<Event> {
    if message.len() != EVENT_BYTES {
        return Err(format!("expected {EVENT_BYTES} bytes in a relayed event, found {}", message.len()));
    }
    let [code, flags] = [message[3], message[4]];
    let (Some(kind), Some(side)) = (Kind::from_code(code), Side::from_code(flags & !LAST_FLAG)) else {
        return Err(format!("expected the kind and side of an event, found {code} and {flags}"));
    };
    let word = |index: usize| big_endian::<8>(message, HEADER_BYTES + index * size_of::<u64>());
    Ok(Event {
        order_id: word(1),
        new_order_id: word(2),
        price: word(3) as i64,
        size: f64::from_bits(word(4)),
        side,
        last: flags & LAST_FLAG != 0,
        ..Event::new(kind, symbol, word(0) as i64)
    })
}

/// Finds all that can be seen to be wrong with a relayed message by itself.
pub fn check_relayed(message: &[u8]) -> Decoded<()> {
    match message.len() {
        found @ ..HEADER_BYTES => {
            Err(format!("expected at least {HEADER_BYTES} bytes in a message, found {found}"))
        }
        _ if message[0] == NAME_TYPE => Ok(()),
        _ => read_event(message, 0).map(drop),
    }
}

impl Relay {
    /// The message has passed [`check_relayed`].
    pub fn decode(&mut self, message: &[u8], output: &mut Output) -> Decoded<()> {
        let body = &message[HEADER_BYTES..];
        let number = big_endian::<2>(message, 1) as usize;
        if message[0] == NAME_TYPE {
            let slot = output.symbols.slot(body)?;
            self.symbols.resize_with(self.symbols.len().max(number + 1), NamedSymbol::default);
            self.symbols[number] = NamedSymbol { name: body.into(), slot, ..NamedSymbol::default() };
            return Ok(());
        }
        let event = read_event(message, 0)?;
        match self.symbols.get_mut(number).filter(|symbol| !symbol.name.is_empty()) {
            Some(symbol) => symbol.take(event, output),
            None => output.account.pass_over(Item::Message, UNNAMED, ""),
        }
        Ok(())
    }

    pub fn serve(&mut self, name: &[u8], slot: Option<u32>, output: &mut Output) {
        for symbol in self.symbols.iter_mut().filter(|symbol| symbol.name == name) {
            symbol.slot = slot;

            if symbol.is_halted {
                symbol.push(Kind::Halt, output);
            }
        }
    }

    pub fn lose_messages(&mut self, output: &mut Output) {
        for named in &mut self.symbols {
            named.in_gap = true;
            output.events.extend(named.slot.map(|symbol| Event::new(Kind::Gap, symbol, named.time_ns)));
        }
    }

    /// A new session names its symbols again.
    pub fn start_session(&mut self, output: &mut Output) {
        for symbol in self.symbols.drain(..) {
            symbol.push(Kind::Reset, output);
        }
    }
}

impl NamedSymbol {
    fn take(&mut self, event: Event, output: &mut Output) {
        let goes_back = is_new_day(self.time_ns, event.time_ns);
        self.time_ns = event.time_ns;
        self.in_gap &= !matches!(event.kind, Kind::Clear | Kind::Reset);
        // The market takes a step back for a new day, which would end the gap.
        if self.in_gap && goes_back {
            self.push(Kind::Gap, output);
        }
        output.events.extend(self.slot.map(|symbol| Event { symbol, ..event }));

        match event.kind {
            Kind::Halt => self.is_halted = true,
            Kind::Resume | Kind::Gap | Kind::Reset => self.is_halted = false,
            _ => {}
        }
    }

    fn push(&self, kind: Kind, output: &mut Output) {
        output.events.extend(self.slot.map(|symbol| Event::new(kind, symbol, self.time_ns).more()));
    }
}
