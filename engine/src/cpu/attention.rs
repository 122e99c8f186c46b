//! Banded attention over a ring of keys and a ring of values, both with ticks across the lanes.

use super::frame::{Frame, Kernel};
use super::memory::{Packed, Packer};
use super::ring::{RingLayout, WIDEST_STRIP, strip_width};
use super::rope::Rope;
use super::simd::{MAX_LANES, Stored, Target, Vector};
use attick_models::plan::{self, Span};
use std::cell::Cell;
use std::f32::consts::LOG2_E;
use std::io;
use std::marker::PhantomData;

pub struct Attention<E> {
    query: Span,
    key: Span,
    value: Span,
    output: Span,
    heads: usize,
    key_heads: usize,
    /// The query heads that share a key head.
    group: usize,
    head_width: usize,
    value_width: usize,
    band: usize,
    /// Scores are in powers of 2.
    scale: f32,
    rope: Option<Rope>,
    /// Each head's bias from the oldest age to the newest, twice, so that any turn of the ring is one run.
    bias: Option<Packed<f32>>,
    keys: RingLayout,
    values: RingLayout,
    element: PhantomData<E>,
}

/// Where one tick stands in the ring.
#[derive(Clone, Copy)]
struct Cursor<T: Target> {
    target: T,
    /// The tiles that the ring has, and those that hold a tick.
    capacity: usize,
    tiles: usize,
    slot: usize,
    /// The slot's lane, and the lanes of its tile that hold other ticks.
    new: Vector<T>,
    kept: Vector<T>,
    /// The lanes of the last tile that hold a tick.
    filled: Vector<T>,
}

/// Runs `$body` on each strip of a head, with its first column and, as a constant, its width.
macro_rules! for_strips {
    (@ $size:expr, $strip:ident, $body:expr) => {{
        const $strip: usize = $size;
        $body
    }};
    ($width:expr, |$column:ident, $strip:ident| $body:expr) => {
        let mut left = $width;
        while left > 0 {
            let $column = $width - left;
            match strip_width(left) {
                WIDEST_STRIP => for_strips!(@ WIDEST_STRIP, $strip, $body),
                4 => for_strips!(@ 4, $strip, $body),
                2 => for_strips!(@ 2, $strip, $body),
                _ => for_strips!(@ 1, $strip, $body),
            }
            left -= strip_width(left);
        }
    };
}

impl<E: Stored> Attention<E> {
    pub fn new<T: Target>(
        packer: &mut Packer,
        stage: &plan::Attention,
        output: Span,
        worker: usize,
        [keys, values]: [RingLayout; 2],
    ) -> io::Result<Self> {
        let &plan::Attention { query, key, value, heads, key_heads, band, .. } = stage;
        let (head_width, value_width) = (stage.head_width(), stage.value_width());
        let rope = (!stage.rope.is_empty())
            .then(|| Rope::new::<T>(packer, &stage.rope, head_width, query.len))
            .transpose()?;
        let bias = stage.bias.as_ref().map(|bias| {
            let twice =
                bias.of(worker).chunks(band).flat_map(|ages| ages.iter().rev().chain(ages.iter().rev()));
            packer.pack(&twice.map(|bias| bias * LOG2_E).collect::<Vec<_>>())
        });
        let (bias, scale, group, element) =
            (bias.transpose()?, stage.scale * LOG2_E, heads / key_heads, PhantomData);
        Ok(Self {
            query,
            key,
            value,
            output,
            heads,
            key_heads,
            group,
            head_width,
            value_width,
            band,
            scale,
            rope,
            bias,
            keys,
            values,
            element,
        })
    }

    /// The spare room that a stage needs: its turned query and key, and each head's total and scores.
    pub fn spare_len(stage: &plan::Attention) -> usize {
        [stage.query.len, stage.key.len, stage.heads].map(padded).iter().sum::<usize>()
            + stage.heads * padded(stage.band)
    }

    /// Each step runs for all heads before the next, so that the heads' waits overlap.
    #[inline(always)]
    fn attend<T: Target>(&self, target: T, frame: &mut Frame, row: usize) {
        let position = frame.position + row as u64;
        let cursor = Cursor::new(target, position, self.band);
        let (turned_query, spare) = frame.spare.split_at(padded(self.query.len));
        let (turned_key, spare) = spare.split_at(padded(self.key.len));
        let (totals, scores) = spare.split_at(padded(self.heads));
        let [mut query, mut key, value, output] =
            [self.query, self.key, self.value, self.output].map(|span| frame.rows.at(row, span));
        if let Some(rope) = &self.rope {
            let before = |span: Span| frame.rows.at(row, Span { offset: span.offset - 1, ..span });
            let parts = [
                (before(self.query), turned_query, self.query.len),
                (before(self.key), turned_key, self.key.len),
            ];
            rope.turn(target, position, parts);
            (query, key) = (turned_query, turned_key);
        }
        let len = cursor.tiles * T::LANES;
        let scores_of = |head: usize| &scores[head * len..][..len];

        let keys: &mut [E] = self.keys.elements(frame.rings);
        for key_head in 0..self.key_heads {
            for_strips!(self.head_width, |column, STRIP| {
                let at = key_head * self.head_width + column;
                let strip = cursor.insert::<E, STRIP>(keys, at, &key[at..]);
                for head in key_head * self.group..(key_head + 1) * self.group {
                    cursor.score::<E, STRIP>(
                        strip,
                        &query[head * self.head_width + column..],
                        scores_of(head),
                        column > 0,
                    );
                }
            });
        }
        for (head, total) in totals[..self.heads].iter().enumerate() {
            let bias = self.bias.as_ref().map(|bias| &bias[(2 * head + 1) * self.band - 1 - cursor.slot..]);
            total.set(cursor.settle(scores_of(head), self.scale, bias));
        }
        for (head, total) in totals[..self.heads].iter().enumerate() {
            total.set(cursor.exponentiate(scores_of(head), total.get()));
        }
        let values: &mut [E] = self.values.elements(frame.rings);
        for key_head in 0..self.key_heads {
            for_strips!(self.value_width, |column, STRIP| {
                let at = key_head * self.value_width + column;
                let strip = cursor.insert::<E, STRIP>(values, at, &value[at..]);
                for head in key_head * self.group..(key_head + 1) * self.group {
                    cursor.mix::<E, STRIP>(
                        strip,
                        scores_of(head),
                        totals[head].get(),
                        &output[head * self.value_width + column..],
                    );
                }
            });
        }
    }
}

fn padded(len: usize) -> usize {
    len.next_multiple_of(MAX_LANES)
}

impl<T: Target, E: Stored> Kernel<T> for Attention<E> {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        for row in 0..frame.count {
            self.attend(target, frame, row);
        }
    }
}

#[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
impl<T: Target> Cursor<T> {
    #[inline(always)]
    fn new(target: T, position: u64, band: usize) -> Self {
        let (slot, count) = ((position % band as u64) as usize, position.min(band as u64 - 1) as usize + 1);
        let (tiles, tile_start) = (count.div_ceil(T::LANES), slot - slot % T::LANES);
        let zero = target.splat(0.0);
        let new = target.first(slot - tile_start).choose(zero, target.first(slot - tile_start + 1));
        let kept = new.choose(zero, target.first(count - tile_start));
        let filled = target.first(count - (tiles - 1) * T::LANES);
        Self { target, capacity: band.div_ceil(T::LANES), tiles, slot, new, kept, filled }
    }

    /// Puts this tick's numbers into the strip that starts at `column`, and returns its tiles in use.
    ///
    /// Whole vectors are stored, since a load stalls behind a narrower store. Lanes that hold no tick are
    /// zeroed on the way, so a ring never needs clearing.
    #[inline(always)]
    fn insert<'a, E: Stored, const STRIP: usize>(
        self,
        ring: &'a mut [E],
        column: usize,
        numbers: &[Cell<f32>],
    ) -> &'a [E] {
        let tile_len = STRIP * T::LANES;
        let strip = &mut ring[column * self.capacity * T::LANES..][..self.tiles * tile_len];
        let (tile, numbers) = (&mut strip[self.slot / T::LANES * tile_len..][..tile_len], &numbers[..STRIP]);
        for column in 0..STRIP {
            let line = &mut tile[column * T::LANES..];
            E::write(
                (self.new & self.target.splat(numbers[column].get()))
                    | (self.kept & self.target.load(line, 0)),
                line,
            );
        }
        strip
    }

    /// Writes, or adds to `scores`, one strip's part of each tick's dot product with the query.
    #[inline(always)]
    fn score<E: Stored, const STRIP: usize>(
        self,
        strip: &[E],
        query: &[Cell<f32>],
        scores: &[Cell<f32>],
        adds: bool,
    ) {
        let (target, query) = (self.target, &query[..STRIP]);
        let mut factors = [target.splat(0.0); STRIP];
        for column in 0..STRIP {
            factors[column] = target.splat(query[column].get());
        }
        for (tile, scores) in strip.chunks_exact(STRIP * T::LANES).zip(scores.chunks_exact(T::LANES)) {
            let mut sums = [target.splat(0.0), if adds { target.load(scores, 0) } else { target.splat(0.0) }];
            for column in 0..STRIP {
                sums[column % 2] =
                    factors[column].mul_add(target.load(tile, column * T::LANES), sums[column % 2]);
            }
            (sums[0] + sums[1]).store(scores, 0);
        }
    }

    /// Scales, biases and masks one head's scores, and returns the largest.
    #[inline(always)]
    fn settle(self, scores: &[Cell<f32>], scale: f32, bias: Option<&[f32]>) -> f32 {
        let target = self.target;
        let hidden = target.splat(f32::NEG_INFINITY);
        let mut peak = hidden;
        for (tile, scores) in scores.chunks_exact(T::LANES).enumerate() {
            let bias =
                if let Some(bias) = bias { target.load(bias, tile * T::LANES) } else { target.splat(0.0) };
            let mut score = target.load(scores, 0).mul_add(target.splat(scale), bias);
            if tile + 1 == self.tiles {
                score = self.filled.choose(score, hidden);
            }
            score.store(scores, 0);
            peak = peak.at_least(score);
        }
        peak.peak().lane(0)
    }

    /// Turns scores into weights, and returns the factor that makes them sum to 1.
    #[inline(always)]
    fn exponentiate(self, scores: &[Cell<f32>], peak: f32) -> f32 {
        let mut total = self.target.splat(0.0);
        for scores in scores.chunks_exact(T::LANES) {
            let weights = (self.target.load(scores, 0) - self.target.splat(peak)).exp2_below_one();
            weights.store(scores, 0);
            total = total + weights;
        }
        1.0 / total.sum()
    }

    /// Writes one strip's columns of the weighted sum of values.
    #[inline(always)]
    fn mix<E: Stored, const STRIP: usize>(
        self,
        strip: &[E],
        weights: &[Cell<f32>],
        factor: f32,
        output: &[Cell<f32>],
    ) {
        let (target, output) = (self.target, &output[..STRIP]);
        let mut sums = [target.splat(0.0); STRIP];
        for (tile, weights) in strip.chunks_exact(STRIP * T::LANES).zip(weights.chunks_exact(T::LANES)) {
            let weights = target.load(weights, 0);
            for column in 0..STRIP {
                sums[column] = weights.mul_add(target.load(tile, column * T::LANES), sums[column]);
            }
        }
        // Each round halves the lanes that a column takes, until it is one.
        for round in 0..T::LANES.ilog2() {
            let count = (STRIP >> round).max(1);
            for pair in 0..count.div_ceil(2) {
                sums[pair] = sums[2 * pair].pair_sums(sums[(2 * pair + 1).min(count - 1)]);
            }
        }
        for column in 0..STRIP {
            output[column].set(sums[column / T::LANES].lane(column % T::LANES) * factor);
        }
    }
}
