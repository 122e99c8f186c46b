//! The words in the card's memory through which all of a runner's teams talk. See lease.cuh and cycles.cuh.

use std::fmt;

/// Each team polls the host's memory, and they share one bus.
pub(crate) const MAX_TEAMS: usize = 16;

/// The first words say which teams are busy, and the next which lease has ended. One warp reads them at once.
const ENDED_AT: usize = MAX_TEAMS;
const SLOTS_AT: usize = 32;
const POSITIONS_AT: usize = SLOTS_AT + MAX_TEAMS;
const ROLLS_AT: usize = POSITIONS_AT + MAX_TEAMS;
const REQUESTS_AT: usize = ROLLS_AT + 2 * MAX_TEAMS;
const COLD_REQUESTS_AT: usize = REQUESTS_AT + 1;
const CYCLES_AT: usize = COLD_REQUESTS_AT + 1;
/// A cache line of the card. What different writers write, and what follows the board, start on one.
pub(crate) const LINE_WORDS: usize = 16;

/// It starts as zeros.
pub(crate) struct Board {
    /// If the kernel counts cycles, the first of the plan's stages in each statement of a tick.
    pub counted_stages: Option<Vec<usize>>,
}

impl Board {
    /// The parts of a tick whose cycles are counted: none, or taking the tick in and then each statement.
    pub fn counted_parts(&self) -> usize {
        self.counted_stages.as_ref().map_or(0, |stages| 1 + stages.len())
    }

    pub fn words(&self) -> usize {
        (CYCLES_AT + self.counted_parts()).next_multiple_of(LINE_WORDS)
    }

    pub fn constants(&self) -> [(&'static str, usize); 10] {
        [
            ("MAX_TEAMS", MAX_TEAMS),
            ("COUNTED_PARTS", self.counted_parts()),
            ("BOARD_ENDED_AT", ENDED_AT),
            ("BOARD_SLOTS_AT", SLOTS_AT),
            ("BOARD_POSITIONS_AT", POSITIONS_AT),
            ("BOARD_ROLLS_AT", ROLLS_AT),
            ("BOARD_REQUESTS_AT", REQUESTS_AT),
            ("BOARD_COLD_REQUESTS_AT", COLD_REQUESTS_AT),
            ("BOARD_CYCLES_AT", CYCLES_AT),
            ("BOARD_WORDS", self.words()),
        ]
    }

    /// `None` unless the kernel counts cycles.
    pub fn cycles(&self, words: &[u64]) -> Option<Cycles> {
        let stages = self.counted_stages.as_ref()?.iter().copied();
        Some(Cycles {
            requests: words[REQUESTS_AT],
            cold_requests: words[COLD_REQUESTS_AT],
            taking_in: words[CYCLES_AT],
            stages: stages.zip(words[CYCLES_AT + 1..].iter().copied()).collect(),
        })
    }
}

/// Where the first block of a runner's first team has spent its time, summed over all of its requests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cycles {
    /// Single ticks, and a window's work ahead.
    pub requests: u64,
    /// Those that first had to fetch their stream's rings into shared memory.
    pub cold_requests: u64,
    /// From a request's arrival to the first stage, with any work ahead that had not been done.
    pub taking_in: u64,
    /// For each statement of a tick: the first of the plan's stages that it has a part in, and its cycles
    /// with its waits for other blocks.
    pub stages: Vec<(usize, u64)>,
}

impl Cycles {
    /// What has been counted after an earlier reading.
    pub fn since(&self, earlier: &Self) -> Self {
        let stages = self.stages.iter().zip(&earlier.stages);
        Self {
            requests: self.requests - earlier.requests,
            cold_requests: self.cold_requests - earlier.cold_requests,
            taking_in: self.taking_in - earlier.taking_in,
            stages: stages.map(|(&(stage, now), (_, before))| (stage, now - before)).collect(),
        }
    }
}

/// The mean cycles of a request, in all and by stage.
impl fmt::Display for Cycles {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requests, cold_requests, taking_in, stages } = self;
        let mean = |cycles: u64| cycles / requests.max(&1);
        let total = mean(taking_in + stages.iter().map(|(_, cycles)| cycles).sum::<u64>());
        writeln!(
            out,
            "{total} cycles a request, over {requests} requests of which {cold_requests} were cold"
        )?;
        write!(out, "taking in: {}", mean(*taking_in))?;
        stages.iter().try_for_each(|&(stage, cycles)| write!(out, ", {stage}: {}", mean(cycles)))
    }
}
