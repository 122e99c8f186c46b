//! Where each number of a stream's state lies. See ring.cuh.

use super::matrix::{self, PACK_BYTES};
use attick_models::plan::{ALIGN, Kind, Place};
use attick_models::{Plan, Precision};
use half::f16;

/// A stream's state is each worker's `bytes`, one after another.
#[derive(Clone)]
pub(crate) struct Rings {
    rings: Vec<Ring>,
    /// Where a window's scratch follows its rings.
    pub scratch_at_bytes: usize,
    pub bytes: usize,
    /// What a worker needs for the rows of a burst.
    pub burst_bytes: usize,
}

#[derive(Clone)]
struct Ring {
    precision: Precision,
    groups: usize,
    rows: usize,
    group_width: usize,
    at_bytes: usize,
    burst_at_bytes: usize,
}

impl Rings {
    pub fn new(plan: &Plan, burst_rows: usize) -> Self {
        let mut groups = vec![1; plan.rings.len()];
        for stage in &plan.stages {
            if let Kind::Attention(attention) = &stage.kind {
                groups[attention.key_ring] = attention.key_heads;
                groups[attention.value_ring] = attention.key_heads;
            }
        }
        let mut all = Self { rings: Vec::new(), scratch_at_bytes: 0, bytes: 0, burst_bytes: 0 };
        for (ring, groups) in plan.rings.iter().zip(groups) {
            let (precision, rows, group_width) = (ring.precision, ring.rows, ring.width() / groups);
            let (at_bytes, burst_at_bytes) = (all.bytes, all.burst_bytes);
            all.rings.push(Ring { precision, groups, rows, group_width, at_bytes, burst_at_bytes });
            let row_bytes = groups * group_width.next_multiple_of(4) * precision.bytes();
            all.bytes += (rows * row_bytes).next_multiple_of(PACK_BYTES);
            all.burst_bytes += (burst_rows * row_bytes).next_multiple_of(PACK_BYTES);
        }
        if plan.window.is_some() {
            // A slot starts on a line, so that no two blocks' rows share one.
            all.scratch_at_bytes = all.bytes.next_multiple_of(4 * ALIGN);
            all.bytes = all.scratch_at_bytes + 4 * plan.row_len;
        }
        all
    }

    /// The expression for a ring of attention or convolution.
    pub(super) fn ring(&self, index: usize) -> String {
        let Ring { precision, groups, rows, group_width, at_bytes, burst_at_bytes } = self.rings[index];
        let (format, at, burst_at) =
            (matrix::format(precision), at_bytes / PACK_BYTES, burst_at_bytes / PACK_BYTES);
        format!("tick.ring<{format}, {groups}, {rows}, {group_width}>({at}, {burst_at})")
    }

    /// The expression for a recurrent layer's ring.
    pub(super) fn memory(&self, index: usize) -> String {
        let ring = &self.rings[index];
        format!("tick.memory<{}>({})", ring.group_width, ring.at_bytes / PACK_BYTES)
    }

    fn locate(&self, place: Place) -> (Precision, usize) {
        let ring = &self.rings[place.ring];
        let (group, column) = (place.column / ring.group_width, place.column % ring.group_width);
        let number = (group * ring.rows + place.slot) * ring.group_width.next_multiple_of(4) + column;
        (ring.precision, place.worker * self.bytes + ring.at_bytes + number * ring.precision.bytes())
    }

    pub fn read(&self, state: &[u8], place: Place) -> f32 {
        match self.locate(place) {
            (Precision::F16, at) => bytemuck::pod_read_unaligned::<f16>(&state[at..][..2]).to_f32(),
            (_, at) => bytemuck::pod_read_unaligned(&state[at..][..4]),
        }
    }

    pub fn write(&self, state: &mut [u8], place: Place, number: f32) {
        let (precision, at) = self.locate(place);
        matrix::encode(precision, number, &mut state[at..]);
    }
}
