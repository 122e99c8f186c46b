//! Banded attention over a ring of keys and a ring of values, both with ticks across the lanes.
//!
//! A vector holds one column of several ticks, so any head size fills it and a score needs no sum across
//! lanes. A tick reads each ring once, from end to end: all heads' scores, then their weights, then the
//! values.

use super::cache::{Cache, Cursor};
use super::frame::{Frame, Half, Kernel, Run, vectors};
use super::memory::{LINE_BYTES, PREFETCH_BYTES, Packed, Packer};
use super::ring::RingLayout;
use super::rope::Rope;
use super::simd::{MAX_LANES, Stored, Target, Vector};
use attick_models::plan::{self, Span};
use attick_models::time;
use std::cell::Cell;
use std::f32::consts::LOG2_E;
use std::io;
use std::ops::Range;

pub struct Attention<E> {
    query: Span,
    key: Span,
    value: Span,
    output: Span,
    heads: usize,
    band: usize,
    /// Scores are in powers of 2.
    scale: f32,
    rope: Option<Rope>,
    /// The bytes of the state that hold the angles of the next position.
    angles: Range<usize>,
    time: Option<Span>,
    /// Each head's bias from the oldest age to the newest, twice, so that any turn of the ring is one run.
    bias: Option<Packed<f32>>,
    keys: Cache<E>,
    values: Cache<E>,
}

/// Runs `$body` on each strip of a cache, with its width as a constant. Each width's loop is a function of
/// its own, which keeps its counters in registers.
macro_rules! for_strips {
    ($target:expr, $cache:expr, |$strip:ident, $width:ident| $body:expr) => {
        for_strips!($target, $cache, $strip, $width, $body, 8 4 2 1);
    };
    ($target:expr, $cache:expr, $strip:ident, $width:ident, $body:expr, $($size:literal)*) => {$(
        if !$cache.strips($size).is_empty() {
            const $width: usize = $size;
            $target.enter(
                #[inline(always)]
                || for $strip in $cache.strips($size) {
                    $body
                },
            );
        }
    )*};
}

impl<E: Stored> Attention<E> {
    pub fn new<T: Target>(
        packer: &mut Packer,
        stage: &plan::Attention,
        output: Span,
        worker: usize,
        [keys, values]: [RingLayout; 2],
        reserve_floats: impl FnOnce(usize) -> Range<usize>,
    ) -> io::Result<Self> {
        let &plan::Attention { query, key, value, heads, band, .. } = stage;
        let rope = (!stage.rope.is_empty())
            .then(|| Rope::new::<T>(packer, &stage.rope, stage.head_width(), query.len))
            .transpose()?;
        let bias = stage.bias.as_ref().map(|bias| {
            let twice =
                bias.of(worker).chunks(band).flat_map(|ages| ages.iter().rev().chain(ages.iter().rev()));
            packer.pack(&twice.map(|bias| bias * LOG2_E).collect::<Vec<_>>())
        });
        Ok(Self {
            query,
            key,
            value,
            output,
            heads,
            band,
            scale: stage.scale * LOG2_E,
            angles: reserve_floats(rope.as_ref().map_or(0, Rope::angles_len)),
            rope,
            time: stage.time,
            bias: bias.transpose()?,
            keys: Cache::new::<T>(keys, stage, stage.head_width()),
            values: Cache::new::<T>(values, stage, stage.value_width()),
        })
    }

    /// The spare room that a stage needs: its turned query and key, and for each head a vector and its
    /// scores.
    pub fn spare_len(stage: &plan::Attention) -> usize {
        padded(stage.query.len) + padded(stage.key.len) + stage.heads * (MAX_LANES + padded(stage.band))
    }

    /// Each step runs for all heads before the next, so that the heads' waits overlap.
    #[inline(always)]
    fn attend<T: Target>(&self, target: T, frame: &mut Frame, run: &Run, row: usize) {
        let &mut Frame { rows, half, spare, .. } = frame;
        let position = run.position + (row - run.first_row) as u64;
        let state = frame.state(run);
        let angles =
            Cell::from_mut(bytemuck::cast_slice_mut(&mut state[self.angles.clone()])).as_slice_of_cells();
        if let Some(rope) = self.rope.as_ref().filter(|_| half != Half::Tick) {
            let elapsed = self.time.map_or(position, |span| {
                let pieces = &rows.at(row, span)[..3];
                time::join([pieces[0].get(), pieces[1].get(), pieces[2].get()])
            });
            rope.find_angles(target, elapsed, angles);
        }
        if half == Half::Ahead {
            return;
        }
        let cursor = &Cursor::new(target, position, self.band);
        let (query, spare) = spare.split_at(padded(self.query.len));
        let (turned_key, heads) = spare.split_at(padded(self.key.len));
        let key = if let Some(rope) = &self.rope {
            let before = |span: Span| rows.at(row, Span { offset: span.offset - 1, ..span });
            let parts = [
                (before(self.query), query, self.query.len, self.scale),
                (before(self.key), turned_key, self.key.len, 1.0),
            ];
            rope.turn(target, angles, &parts);
            turned_key
        } else {
            for at in vectors::<T>(self.query.len) {
                (target.load(rows.at(row, self.query), at) * target.splat(self.scale)).store(query, at);
            }
            rows.at(row, self.key)
        };
        // One vector for the head's peaks, later its totals, and then its scores, later its weights.
        let head_len = (1 + cursor.tiles) * T::LANES;
        let head = |head: usize| heads[head * head_len..][..head_len].split_at(T::LANES);
        for index in 0..self.heads {
            let bias = self.bias.as_ref().map(|bias| &bias[(2 * index + 1) * self.band - 1 - cursor.slot..]);
            start_scores(target, cursor, head(index).1, bias);
        }
        let keys = self.keys.ring(state);
        for_strips!(target, self.keys, |strip, WIDTH| {
            score::<T, E, WIDTH>(
                target,
                cursor.tiles_of::<E, WIDTH>(keys, strip, key),
                &query[strip.column..],
                head(strip.head),
            )
        });
        let values = self.values.ring(state);
        for index in 0..self.heads {
            exponentiate(target, head(index));
        }
        let value = rows.at(row, self.value);
        let output = rows.at(row, self.output);
        for_strips!(target, self.values, |strip, WIDTH| {
            mix::<T, E, WIDTH>(
                target,
                cursor.tiles_of::<E, WIDTH>(values, strip, value),
                head(strip.head),
                &output[strip.column..],
            )
        });
    }
}

impl<T: Target, E: Stored> Kernel<T> for Attention<E> {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        for run in frame.runs {
            for row in run.row_range() {
                target.enter(
                    #[inline(always)]
                    || self.attend(target, frame, run, row),
                );
            }
        }
    }
}

type Head<'a> = (&'a [Cell<f32>], &'a [Cell<f32>]);

fn padded(len: usize) -> usize {
    len.next_multiple_of(MAX_LANES)
}

#[inline(always)]
fn prefetch_after<T: Target, E>(target: T, tile: &[E]) {
    for line in 0..size_of_val(tile).div_ceil(LINE_BYTES) {
        target.prefetch(tile.as_ptr(), PREFETCH_BYTES + line * LINE_BYTES);
    }
}

/// Sets scores to the bias, or to minus infinity where the ring holds no tick.
#[inline(always)]
fn start_scores<T: Target>(target: T, cursor: &Cursor<T>, scores: &[Cell<f32>], bias: Option<&[f32]>) {
    for (tile, scores) in scores.chunks_exact(T::LANES).enumerate() {
        let bias = if let Some(bias) = bias { target.load(bias, tile * T::LANES) } else { target.splat(0.0) };
        let is_last = tile + 1 == cursor.tiles;
        if is_last { cursor.filled.choose(bias, target.splat(f32::NEG_INFINITY)) } else { bias }
            .store(scores, 0);
    }
}

/// Adds one strip's part of each tick's dot product with the query, and notes each lane's largest score.
#[inline(always)]
fn score<T: Target, E: Stored, const WIDTH: usize>(
    target: T,
    tiles: &[E],
    query: &[Cell<f32>],
    (peaks, scores): Head,
) {
    let query = &query[..WIDTH];
    let mut factors = [target.splat(0.0); WIDTH];
    for column in 0..WIDTH {
        factors[column] = target.splat(query[column].get());
    }
    let mut peak = target.splat(f32::NEG_INFINITY);
    for (tile, scores) in tiles.chunks_exact(WIDTH * T::LANES).zip(scores.chunks_exact(T::LANES)) {
        let mut sums = [target.load(scores, 0), target.splat(-0.0)];
        prefetch_after(target, tile);
        for column in 0..WIDTH {
            sums[column % 2] =
                factors[column].mul_add(target.load(tile, column * T::LANES), sums[column % 2]);
        }
        (sums[0] + sums[1]).store(scores, 0);
        peak = peak.at_least(sums[0] + sums[1]);
    }
    peak.store(peaks, 0);
}

/// Turns scores into weights, and the peaks into each lane's total weight.
#[inline(always)]
fn exponentiate<T: Target>(target: T, (peaks, scores): Head) {
    /// The vectors whose long chains of steps are interleaved.
    const AT_ONCE: usize = 4;
    let peak = target.load(peaks, 0).peak();
    let mut total = target.splat(0.0);
    let mut groups = scores.chunks_exact(AT_ONCE * T::LANES);
    for scores in &mut groups {
        let mut below = [peak; AT_ONCE];
        for (index, below) in below.iter_mut().enumerate() {
            *below = target.load(scores, index * T::LANES) - peak;
        }
        let [a, b, c, d] = Vector::exp2_below_one_each(below);
        for (index, weights) in [a, b, c, d].into_iter().enumerate() {
            weights.store(scores, index * T::LANES);
        }
        total = total + ((a + b) + (c + d));
    }
    for scores in groups.remainder().chunks_exact(T::LANES) {
        let weights = (target.load(scores, 0) - peak).exp2_below_one();
        weights.store(scores, 0);
        total = total + weights;
    }
    total.store(peaks, 0);
}

/// Writes one strip's columns of the weighted sum of values.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
fn mix<T: Target, E: Stored, const WIDTH: usize>(
    target: T,
    tiles: &[E],
    (totals, weights): Head,
    output: &[Cell<f32>],
) {
    let factor = 1.0 / target.load(totals, 0).sum();
    let output = &output[..WIDTH];
    let mut sums = [target.splat(0.0); WIDTH];
    for (tile, weights) in tiles.chunks_exact(WIDTH * T::LANES).zip(weights.chunks_exact(T::LANES)) {
        let weights = target.load(weights, 0);
        prefetch_after(target, tile);
        for column in 0..WIDTH {
            sums[column] = weights.mul_add(target.load(tile, column * T::LANES), sums[column]);
        }
    }
    // Each round halves the lanes that a column takes, until it is one.
    macro_rules! rounds {
        ($($round:literal)*) => {$(
            if T::LANES >> $round > 1 {
                let count = (WIDTH >> $round).max(1);
                for pair in 0..count.div_ceil(2) {
                    let second = sums[(2 * pair + 1).min(count - 1)];
                    sums[pair] = sums[2 * pair].fold_with::<{ 1 << $round }>(second);
                }
            }
        )*};
    }
    rounds!(0 1 2 3);
    for column in 0..WIDTH {
        output[column].set(sums[column / T::LANES].lane(column % T::LANES) * factor);
    }
}
