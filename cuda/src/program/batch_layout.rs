//! How many rows a block of a batch or a burst takes, and the memory that they need. See batch.cuh.

use super::matrix::PACK_BYTES;
use crate::card::Card;
use crate::protocol::{MailboxLayout, WARPS};
use crate::team::Blocks;

const NUMBER_BYTES: usize = size_of::<f32>();
const BANKS: usize = 32;
/// Tensor cores take rows in tiles of this many.
const TILE_ROWS: usize = 8;

/// A block of a backlog takes this many rows in about the time that it needs to read the weights anyway.
const BACKLOG_BLOCK_ROWS: usize = 2 * TILE_ROWS;
/// A small team's blocks take more, so that a backlog on 500 symbols is one request to each of eight teams.
const MIN_BACKLOG_ROWS: usize = 64;
/// What each box may take of the host's memory.
const MAX_BOX_BYTES: usize = 64 << 10;

/// More rows would need more sums than a thread has registers.
const BURST_BLOCK_ROWS: usize = 4 * TILE_ROWS;
/// With two blocks on a multiprocessor, one works while the other waits.
const MAX_BURST_BLOCKS_TOGETHER: usize = 2;
/// What bursts may take of the card's memory, and of the host's.
const MAX_BURST_BYTES: usize = 64 << 20;
/// A row's header counts the others in 16 bits.
const MAX_BURST_ROWS: usize = 1 << 16;

/// What the code of a batch needs for each row, in numbers unless it says otherwise.
#[derive(Clone, Copy, Default)]
pub(super) struct BatchNeeds {
    pub input_at: usize,
    pub row_len: usize,
    /// For each warp, and not each row.
    pub softmax_len: usize,
    pub entries_packs: usize,
    /// The rows of entries before a burst's first.
    pub history_rows: usize,
    pub aside_len: usize,
    /// The launches of a burst, if the plan can have one.
    pub burst_parts: Option<u32>,
}

/// A burst's area on the card holds what its rows put aside, and then their history and their entries.
#[derive(Clone, Copy, Default)]
pub(crate) struct BurstLayout {
    /// The most in one burst. Zero if the model has no bursts.
    pub rows: usize,
    pub block_rows: usize,
    pub parts: u32,
    pub inputs: usize,
    pub outputs: usize,
    pub shared_bytes: usize,
    pub blocks_together: usize,
    pub bytes: usize,
    /// Where the entries of its first row start.
    pub entries_at_bytes: usize,
}

impl BatchNeeds {
    /// Rows that lie four banks apart can be read and written by a tile with no conflict.
    const fn row_stride(&self) -> usize {
        self.row_len.next_multiple_of(BANKS) + 4
    }

    /// A block's shared memory: the list of a wave's rows, each warp's softmax, and the rows.
    pub const fn block_len(&self, rows: usize) -> usize {
        if rows == 0 {
            0
        } else {
            rows.next_multiple_of(4) + WARPS * self.softmax_len + rows * self.row_stride()
        }
    }

    /// The most rows up to `wanted` that fit, in whole tiles if one does.
    fn rows_within(&self, wanted: usize, room_bytes: usize) -> usize {
        let fits = |&rows: &usize| self.row_len > 0 && NUMBER_BYTES * self.block_len(rows) <= room_bytes;
        let rows = (1..=wanted).rfind(fits).unwrap_or(0);
        if rows < TILE_ROWS { rows } else { rows - rows % TILE_ROWS }
    }

    /// The rows of a backlog that one block can take, and those of the whole team.
    pub fn backlog_rows(
        &self,
        [inputs, outputs]: [usize; 2],
        blocks: Blocks,
        room_bytes: usize,
    ) -> [usize; 2] {
        let wanted = BACKLOG_BLOCK_ROWS.max(MIN_BACKLOG_ROWS / blocks.count);
        let block_rows = self.rows_within(wanted, room_bytes);
        let box_row_bytes = NUMBER_BYTES * (MailboxLayout::request_len(inputs) + outputs);
        [block_rows, (block_rows * blocks.count).min(MAX_BOX_BYTES / box_row_bytes)]
    }

    pub fn burst(&self, [inputs, outputs]: [usize; 2], resident: Blocks, card: Card) -> BurstLayout {
        let block_rows = self.rows_within(BURST_BLOCK_ROWS, card.shared_bytes);
        let Some(parts) = self.burst_parts.filter(|_| block_rows > 0) else {
            return BurstLayout { blocks_together: 1, ..BurstLayout::default() };
        };
        let shared_bytes = NUMBER_BYTES * self.block_len(block_rows);
        let blocks_together = card.blocks_together(shared_bytes).min(MAX_BURST_BLOCKS_TOGETHER);
        let entries_bytes = PACK_BYTES * self.entries_packs;
        let row_bytes = entries_bytes + NUMBER_BYTES * (self.aside_len + inputs + outputs);
        // Enough to fill the multiprocessors that the runner's first team leaves.
        let filling = blocks_together * card.multiprocessors.saturating_sub(resident.count);
        let blocks = filling.min((MAX_BURST_BYTES / row_bytes).min(MAX_BURST_ROWS) / block_rows).max(1);
        let rows = blocks * block_rows;
        let entries_at_bytes = NUMBER_BYTES * rows * self.aside_len + self.history_rows * entries_bytes;
        let bytes = entries_at_bytes + rows * entries_bytes;
        BurstLayout {
            rows,
            block_rows,
            parts,
            inputs,
            outputs,
            shared_bytes,
            blocks_together,
            bytes,
            entries_at_bytes,
        }
    }

    /// What the kernels have to know.
    pub const fn constants(&self, burst: &BurstLayout) -> [(&'static str, usize); 7] {
        [
            ("BATCH_INPUT_AT", self.input_at),
            ("BATCH_ROW_LEN", self.row_stride()),
            ("BATCH_SOFTMAX_LEN", self.softmax_len),
            ("ENTRIES_PACKS", self.entries_packs),
            ("BURST_ASIDE_LEN", self.aside_len),
            ("BURST_BLOCK_ROWS", burst.block_rows),
            ("BURST_BLOCKS_TOGETHER", burst.blocks_together),
        ]
    }
}
