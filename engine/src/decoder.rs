//! A venue's bytes straight into an engine.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use attick_market::{self as market, DecodeError, Event, Kind, WireFormat};

use crate::control::error::EngineError;
use crate::control::feed::Feed;
use crate::control::handle::Control;
use crate::control::registry::Facts;
use crate::engine::Engine;
use crate::journal::{DecoderMark, Receipt};
use crate::tick::error::TickError;

/// A stream is decoded and journalled in pieces of at most this size, which is that of the longest datagram.
const PIECE_BYTES: usize = 1 << 16;

/// Turns one connection's bytes into events, with the code that reads its recordings. It serves the symbols
/// that have been added to its engine, by name, whenever they are added.
///
/// Lost packets are read through the [decoder inside](market::Decoder): `missing`, `request` and
/// `next_sequence`.
pub struct Decoder {
    inner: market::Decoder,
    facts: Arc<Facts>,
    /// `None` for ITCH, which has all that any model needs.
    feed: Option<Arc<Feed>>,
    /// The symbol that it serves in each slot, as of so many changes to the engine's symbols.
    served: Box<[Option<u32>]>,
    changes_seen: u64,
    mark: DecoderMark,
    /// It was not there before a restart, so it cannot tell what the books from then have missed.
    is_new: bool,
}

/// What went wrong with some bytes. All of them have been used, and the decoder goes on.
#[derive(Debug, thiserror::Error)]
pub enum BytesError {
    /// The books are in a gap or, for a datagram, it is as if that had been lost.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// The first event that was not handled.
    #[error(transparent)]
    Tick(#[from] TickError),
    /// The decoder was made from another engine's control, so its symbol ids mean nothing here.
    #[error("expected a decoder of this engine, found one of another")]
    OtherEngine,
}

impl Decoder {
    /// As a replay does, it passes over the streams, and refuses the schemas, that are too poor for the
    /// engine's models, also for those that come later. For as long as it lives, the engine refuses a model
    /// that reads more than its feed has been found to have.
    ///
    /// If it is the first to feed a book that comes from before a restart, that book is in a gap until the
    /// venue clears it. Only the decoder that a restart gives back knows what has been missed.
    pub fn new(control: &Control, format: WireFormat) -> Result<Self, EngineError> {
        let decoder = Self::adopt(control, market::Decoder::new(format), DecoderMark::default())?;
        // With the lock, so as not to count a model that is about to be refused.
        control.shared.with_registry(|registry| {
            decoder.feed.iter().try_for_each(|feed| feed.require(registry.facts.needs.get()))
        })?;
        Ok(Self { is_new: true, ..decoder })
    }

    /// `inner` is new, or comes from this engine's own journal or checkpoint. So any id that it serves is
    /// right, or no symbol's.
    pub(crate) fn adopt(
        control: &Control,
        mut inner: market::Decoder,
        mark: DecoderMark,
    ) -> Result<Self, EngineError> {
        let format = inner.format();
        let feed = control.shared.with_registry(|registry| match format {
            WireFormat::Itch | WireFormat::Mold => Ok(None),
            WireFormat::Dbn | WireFormat::Binance => Ok(Some(registry.add_feed(format, inner.supply()))),
        })?;
        let facts = control.shared.facts.clone();
        let slots = facts.shape.max_symbols;
        inner.reserve(slots);
        Ok(Self {
            inner,
            facts,
            feed,
            served: vec![None; slots].into(),
            changes_seen: 0,
            mark,
            is_new: false,
        })
    }

    /// Before the first MoldUDP64 packet: wants the session from this message on, and not from the first that
    /// comes.
    pub fn recover_from(&mut self, sequence: u64) {
        self.inner.recover_from(sequence);
        self.mark.outdate();
    }

    /// How long a lost MoldUDP64 packet is waited for, by the times in the later ones. By default a second.
    pub fn set_patience_ns(&mut self, patience_ns: i64) {
        self.inner.set_patience_ns(patience_ns);
        self.mark.outdate();
    }

    /// Catches up with the symbols that have been added and removed. `tell` hears of each, with no name for a
    /// removal.
    #[inline]
    fn follow_symbols(&mut self, mut tell: impl FnMut(&DecoderMark, u32, Option<&str>)) {
        self.facts.names.follow(&mut self.changes_seen, |slot, name| {
            let wanted = Some(name.symbol).filter(|_| !name.is_removed);
            let earlier = std::mem::replace(&mut self.served[slot], wanted);
            if let Some(symbol) = earlier.filter(|_| earlier != wanted) {
                self.inner.stop_serving(symbol);
                tell(&self.mark, symbol, None);
            }
            if let Some(symbol) = wanted.filter(|_| earlier != wanted) {
                self.inner.serve(name.text, symbol);
                tell(&self.mark, symbol, Some(name.text));
            }
        });
    }
}

impl Deref for Decoder {
    type Target = market::Decoder;

    fn deref(&self) -> &market::Decoder {
        &self.inner
    }
}

/// What a decoder is told.
#[derive(Clone, Copy)]
enum Call<'a> {
    Bytes(&'a [u8]),
    End,
    Disconnect,
    GiveUp,
}

impl Engine {
    /// Takes any piece of a stream or, for MoldUDP64, one datagram of either line or of a retransmission, and
    /// publishes its ticks. Their predictions carry `received_ns`, and the number of their message as the
    /// tag.
    ///
    /// It waits for a worker whose queue is full, since bytes cannot be handed back. With a journal, a
    /// decoder's first call allocates.
    #[inline]
    pub fn on_bytes(
        &mut self,
        decoder: &mut Decoder,
        bytes: &[u8],
        received_ns: i64,
    ) -> Result<(), BytesError> {
        if bytes.len() <= PIECE_BYTES || decoder.format() == WireFormat::Mold {
            return self.decode(decoder, Call::Bytes(bytes), received_ns);
        }
        let mut outcome = Ok(());
        for piece in bytes.chunks(PIECE_BYTES) {
            outcome = outcome.and(self.decode(decoder, Call::Bytes(piece), received_ns));
        }
        outcome
    }

    /// Ends a decoder's input as the end of a file does: publishes the ticks that are owed, and stops waiting
    /// for lost packets. Half a record is an error.
    pub fn end_bytes(&mut self, decoder: &mut Decoder) -> Result<(), BytesError> {
        self.decode(decoder, Call::End, 0)
    }

    /// Says that a decoder's connection has broken: half a record is dropped, and each of its books
    /// publishes a gap.
    pub fn disconnect(&mut self, decoder: &mut Decoder) -> Result<(), BytesError> {
        self.decode(decoder, Call::Disconnect, 0)
    }

    /// Stops waiting for lost packets. If any are missing, every book is in a gap and the held packets are
    /// decoded.
    pub fn give_up(&mut self, decoder: &mut Decoder) -> Result<(), BytesError> {
        self.decode(decoder, Call::GiveUp, 0)
    }

    /// Like [`checkpoint`](Self::checkpoint), and the file holds these decoders too, so that their feeds can
    /// go on with no journal. [`resume_with_decoders`](Self::resume_with_decoders) gives them back.
    pub fn checkpoint_with_decoders(
        &mut self,
        path: impl AsRef<Path>,
        decoders: &[&Decoder],
    ) -> Result<(), EngineError> {
        if !decoders.iter().all(|decoder| self.has_made(decoder)) {
            return Err(EngineError::OtherEngine);
        }
        self.checkpoint_with_saved(path.as_ref(), decoders.iter().map(|decoder| decoder.save()).collect())
    }

    #[inline]
    fn has_made(&self, decoder: &Decoder) -> bool {
        Arc::ptr_eq(&decoder.facts, &self.control().shared.facts)
    }

    #[inline]
    fn decode(&mut self, decoder: &mut Decoder, call: Call, received_ns: i64) -> Result<(), BytesError> {
        self.check_process()?;
        if !self.has_made(decoder) {
            return Err(BytesError::OtherEngine);
        }
        self.recorder.iter_mut().for_each(|recorder| recorder.begin_decoding());
        decoder.follow_symbols(|mark, symbol, name| {
            self.recorder.iter_mut().for_each(|recorder| recorder.serve(mark, symbol, name));
        });
        let _decoding = decoder.feed.as_deref().map(Feed::begin_call);
        if decoder.feed.is_some()
            && let needs = decoder.facts.needs.get()
            && needs != decoder.inner.needs()
        {
            decoder.inner.set_needs(needs);
            self.recorder.iter_mut().for_each(|recorder| recorder.set_needs(&decoder.mark, needs));
        }
        let mut handled = Ok(());
        let is_new = decoder.is_new;
        let hand_in = |events: &[Event], tag| {
            let receipt = Receipt { received_ns, tag };
            for event in events {
                if is_new && self.resumed.is_unfed(event.symbol) {
                    let gap = Event::new(Kind::Gap, event.symbol, event.time_ns).more();
                    handled = handled.and(self.push_decoded(&gap, receipt));
                }
                handled = handled.and(self.push_decoded(event, receipt));
            }
        };
        let decoded = match call {
            Call::Bytes(bytes) => decoder.inner.decode(bytes, received_ns, hand_in),
            Call::End => decoder.inner.finish(hand_in),
            Call::GiveUp => decoder.inner.give_up(hand_in),
            Call::Disconnect => {
                decoder.inner.disconnect(hand_in);
                Ok(())
            }
        };
        let flushed = self.flush();
        if let Some(feed) = &decoder.feed {
            feed.supply.set(decoder.inner.supply());
        }
        // After the answers have gone out, so that none of them waits for the copy.
        if let Some(recorder) = &mut self.recorder {
            let bytes = if let Call::Bytes(bytes) = call { Some((bytes, received_ns)) } else { None };
            recorder.end_decoding(&mut decoder.mark, &decoder.inner, bytes);
        }
        decoded?;
        Ok(handled.and(flushed)?)
    }

    #[inline]
    fn push_decoded(&mut self, event: &Event, receipt: Receipt) -> Result<(), TickError> {
        loop {
            match self.push_event_with(event, receipt) {
                Err(TickError::QueueFull) => std::hint::spin_loop(),
                // It has been removed, and the decoder is yet to hear of that.
                Err(TickError::UnknownSymbol(_)) => return Ok(()),
                outcome => return outcome,
            }
        }
    }
}
