//! How an engine is set up.

use std::path::PathBuf;
use std::time::Duration;

use attick_market::Limits;
use attick_models::TOLERANCE;

use super::error::EngineError;
use crate::model::Model;
use crate::options::Options;

/// The memory that symbols' streams may take when [`Config::max_symbols`] is not given.
const STREAM_BUDGET_BYTES: usize = 4 << 30;
/// The most symbols for which there is room unasked.
const USUAL_MAX_SYMBOLS: usize = 1024;
const MAX_QUEUE_CAPACITY: usize = 1 << 22;
const MAX_BATCH: usize = 1 << 16;

/// The settings of an [`Engine`](crate::Engine).
#[derive(Clone, Debug)]
pub struct Config {
    /// Where and how the model runs. The engine sets `max_streams` itself.
    pub options: Options,
    /// By default as many as fit in 4 GiB, up to 1,024. A stream's memory is taken when its symbol is added.
    pub max_symbols: Option<usize>,
    /// Resting orders in each worker's books. This and `max_levels` are by default those of
    /// [`Limits::for_symbols`].
    pub max_orders: Option<usize>,
    /// Slots for price levels in each worker's books. An event that finds none starts a gap.
    pub max_levels: Option<usize>,
    /// The levels on each side that the feed carries, if it does not carry the whole book. A model that
    /// [needs](Model::levels_needed) more is refused, at the start and in a swap.
    pub feed_levels: Option<usize>,
    /// Touch the books' memory at the start, so that no event waits for a page. Turn it off with vast limits.
    pub prefault: bool,
    /// For recorded feeds: the books take their memory as they fill, so an event may allocate.
    pub grow_books: bool,
    /// How many predictions a reader may fall behind before it misses some.
    pub ring_capacity: usize,
    /// A file through which other processes read the predictions, best in `/dev/shm`.
    pub publish: Option<PathBuf>,
    /// A file that records all that the engine is given, does and publishes, so that it can be done again.
    pub journal: Option<PathBuf>,
    /// A core for each worker thread. With none, events are handled on the caller's thread.
    pub worker_cores: Vec<usize>,
    /// How many events may wait for each worker.
    pub queue_capacity: usize,
    /// The most ticks that are worked off as one batch.
    pub max_batch: usize,
    /// When several ticks of a symbol are waiting, a window model takes in all of them but answers only the
    /// newest. The others are published as `skipped`.
    pub newest_only: bool,
    /// A model starts on its next answer as soon as one is published: in `flush`, or in an idle worker.
    /// Turn it off to read predictions on the feeding thread first, then call `Engine::work_ahead`.
    pub work_ahead: bool,
    /// Checks a sample of the live answers against the float64 reference, on another thread.
    pub shadow: Option<Shadow>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            options: Options::default(),
            max_symbols: None,
            max_orders: None,
            max_levels: None,
            feed_levels: None,
            prefault: true,
            grow_books: false,
            ring_capacity: 1 << 16,
            publish: None,
            journal: None,
            worker_cores: Vec::new(),
            queue_capacity: 1 << 14,
            max_batch: 64,
            newest_only: false,
            work_ahead: true,
            shadow: None,
        }
    }
}

impl Config {
    /// How many of a model's streams fit in the default budget of 4 GiB.
    pub fn symbols_in_budget(model: &Model) -> usize {
        (STREAM_BUDGET_BYTES / model.stream_bytes().max(1)).max(1)
    }

    pub(crate) fn max_symbols_for(&self, model: &Model) -> usize {
        self.max_symbols.unwrap_or_else(|| Self::symbols_in_budget(model).min(USUAL_MAX_SYMBOLS))
    }

    /// One for each worker, or one on the caller's thread.
    pub(crate) fn shards(&self) -> usize {
        self.worker_cores.len().max(1)
    }

    pub(super) fn check(&self) -> Result<(), EngineError> {
        let sizes = [
            ("queue_capacity", self.queue_capacity, MAX_QUEUE_CAPACITY),
            ("max_batch", self.max_batch, MAX_BATCH),
        ];
        match sizes.into_iter().find(|&(_, found, most)| !(1..=most).contains(&found)) {
            Some((setting, found, most)) => Err(EngineError::Setting { setting, most, found }),
            None => Ok(()),
        }
    }

    pub(super) fn book_limits(&self, symbols: usize) -> Limits {
        let usual = Limits::for_symbols(symbols);
        Limits {
            symbols,
            orders: self.max_orders.unwrap_or(usual.orders),
            levels: self.max_levels.unwrap_or(usual.levels),
        }
    }
}

/// The settings of the thread that recomputes samples of live predictions on the float64 reference.
#[derive(Clone, Copy, Debug)]
pub struct Shadow {
    /// The rest between two samples.
    pub pause: Duration,
    /// The error allowed, as a share of an output's root mean square. Half precision needs more than the
    /// default.
    pub tolerance: f64,
    /// Without one, it keeps off the workers' cores, and that to which the engine's maker is pinned.
    pub core: Option<usize>,
}

impl Default for Shadow {
    fn default() -> Self {
        Self { pause: Duration::from_millis(100), tolerance: TOLERANCE, core: None }
    }
}
