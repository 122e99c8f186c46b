//! A few vectors of a matrix's columns, and the kernels that multiply rows by them.
//!
//! A panel has a line for each input: that input's weights for all of the panel's columns. So a product
//! broadcasts an input and multiply-adds its line, and never sums across lanes. One row reads the whole line
//! at once. Several rows go in tiles, which take as much of the line as leaves a register for each sum.
//!
//! Both add each column's terms in the same order, so a row's result does not depend on the rows beside it.

#![expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]

use super::operands::Operands;
use super::weight::Weight;
use crate::frame::{Rows, TILE_ROWS, even_runs, widest, with_vectors};
use crate::memory::{LINE_BYTES, Packed};
use crate::simd::{Target, Vector};
use std::any::TypeId;
use std::cell::Cell;

/// The widest panel, in vectors: enough independent sums to keep two multiply-add units busy.
pub const PANEL: usize = 8;
/// Consecutive lines go to this many stripes in turn.
pub const STRIPES: usize = 4;
/// The lines that a rehearsal takes.
const BRIEF_LINES: usize = 16;
/// How many of the listed lines ahead to fetch.
const LISTED_AHEAD: usize = 12;

pub struct Panel<T> {
    pub kernels: Kernels<T>,
    pub lines: usize,
    pub column: usize,
    pub vectors: usize,
    /// A line's worth each of: the bias; the scales, if the weights are whole numbers; and the sums of those
    /// numbers, if the inputs are bytes.
    pub terms: Packed<f32>,
    /// Line `i` is in stripe `i % STRIPES`, from byte `i / STRIPES * stride_bytes` on. The stripes are woven
    /// into one run of memory, which caches deliver fastest, or lie in four long runs, as main memory
    /// prefers.
    pub stripes: [Packed<u8>; STRIPES],
    pub is_woven: bool,
    pub stride_bytes: usize,
    pub prefetch_bytes: usize,
    /// Whether tiles have to give the bits that single rows give, as they do in a stream plan.
    pub matches_rows: bool,
}

/// The code for one type of weight and one width. It is chosen once, so that a tick has no choice to make.
pub struct Kernels<T> {
    row: fn(T, &Panel<T>, &Operands),
    rows: fn(T, &Panel<T>, &Operands, usize),
    listed: Listed<T>,
    pub is_float32: bool,
}

type Listed<T> = fn(T, &Panel<T>, &Operands, &[Cell<f32>], &Panel<T>);

impl<T: Target> Kernels<T> {
    /// # Safety
    /// They go into a panel whose stripes hold `vectors` vectors of `W` for each of its lines.
    pub unsafe fn new<W: Weight>(vectors: usize) -> Self {
        let by_width = [
            Self::of::<W, 1>,
            Self::of::<W, 2>,
            Self::of::<W, 3>,
            Self::of::<W, 4>,
            Self::of::<W, 5>,
            Self::of::<W, 6>,
            Self::of::<W, 7>,
            Self::of::<W, PANEL>,
        ];
        by_width[vectors - 1]()
    }

    fn of<W: Weight, const VECTORS: usize>() -> Self {
        Self {
            is_float32: TypeId::of::<W>() == TypeId::of::<f32>(),
            row: |target, panel, operands| {
                target.enter(
                    #[inline(always)]
                    move || panel.whole_row::<W, VECTORS>(target, operands),
                );
            },
            rows: |target, panel, operands, count| panel.tiles::<W>(target, operands, count),
            listed: |target, panel, operands, list, next| {
                // With several sums of each output, leaving out a line would change their order.
                if const { parts(VECTORS) > 1 || W::TAKES_BYTES } {
                    return panel.row(target, operands);
                }
                target.enter(
                    #[inline(always)]
                    move || panel.listed_row::<W, VECTORS>(target, operands, list, next),
                );
            },
        }
    }
}

/// How many sums a narrow panel keeps of each output, so that it does not wait for each in turn. Line `i`
/// goes to sum `i % parts`.
pub const fn parts(vectors: usize) -> usize {
    if vectors == 1 { STRIPES } else { PANEL / vectors.next_power_of_two() }
}

/// Adds `x` times a whole line to `sums`, and starts to fetch as much from `ahead` on, if it is given.
///
/// # Safety
/// `line` points to `VECTORS` vectors.
#[inline(always)]
unsafe fn add_line<T: Target, W: Weight, const VECTORS: usize>(
    target: T,
    x: &Cell<f32>,
    line: *const W,
    ahead: Option<*const W>,
    sums: &mut [Vector<T>; VECTORS],
) {
    let x = target.splat(x.get());
    for vector in 0..VECTORS {
        // SAFETY: the caller's promise.
        let weights = unsafe { W::vector(target, line, vector) };
        sums[vector] = W::add_product(x, weights, sums[vector]);
        let offset = vector * T::LANES * size_of::<W>();
        if let Some(ahead) = ahead.filter(|_| offset.is_multiple_of(LINE_BYTES)) {
            target.prefetch(ahead, offset);
        }
    }
}

#[inline(always)]
fn join<T: Target, W: Weight>(sum: Vector<T>, part: Vector<T>) -> Vector<T> {
    if W::TAKES_BYTES { sum.add_whole(part) } else { sum + part }
}

impl<T: Target> Panel<T> {
    #[inline(always)]
    pub fn row(&self, target: T, operands: &Operands) {
        (self.kernels.row)(target, self, operands);
    }

    /// Two rows or more.
    #[inline(always)]
    pub fn rows(&self, target: T, operands: &Operands, count: usize) {
        (self.kernels.rows)(target, self, operands, count);
    }

    /// One row whose inputs are zero unless `list` holds the bits of their position. `next` runs after this
    /// panel.
    #[inline(always)]
    pub fn listed(&self, target: T, operands: &Operands, list: &[Cell<f32>], next: &Self) {
        (self.kernels.listed)(target, self, operands, list, next);
    }

    /// A tile fetches a cache line for each of its lines, which is about what main memory delivers meanwhile.
    pub const fn lookahead_bytes(&self) -> usize {
        self.lines * self.vectors.div_ceil(widest::<T>()) * LINE_BYTES / TILE_ROWS
    }

    #[inline(always)]
    fn line<W>(&self, index: usize) -> *const W {
        self.stripes[index % STRIPES].as_ptr().wrapping_add(index / STRIPES * self.stride_bytes).cast()
    }

    #[inline(always)]
    fn whole_row<W: Weight, const VECTORS: usize>(&self, target: T, operands: &Operands) {
        let lines = if operands.is_brief { self.lines.min(BRIEF_LINES) } else { self.lines };
        let sums = self.row_sums::<W, VECTORS>(target, &operands.input.cells[..lines], true);
        self.finish::<W, 1, VECTORS>(target, operands, 0, 0, [sums]);
    }

    /// One row plus the bias, with no call, for a panel of `VECTORS` vectors of float32.
    #[inline(always)]
    pub fn float_row<const VECTORS: usize>(&self, target: T, input: &[Cell<f32>], output: &[Cell<f32>]) {
        assert!(self.kernels.is_float32 && self.vectors == VECTORS);
        let sums = self.row_sums::<f32, VECTORS>(target, &input[..self.lines], false);
        let bias = &self.terms[..VECTORS * T::LANES];
        let output = &output[self.column..][..VECTORS * T::LANES];
        for vector in 0..VECTORS {
            (sums[vector] + target.load(bias, vector * T::LANES)).store(output, vector * T::LANES);
        }
    }

    /// Up to [`Self::lines`] inputs by the whole panel, reading the stripes together.
    #[inline(always)]
    fn row_sums<W: Weight, const VECTORS: usize>(
        &self,
        target: T,
        input: &[Cell<f32>],
        fetches_ahead: bool,
    ) -> [Vector<T>; VECTORS] {
        let (rounds, rest) = input.as_chunks::<STRIPES>();
        let mut sums = [[target.splat(0.0); VECTORS]; STRIPES];
        macro_rules! add {
            ($round:expr, $inputs:expr, $($stripe:literal)*) => {$(
                if let Some(x) = $inputs.get($stripe) {
                    let stripe = self.stripes[$stripe].as_ptr();
                    let line = stripe.wrapping_add($round * self.stride_bytes).cast::<W>();
                    let ahead = fetches_ahead.then_some(line.wrapping_byte_add(self.prefetch_bytes));
                    // SAFETY: there is a line for each input, of this type and width by `Kernels::new`.
                    unsafe { add_line(target, x, line, ahead, &mut sums[$stripe % parts(VECTORS)]) };
                }
            )*};
        }
        for (round, inputs) in rounds.iter().enumerate() {
            add!(round, inputs, 0 1 2 3);
        }
        add!(rounds.len(), rest, 0 1 2);
        for part in 1..parts(VECTORS) {
            for vector in 0..VECTORS {
                sums[0][vector] = join::<T, W>(sums[0][vector], sums[part][vector]);
            }
        }
        sums[0]
    }

    #[inline(always)]
    fn listed_row<W: Weight, const VECTORS: usize>(
        &self,
        target: T,
        operands: &Operands,
        list: &[Cell<f32>],
        next: &Self,
    ) {
        let input = &operands.input.cells[..self.lines];
        let mut sums = [target.splat(0.0); VECTORS];
        let lead = LISTED_AHEAD.min(list.len());
        let (early, late) = list.split_at(list.len() - lead);
        // The last lines fetch the first of the next panel.
        for (entries, fetched_panel, fetched) in [(early, self, &list[lead..]), (late, next, list)] {
            for (entry, fetched) in entries.iter().zip(fetched) {
                let index = entry.get().to_bits() as usize;
                let ahead = fetched_panel.line(fetched.get().to_bits() as usize);
                // SAFETY: there is a line for each input, of this type and width by `Kernels::new`.
                unsafe { add_line(target, &input[index], self.line::<W>(index), Some(ahead), &mut sums) };
            }
        }
        self.finish::<W, 1, VECTORS>(target, operands, 0, 0, [sums]);
    }

    /// Several rows, on as much of the panel at a time as the registers hold.
    #[inline(never)]
    fn tiles<W: Weight>(&self, target: T, operands: &Operands, count: usize) {
        for groups in even_runs(self.vectors.div_ceil(W::GROUP), widest::<T>() / W::GROUP) {
            let run = groups.start * W::GROUP..self.vectors.min(groups.end * W::GROUP);
            with_vectors!(target, run.len(), [1 2 3 4] up to widest::<T>(), |VECTORS| {
                let mut row = 0;
                while row < count {
                    // No single row is left over.
                    row += match count - row {
                        2 | 4 => self.tile::<W, 2, VECTORS>(target, operands, row, run.start),
                        3 | 5 | 7 => self.tile::<W, 3, VECTORS>(target, operands, row, run.start),
                        _ => self.tile::<W, TILE_ROWS, VECTORS>(target, operands, row, run.start),
                    };
                }
            });
        }
    }

    /// `ROWS` rows from `first_row` on, by `VECTORS` vectors from `first_vector` on.
    #[inline(always)]
    fn tile<W: Weight, const ROWS: usize, const VECTORS: usize>(
        &self,
        target: T,
        operands: &Operands,
        first_row: usize,
        first_vector: usize,
    ) -> usize {
        assert!(first_vector + VECTORS <= self.vectors);
        let stride = operands.input.stride;
        let input = &operands.input.cells[first_row * stride..][..(ROWS - 1) * stride + self.lines];
        let first = first_vector * T::LANES;
        // The next panel is packed right after this one. Each tile fetches one of its vectors for each input.
        let turn = first_row.div_ceil(TILE_ROWS) % VECTORS;
        let ahead_bytes = self.stripes[0].len() + turn * T::LANES * size_of::<W>();
        macro_rules! add {
            ($sums:ident, $index:expr, $weights:expr) => {{
                target.prefetch_far($weights, ahead_bytes);
                let mut line = [target.splat(0.0); VECTORS];
                for vector in 0..VECTORS {
                    // SAFETY: the line has these vectors, and the tile starts at a group.
                    line[vector] = unsafe { W::vector(target, $weights, vector) };
                }
                for row in 0..ROWS {
                    // SAFETY: `input` ends with the last input of the last row.
                    let x = target.splat(unsafe { input.get_unchecked(row * stride + $index) }.get());
                    for vector in 0..VECTORS {
                        $sums[row][vector] = W::add_product(x, line[vector], $sums[row][vector]);
                    }
                }
            }};
        }
        let mut sums = [[target.splat(0.0); VECTORS]; ROWS];
        let parts = if self.matches_rows && !W::TAKES_BYTES { parts(self.vectors) } else { 1 };
        let line_len = W::line_len::<T>(self.vectors);
        let lookahead = operands.lookahead.and_then(|lookahead| lookahead.take(self.lines * LINE_BYTES));
        if parts == 1 && self.is_woven && lookahead.is_none() {
            let mut weights = self.line::<W>(0).wrapping_add(first);
            for index in 0..self.lines {
                add!(sums, index, weights);
                weights = weights.wrapping_add(line_len);
            }
        } else {
            let (mut fetched, step) =
                lookahead.map_or((input.as_ptr().cast(), 0), |start| (start, LINE_BYTES));
            for part in 0..parts {
                let mut own = [[target.splat(0.0); VECTORS]; ROWS];
                let mut index = part;
                while index < self.lines {
                    let weights = self.line::<W>(index).wrapping_add(first);
                    add!(own, index, weights);
                    target.prefetch_far(fetched, 0);
                    fetched = fetched.wrapping_add(step);
                    index += parts;
                }
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        sums[row][vector] = join::<T, W>(sums[row][vector], own[row][vector]);
                    }
                }
            }
        }
        // Scaling needs more registers than a tile leaves. Through memory, it cannot take one from the loop.
        let sums = if W::IS_SCALED { std::hint::black_box(sums) } else { sums };
        self.finish::<W, ROWS, VECTORS>(target, operands, first_row, first_vector, sums);
        ROWS
    }

    /// Turns sums into outputs.
    #[inline(always)]
    fn finish<W: Weight, const ROWS: usize, const VECTORS: usize>(
        &self,
        target: T,
        operands: &Operands,
        first_row: usize,
        first_vector: usize,
        mut sums: [[Vector<T>; VECTORS]; ROWS],
    ) {
        let first = first_vector * T::LANES;
        let len = VECTORS * T::LANES;
        let terms = |list: usize| &self.terms[list * self.vectors * T::LANES + first..][..len];
        let block = |rows| Rows::after(rows, first_row, self.column + first).block(ROWS, len);
        let bias = terms(0);
        let first_factor = first_row.min(TILE_ROWS - ROWS);
        let output = block(operands.output);
        for row in 0..ROWS {
            let factor = target.splat(operands.factors[first_factor + row]);
            for vector in 0..VECTORS {
                let at = vector * T::LANES;
                let sum = sums[row][vector];
                let bias = target.load(bias, at);
                sums[row][vector] = if W::TAKES_BYTES {
                    let origin = target.splat(operands.origins[first_factor + row]);
                    let unscaled = sum.whole_to_float().mul_add(factor, origin * target.load(terms(2), at));
                    unscaled.mul_add(target.load(terms(1), at), bias)
                } else if W::IS_SCALED {
                    (sum * factor).mul_add(target.load(terms(1), at), bias)
                } else {
                    sum.mul_add(factor, bias)
                };
            }
        }
        if let Some(residual) = operands.residual.map(block) {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    sums[row][vector] = sums[row][vector] + target.load(residual.row(row), vector * T::LANES);
                }
            }
        }
        let floor = target.splat(operands.floor);
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                sums[row][vector].at_least(floor).store(output.row(row), vector * T::LANES);
            }
        }
    }
}
