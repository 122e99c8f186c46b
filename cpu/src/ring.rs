//! How a worker's rings lie in a stream's memory.

use super::memory::LINE_BYTES;
use super::simd::MAX_LANES;
use attick_models::Precision;
use attick_models::plan::Ring;
use half::f16;
use std::ops::Range;

/// The most columns of a head that attention holds in registers at once.
const WIDEST_STRIP: usize = 8;

#[derive(Clone, Copy)]
pub struct RingLayout {
    start: usize,
    end: usize,
    precision: Precision,
    width: usize,
    order: Order,
}

#[derive(Clone, Copy)]
pub enum Order {
    /// Slot after slot, each in runs of this many columns, padded to whole vectors.
    Rows { run: usize },
    /// For keys and values: head after head, in strips of columns. A strip is a list of tiles, and a tile has
    /// one vector of `lanes` slots for each column. Attention reads it from end to end.
    Tiles { head_width: usize, lanes: usize, tiles: usize },
}

/// The width of the next strip when `left` columns of a head remain.
#[inline(always)]
pub const fn strip_width(left: usize) -> usize {
    if left >= WIDEST_STRIP { WIDEST_STRIP } else { 1 << left.ilog2() }
}

impl RingLayout {
    /// Places the ring at `*free_from`, and moves that on.
    pub fn new(ring: &Ring, order: Order, free_from: &mut usize) -> Self {
        let elements = match order {
            Order::Rows { run } => ring.rows * ring.width() / run * run.next_multiple_of(MAX_LANES),
            Order::Tiles { lanes, tiles, .. } => ring.width() * tiles * lanes,
        };
        let start = *free_from;
        *free_from += (elements * ring.precision.bytes()).next_multiple_of(LINE_BYTES);
        Self { start, end: *free_from, precision: ring.precision, width: ring.width(), order }
    }

    #[inline(always)]
    pub fn elements<'a, E: bytemuck::Pod>(&self, state: &'a mut [u8]) -> &'a mut [E] {
        bytemuck::cast_slice_mut(&mut state[self.start..self.end])
    }

    #[inline(always)]
    pub const fn bytes(&self) -> Range<usize> {
        self.start..self.end
    }

    /// Copies one slot out.
    pub fn read(&self, state: &[u8], slot: usize, numbers: &mut [f32]) {
        let bytes = &state[self.bytes()];
        if self.precision == Precision::F16 {
            let elements: &[f16] = bytemuck::cast_slice(bytes);
            self.visit(slot, |column, index| numbers[column] = elements[index].to_f32());
        } else {
            let elements: &[f32] = bytemuck::cast_slice(bytes);
            self.visit(slot, |column, index| numbers[column] = elements[index]);
        }
    }

    pub fn write(&self, state: &mut [u8], slot: usize, numbers: &[f32]) {
        if self.precision == Precision::F16 {
            let elements = self.elements(state);
            self.visit(slot, |column, index| elements[index] = f16::from_f32(numbers[column]));
        } else {
            let elements = self.elements(state);
            self.visit(slot, |column, index| elements[index] = numbers[column]);
        }
    }

    /// Calls `visit` with each column of a slot, and its index among the ring's elements.
    #[inline(always)]
    fn visit(&self, slot: usize, mut visit: impl FnMut(usize, usize)) {
        match self.order {
            Order::Rows { run } => {
                let stride = run.next_multiple_of(MAX_LANES);
                for part in 0..self.width / run {
                    let start = (slot * (self.width / run) + part) * stride;
                    (0..run).for_each(|column| visit(part * run + column, start + column));
                }
            }
            Order::Tiles { head_width, lanes, tiles } => {
                let tile = slot / lanes;
                let lane = slot % lanes;
                let mut strip = 0;
                while strip < self.width {
                    let width = strip_width(head_width - strip % head_width);
                    let start = (strip * tiles + tile * width) * lanes + lane;
                    (0..width).for_each(|column| visit(strip + column, start + column * lanes));
                    strip += width;
                }
            }
        }
    }
}
