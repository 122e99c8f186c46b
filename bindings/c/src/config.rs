//! An engine's settings.

use std::ffi::c_char;
use std::mem::offset_of;
use std::time::Duration;

use attick::{Config, Shadow};

use crate::boundary::call;
use crate::code::{AttickCode, Exit};
use crate::growing::{self, Growing};
use crate::options::AttickOptions;
use crate::pointers::{array, optional_path};

/// An engine's settings. Start from attick_config_default.
#[repr(C)]
pub struct AttickConfig {
    /// sizeof(AttickConfig).
    pub struct_size: usize,
    /// 0 means as many as fit in 4 GiB, up to 1,024.
    pub max_symbols: usize,
    /// Resting orders, and slots for price levels, in each worker's books. 0 sizes them by max_symbols.
    pub max_orders: usize,
    pub max_levels: usize,
    /// How many predictions a subscriber may fall behind before it misses some.
    pub ring_capacity: usize,
    /// A file through which other processes read the predictions, best in /dev/shm; or null.
    pub publish: *const c_char,
    /// A core for each worker thread. With none, events are handled on the caller's thread.
    pub worker_cores: *const usize,
    pub worker_count: usize,
    /// How many events may wait for each worker.
    pub queue_capacity: usize,
    /// The most ticks that are worked off as one batch.
    pub max_batch: usize,
    /// The shadow check's rest between two samples, its tolerance, and its core or -1.
    pub shadow_pause_ns: u64,
    pub shadow_tolerance: f64,
    pub shadow_core: i32,
    pub options: AttickOptions,
    /// Not zero to recompute samples of the predictions on the float64 reference, in a thread.
    pub shadow: u8,
    /// Not zero for a window model to answer only the newest of a symbol's waiting ticks.
    pub newest_only: u8,
    /// Not zero to start on the next answer as soon as one is published.
    pub work_ahead: u8,
    /// The levels on each side that the feed carries, or 0 if it carries the whole book. A model whose
    /// levels_needed is more is refused, at the start and in a swap.
    pub feed_levels: usize,
    /// A file to which all events, operations and predictions are added; or null. See attick_engine_recover.
    pub journal: *const c_char,
    /// Not zero to touch the books' memory at the start, so that no event waits for a page.
    pub prefault: usize,
}

impl Growing for AttickConfig {
    const NAME: &str = "config";
    const EARLIER_SIZES: &[usize] = &[offset_of!(Self, feed_levels), offset_of!(Self, journal)];
}

/// Fills in the defaults. `size` is sizeof(AttickConfig).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_config_default(config: *mut AttickConfig, size: usize) -> AttickCode {
    let defaults = AttickConfig { struct_size: size, ..AttickConfig::defaults() };
    // SAFETY: the caller gives null or room of that size.
    call(|| unsafe { growing::store(config, size, || Ok(defaults)) })
}

impl AttickConfig {
    fn defaults() -> Self {
        let Config { ring_capacity, queue_capacity, max_batch, .. } = Config::default();
        let shadow = Shadow::default();
        Self {
            struct_size: size_of::<Self>(),
            max_symbols: 0,
            max_orders: 0,
            max_levels: 0,
            ring_capacity,
            publish: std::ptr::null(),
            worker_cores: std::ptr::null(),
            worker_count: 0,
            queue_capacity,
            max_batch,
            shadow_pause_ns: shadow.pause.as_nanos() as u64,
            shadow_tolerance: shadow.tolerance,
            shadow_core: -1,
            options: AttickOptions::default(),
            shadow: 0,
            newest_only: 0,
            work_ahead: 1,
            feed_levels: 0,
            journal: std::ptr::null(),
            prefault: 1,
        }
    }

    /// The settings in a caller's config, of whatever header.
    ///
    /// # Safety
    /// `config` is null, or is filled in as its comments say.
    pub(crate) unsafe fn read(config: *const Self) -> Result<Config, Exit> {
        // SAFETY: a config starts with its size, and any bytes are valid for its fields.
        let mut config = unsafe { growing::read_self_sized(config, Self::defaults()) }?;
        if config.struct_size <= offset_of!(Self, journal) {
            config.options = config.options.without_padding();
        }
        // SAFETY: the caller vouches for the pointers in it.
        unsafe { config.checked() }
    }

    /// # Safety
    /// `publish` and `journal` are null or strings, and `worker_cores` is null or has `worker_count` items.
    unsafe fn checked(&self) -> Result<Config, Exit> {
        let chosen = |number: usize| (number > 0).then_some(number);
        // SAFETY: the caller vouches for the string.
        let publish = unsafe { optional_path(self.publish) };
        // SAFETY: the caller vouches for the string.
        let journal = unsafe { optional_path(self.journal) };
        // SAFETY: the caller vouches for the array.
        let cores =
            chosen(self.worker_count).map(|count| unsafe { array(self.worker_cores, count, "worker_cores") });
        Ok(Config {
            options: self.options.checked()?,
            max_symbols: chosen(self.max_symbols),
            max_orders: chosen(self.max_orders),
            max_levels: chosen(self.max_levels),
            feed_levels: chosen(self.feed_levels),
            prefault: self.prefault != 0,
            ring_capacity: self.ring_capacity,
            publish: publish.map(Into::into),
            journal: journal.map(Into::into),
            worker_cores: cores.transpose()?.unwrap_or_default().into(),
            queue_capacity: self.queue_capacity,
            max_batch: self.max_batch,
            newest_only: self.newest_only != 0,
            work_ahead: self.work_ahead != 0,
            shadow: (self.shadow != 0).then(|| Shadow {
                pause: Duration::from_nanos(self.shadow_pause_ns),
                tolerance: self.shadow_tolerance,
                core: self.shadow_core.try_into().ok(),
            }),
            ..Config::default()
        })
    }
}
