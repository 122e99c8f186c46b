//! The layout of a team's memory, and the constants that tell it to the kernels.

use std::fmt::Write;

use super::batch_layout::{BatchNeeds, BurstLayout};
use super::matrix::PACK_BYTES;
use super::rings::Rings;
use super::steps::{Combine, Op, Steps};
use crate::board::{Board, LINE_WORDS};
use crate::card::Card;
use crate::error::Error;
use crate::protocol::{HEADER_LEN, MailboxLayout, THREADS};
use crate::team::Blocks;

const NUMBER_BYTES: usize = size_of::<f32>();
/// Kernels index a worker's numbers with 32-bit integers.
const MAX_LEN: usize = i32::MAX as usize;
/// As `Arrival` in link.cuh, with two numbers for each.
const ARRIVALS_LEN: usize = 2 * 4;

/// What a kernel's code needs, in numbers.
#[derive(Default)]
pub(super) struct Needs {
    pub inputs: usize,
    pub outputs: usize,
    pub input_at: usize,
    /// A stream plan's scratch. A window's is a part of each stream's state, and it has none here.
    pub row_len: usize,
    pub spare_len: usize,
    pub vectors_len: usize,
    /// The most that a block sends in one exchange, and gets from its cluster.
    pub exchange_len: usize,
    pub inbox_len: usize,
    pub scores_len: usize,
    /// All zeros if the plan has no batches.
    pub batch: BatchNeeds,
}

impl Needs {
    pub fn add_exchanges(&mut self, steps: &Steps, blocks: Blocks) {
        for step in &steps.list {
            match &step.op {
                Op::Exchange(exchange) => {
                    let quads = exchange.input.len.div_ceil(4);
                    // As `Exchange::SLICE` in exchange.cuh.
                    let slice_quads = match exchange.combine {
                        _ if !blocks.meet_through_l2() => quads,
                        Combine::Sum if blocks.cluster > 1 => quads.div_ceil(blocks.cluster),
                        _ => 0,
                    };
                    self.exchange_len = self.exchange_len.max(4 * quads);
                    self.inbox_len = self.inbox_len.max(4 * blocks.cluster * slice_quads);
                }
                Op::Attend(attend) if attend.heads.sharers > 1 => {
                    let heads = attend.heads;
                    let scores = heads.passes().next_multiple_of(4) * THREADS / heads.lanes();
                    self.scores_len = self.scores_len.max(heads.sharers * scores);
                }
                _ => {}
            }
        }
    }
}

pub(crate) struct MemoryLayout {
    pub mailbox: MailboxLayout,
    pub shared_bytes: usize,
    /// What one team needs in the card's memory for its messages, and for a batch's entries.
    pub relay_bytes: usize,
    pub entries_bytes: usize,
    pub burst: BurstLayout,
    pub(super) constants: String,
}

/// Hands out neighbouring runs of numbers that start on whole quads, and names their starts for the kernels.
struct Room<'a> {
    len: usize,
    constants: &'a mut Vec<(&'static str, usize)>,
}

impl Room<'_> {
    fn take(&mut self, name: &'static str, len: usize) -> usize {
        let at = self.len;
        self.constants.push((name, at));
        self.len += len.next_multiple_of(4);
        at
    }
}

impl MemoryLayout {
    pub(super) fn new(
        needs: &Needs,
        blocks: Blocks,
        rings: &Rings,
        board: &Board,
        card: Card,
    ) -> Result<Self, Error> {
        let is_window = needs.row_len == 0;
        let request_len = MailboxLayout::request_len(needs.inputs);
        // A meeting's token takes one word.
        let exchange_len = needs.exchange_len.max(4);
        let state_len = rings.bytes / NUMBER_BYTES;
        let mut constants = vec![
            ("THREADS", THREADS),
            ("WORKERS", blocks.count),
            ("SHARDS", rings.workers),
            ("INPUTS", needs.inputs),
            ("OUTPUTS", needs.outputs),
            ("INPUT_AT", needs.input_at),
            ("SCRATCH_AT", rings.scratch_at_bytes / NUMBER_BYTES),
            ("STATE_PACKS", state_len / 4),
            ("VECTORS_LEN", needs.vectors_len),
            ("EXCHANGE_LEN", exchange_len),
            ("INBOX_LEN", needs.inbox_len),
        ];

        let mut shared = Room { len: 0, constants: &mut constants };
        shared.take("ARRIVALS_AT", ARRIVALS_LEN);
        shared.take("VERDICT_AT", 1);
        shared.take("MARKS_AT", board.counted_parts() + 1);
        shared.take("SPARE_AT", needs.spare_len);
        shared.take("INBOXES_AT", 2 * needs.inbox_len);
        shared.take("SCORES_AT", needs.scores_len);
        // An acknowledgement is read from the row too, so a window has one as long as its answer.
        let row_at = shared.take("ROW_AT", needs.row_len.max(needs.outputs));
        if is_window {
            shared.take("REQUEST_AT", request_len);
        } else {
            shared.constants.push(("REQUEST_AT", row_at + needs.input_at - HEADER_LEN));
        }
        if NUMBER_BYTES * shared.len > card.shared_bytes {
            return Err(Error::Limit(format!(
                "a tick needs {} bytes of shared memory, and the card has {} for a block",
                NUMBER_BYTES * shared.len,
                card.shared_bytes
            )));
        }
        let fits = |len: usize| NUMBER_BYTES * (shared.len + len) <= card.shared_bytes;
        let caches_state = !is_window && fits(state_len);
        let cached_len = if caches_state { state_len } else { 0 };
        let caches_vectors = fits(cached_len + needs.vectors_len);
        shared.take("VECTORS_AT", if caches_vectors { needs.vectors_len } else { 0 });
        // A batch flushes the rings, so its rows take the place of their copy.
        let widths = [needs.inputs, needs.outputs];
        let room_bytes = card.shared_bytes - NUMBER_BYTES * shared.len;
        let [block_rows, batch_rows] = needs.batch.backlog_rows(widths, blocks, room_bytes);
        let state_at = shared.take("STATE_AT", cached_len.max(needs.batch.block_len(block_rows)));
        let shared_bytes = NUMBER_BYTES * shared.len;
        let mailbox = MailboxLayout::new(needs.inputs, needs.outputs, batch_rows);
        let burst = needs.batch.burst(widths, blocks, card);
        require_short([burst.bytes / NUMBER_BYTES, state_len, rings.workers * needs.vectors_len])?;

        // A team's relay holds the request, each block's counts, and two outboxes for each block.
        let outboxes_at = (request_len + blocks.count).next_multiple_of(LINE_WORDS);
        let relay_words = (outboxes_at + 2 * blocks.count * exchange_len).next_multiple_of(LINE_WORDS);
        let polls_l2 = blocks.meet_through_l2() && blocks.cluster == 1;
        constants.extend([
            ("CACHES_STATE", caches_state.into()),
            ("CACHES_VECTORS", caches_vectors.into()),
            ("BACKLOG_AT", state_at),
            ("BACKLOG_BLOCK_ROWS", block_rows),
            ("OUTBOXES_AT", outboxes_at),
            ("RELAY_WORDS", relay_words),
            ("HIDES_THREAD_INDEX", usize::from(!caches_state || polls_l2)),
        ]);
        let mut text = format!("#define CLUSTER {}\n", blocks.cluster);
        constants.extend(needs.batch.constants(&burst));
        for (name, value) in constants.into_iter().chain(mailbox.constants()).chain(board.constants()) {
            writeln!(text, "constexpr int {name} = {value};").expect("a string takes any text");
        }
        Ok(Self {
            mailbox,
            shared_bytes,
            relay_bytes: size_of::<u64>() * relay_words,
            entries_bytes: PACK_BYTES * batch_rows * needs.batch.entries_packs,
            burst,
            constants: text,
        })
    }
}

pub(super) fn require_short(lens: impl IntoIterator<Item = usize>) -> Result<(), Error> {
    match lens.into_iter().find(|&len| len > MAX_LEN) {
        Some(len) => Err(Error::Limit(format!("expected buffers of up to {MAX_LEN} numbers, found {len}"))),
        None => Ok(()),
    }
}
