//! The writing side of one lane: all of a ring that a tick touches.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use attick_process::{Footprint, Process, Spans};

use super::file::{RingFile, WriterLock};
use super::gauges::Gauges;
use super::lane;
use super::layout::Shape;
use super::memory::{HeldLane, Memory};
use super::prediction::Prediction;

/// What a ring and its publishers share. The last of them to go closes it.
pub struct OpenRing {
    pub memory: Arc<Memory>,
    pub file: Option<Arc<RingFile>>,
    pub lock: Option<WriterLock>,
    pub process: Process,
}

impl Drop for OpenRing {
    fn drop(&mut self) {
        if !self.process.is_forked() {
            self.memory.closed().store(1, Release);
            self.lock.iter().for_each(WriterLock::release);
        }
    }
}

/// A newest prediction that has been hidden, and that its [`Publisher`] has yet to erase.
#[must_use = "the symbol has no newest prediction until its publisher completes this"]
pub struct Withdrawal {
    pub(super) slot: usize,
    pub(super) number: u64,
}

/// The one writer of a lane.
pub struct Publisher {
    open: Arc<OpenRing>,
    lane_index: usize,
    lane: HeldLane,
    position: u64,
    record: Box<[u64]>,
    /// Only for a ring in a file, since no other has a monitor.
    gauges: Option<Gauges>,
    _footprint: Footprint,
}

impl Publisher {
    pub(super) fn new(
        open: Arc<OpenRing>,
        lane_index: usize,
        lane: HeldLane,
        mut gauges: Option<Gauges>,
    ) -> Self {
        let record = vec![0; open.memory.layout.record_words()].into();
        let mut spans = Spans::default();
        gauges.iter_mut().for_each(|gauges| gauges.list_memory(&mut spans));
        let _footprint = Footprint::shared_with_children(spans);
        Self { open, lane_index, lane, position: 0, record, gauges, _footprint }
    }

    /// Publishes a prediction, whatever the readers are doing. The symbols of slot i must go through the
    /// publisher of lane i modulo the lanes.
    #[inline]
    pub fn publish(&mut self, prediction: &Prediction) {
        prediction.encode(&mut self.record);
        self.lane.get().publish(self.position, &self.record);
        let memory = &*self.open.memory;
        let shape = &memory.layout.shape;
        let slot = shape.slot_of(prediction.symbol);
        lane::write_slot(memory.newest(slot)[prediction.sequence as usize % 2], self.position, &self.record);
        self.position += 1;
        if let Some(gauges) = &self.gauges {
            gauges.count_tick(slot / shape.lanes, prediction.symbol, prediction.status);
        }
    }

    /// Tells the monitor that this thread is alive, though it has nothing to publish.
    #[inline]
    pub fn beat(&self) {
        self.gauges.iter().for_each(Gauges::beat);
    }

    /// Offers the monitor a row that goes to the model, from which it follows the inputs' drift.
    #[inline]
    pub fn sample_inputs(&mut self, model_version: u64, row: &[f32]) {
        if let Some(gauges) = &mut self.gauges {
            gauges.sample(model_version, row);
        }
    }

    /// Erases a symbol's newest prediction, so that the next one may be shown.
    pub fn complete(&mut self, Withdrawal { slot, number }: Withdrawal) {
        let memory = &*self.open.memory;
        memory.withdrawals(slot).inspect(|words| words.complete(number, memory.newest(slot)));
    }

    /// Adds what publishing writes outside the ring.
    pub(crate) fn list_memory(&self, spans: &mut Spans) {
        spans.add(&self.record[..]);
    }
}

/// A thread that panics publishes no more, so what it published last must not go on looking current.
impl Drop for Publisher {
    fn drop(&mut self) {
        if std::thread::panicking() && !self.open.process.is_forked() {
            let memory = &*self.open.memory;
            let Shape { lanes, max_symbols, .. } = memory.layout.shape;
            (self.lane_index..max_symbols).step_by(lanes).for_each(|slot| lane::erase(memory.newest(slot)));
        }
    }
}
