//! The board: the part of a ring where the monitor posts its report and each symbol's counts, for other
//! processes.

use std::sync::Arc;

use super::gauges::{GaugeReader, TicksByStatus};
use super::lane;
use super::layout::{BLOCK_WORDS, REPORT_WORDS};
use super::memory::Memory;

/// A report's slot holds its stamp and its length, then the bytes.
pub const MAX_REPORT_BYTES: usize = 8 * (REPORT_WORDS - 2);

/// The monitor's end of a published ring.
pub struct Board {
    memory: Arc<Memory>,
    /// One for each lane.
    pub gauges: Vec<GaugeReader>,
    posts: u64,
}

impl Board {
    pub(super) fn new(memory: Arc<Memory>, gauges: Vec<GaugeReader>) -> Self {
        Self { memory, gauges, posts: 0 }
    }

    /// Posts each symbol's counts as they are now, then a report of at most [`MAX_REPORT_BYTES`].
    pub fn post(&mut self, report: &[u8]) {
        let slots = self.memory.board().expect("a writer's ring is of the newest format");
        for (symbol, ticks) in self.gauges.iter().flat_map(GaugeReader::ticks) {
            let mut record = [0; BLOCK_WORDS - 1];
            record[0] = symbol.into();
            record[1..=ticks.len()].copy_from_slice(&ticks);
            lane::write_slot(slots.ticks(self.memory.layout.shape.slot_of(symbol)), self.posts, &record);
        }
        let mut record = vec![0_u64; REPORT_WORDS - 1];
        record[0] = report.len() as u64;
        bytemuck::cast_slice_mut(&mut record[1..])[..report.len()].copy_from_slice(report);
        lane::write_slot(slots.reports[self.posts as usize % 2], self.posts, &record);
        self.posts += 1;
    }
}

/// The newest whole report, if one has been posted.
pub fn read_report(memory: &Memory) -> Option<Vec<u8>> {
    let mut record = vec![0_u64; REPORT_WORDS - 1];
    lane::read_settled(memory.board()?.reports, &mut record).then_some(())?;
    Some(bytemuck::cast_slice(&record[1..]).get(..record[0] as usize)?.to_vec())
}

/// The counts of the symbol in a slot, as last posted.
pub fn read_ticks(memory: &Memory, slot: usize, symbol: u32) -> Option<TicksByStatus> {
    let mut record = [0; BLOCK_WORDS - 1];
    let is_whole = lane::read_settled([memory.board()?.ticks(slot); 2], &mut record);
    (is_whole && record[0] == u64::from(symbol)).then(|| std::array::from_fn(|status| record[1 + status]))
}
