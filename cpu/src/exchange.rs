//! The stage at which the threads of one tick add up their parts.
//!
//! Each sender puts its part in an outbox of its own and goes to the barrier. Then every thread adds up all
//! the outboxes, in the same order, so that they agree to the bit.

use super::barrier::Barrier;
use super::frame::{BURST_ROWS, Frame, Kernel, vectors};
use super::simd::{MAX_LANES, Target};
use attick_models::Plan;
use attick_models::plan::{self, Kind, Span, Window};
use attick_process::Spans;
use crossbeam_utils::CachePadded;
use std::cell::Cell;
use std::sync::Arc;

/// The numbers in two cache lines, which a core fetches together.
const BLOCK: usize = 2 * MAX_LANES;

type Outbox = Vec<CachePadded<[Cell<f32>; BLOCK]>>;

/// What the threads of one runner share.
pub struct Board {
    pub barrier: Barrier,
    /// Each worker's, for even and for odd meetings.
    outboxes: Vec<[Outbox; 2]>,
}

// SAFETY: a worker fills its outbox for meeting n before it comes to n, and others read it only after that
// meeting. It next fills that outbox after meeting n + 1, to which they come after their reading.
unsafe impl Sync for Board {}

impl Board {
    pub fn new(plan: &Plan) -> Self {
        let exchanges = plan.stages.iter().filter(|stage| matches!(stage.kind, Kind::Exchange(_)));
        let row_blocks = exchanges.map(|stage| stage.output.len.div_ceil(BLOCK)).max().unwrap_or(0);
        let outbox = || (0..row_blocks * BURST_ROWS).map(|_| CachePadded::default()).collect();
        Self {
            barrier: Barrier::new(plan.window.as_ref().map_or(plan.workers, Window::team_size)),
            outboxes: (0..plan.workers).map(|_| [outbox(), outbox()]).collect(),
        }
    }

    pub fn list_memory(&self, spans: &mut Spans) {
        spans.add(self.barrier.memory());
        self.outboxes.iter().flatten().for_each(|outbox| spans.add(&outbox[..]));
    }
}

pub struct Exchange {
    pub stage: plan::Exchange,
    pub output: Span,
    pub worker: usize,
    pub board: Arc<Board>,
}

impl<T: Target> Kernel<T> for Exchange {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let Board { barrier, outboxes } = &*self.board;
        let len = self.output.len;
        let side = barrier.next_meeting(self.worker) as usize % 2;
        let part = |worker: usize, row: usize, at: usize| {
            &outboxes[worker][side][row * len.div_ceil(BLOCK) + at / BLOCK][at % BLOCK..]
        };
        let rows_to_send = if self.worker < self.stage.senders { frame.count } else { 0 };
        for row in 0..rows_to_send {
            for at in vectors::<T>(len) {
                target.load(frame.rows.at(row, self.stage.input), at).store(part(self.worker, row, at), 0);
            }
        }
        barrier.meet(self.worker);
        for row in 0..frame.count {
            for at in vectors::<T>(len) {
                let mut sum = match self.stage.residual {
                    Some(residual) => target.load(frame.rows.at(row, residual), at),
                    None => target.splat(0.0),
                };
                for sender in 0..self.stage.senders {
                    sum = sum + target.load(part(sender, row, at), 0);
                }
                sum.store(frame.rows.at(row, self.output), at);
            }
        }
    }
}
