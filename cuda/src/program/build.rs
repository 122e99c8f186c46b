//! Chooses a team, and lays out its memory.

use super::rings::Rings;
use super::{kernels, stages, window};
use crate::board::Board;
use crate::card::Card;
use crate::error::Error;
use crate::log::log;
use crate::options::Options;
use crate::protocol::{HEADER_LEN, MailboxLayout, THREADS};
use crate::team::{Link, Team};
use attick_models::plan::Kind;
use attick_models::{Graph, Plan, Split};
use std::fmt::{self, Write};

/// Kernels index a worker's numbers with 32-bit integers.
const MAX_LEN: usize = i32::MAX as usize;

/// Each stage is code of its own, and the time to compile grows faster than their number.
const MAX_STAGES: usize = 1024;

const PLATFORM: &str = include_str!("../../kernels/platform.cuh");
const TEMPLATES: [&str; 11] = [
    include_str!("../../kernels/numbers.cuh"),
    include_str!("../../kernels/linear.cuh"),
    include_str!("../../kernels/groups.cuh"),
    include_str!("../../kernels/ring.cuh"),
    include_str!("../../kernels/attention.cuh"),
    include_str!("../../kernels/team.cuh"),
    include_str!("../../kernels/lease.cuh"),
    include_str!("../../kernels/cycles.cuh"),
    include_str!("../../kernels/resident.cuh"),
    include_str!("../../kernels/burst.cuh"),
    include_str!("../../kernels/window.cuh"),
];

pub(crate) struct Program {
    pub plan: Plan,
    /// In one team: a stream plan's workers, or those that share a window's rows.
    pub blocks: usize,
    pub has_cluster: bool,
    pub weights: Vec<u8>,
    /// Biases, gains and other short lists: each worker's, one after another.
    pub vectors: Vec<f32>,
    pub rings: Rings,
    pub mailbox: MailboxLayout,
    pub board: Board,
    pub shared_bytes: usize,
    /// What one team needs for its messages through L2.
    pub relay_bytes: usize,
    pub burst: Burst,
    constants: String,
    kernels: String,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Burst {
    pub rows: usize,
    pub parts: u32,
    pub shared_bytes: usize,
    /// The size of its area in global memory, which starts with a header and the inputs.
    pub bytes: usize,
    pub outputs_at_bytes: usize,
}

/// Hands out neighbouring runs of numbers that start on whole quads.
#[derive(Default)]
struct Room {
    len: usize,
}

impl Room {
    fn take(&mut self, len: usize) -> usize {
        let at = self.len;
        self.len += len.next_multiple_of(4);
        at
    }

    fn take_within(&mut self, len: usize, limit_bytes: usize) -> Option<usize> {
        (4 * (self.len + len) <= limit_bytes).then(|| self.take(len))
    }
}

impl Program {
    /// The program for the first team that fits the card and that `accept` takes, with what that returned.
    pub fn choose<T>(
        graph: &Graph,
        options: &Options,
        card: Card,
        mut accept: impl FnMut(&Self) -> Result<T, Error>,
    ) -> Result<(Self, T), Error> {
        let plan = |split| {
            Plan::new(graph, split).and_then(|plan| if options.half { plan.into_half() } else { Ok(plan) })
        };
        let teams = match options.team {
            Some(team) => vec![team],
            None => Team::choices(&plan(Split::NONE)?, &card),
        };
        let mut refusal = None;
        for team in teams {
            let program = Self::new(plan(team.split)?, team, card, options.counts_cycles);
            match program.and_then(|program| accept(&program).map(|accepted| (program, accepted))) {
                Err(error @ Error::Limit(_)) => {
                    log!("passed over a team of up to {} blocks: {error}", team.split.workers);
                    refusal = Some(error);
                }
                outcome => return outcome,
            }
        }
        Err(refusal.expect("there is always a team to try"))
    }

    fn new(plan: Plan, team: Team, card: Card, counts_cycles: bool) -> Result<Self, Error> {
        let (inputs, outputs, is_window) = (plan.input.len, plan.output.len, plan.window.is_some());
        let workers = if is_window { window::blocks(&plan, team.split.workers) } else { plan.workers };
        let has_cluster = team.link == Link::Cluster && plan.workers > 1;
        let burst_rows = if is_window { 0 } else { card.burst_rows() };
        let board = Board { counted_parts: if counts_cycles { 1 + plan.stages.len() } else { 0 } };
        if has_cluster && !card.has_clusters() {
            let found = card.architecture;
            return Err(Error::Limit(format!("clusters need a card of sm_90 or later, found sm_{found}")));
        }
        if plan.stages.len() > MAX_STAGES {
            let found = plan.stages.len();
            return Err(Error::Limit(format!("expected up to {MAX_STAGES} stages on a GPU, found {found}")));
        }
        let rings = Rings::new(&plan, burst_rows);
        let code = stages::write(&plan, &rings);
        let mailbox = MailboxLayout::new(inputs, outputs);
        let exchanges = plan.stages.iter().filter(|stage| matches!(stage.kind, Kind::Exchange(_)));
        let exchange_len = exchanges.map(|stage| stage.output.len).max().unwrap_or(1).next_multiple_of(4);
        let (vectors_len, state_len) = (code.vectors[0].len(), rings.bytes / 4);

        let mut shared = Room::default();
        let (turns_at, spare_at) = (shared.take(code.turns_len), shared.take(code.spare_len));
        let burst_shared_bytes = 4 * shared.len;
        // A window's scratch is in global memory. Its row is only what an acknowledgement is read from.
        let shared_row_len = if is_window { outputs } else { plan.row_len };
        let [barriers_at, order_at, row_at, inbox_at] =
            [6, mailbox.order_len, shared_row_len, if has_cluster { 2 * workers * exchange_len } else { 0 }]
                .map(|len| shared.take(len));
        let verdict_at = shared.take(1);
        let marks_at = shared.take(if counts_cycles { board.counted_parts + 1 } else { 0 });
        if 4 * shared.len > card.shared_bytes {
            return Err(Error::Limit(format!(
                "a tick needs {} bytes of shared memory, and the card has {} for a block",
                4 * shared.len,
                card.shared_bytes
            )));
        }
        let vectors_at = shared.take_within(vectors_len, card.shared_bytes);
        let state_at = if is_window { None } else { shared.take_within(state_len, card.shared_bytes) };

        let mut area = Room::default();
        let blocks = burst_rows * workers;
        let [_, outputs_at, scratch_at, inboxes_at, rings_at] = [
            HEADER_LEN + burst_rows * inputs,
            burst_rows * outputs,
            blocks * plan.row_len,
            2 * blocks * exchange_len,
            workers * rings.burst_bytes / 4,
        ]
        .map(|len| area.take(len));
        let longest =
            [area.len, state_len, plan.workers * vectors_len, code.weights.len() / 16].into_iter().max();
        if let Some(len) = longest.filter(|&len| len > MAX_LEN) {
            return Err(Error::Limit(format!("expected buffers of up to {MAX_LEN} numbers, found {len}")));
        }
        // A team's relay holds the order, each block's counts, and two outboxes for each block.
        let outboxes_at = (mailbox.order_len + workers).next_multiple_of(16);
        let relay_words = (outboxes_at + 2 * workers * exchange_len).next_multiple_of(16);

        let sizes = [
            ("THREADS", THREADS),
            ("WORKERS", workers),
            ("SHARDS", plan.workers),
            ("SCRATCH_AT", rings.scratch_at_bytes / 4),
            ("INPUTS", inputs),
            ("OUTPUTS", outputs),
            ("INPUT_AT", plan.input.offset),
            ("ROW_LEN", plan.row_len),
            ("EXCHANGE_LEN", exchange_len),
            ("VECTORS_LEN", vectors_len),
            ("STATE_PACKS", state_len / 4),
            ("TURNS_AT", turns_at),
            ("SPARE_AT", spare_at),
            ("BARRIERS_AT", barriers_at),
            ("ORDER_AT", order_at),
            ("ROW_AT", row_at),
            ("INBOX_AT", inbox_at),
            ("VERDICT_AT", verdict_at),
            ("MARKS_AT", marks_at),
            ("CACHES_VECTORS", vectors_at.is_some().into()),
            ("VECTORS_AT", vectors_at.unwrap_or(0)),
            ("CACHES_STATE", state_at.is_some().into()),
            ("STATE_AT", state_at.unwrap_or(0)),
            ("OUTBOXES_AT", outboxes_at),
            ("RELAY_WORDS", relay_words),
            ("BURST_ROWS", burst_rows),
            ("BURST_OUTPUTS_AT", outputs_at),
            ("BURST_SCRATCH_AT", scratch_at),
            ("BURST_INBOXES_AT", inboxes_at),
            ("BURST_RINGS_AT", rings_at),
            ("BURST_RING_PACKS", rings.burst_bytes / 16),
        ];
        let mut constants = format!("#define HAS_CLUSTER {}\n", u8::from(has_cluster));
        for (name, value) in sizes.into_iter().chain(mailbox.constants()).chain(board.constants()) {
            writeln!(constants, "constexpr int {name} = {value};").expect("a string takes any text");
        }
        let (kernels, parts) = kernels::write(&plan, &code, workers, counts_cycles);
        Ok(Self {
            blocks: workers,
            has_cluster,
            weights: code.weights,
            vectors: code.vectors.concat(),
            rings,
            mailbox,
            board,
            shared_bytes: 4 * shared.len,
            relay_bytes: 8 * relay_words,
            burst: Burst {
                rows: burst_rows,
                parts,
                shared_bytes: burst_shared_bytes,
                bytes: 4 * area.len,
                outputs_at_bytes: 4 * outputs_at,
            },
            constants,
            kernels,
            plan,
        })
    }

    /// CUDA C++. It holds sizes but no weights, so a retrained model has the same source.
    pub fn source(&self) -> String {
        [&self.constants, PLATFORM, &TEMPLATES.join("\n"), &self.kernels].join("\n")
    }
}

impl fmt::Display for Program {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.blocks, self.has_cluster) {
            (1, _) => write!(out, "a team of 1 block"),
            (blocks, true) => write!(out, "a team of {blocks} blocks in a cluster"),
            (blocks, false) => write!(out, "a team of {blocks} blocks that meet through L2"),
        }
    }
}
