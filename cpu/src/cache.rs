//! Attention's ring of keys or of values, cut into strips of columns: see
//! [`Order::Tiles`](super::ring::Order).

use super::ring::{RingLayout, strip_width};
use super::simd::{Stored, Target, Vector};
use attick_models::plan;
use std::cell::Cell;
use std::marker::PhantomData;

pub struct Cache<E> {
    layout: RingLayout,
    /// By the logarithm of their width.
    strips: [Vec<Strip>; 4],
    element: PhantomData<E>,
}

/// One query head's visit to one strip.
pub struct Strip {
    /// The strip's first element in the ring.
    start: usize,
    /// Where the tick's own numbers for the strip are, on the first visit.
    inserts: Option<usize>,
    pub head: usize,
    /// Where the strip's columns are in the query or the output.
    pub column: usize,
}

impl<E: Stored> Cache<E> {
    pub fn new<T: Target>(layout: RingLayout, stage: &plan::Attention, head_width: usize) -> Self {
        let mut strips = <[Vec<Strip>; 4]>::default();
        let group = stage.heads / stage.key_heads;
        let mut at = 0;
        while at < stage.key_heads * head_width {
            let first_head = at / head_width * group;
            let width = strip_width(head_width - at % head_width);
            strips[width.ilog2() as usize].extend((first_head..first_head + group).map(|head| Strip {
                start: at * stage.band.next_multiple_of(T::LANES),
                inserts: (head == first_head).then_some(at),
                head,
                column: head * head_width + at % head_width,
            }));
            at += width;
        }
        Self { layout, strips, element: PhantomData }
    }

    #[inline(always)]
    pub fn strips(&self, width: usize) -> &[Strip] {
        &self.strips[width.ilog2() as usize]
    }

    #[inline(always)]
    pub fn ring<'a>(&self, state: &'a mut [u8]) -> &'a mut [E] {
        self.layout.elements(state)
    }
}

/// Where one tick stands in a ring.
pub struct Cursor<T: Target> {
    target: T,
    /// The tiles that hold a tick.
    pub tiles: usize,
    pub slot: usize,
    /// The slot's lane, and the lanes of its tile that hold other ticks.
    new: Vector<T>,
    kept: Vector<T>,
    /// The lanes of the last tile that hold a tick.
    pub filled: Vector<T>,
}

impl<T: Target> Cursor<T> {
    #[inline(always)]
    pub fn new(target: T, position: u64, band: usize) -> Self {
        let slot = (position % band as u64) as usize;
        let count = position.min(band as u64 - 1) as usize + 1;
        let tiles = count.div_ceil(T::LANES);
        let tile_start = slot - slot % T::LANES;
        let zero = target.splat(0.0);
        let new = target.first(slot - tile_start).choose(zero, target.first(slot - tile_start + 1));
        let kept = new.choose(zero, target.first(count - tile_start));
        Self { target, tiles, slot, new, kept, filled: target.first(count - (tiles - 1) * T::LANES) }
    }

    /// A strip's tiles in use, with this tick's `numbers` in them.
    ///
    /// Whole vectors are stored, since a load stalls behind a narrower store. Lanes that hold no tick are
    /// zeroed on the way, so a ring never needs clearing.
    #[inline(always)]
    pub fn tiles_of<'a, E: Stored, const WIDTH: usize>(
        &self,
        ring: &'a mut [E],
        strip: &Strip,
        numbers: &[Cell<f32>],
    ) -> &'a [E] {
        let target = self.target;
        let new = self.new;
        let kept = self.kept;
        let tile_len = WIDTH * T::LANES;
        let tiles = &mut ring[strip.start..][..self.tiles * tile_len];
        if let Some(first) = strip.inserts {
            let tile = &mut tiles[self.slot / T::LANES * tile_len..][..tile_len];
            for (line, number) in tile.chunks_exact_mut(T::LANES).zip(&numbers[first..][..WIDTH]) {
                E::write((new & target.splat(number.get())) | (kept & target.load(line, 0)), line);
            }
        }
        tiles
    }
}
