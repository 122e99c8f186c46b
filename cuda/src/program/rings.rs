//! Where each number of a stream's state lies. See ring.cuh.

use attick_models::plan::{ALIGN, Encoding, Place};
use attick_models::{Plan, Precision};
use half::f16;

use super::matrix::{self, PACK_BYTES};
use super::steps::{Op, Steps};
use super::text::varying;

/// How a kernel's statements name the rings, by their places in the plan.
pub(super) trait RingNames {
    /// The expression for a ring of attention or convolution.
    fn ring(&self, index: usize) -> String;
    /// The expression for a ring of one row, which each tick replaces.
    fn memory(&self, index: usize) -> String;
}

/// A stream's state is the `bytes` of each of the `workers`, one after another.
pub(crate) struct Rings {
    pub(super) rings: Vec<Ring>,
    pub workers: usize,
    /// Whether the plan is for one worker, whose rings every worker keeps.
    are_repeated: bool,
    /// Where a window's scratch follows its rings.
    pub scratch_at_bytes: usize,
    pub bytes: usize,
}

pub(super) struct Ring {
    pub encoding: Encoding,
    pub groups: usize,
    pub rows: usize,
    /// Of one worker.
    pub group_width: usize,
    /// The workers among which the columns of one of the plan's are shared out.
    sharers: usize,
    at_bytes: usize,
}

impl Rings {
    /// A window has no steps.
    pub(super) fn new(plan: &Plan, steps: Option<&Steps>) -> Self {
        let mut shapes: Vec<_> = plan.rings.iter().map(|ring| (ring.width(), 1)).collect();
        for step in steps.iter().flat_map(|steps| &steps.list) {
            if let Op::Store(store) = &step.op {
                shapes[store.heads.key_ring] = (store.heads.key_width, store.heads.sharers);
                shapes[store.heads.value_ring] = (store.heads.value_width, store.heads.sharers);
            }
        }
        let mut all = Self {
            rings: Vec::new(),
            workers: steps.map_or(1, |steps| steps.workers),
            are_repeated: plan.workers == 1,
            scratch_at_bytes: 0,
            bytes: 0,
        };
        for (ring, (group_width, sharers)) in plan.rings.iter().zip(shapes) {
            let encoding = if ring.precision == Precision::F16 { Encoding::F16 } else { Encoding::F32 };
            let groups = ring.width() / sharers / group_width;
            all.rings.push(Ring {
                encoding,
                groups,
                rows: ring.rows,
                group_width,
                sharers,
                at_bytes: all.bytes,
            });
            let row_bytes = groups * group_width.next_multiple_of(4) * encoding.bytes();
            all.bytes += (ring.rows * row_bytes).next_multiple_of(PACK_BYTES);
        }
        if plan.window.is_some() {
            // A slot starts on a line, so that no two blocks' rows share one.
            all.scratch_at_bytes = all.bytes.next_multiple_of(size_of::<f32>() * ALIGN);
            all.bytes = all.scratch_at_bytes + size_of::<f32>() * plan.row_len;
        }
        all
    }

    /// The size of one stream's state.
    pub const fn stream_bytes(&self) -> usize {
        self.workers * self.bytes
    }

    fn locate(&self, place: Place) -> (Encoding, usize) {
        let ring = &self.rings[place.ring];
        let group = place.column / ring.group_width;
        let worker = place.worker * ring.sharers + group / ring.groups;
        let row = group % ring.groups * ring.rows + place.slot;
        let number = row * ring.group_width.next_multiple_of(4) + place.column % ring.group_width;
        (ring.encoding, worker * self.bytes + ring.at_bytes + number * ring.encoding.bytes())
    }

    pub fn read(&self, state: &[u8], place: Place) -> f32 {
        match self.locate(place) {
            (Encoding::F16, at) => bytemuck::pod_read_unaligned::<f16>(&state[at..][..2]).to_f32(),
            (_, at) => bytemuck::pod_read_unaligned(&state[at..][..4]),
        }
    }

    pub fn write(&self, state: &mut [u8], place: Place, number: f32) {
        let encoding = self.rings[place.ring].encoding;
        self.copies(place).for_each(|at| matrix::encode(encoding, number, &mut state[at..]));
    }

    /// Each byte of a stream's state at which the number starts.
    pub(super) fn copies(&self, place: Place) -> impl Iterator<Item = usize> {
        let (_, at) = self.locate(place);
        (0..if self.are_repeated { self.workers } else { 1 }).map(move |copy| at + copy * self.bytes)
    }
}

impl Ring {
    /// The first template arguments of `ring` in the kernels.
    pub fn sizes(&self) -> String {
        format!("{}, {}, {}, {}", matrix::format(self.encoding), self.groups, self.rows, self.group_width)
    }
}

impl RingNames for Rings {
    fn ring(&self, index: usize) -> String {
        let ring = &self.rings[index];
        format!("tick.ring<{}>({})", ring.sizes(), varying(ring.at_bytes / PACK_BYTES))
    }

    fn memory(&self, index: usize) -> String {
        let ring = &self.rings[index];
        format!("tick.memory<{}>({})", ring.group_width, varying(ring.at_bytes / PACK_BYTES))
    }
}
