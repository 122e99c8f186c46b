//! The records of a journal, and their form in bytes: a header word, some words, then a tail of any length.

use attick_market::{Event, Kind, Needs, Side, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::step::{Receipt, Step};
use crate::predictions::{FIXED_WORDS, Prediction};

/// A record's first byte. Beside each are the words after the header, then the tail.
pub mod kind {
    /// The tail is a [`Run`](super::Run) in JSON.
    pub const RUN: u8 = 1;
    /// The tail is an [`Operation`](super::Operation) in JSON.
    pub const OPERATION: u8 = 2;
    /// The index among the worker's inputs, the receipt in two words, and the event in six.
    pub const EVENT: u8 = 3;
    /// The index, the receipt, the time, and the symbol below the status. The tail is the row.
    pub const ROW: u8 = 4;
    /// The count of the worker's inputs so far.
    pub const END_OF_BATCH: u8 = 5;
    /// That count, and the operation's number.
    pub const CARRIED_OUT: u8 = 6;
    /// That count, the topic, and a prediction's fixed words as in the ring. The tail is its outputs.
    pub const PUBLISHED: u8 = 7;
    /// How many of a worker's records were lost.
    pub const WORKER_HOLE: u8 = 8;
    /// How many of the feed's records were lost. The tail is the count of each worker's inputs so far.
    pub const FEED_HOLE: u8 = 9;
    /// The tail is the count of each worker's inputs in the journal so far.
    pub const PROGRESS: u8 = 10;
    /// The engine was dropped in good order.
    pub const CLOSED: u8 = 11;
    /// A decoder's number. The tail is all of its state.
    pub const DECODER_STATE: u8 = 12;
    /// A decoder's number, and when it received the bytes that are the tail.
    pub const DECODER_BYTES: u8 = 13;
    /// A decoder's number, and a symbol that it now serves. The tail is the name.
    pub const SERVE: u8 = 14;
    /// A decoder's number, and a symbol that it serves no more.
    pub const STOP_SERVING: u8 = 15;
    /// A decoder's number, and what the models now need of its feed.
    pub const NEEDS: u8 = 16;
    pub const OF_DECODERS: std::ops::RangeInclusive<u8> = DECODER_STATE..=NEEDS;
}

/// What every record starts with.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Header {
    pub kind: u8,
    pub worker: u8,
    /// Not zero for a record that must not be written without the feed's next. So the journal never has a
    /// part of what one call of a decoder did.
    pub has_sequel: u8,
    spare: u8,
    /// The bytes that follow the header.
    length: u32,
}

impl Header {
    #[inline]
    pub fn new(kind: u8, worker: usize) -> Self {
        Self { kind, worker: worker as u8, has_sequel: 0, spare: 0, length: 0 }
    }

    #[inline]
    pub fn with_sequel(self, has_sequel: bool) -> Self {
        Self { has_sequel: has_sequel.into(), ..self }
    }

    /// The header's word, before so many words and a tail. `None` for a record of 4 GiB or more.
    #[inline]
    pub fn before(self, words: usize, tail: &[u8]) -> Option<u64> {
        let length = u32::try_from(size_of::<u64>() * words + tail.len()).ok()?;
        Some(bytemuck::cast(Self { length, ..self }))
    }

    /// A whole record, for a thread that may allocate.
    pub fn record(self, words: &[u64], tail: &[u8]) -> Option<Vec<u8>> {
        Some([&self.before(words.len(), tail)?.to_le_bytes(), bytemuck::cast_slice(words), tail].concat())
    }

    /// Takes the first record off `bytes`, if it is whole.
    pub fn split_off<'a>(bytes: &mut &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (header, rest) = bytes.split_first_chunk::<{ size_of::<Self>() }>()?;
        let header: Self = bytemuck::pod_read_unaligned(header);
        let body;
        (body, *bytes) = rest.split_at_checked(header.length as usize)?;
        Some((header, body))
    }
}

/// What a run of an engine starts from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Nothing,
    /// The checkpoint that this operation of that run took.
    Checkpoint {
        run: u64,
        operation: u64,
    },
    /// All that the journal holds before it.
    Journal,
}

/// The start of one run of an engine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub run: u64,
    pub origin: Origin,
    pub workers: usize,
    /// The settings that can change an answer, which only the engine understands.
    pub setup: Value,
}

/// A call of a control.
#[derive(Debug, Serialize, Deserialize)]
pub struct Operation {
    pub run: u64,
    pub number: u64,
    /// How many inputs each worker had been given before it.
    pub inputs: Vec<u64>,
    /// The call, which only the engine understands.
    pub call: Value,
}

/// An input that owns its numbers.
#[derive(Debug)]
pub enum Input {
    Event(Event, Receipt),
    Row { symbol: u32, time_ns: i64, status: Status, row: Vec<f32>, receipt: Receipt },
}

impl Input {
    pub fn step(&self) -> Step<'_> {
        match *self {
            Self::Event(ref event, receipt) => Step::Event(event, receipt),
            Self::Row { symbol, time_ns, status, ref row, receipt } => {
                Step::Row { symbol, time_ns, status, row, receipt }
            }
        }
    }
}

/// A prediction that owns its outputs, with the topic to which it went: 0 for the engine's first model.
#[derive(Debug)]
pub struct Published {
    pub topic: u32,
    fields: Prediction<'static>,
    outputs: Vec<f32>,
}

impl Published {
    pub fn new(topic: u32, prediction: &Prediction) -> Self {
        Self { topic, fields: Prediction { outputs: &[], ..*prediction }, outputs: prediction.outputs.into() }
    }

    pub fn prediction(&self) -> Prediction<'_> {
        Prediction { outputs: &self.outputs, ..self.fields }
    }
}

/// What a worker did, once it had taken some count of inputs.
#[derive(Debug)]
pub enum Action {
    EndOfBatch,
    CarriedOut(u64),
    Published(Published),
}

/// What changed a decoder.
#[derive(Debug)]
pub enum DecoderRecord {
    State(Vec<u8>),
    Bytes { bytes: Vec<u8>, received_ns: i64 },
    Serve { symbol: u32, name: String },
    StopServing { symbol: u32 },
    Needs(Needs),
}

#[derive(Debug)]
pub enum Record {
    Run(Run),
    Operation(Operation),
    Input { worker: usize, index: u64, input: Input },
    Action { worker: usize, inputs: u64, action: Action },
    WorkerHole { worker: usize, records: u64 },
    FeedHole { records: u64, inputs: Vec<u64> },
    Progress(Vec<u64>),
    Closed,
    Decoder(u32, DecoderRecord),
}

#[inline]
pub fn event_words(event: &Event) -> [u64; 6] {
    let [s0, s1, s2, s3] = event.symbol.to_le_bytes();
    let small_fields = [s0, s1, s2, s3, event.kind as u8, event.side as u8, event.last.into(), 0];
    [
        event.time_ns as u64,
        event.order_id,
        event.new_order_id,
        event.price as u64,
        event.size.to_bits(),
        u64::from_le_bytes(small_fields),
    ]
}

fn event_of([time_ns, order_id, new_order_id, price, size, small_fields]: [u64; 6]) -> Option<Event> {
    let [.., kind, side, last, _] = small_fields.to_le_bytes();
    Some(Event {
        time_ns: time_ns as i64,
        order_id,
        new_order_id,
        price: price as i64,
        size: f64::from_bits(size),
        symbol: small_fields as u32,
        kind: Kind::from_code(kind)?,
        side: Side::from_code(side)?,
        last: last != 0,
    })
}

/// Takes the leading words off a record's body.
pub fn words<const COUNT: usize>(body: &mut &[u8]) -> Option<[u64; COUNT]> {
    let bytes = body.split_off(..size_of::<[u64; COUNT]>())?;
    Some(std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index])))
}

fn numbers<T: bytemuck::Pod>(tail: &[u8]) -> Option<Vec<T>> {
    tail.len().is_multiple_of(size_of::<T>()).then(|| bytemuck::pod_collect_to_vec(tail))
}

fn receipt(body: &mut &[u8]) -> Option<Receipt> {
    words(body).map(|[received_ns, tag]| Receipt { received_ns: received_ns as i64, tag })
}

impl Record {
    /// `None` if the bytes are no record.
    pub fn decode(header: Header, mut body: &[u8]) -> Option<Self> {
        let worker = usize::from(header.worker);
        Some(match header.kind {
            kind::RUN => Self::Run(serde_json::from_slice(body).ok()?),
            kind::OPERATION => Self::Operation(serde_json::from_slice(body).ok()?),
            kind::EVENT | kind::ROW => {
                let [index] = words(&mut body)?;
                Self::Input { worker, index, input: decode_input(header.kind, body)? }
            }
            kind::END_OF_BATCH | kind::CARRIED_OUT | kind::PUBLISHED => {
                let [inputs] = words(&mut body)?;
                Self::Action { worker, inputs, action: decode_action(header.kind, body)? }
            }
            kind::WORKER_HOLE => Self::WorkerHole { worker, records: words::<1>(&mut body)?[0] },
            kind::FEED_HOLE => Self::FeedHole { records: words::<1>(&mut body)?[0], inputs: numbers(body)? },
            kind::PROGRESS => Self::Progress(numbers(body)?),
            kind::CLOSED => Self::Closed,
            kind if kind::OF_DECODERS.contains(&kind) => {
                let [number] = words(&mut body)?;
                Self::Decoder(number as u32, decode_decoder_record(kind, body)?)
            }
            _ => return None,
        })
    }
}

fn decode_input(kind: u8, mut body: &[u8]) -> Option<Input> {
    let receipt = receipt(&mut body)?;
    if kind == kind::EVENT {
        return Some(Input::Event(event_of(words(&mut body)?)?, receipt));
    }
    let [time_ns, symbol_and_status] = words(&mut body)?;
    Some(Input::Row {
        symbol: symbol_and_status as u32,
        time_ns: time_ns as i64,
        status: Status::from_code((symbol_and_status >> u32::BITS) as u8)?,
        row: numbers(body)?,
        receipt,
    })
}

fn decode_decoder_record(kind: u8, mut body: &[u8]) -> Option<DecoderRecord> {
    if kind == kind::DECODER_STATE {
        return Some(DecoderRecord::State(body.into()));
    }
    let [word] = words(&mut body)?;
    Some(match kind {
        kind::DECODER_BYTES => DecoderRecord::Bytes { bytes: body.into(), received_ns: word as i64 },
        kind::SERVE => DecoderRecord::Serve { symbol: word as u32, name: str::from_utf8(body).ok()?.into() },
        kind::NEEDS => DecoderRecord::Needs(Needs::from_bits(word)),
        _ => DecoderRecord::StopServing { symbol: word as u32 },
    })
}

fn decode_action(kind: u8, mut body: &[u8]) -> Option<Action> {
    match kind {
        kind::END_OF_BATCH => Some(Action::EndOfBatch),
        kind::CARRIED_OUT => words(&mut body).map(|[number]| Action::CarriedOut(number)),
        _ => {
            let [topic] = words(&mut body)?;
            let fixed: [u64; FIXED_WORDS] = words(&mut body)?;
            let fields = Prediction { outputs: &[], ..Prediction::decode(&fixed, FIXED_WORDS, 0, 0)? };
            Some(Action::Published(Published { topic: topic as u32, fields, outputs: numbers(body)? }))
        }
    }
}
