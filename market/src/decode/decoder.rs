//! The decoder for a gateway: bytes from the wire into the events of the symbols that it serves.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::account::Account;
use super::binance::session::BinanceSession;
use super::databento::dbn::{Connection, DbnSession};
use super::error::{DecodeError, Decoded, shown};
use super::itch::Stocks;
use super::mold::Sequencer;
use super::needs::Needs;
use super::output::{Deliver, Output};
use super::packet::{END_OF_SESSION, PACKET_HEADER_BYTES, is_heartbeat, packet_header};
use super::protocol::Protocol;
use super::reassembly::Reassembly;
use super::relay::{event_message, read_event};
use super::symbols::Symbols;
use crate::event::Event;
use crate::features::Recipe;

/// Room for a gap in every stock of Nasdaq's, or for a snapshot of 5,000 levels a side.
const RESERVED_EVENTS: usize = 1 << 14;
/// The start of a saved decoder. The digit is the version of what follows.
const SAVED_MAGIC: &[u8] = b"attick decoder 2";
/// Version 1 ends before the [`SavedConnection`].
const FIRST_SAVED_MAGIC: &[u8] = b"attick decoder 1";

/// A format that comes over a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WireFormat {
    /// A stream of ITCH 5.0 messages, each after its two-byte length.
    Itch,
    /// ITCH 5.0 in MoldUDP64 datagrams, from one line or two.
    Mold,
    /// A stream of Databento's binary records, with or without its header.
    Dbn,
    /// Binance's JSON messages.
    Binance,
}

impl WireFormat {
    /// Every format that a [`Decoder`] takes.
    pub const ALL: [Self; 4] = [Self::Itch, Self::Mold, Self::Dbn, Self::Binance];

    /// The name that C's `attick_decoder_new` and `parse` take.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Itch => "itch",
            Self::Mold => "mold",
            Self::Dbn => "dbn",
            Self::Binance => "binance",
        }
    }
}

impl fmt::Display for WireFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for WireFormat {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            format!("expected a wire format ({}), found {name:?}", Self::ALL.map(Self::name).join(", "))
        })
    }
}

#[derive(Serialize, Deserialize)]
enum State {
    Itch(Stocks),
    Mold(Box<Sequencer>),
    Dbn(Box<DbnSession>),
    Binance(Box<BinanceSession>),
}

/// What a state knows of its connection, and leaves out of its own saved form.
#[derive(Serialize, Deserialize)]
enum SavedConnection {
    Nothing,
    Dbn { connection: Connection, past_loss: Vec<u64> },
    Binance { awaits_book: bool },
}

/// Evaluates `$stream` with the protocol of a format that is a stream, or else `$mold` with the sequencer.
macro_rules! dispatch {
    ($state:expr, $protocol:ident => $stream:expr, $sequencer:pat => $mold:expr) => {
        match $state {
            State::Itch($protocol) => $stream,
            State::Dbn(session) => {
                let $protocol = &mut **session;
                $stream
            }
            State::Binance(session) => {
                let $protocol = &mut **session;
                $stream
            }
            State::Mold($sequencer) => $mold,
        }
    };
}

impl State {
    fn protocol(&mut self) -> &mut dyn Protocol {
        dispatch!(self, protocol => protocol, sequencer => &mut **sequencer)
    }

    fn save_connection(&self) -> SavedConnection {
        match self {
            Self::Itch(_) | Self::Mold(_) => SavedConnection::Nothing,
            Self::Dbn(session) => SavedConnection::Dbn {
                connection: session.connection,
                past_loss: session.instruments.past_loss(),
            },
            Self::Binance(session) => SavedConnection::Binance { awaits_book: session.trades.awaits_book },
        }
    }

    fn restore_connection(&mut self, saved: SavedConnection) {
        match (self, saved) {
            (Self::Dbn(session), SavedConnection::Dbn { connection, past_loss }) => {
                session.connection = connection;
                session.instruments.restore_past_loss(&past_loss);
            }
            (Self::Binance(session), SavedConnection::Binance { awaits_book }) => {
                session.trades.awaits_book = awaits_book
            }
            _ => {}
        }
    }

    /// Only Binance's trades are a stream apart from the book's, which a gateway may not have asked for.
    #[inline]
    fn check_trades(&mut self, has_ended: bool) -> Decoded<()> {
        if let Self::Binance(session) = self { session.check_trades(has_ended) } else { Ok(()) }
    }
}

/// Turns a venue's bytes into [`Event`]s, with the code that reads its recordings.
///
/// Each method that gives events calls `on_events` once for each message that has any, with the message's
/// number: its sequence number in MoldUDP64, and otherwise its place in the stream, from 1.
///
/// It allocates for an error's message, when it first meets a symbol of Databento's or Binance's, and when it
/// must keep more than it ever has. Otherwise it does not.
///
/// ```
/// use attick_market::{Decoder, WireFormat};
///
/// let mut decoder = Decoder::new(WireFormat::Binance);
/// decoder.serve("BTCUSDT", 7);
/// let snapshot = br#"{"symbol":"BTCUSDT","E":1700000000000,"lastUpdateId":1,"bids":[["9","2"]],"asks":[]}"#;
/// let mut events = Vec::new();
/// for piece in snapshot.chunks(10) {
///     decoder.decode(piece, 0, |decoded, _| events.extend_from_slice(decoded))?;
/// }
/// assert!(events.last().is_some_and(|event| event.symbol == 7 && event.last));
/// # Ok::<(), attick_market::DecodeError>(())
/// ```
pub struct Decoder {
    state: State,
    reassembly: Reassembly,
    output: Output,
}

/// Hands on the events that a message has given, if any.
#[inline(always)]
fn handing_to(mut on_events: impl FnMut(&[Event], u64)) -> impl Deliver {
    move |output: &mut Output, number: u64| {
        if !output.events.is_empty() {
            on_events(&output.events, number);
            output.events.clear();
        }
    }
}

impl Decoder {
    /// A decoder that serves no symbol yet.
    pub fn new(format: WireFormat) -> Self {
        let state = match format {
            WireFormat::Itch => State::Itch(Stocks::default()),
            WireFormat::Mold => State::Mold(Box::default()),
            WireFormat::Dbn => State::Dbn(Box::default()),
            WireFormat::Binance => State::Binance(Box::new(BinanceSession::live())),
        };
        Self::with(state, Reassembly::default(), Symbols::served())
    }

    fn with(mut state: State, mut reassembly: Reassembly, symbols: Symbols) -> Self {
        dispatch!(&mut state, _protocol => reassembly.reserve(), sequencer => sequencer.reserve());
        match &mut state {
            State::Itch(stocks) => stocks.reserve(),
            State::Binance(session) => session.reserve(),
            State::Mold(_) | State::Dbn(_) => {}
        }
        let output =
            Output { events: Vec::with_capacity(RESERVED_EVENTS), symbols, account: Account::of_counts() };
        Self { state, reassembly, output }
    }

    /// What it decodes, which is worth asking of a decoder that was restored.
    pub fn format(&self) -> WireFormat {
        match self.state {
            State::Itch(_) => WireFormat::Itch,
            State::Mold(_) => WireFormat::Mold,
            State::Dbn(_) => WireFormat::Dbn,
            State::Binance(_) => WireFormat::Binance,
        }
    }

    /// Makes room, so that [`serve`](Self::serve) allocates nothing for this many names of up to 64 bytes.
    pub fn reserve(&mut self, symbols: usize) {
        self.output.symbols.reserve_served(symbols);
    }

    /// Passes over the streams, and refuses the schemas, that are too poor for the recipe, as a replay does.
    /// After several calls, a feed must suit every one of the recipes.
    pub fn require(&mut self, recipe: &Recipe) {
        self.set_needs(self.needs().and(Needs::of(recipe)));
    }

    /// Like [`require`](Self::require), in the place of all that was required before. Books that have begun go
    /// on, so first check the needs against the [`supply`](Self::supply).
    pub fn set_needs(&mut self, needs: Needs) {
        self.state.protocol().set_needs(needs);
    }

    /// What is required of the feed. ITCH has all that a recipe can need, and keeps no note of it.
    #[inline]
    pub fn needs(&self) -> Needs {
        match &self.state {
            State::Itch(_) | State::Mold(_) => Needs::default(),
            State::Dbn(session) => session.instruments.rules.needs,
            State::Binance(session) => session.needs(),
        }
    }

    /// The greatest needs that the feed meets for every book that has begun, as far as its bytes have shown.
    #[inline]
    pub fn supply(&mut self) -> Needs {
        match &mut self.state {
            State::Itch(_) | State::Mold(_) => Needs::ALL,
            State::Dbn(session) => session.supply(),
            State::Binance(session) => session.supply(),
        }
    }

    /// Gives the events of the symbol with this name the id `symbol`. A book that has missed messages by then
    /// is partial, or gives no tick, until the venue's next snapshot.
    pub fn serve(&mut self, name: &str, symbol: u32) {
        let mut key = self.output.symbols.spare_name();
        key.extend_from_slice(name.as_bytes());
        if self.format() == WireFormat::Binance {
            // Binance spells a symbol in capitals in its messages, and in lower case in a stream's name.
            key.iter_mut().take_while(|byte| **byte != b'@').for_each(|byte| byte.make_ascii_uppercase());
        }
        if self.output.symbols.served_slot(&key) != Some(symbol) {
            self.state.protocol().serve(&key, Some(symbol), &mut self.output);
        }
        self.output.symbols.serve(key, symbol);
    }

    /// Gives no more events with this id.
    pub fn stop_serving(&mut self, symbol: u32) {
        while let Some(name) = self.output.symbols.stop_serving(symbol) {
            self.state.protocol().serve(&name, None, &mut self.output);
            self.output.symbols.keep_spare_name(name);
        }
        self.output.events.retain(|event| event.symbol != symbol);
    }

    /// Takes any piece of a stream or, for `mold`, one datagram of either line or of a retransmission.
    ///
    /// Events take their times from the bytes alone. `received_ns`, or 0, only tells MoldUDP64 how long a
    /// session has been silent, so that another session or day may follow it.
    ///
    /// Bad bytes put every book in a gap and are an error, but all the bytes are used and the decoder goes
    /// on. A damaged datagram is an error too, and is then as if it had been lost.
    #[inline]
    pub fn decode(
        &mut self,
        bytes: &[u8],
        received_ns: i64,
        on_events: impl FnMut(&[Event], u64),
    ) -> Result<(), DecodeError> {
        let deliver = &mut handing_to(on_events);
        let output = &mut self.output;
        let outcome = dispatch!(
            &mut self.state,
            protocol => self.reassembly.decode(protocol, bytes, output, deliver),
            sequencer => receive_datagram(sequencer, bytes, received_ns, output, deliver)
        );
        let outcome = outcome.and_then(|()| self.state.check_trades(false));
        self.conclude(outcome, deliver)
    }

    /// Ends the input as the end of a file does: gives the ticks that are owed, and stops waiting for lost
    /// packets. Half a record is an error.
    pub fn finish(&mut self, on_events: impl FnMut(&[Event], u64)) -> Result<(), DecodeError> {
        let deliver = &mut handing_to(on_events);
        let output = &mut self.output;
        let outcome = dispatch!(
            &mut self.state,
            protocol => self.reassembly.end(protocol, output).and(protocol.settle(output)),
            sequencer => sequencer.give_up(output, deliver)
        );
        let outcome = outcome.and_then(|()| self.state.check_trades(true));
        self.conclude(outcome, deliver)
    }

    /// Says that the connection has broken: half a record is dropped, and every book is in a gap. MoldUDP64
    /// needs no such call for lost packets, as its numbers show them. After one it takes another session.
    pub fn disconnect(&mut self, on_events: impl FnMut(&[Event], u64)) {
        let output = &mut self.output;
        let had_half_record = dispatch!(
            &mut self.state,
            protocol => self.reassembly.end(protocol, output).is_err(),
            sequencer => {
                sequencer.interrupt();
                false
            }
        );
        if !had_half_record {
            self.state.protocol().lose_messages(output);
        }
        if let State::Binance(session) = &mut self.state {
            session.forget_trade_streams();
        }
        _ = self.conclude(Ok(()), &mut handing_to(on_events));
    }

    /// Counts of the messages that were passed over, by reason.
    pub fn account(&self) -> &Account {
        &self.output.account
    }

    /// Hands on the events that belong to no message, such as those of a gap.
    #[inline]
    fn conclude(&mut self, outcome: Decoded<()>, deliver: &mut impl Deliver) -> Result<(), DecodeError> {
        let last_number =
            self.next_sequence().map_or(self.reassembly.messages(), |next| next.saturating_sub(1));
        deliver(&mut self.output, last_number);
        outcome.map_err(|problem| DecodeError::new(self.format(), problem))
    }
}

#[inline]
fn receive_datagram(
    sequencer: &mut Sequencer,
    datagram: &[u8],
    received_ns: i64,
    output: &mut Output,
    deliver: &mut impl Deliver,
) -> Decoded<()> {
    let is_mold =
        sequencer.receive(datagram, Some(received_ns).filter(|&time_ns| time_ns != 0), output, deliver);
    sequencer.report_repeats(&mut output.account);
    if is_mold? || is_heartbeat(datagram) {
        Ok(())
    } else {
        Err(format!("expected a MoldUDP64 packet, found {}", shown(datagram)))
    }
}

/// Lost packets. These do nothing, or give `None`, unless the format is `mold`.
impl Decoder {
    /// The sequence numbers of the first run of messages that were lost. Later packets are held until
    /// [`decode`](Self::decode) is given these, or the patience runs out.
    pub fn missing(&self) -> Option<Range<u64>> {
        self.sequencer()?.missing()
    }

    /// The MoldUDP64 request for what is [`missing`](Self::missing), to send to the venue's request server.
    pub fn request(&self) -> Option<[u8; PACKET_HEADER_BYTES]> {
        let missing = self.missing()?;
        let count = (missing.end - missing.start).min((END_OF_SESSION - 1).into());
        Some(packet_header(self.sequencer()?.session()?, missing.start, count as u16))
    }

    /// The number of the next message that is due, once that is known.
    pub fn next_sequence(&self) -> Option<u64> {
        self.sequencer()?.next_sequence()
    }

    /// Before the first packet: wants the session from this message on, and not from the first that comes.
    pub fn recover_from(&mut self, sequence: u64) {
        if let State::Mold(sequencer) = &mut self.state {
            sequencer.recover_from(sequence);
        }
    }

    /// How long a lost packet is waited for, by the times in the later ones. The default is a second, as in a
    /// replay.
    pub fn set_patience_ns(&mut self, patience_ns: i64) {
        if let State::Mold(sequencer) = &mut self.state {
            sequencer.patience_ns = patience_ns;
        }
    }

    /// Stops waiting now. If anything is missing, every book is in a gap and the held packets are decoded.
    pub fn give_up(&mut self, on_events: impl FnMut(&[Event], u64)) -> Result<(), DecodeError> {
        if self.sequencer().is_some() { self.finish(on_events) } else { Ok(()) }
    }

    fn sequencer(&self) -> Option<&Sequencer> {
        if let State::Mold(sequencer) = &self.state { Some(sequencer) } else { None }
    }
}

/// A saved decoder is its magic, a checksum of the rest, and then its parts as `postcard` writes them.
impl Decoder {
    /// All that the decoder knows, half records and held packets included, but for its account.
    pub fn save(&self) -> Vec<u8> {
        // Serving a symbol may leave events for the next call to give.
        let waiting: Vec<_> =
            self.output.events.iter().map(|event| (event.symbol, event_message(0, 0, event))).collect();
        let connection = self.state.save_connection();
        let parts = (&self.state, &self.reassembly, &self.output.symbols, waiting, connection);
        let body = postcard::to_allocvec(&parts).expect("every collection of a decoder knows its length");
        [SAVED_MAGIC, &xxh3_64(&body).to_le_bytes(), &body].concat()
    }

    /// A decoder that goes on where the saved one was, and serves the same symbols.
    pub fn restore(saved: &[u8]) -> Result<Self, DecodeError> {
        let refuse = |problem: &str| DecodeError::new("a saved decoder", problem);
        let is_first_version = saved.starts_with(FIRST_SAVED_MAGIC);
        let magic = if is_first_version { FIRST_SAVED_MAGIC } else { SAVED_MAGIC };
        let Some((checksum, body)) = saved.strip_prefix(magic).and_then(<[u8]>::split_first_chunk) else {
            let found = shown(&saved[..saved.len().min(SAVED_MAGIC.len())]);
            return Err(refuse(&format!("expected it to start with {}, found {found}", shown(SAVED_MAGIC))));
        };
        if xxh3_64(body) != u64::from_le_bytes(*checksum) {
            return Err(refuse("expected its checksum to match, found it damaged or cut short"));
        }
        let unreadable = |error: postcard::Error| refuse(&error.to_string());
        let (parts, rest) = postcard::take_from_bytes(body).map_err(unreadable)?;
        let (mut state, reassembly, symbols, waiting): (State, _, _, Vec<(u32, Vec<u8>)>) = parts;
        if !is_first_version {
            state.restore_connection(postcard::from_bytes(rest).map_err(unreadable)?);
        }
        let mut decoder = Self::with(state, reassembly, symbols);
        for (symbol, message) in waiting {
            decoder.output.events.push(read_event(&message, symbol).map_err(|problem| refuse(&problem))?);
        }
        Ok(decoder)
    }
}
