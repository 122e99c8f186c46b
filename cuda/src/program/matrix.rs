//! How a block's threads share out a matrix, and the order in which they read it. See linear.cuh.

use crate::protocol::THREADS;
use attick_models::Precision;
use attick_models::plan::Matrix;
use half::{bf16, f16};

pub(super) const PACK_BYTES: usize = 16;
/// A thread holds a batch in registers, four to a pack.
const MAX_BATCH_PACKS: usize = 24;

/// The name of a storage format in the kernels.
pub(super) const fn format(precision: Precision) -> &'static str {
    match precision {
        Precision::F16 => "F16",
        Precision::Bf16 => "Bf16",
        Precision::F32 | Precision::F64 => "F32",
    }
}

pub(super) fn encode(precision: Precision, number: f32, to: &mut [u8]) {
    match precision {
        Precision::F16 => to[..2].copy_from_slice(&f16::from_f32(number).to_le_bytes()),
        Precision::Bf16 => to[..2].copy_from_slice(&bf16::from_f32(number).to_le_bytes()),
        Precision::F32 | Precision::F64 => to[..4].copy_from_slice(&number.to_le_bytes()),
    }
}

/// Appends `count` packs, in which number `i` of pack `p` is `number(p, i)`.
fn append(precision: Precision, count: usize, to: &mut Vec<u8>, number: impl Fn(usize, usize) -> f32) {
    let start = to.len();
    to.resize(start + count * PACK_BYTES, 0);
    for (pack, bytes) in to[start..].chunks_mut(PACK_BYTES).enumerate() {
        for (index, bytes) in bytes.chunks_mut(precision.bytes()).enumerate() {
            encode(precision, number(pack, index), bytes);
        }
    }
}

/// Appends a lookup table row by row, each padded to whole packs.
pub(super) fn pack_table(table: &Matrix, to: &mut Vec<u8>) {
    let pack_len = PACK_BYTES / table.precision.bytes();
    let packs = table.columns().div_ceil(pack_len);
    append(table.precision, table.rows() * packs, to, |pack, index| {
        table.get(pack / packs, pack % packs * pack_len + index)
    });
}

#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub precision: Precision,
    pub lanes: usize,
    pub columns: usize,
    pub steps: usize,
    batches: usize,
    tiles: usize,
}

impl Tiling {
    /// The quickest tiling for one stage's matrices, which have one shape but may differ in precision.
    pub fn new(matrices: &[Matrix]) -> Self {
        let first = &matrices[0];
        let is_uniform = matrices.iter().all(|matrix| matrix.precision == first.precision);
        let precision = if is_uniform { first.precision } else { Precision::F32 };
        let shapes = (0..=5).flat_map(|bits| (1..=8.min(1 << bits)).map(move |columns| (1 << bits, columns)));
        let tilings = shapes.map(|(lanes, columns): (usize, usize)| {
            let steps = first.rows().div_ceil(lanes * PACK_BYTES / precision.bytes());
            let batches = steps.div_ceil(MAX_BATCH_PACKS / columns);
            let tiles = first.columns().div_ceil(THREADS / lanes * columns);
            Self { precision, lanes, columns, steps: steps.div_ceil(batches), batches, tiles }
        });
        tilings.min_by_key(Self::estimated_cycles).expect("some tiling")
    }

    fn estimated_cycles(&self) -> usize {
        // For the whole block: a pack from L2, a quad from shared memory, and a wait for a batch not fetched ahead.
        let batch = 48 * self.batch_packs() + 16 * self.steps * (4 / self.precision.bytes()) + 300;
        let shuffles = 25 * self.lanes.ilog2() as usize + 8 * self.columns.next_power_of_two();
        self.tiles * (self.batches * batch + shuffles)
    }

    pub const fn batch_packs(&self) -> usize {
        self.steps * self.columns
    }

    pub const fn packs(&self) -> usize {
        self.tiles * self.batches * self.batch_packs() * THREADS
    }

    pub fn pack(&self, matrix: &Matrix, to: &mut Vec<u8>) {
        let (quads, steps) = (4 / self.precision.bytes(), self.batches * self.steps);
        append(self.precision, self.packs(), to, |pack, index| {
            let (thread, rest) = (pack % THREADS, pack / THREADS);
            let (own, step, tile) =
                (rest % self.columns, rest / self.columns % steps, rest / self.columns / steps);
            let quad = (step * quads + index / 4) * self.lanes + thread % self.lanes;
            let crew = (tile * THREADS + thread) / self.lanes;
            matrix.get(4 * quad + index % 4, crew * self.columns + own)
        });
    }
}
