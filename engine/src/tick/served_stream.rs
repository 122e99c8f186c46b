//! One symbol's stream under one served model, or a basket's.

use attick_models::device::Streams;
use attick_process::{Footprint, Spans};
use serde::{Deserialize, Serialize};

use super::sampler::Sampler;
use crate::stream::Stream;

/// Where a stream stands among the rows that it is offered, which may still be waiting in a batch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Progress {
    /// The stream forgets its past before its next row.
    pub restarts: bool,
    /// The rows taken since it last did.
    pub rows: u64,
    /// New days are found among ready rows as a book finds them among events.
    pub last_ready_row_ns: Option<i64>,
}

impl Progress {
    pub const START: Self = Self { restarts: false, rows: 0, last_ready_row_ns: None };

    #[inline]
    pub fn restart(&mut self) {
        self.restarts = true;
        self.rows = 0;
    }
}

pub struct ServedStream {
    /// First, so that it is dropped before the memory that it covers.
    footprint: Option<Footprint>,
    pub stream: Stream,
    pub progress: Progress,
    /// Its newest row in the model's batch. Left over from an earlier batch, it may be another stream's row.
    pub newest_row: usize,
    pub sampler: Option<Sampler>,
}

impl ServedStream {
    pub fn new(stream: Stream, sampler: Option<Sampler>) -> Box<Self> {
        let mut served =
            Box::new(Self { footprint: None, stream, progress: Progress::START, newest_row: 0, sampler });
        let mut spans = Spans::default();
        spans.add(&*served);
        served.stream.list_memory(&mut spans);
        // SAFETY: it keeps its stream for life, and no forked child uses or drops an engine.
        served.footprint = Some(unsafe { Footprint::new(spans) });
        served
    }
}

/// A served model's streams by key: a symbol's slot, or 0 for a basket.
pub struct StreamTable(pub Box<[Option<Box<ServedStream>>]>);

impl StreamTable {
    #[inline]
    pub fn at(&mut self, key: usize) -> &mut ServedStream {
        self.0[key].as_mut().expect("a symbol is added to every served model, and leaves between batches")
    }
}

impl Streams<Stream> for StreamTable {
    #[inline]
    fn stream(&mut self, key: usize) -> &mut Stream {
        &mut self.at(key).stream
    }
}
