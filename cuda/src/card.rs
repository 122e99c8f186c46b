//! What the planning of a kernel has to know about a GPU.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Card {
    /// The compute capability without its point: 90 for Hopper.
    pub architecture: u32,
    pub multiprocessors: usize,
    /// The most that one block may have.
    pub shared_bytes: usize,
}

/// Resident kernels leave this many multiprocessors to bursts, which could otherwise never start.
const SPARE_MULTIPROCESSORS: usize = 1;

/// What the card itself keeps of a multiprocessor's shared memory for each block.
const RESERVED_SHARED_BYTES: usize = 1024;

impl Card {
    pub const H100: Self = Self { architecture: 90, multiprocessors: 132, shared_bytes: 227 << 10 };

    pub const fn has_clusters(&self) -> bool {
        self.architecture >= 90
    }

    /// How many blocks with this much shared memory fit one multiprocessor.
    pub const fn blocks_together(&self, shared_bytes: usize) -> usize {
        (self.shared_bytes + RESERVED_SHARED_BYTES) / (shared_bytes + RESERVED_SHARED_BYTES)
    }

    /// With this much shared memory, a block has a multiprocessor to itself among its like.
    pub fn exclusive_bytes(&self) -> usize {
        (self.shared_bytes / 2 + RESERVED_SHARED_BYTES).min(self.shared_bytes)
    }

    /// The blocks that all resident kernels together may have.
    pub const fn resident_blocks(&self) -> usize {
        self.multiprocessors.saturating_sub(SPARE_MULTIPROCESSORS)
    }

    /// The most teams of this size that one runner can come to have, since it leaves as much free as it
    /// holds.
    pub fn most_teams(&self, blocks: usize) -> usize {
        (self.resident_blocks() / 2 / blocks).max(1)
    }

    /// During a swap two models are resident, so a larger team would leave its successor a smaller one.
    pub fn largest_team(&self) -> usize {
        (self.resident_blocks() / 2).max(1)
    }
}
