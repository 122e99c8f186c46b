//! Recording on the tick path. Nothing here locks or makes a system call, and only saving a decoder
//! allocates.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use attick_market::{Decoder, Needs};
use attick_process::{Footprint, Spans};

use super::queue::Sender;
use super::record::{Header, event_words, kind};
use super::step::Step;
use crate::predictions::{FIXED_WORDS, Prediction};

/// The place of a record's header among its words, which the queue fills in.
const HEADER: u64 = 0;

/// What a journal knows of one decoder.
#[derive(Default)]
pub struct DecoderMark {
    /// `None` until its first record.
    number: Option<u32>,
    /// The stretch between two holes in which the journal has its state and all that has changed it since.
    known_in: Option<u64>,
}

impl DecoderMark {
    /// Says that the decoder has changed in a way that the journal has no record for.
    pub fn outdate(&mut self) {
        self.known_in = None;
    }
}

/// Records the inputs, on the thread that hands them in.
///
/// Were each worker to record its own, a crash would leave each at another point of the feed, and there would
/// be no one place from which to go on.
pub struct FeedRecorder {
    queue: Sender,
    /// How many inputs each worker has been given.
    inputs: Box<[u64]>,
    /// The same, for the controls to read.
    shared_inputs: Arc<[AtomicU64]>,
    /// How many decoders have been given a number.
    decoders: u32,
    is_decoding: bool,
    _footprint: Footprint,
}

impl FeedRecorder {
    pub(super) fn new(queue: Sender, shared_inputs: Arc<[AtomicU64]>) -> Self {
        let inputs: Box<[u64]> = shared_inputs.iter().map(|count| count.load(Relaxed)).collect();
        let mut spans = Spans::default();
        spans.add(&inputs[..]);
        spans.add(&shared_inputs[..]);
        Self {
            queue,
            inputs,
            shared_inputs,
            decoders: 0,
            is_decoding: false,
            _footprint: Footprint::shared_with_children(spans),
        }
    }

    /// Records an input that has been given to `worker`. Other steps are the worker's to record.
    #[inline]
    pub fn input(&mut self, worker: usize, step: Step) {
        self.close_hole();
        let index = self.inputs[worker];
        let header = |kind| Header::new(kind, worker).with_sequel(self.is_decoding);
        match step {
            Step::Event(event, receipt) => {
                let mut words = [HEADER, index, receipt.received_ns as u64, receipt.tag, 0, 0, 0, 0, 0, 0];
                words[4..].copy_from_slice(&event_words(event));
                self.queue.send(header(kind::EVENT), words, &[]);
            }
            Step::Row { symbol, time_ns, status, row, receipt } => {
                let symbol_and_status = u64::from(symbol) | (status as u64) << u32::BITS;
                let words = [
                    HEADER,
                    index,
                    receipt.received_ns as u64,
                    receipt.tag,
                    time_ns as u64,
                    symbol_and_status,
                ];
                self.queue.send(header(kind::ROW), words, bytemuck::cast_slice(row));
            }
            Step::Operation(_) | Step::EndOfBatch => return,
        }
        self.inputs[worker] = index + 1;
        self.shared_inputs[worker].store(index + 1, Relaxed);
    }

    /// Comes before all that one call of a decoder does, and [`end_decoding`](Self::end_decoding) after it.
    #[inline]
    pub fn begin_decoding(&mut self) {
        self.close_hole();
        self.is_decoding = true;
    }

    /// Records that a decoder serves a symbol by this name or, with none, serves it no more.
    pub fn serve(&mut self, mark: &DecoderMark, symbol: u32, name: Option<&str>) {
        let Some(number) = mark.number else { return };
        let header = Header::new(if name.is_some() { kind::SERVE } else { kind::STOP_SERVING }, 0);
        let words = [HEADER, number.into(), symbol.into()];
        self.queue.send(header.with_sequel(true), words, name.unwrap_or_default().as_bytes());
    }

    /// Records that the models need something else of a decoder's feed.
    pub fn set_needs(&mut self, mark: &DecoderMark, needs: Needs) {
        let Some(number) = mark.number else { return };
        let header = Header::new(kind::NEEDS, 0).with_sequel(true);
        self.queue.send(header, [HEADER, number.into(), needs.to_bits()], &[]);
    }

    /// Records the bytes that a decoder was given, and when they were received. If it was told something
    /// else, or the journal does not know it, its whole state is recorded in their place, which allocates.
    #[inline]
    pub fn end_decoding(&mut self, mark: &mut DecoderMark, decoder: &Decoder, bytes: Option<(&[u8], i64)>) {
        self.is_decoding = false;
        let Some(stretch) = self.queue.unbroken_stretch() else { return };
        match (mark.number, bytes) {
            (Some(number), Some((bytes, received_ns))) if mark.known_in == Some(stretch) => {
                let words = [HEADER, number.into(), received_ns as u64];
                self.queue.send(Header::new(kind::DECODER_BYTES, 0), words, bytes);
            }
            _ => self.save_decoder(mark, decoder),
        }
    }

    #[cold]
    fn save_decoder(&mut self, mark: &mut DecoderMark, decoder: &Decoder) {
        let number = *mark.number.get_or_insert(self.decoders);
        self.decoders = self.decoders.max(number + 1);
        mark.known_in = self.queue.unbroken_stretch();
        self.queue.send(Header::new(kind::DECODER_STATE, 0), [HEADER, number.into()], &decoder.save());
    }

    /// The mark of a decoder that an earlier run knew by this number.
    pub fn adopt(&mut self, number: u32, decoder: &Decoder) -> DecoderMark {
        let mut mark = DecoderMark { number: Some(number), known_in: None };
        self.save_decoder(&mut mark, decoder);
        mark
    }

    #[inline]
    fn close_hole(&mut self) {
        self.queue.close_hole(Header::new(kind::FEED_HOLE, 0), bytemuck::cast_slice(&self.inputs));
    }
}

/// Records what one worker does with its inputs, on its thread.
pub struct Recorder {
    queue: Sender,
    worker: usize,
    /// How many inputs the worker has taken.
    inputs: u64,
}

impl Recorder {
    pub(super) fn new(queue: Sender, worker: usize, inputs: u64) -> Self {
        Self { queue, worker, inputs }
    }

    /// Takes note of every step, before it is taken. Inputs are only counted.
    #[inline]
    pub fn step(&mut self, step: Step) {
        match step {
            Step::Event(..) | Step::Row { .. } => self.inputs += 1,
            Step::Operation(number) => self.send(kind::CARRIED_OUT, [HEADER, self.inputs, number], &[]),
            Step::EndOfBatch => self.send(kind::END_OF_BATCH, [HEADER, self.inputs], &[]),
        }
    }

    #[inline]
    pub fn prediction(&mut self, topic: u32, prediction: &Prediction) {
        let mut words = [HEADER; 3 + FIXED_WORDS];
        words[1] = self.inputs;
        words[2] = topic.into();
        prediction.encode(&mut words[3..]);
        self.send(kind::PUBLISHED, words, bytemuck::cast_slice(prediction.outputs));
    }

    #[inline]
    fn send<const COUNT: usize>(&mut self, kind: u8, words: [u64; COUNT], tail: &[u8]) {
        self.queue.close_hole(Header::new(kind::WORKER_HOLE, self.worker), &[]);
        self.queue.send(Header::new(kind, self.worker), words, tail);
    }
}
