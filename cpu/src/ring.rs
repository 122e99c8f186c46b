//! How a worker's rings lie in a stream's memory.

use super::memory::LINE_BYTES;
use super::simd::MAX_LANES;
use attick_models::Precision;
use attick_models::plan::Ring;
use half::f16;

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
    pub fn elements<'a, E: bytemuck::Pod>(&self, rings: &'a mut [u8]) -> &'a mut [E] {
        bytemuck::cast_slice_mut(&mut rings[self.start..self.end])
    }

    pub fn read(&self, rings: &mut [u8], slot: usize, column: usize) -> f32 {
        match self.precision {
            Precision::F16 => self.elements::<f16>(rings)[self.index(slot, column)].to_f32(),
            _ => self.elements(rings)[self.index(slot, column)],
        }
    }

    pub fn write(&self, rings: &mut [u8], slot: usize, column: usize, x: f32) {
        match self.precision {
            Precision::F16 => self.elements(rings)[self.index(slot, column)] = f16::from_f32(x),
            _ => self.elements(rings)[self.index(slot, column)] = x,
        }
    }

    fn index(&self, slot: usize, column: usize) -> usize {
        match self.order {
            Order::Rows { run } => {
                (slot * self.width + column) / run * run.next_multiple_of(MAX_LANES) + column % run
            }
            Order::Tiles { head_width, lanes, tiles } => {
                let head_end = (column / head_width + 1) * head_width;
                let mut strip = head_end - head_width;
                while strip + strip_width(head_end - strip) <= column {
                    strip += strip_width(head_end - strip);
                }
                (strip * tiles + slot / lanes * strip_width(head_end - strip) + column - strip) * lanes
                    + slot % lanes
            }
        }
    }
}
