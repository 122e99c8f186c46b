//! The words in the card's memory through which all of a runner's teams talk. See lease.cuh and cycles.cuh.

use std::fmt;

/// Each team polls the host's memory, and they share one bus.
pub(crate) const MAX_TEAMS: usize = 16;

/// The first words say which teams are busy, and the next which lease has ended. One warp reads them at once.
const ENDED_AT: usize = MAX_TEAMS;
const SLOTS_AT: usize = 32;
const ROLLS_AT: usize = SLOTS_AT + MAX_TEAMS;
const ORDERS_AT: usize = ROLLS_AT + 2 * MAX_TEAMS;
const COLD_ORDERS_AT: usize = ORDERS_AT + 1;
const CYCLES_AT: usize = COLD_ORDERS_AT + 1;
/// What follows the board starts on a cache line of the card.
const LINE_WORDS: usize = 16;

/// It starts as zeros.
#[derive(Clone, Copy)]
pub(crate) struct Board {
    /// The parts of a tick whose cycles are counted: none, or taking the tick in and then each stage.
    pub counted_parts: usize,
}

impl Board {
    pub const fn words(&self) -> usize {
        (CYCLES_AT + self.counted_parts).next_multiple_of(LINE_WORDS)
    }

    pub const fn constants(&self) -> [(&'static str, usize); 9] {
        [
            ("MAX_TEAMS", MAX_TEAMS),
            ("COUNTED_PARTS", self.counted_parts),
            ("BOARD_ENDED_AT", ENDED_AT),
            ("BOARD_SLOTS_AT", SLOTS_AT),
            ("BOARD_ROLLS_AT", ROLLS_AT),
            ("BOARD_ORDERS_AT", ORDERS_AT),
            ("BOARD_COLD_ORDERS_AT", COLD_ORDERS_AT),
            ("BOARD_CYCLES_AT", CYCLES_AT),
            ("BOARD_WORDS", self.words()),
        ]
    }

    /// `None` unless the kernel counts cycles.
    pub fn cycles(&self, words: &[u64]) -> Option<Cycles> {
        let (&taking_in, stages) = words[CYCLES_AT..][..self.counted_parts].split_first()?;
        Some(Cycles {
            orders: words[ORDERS_AT],
            cold_orders: words[COLD_ORDERS_AT],
            taking_in,
            stages: stages.to_vec(),
        })
    }
}

/// Where the first block of a runner's first team has spent its time, summed over all of its orders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cycles {
    /// Ticks, and a window's work ahead.
    pub orders: u64,
    /// Those that first had to fetch their stream's rings into shared memory.
    pub cold_orders: u64,
    /// From an order's arrival to the first stage.
    pub taking_in: u64,
    /// For each stage of the plan, with its waits for other blocks.
    pub stages: Vec<u64>,
}

impl Cycles {
    /// What has been counted after an earlier reading.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            orders: self.orders - earlier.orders,
            cold_orders: self.cold_orders - earlier.cold_orders,
            taking_in: self.taking_in - earlier.taking_in,
            stages: self.stages.iter().zip(&earlier.stages).map(|(now, before)| now - before).collect(),
        }
    }
}

/// The mean cycles of an order, in all and by stage.
impl fmt::Display for Cycles {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mean = |cycles: u64| cycles / self.orders.max(1);
        let total = mean(self.taking_in + self.stages.iter().sum::<u64>());
        writeln!(
            out,
            "{total} cycles an order, over {} orders of which {} were cold",
            self.orders, self.cold_orders
        )?;
        write!(out, "taking in: {}", mean(self.taking_in))?;
        self.stages
            .iter()
            .enumerate()
            .try_for_each(|(stage, &cycles)| write!(out, ", {stage}: {}", mean(cycles)))
    }
}
