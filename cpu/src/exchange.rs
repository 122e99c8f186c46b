//! Where the threads of one tick meet to add up their parts.

use super::frame::{BURST_ROWS, Frame, Kernel, vectors};
use super::simd::{MAX_LANES, Target};
use attick_models::Plan;
use attick_models::plan::{self, Kind, Span};
use attick_process::Spans;
use crossbeam_utils::CachePadded;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// A few hundred microseconds: far more than a running thread is ever late.
const SPINS_BEFORE_YIELD: u32 = if cfg!(test) { 1 << 6 } else { 1 << 14 };

/// Spins until `is_ready`. Only a wait so long that the other thread must have lost its core gives way.
#[inline]
pub fn wait_until(mut is_ready: impl FnMut() -> bool) {
    loop {
        for _ in 0..SPINS_BEFORE_YIELD {
            if is_ready() {
                return;
            }
            std::hint::spin_loop();
        }
        std::thread::yield_now();
    }
}

pub struct Board {
    seats: Vec<Seat>,
    /// A worker has left, so sums lack its part from then on.
    is_closed: CachePadded<AtomicBool>,
}

/// The arrivals of a worker that has left. Nobody waits for it again, and the exchanges need no other check.
const LEFT: u64 = u64::MAX;

struct Seat {
    /// The exchanges that this worker has reached.
    arrivals: CachePadded<AtomicU64>,
    /// Its parts of even and of odd exchanges.
    trays: [Vec<CachePadded<[Cell<f32>; TRAY_BLOCK]>>; 2],
}

const TRAY_BLOCK: usize = 2 * MAX_LANES;

// SAFETY: a worker fills its tray for exchange n before it announces n, and others read it only after seeing
// that. It next fills that tray after all have announced n + 1, which they do after their reading.
unsafe impl Sync for Board {}

impl Board {
    pub fn new(plan: &Plan) -> Self {
        let exchanges = plan.stages.iter().filter(|stage| matches!(stage.kind, Kind::Exchange(_)));
        let blocks =
            exchanges.map(|stage| stage.output.len.div_ceil(TRAY_BLOCK)).max().unwrap_or(0) * BURST_ROWS;
        let tray = || (0..blocks).map(|_| CachePadded::default()).collect();
        Self {
            seats: (0..plan.workers)
                .map(|_| Seat { arrivals: Default::default(), trays: [tray(), tray()] })
                .collect(),
            is_closed: Default::default(),
        }
    }

    /// Says that a worker will touch no job or tray again. Whoever passes an exchange because of that also sees
    /// the board closed.
    pub fn leave(&self, worker: usize) {
        self.is_closed.store(true, Ordering::Relaxed);
        self.seats[worker].arrivals.store(LEFT, Ordering::Release);
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub fn have_all_left(&self) -> bool {
        self.seats.iter().all(|seat| seat.arrivals.load(Ordering::Acquire) == LEFT)
    }

    pub fn list_memory(&self, spans: &mut Spans) {
        spans.add(&self.seats[..]);
        self.seats.iter().flat_map(|seat| &seat.trays).for_each(|tray| spans.add(&tray[..]));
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
        let (seats, len) = (&self.board.seats, self.output.len);
        let turn = seats[self.worker].arrivals.load(Ordering::Relaxed) + 1;
        let part = |worker: usize, row: usize, at: usize| {
            &seats[worker].trays[turn as usize % 2][row * len.div_ceil(TRAY_BLOCK) + at / TRAY_BLOCK]
                [at % TRAY_BLOCK..]
        };
        for row in 0..if self.worker < self.stage.senders { frame.count } else { 0 } {
            for at in vectors::<T>(len) {
                target.load(frame.rows.at(row, self.stage.input), at).store(part(self.worker, row, at), 0);
            }
        }
        seats[self.worker].arrivals.store(turn, Ordering::Release);
        wait_until(|| seats.iter().all(|seat| seat.arrivals.load(Ordering::Acquire) >= turn));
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
