//! What a publisher leaves for the monitor: signs of life, each symbol's ticks, and samples of the model's
//! rows.
//!
//! All of it is in this process's own memory. Only the monitor's thread copies it to the ring.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use attick_market::Status;
use attick_process::Spans;
use crossbeam_utils::CachePadded;
use rtrb::{Consumer, Producer, RingBuffer};

/// Room for sampled rows, as 32-bit words. A sample that does not fit before the monitor's next look is left
/// out.
const SAMPLE_WORDS: usize = 1 << 16;
/// A sample starts with the two halves of its model's version, and its length.
const SAMPLE_HEADER_WORDS: usize = 3;
/// One row in 2^3 is sampled, at random so that symbols which tick in turn are all seen.
const SAMPLING_BITS: u32 = 3;
/// Knuth's multiplier for a 64-bit linear congruential generator.
const RANDOM_MULTIPLIER: u64 = 6_364_136_223_846_793_005;
const NO_SYMBOL: u64 = u64::MAX;

/// How many ticks a symbol has had, indexed by [`Status`].
pub type TicksByStatus = [u64; Status::ALL.len()];

/// The ticks of the symbol that last used a slot.
struct SlotTicks {
    symbol: AtomicU64,
    ticks: [AtomicU64; Status::ALL.len()],
}

/// Each word has one writer, so none needs a locked instruction.
struct Shared {
    beats: CachePadded<AtomicU64>,
    slots: Box<[SlotTicks]>,
}

/// The tick thread's end.
pub struct Gauges {
    shared: Arc<Shared>,
    samples: Producer<u32>,
    random: u64,
}

/// The monitor's end.
pub struct GaugeReader {
    shared: Arc<Shared>,
    samples: Consumer<u32>,
}

/// Both ends, for a lane with this many symbols.
pub fn connect(symbols: usize) -> (Gauges, GaugeReader) {
    let vacant = |_| SlotTicks { symbol: NO_SYMBOL.into(), ticks: Default::default() };
    let shared = Arc::new(Shared { beats: Default::default(), slots: (0..symbols).map(vacant).collect() });
    let (producer, consumer) = RingBuffer::new(SAMPLE_WORDS);
    (
        Gauges { shared: shared.clone(), samples: producer, random: 0 },
        GaugeReader { shared, samples: consumer },
    )
}

#[inline]
fn increase(count: &AtomicU64) {
    count.store(count.load(Relaxed) + 1, Relaxed);
}

impl Gauges {
    #[inline]
    pub fn beat(&self) {
        increase(&self.shared.beats);
    }

    /// `index` counts the lane's own slots.
    #[inline]
    pub fn count_tick(&self, index: usize, symbol: u32, status: Status) {
        let slot = &self.shared.slots[index];
        if slot.symbol.load(Relaxed) != u64::from(symbol) {
            slot.ticks.iter().for_each(|count| count.store(0, Relaxed));
            slot.symbol.store(symbol.into(), Release);
        }
        increase(&slot.ticks[status as usize]);
        self.beat();
    }

    #[inline]
    pub fn sample(&mut self, model_version: u64, row: &[f32]) {
        self.random = self.random.wrapping_mul(RANDOM_MULTIPLIER).wrapping_add(1);
        if self.random >> (u64::BITS - SAMPLING_BITS) == 0
            && let Ok(room) = self.samples.write_chunk_uninit(SAMPLE_HEADER_WORDS + row.len())
        {
            let header = [model_version as u32, (model_version >> 32) as u32, row.len() as u32];
            room.fill_from_iter(header.into_iter().chain(row.iter().map(|value| value.to_bits())));
        }
    }

    /// Touches the memory that ticks write, and adds it. The queue of samples must still be empty.
    pub fn list_memory(&mut self, spans: &mut Spans) {
        spans.add(&*self.shared);
        spans.add(&self.shared.slots[..]);
        spans.add(self.samples.buffer());
        if let Ok(mut room) = self.samples.write_chunk(SAMPLE_WORDS) {
            spans.add(room.as_mut_slices().0);
        }
    }
}

impl GaugeReader {
    /// A count that grows for as long as the tick thread comes by.
    pub fn beats(&self) -> u64 {
        self.shared.beats.load(Relaxed)
    }

    /// The symbols that have had a tick. Their counts are read one by one, so they may be a few ticks apart.
    pub fn ticks(&self) -> impl Iterator<Item = (u32, TicksByStatus)> {
        self.shared.slots.iter().filter_map(|slot| {
            let symbol = u32::try_from(slot.symbol.load(Acquire)).ok()?;
            Some((symbol, slot.ticks.each_ref().map(|count| count.load(Relaxed))))
        })
    }

    /// Gives `take` each waiting row, after the version of the model that it went to.
    pub fn drain_samples(&mut self, mut take: impl FnMut(u64, &[f32])) {
        let Ok(waiting) = self.samples.read_chunk(self.samples.slots()) else { return };
        let words: Vec<u32> = waiting.into_iter().collect();
        let mut rest = &words[..];
        while let Some((&[low, high, length], after)) = rest.split_first_chunk() {
            let row;
            (row, rest) = after.split_at(length as usize);
            take(u64::from(high) << 32 | u64::from(low), bytemuck::cast_slice(row));
        }
    }
}
