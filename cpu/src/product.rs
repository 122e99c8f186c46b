//! Rows times a packed matrix: broadcast and multiply-add, with no sums across lanes.

use super::frame::{Rows, TILE_ROWS, even_runs, widest, with_vectors};
use super::memory::{LINE_BYTES, PREFETCH_BYTES, Packed, Packer};
use super::simd::{Stored, Target, Vector};
use attick_models::plan::Matrix;
use std::cell::Cell;
use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

/// The widest panel, in vectors: enough independent sums to keep two multiply-add units busy.
pub const PANEL: usize = 8;
/// Consecutive inputs' weights go to this many stripes in turn.
pub const STRIPES: usize = 4;

/// The inputs that a rehearsal takes.
const BRIEF_INPUTS: usize = 16;

/// A packed matrix and its bias. `T` is the instruction set whose vectors it was laid out for.
pub trait Multiply<T: Target>: Clone + Send + Sync + 'static {
    fn multiply(&self, target: T, operands: &Operands, count: usize);
}

/// A matrix as panels of columns.
#[derive(Clone)]
pub struct Product<T, E>(Arc<[Panel<E>]>, PhantomData<T>);

struct Panel<E> {
    inputs: usize,
    column: usize,
    vectors: usize,
    bias: Packed<f32>,
    /// Empty unless the weights are whole numbers.
    scales: Packed<f32>,
    /// Input `i` has its vectors side by side in stripe `i % STRIPES`, from `i / STRIPES * stride` on. The
    /// stripes are woven into one run of memory, which caches deliver fastest, or lie in four long runs,
    /// as main memory prefers.
    stripes: [Packed<E>; STRIPES],
    runs: usize,
    stride: usize,
    prefetch_bytes: usize,
}

/// `output = max(input * weights + bias + residual, floor)`.
pub struct Operands<'a> {
    pub input: Rows<'a>,
    pub residual: Option<Rows<'a>>,
    pub output: Rows<'a>,
    pub floor: f32,
    pub spare: &'a [Cell<f32>],
    /// Whether to take the panels from the last to the first.
    pub is_backwards: bool,
    /// Whether to stop after a few weights, as a rehearsal does.
    pub is_brief: bool,
}

impl<'a> Operands<'a> {
    #[inline(always)]
    pub const fn new(input: Rows<'a>, output: Rows<'a>, spare: &'a [Cell<f32>]) -> Self {
        Self {
            input,
            residual: None,
            output,
            floor: f32::NEG_INFINITY,
            spare,
            is_backwards: false,
            is_brief: false,
        }
    }
}

impl<T: Target, E: Stored> Product<T, E> {
    /// The weights go to `packer`, or are dealt out to `stripes` if there are any.
    pub fn new(
        packer: &mut Packer,
        stripes: &mut [Packer],
        panel_vectors: usize,
        matrix: &Matrix,
        bias: &[f32],
    ) -> io::Result<Self> {
        let inputs = matrix.rows();
        let runs = stripes.len().max(1);
        let all_scales = if E::IS_SCALED { matrix.scales() } else { vec![1.0; bias.len()] };
        let panel = |(column, bias): (usize, &[f32])| {
            let mut reader = matrix.reader(column..column + bias.len());
            let column_scales = &all_scales[column..][..bias.len()];
            let scales = packer.pack(if E::IS_SCALED { column_scales } else { &[] })?;
            let len = bias.len().next_multiple_of(T::LANES);
            let bias = packer.pack(bias)?;
            let stride = len * STRIPES / runs;
            let mut pack = |run: usize| {
                stripes.get_mut(run).unwrap_or(packer).pack_with(
                    stride * inputs.div_ceil(STRIPES),
                    |weights| {
                        for (line, input) in weights.chunks_mut(len).zip((run..inputs).step_by(runs)) {
                            for ((to, x), scale) in line.iter_mut().zip(reader.row(input)).zip(column_scales)
                            {
                                *to = E::round(if E::IS_SCALED { x / scale } else { x });
                            }
                        }
                    },
                )
            };
            let packed = (0..runs).map(&mut pack).collect::<io::Result<Vec<_>>>()?;
            let stripes = std::array::from_fn(|stripe| packed[stripe % runs].skip(stripe / runs * len));
            // Fetching ahead by hand only gets in the way of main memory.
            let prefetch_bytes = if runs == 1 { PREFETCH_BYTES } else { 0 };
            Ok(Panel {
                inputs,
                column,
                vectors: len / T::LANES,
                bias,
                scales,
                stripes,
                runs,
                stride,
                prefetch_bytes,
            })
        };
        let columns = |run: Range<usize>| {
            (run.start * T::LANES, &bias[run.start * T::LANES..bias.len().min(run.end * T::LANES)])
        };
        even_runs(bias.len().div_ceil(T::LANES), panel_vectors)
            .map(columns)
            .map(panel)
            .collect::<io::Result<_>>()
            .map(|panels| Self(panels, PhantomData))
    }
}

impl<T: Target, E: Stored> Multiply<T> for Product<T, E> {
    #[inline(always)]
    fn multiply(&self, target: T, operands: &Operands, count: usize) {
        let panels = &self.0[..if operands.is_brief { 1 } else { self.0.len() }];
        for turn in 0..panels.len() {
            let panel = &panels[if operands.is_backwards { panels.len() - 1 - turn } else { turn }];
            if count > 1 {
                panel.rows(target, operands, count);
            } else {
                with_vectors!(target, panel.vectors, [1 2 3 4 5 6 7 8] up to PANEL, |VECTORS| panel.row::<T, VECTORS>(target, operands));
            }
        }
    }
}

#[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
impl<E: Stored> Panel<E> {
    /// One row by the whole panel, reading the stripes together.
    #[inline(always)]
    fn row<T: Target, const VECTORS: usize>(&self, target: T, operands: &Operands) {
        let inputs = if operands.is_brief { self.inputs.min(BRIEF_INPUTS) } else { self.inputs };
        let (rounds, rest) = operands.input.cells[..inputs].as_chunks::<STRIPES>();
        // A narrow panel keeps several sums of each output, so that it does not wait for each in turn.
        let parts = (PANEL / VECTORS.next_power_of_two()).min(STRIPES);
        let mut sums = [[target.splat(-0.0); VECTORS]; STRIPES];
        macro_rules! add {
            ($round:expr, $inputs:expr, $($stripe:literal)*) => {$(
                if let Some(x) = $inputs.get($stripe) {
                    let x = target.splat(x.get());
                    let sums = &mut sums[$stripe % parts];
                    let weights = self.stripes[$stripe].as_ptr().wrapping_add($round * self.stride);
                    for vector in 0..VECTORS {
                        // SAFETY: the stripe holds `VECTORS` vectors for each of its inputs.
                        sums[vector] = x.mul_add(unsafe { E::read(target, weights.add(vector * T::LANES)) }, sums[vector]);
                        let offset = vector * T::LANES * size_of::<E>();
                        if offset.is_multiple_of(LINE_BYTES) {
                            target.prefetch(weights, self.prefetch_bytes + offset);
                        }
                    }
                }
            )*};
        }
        for (round, inputs) in rounds.iter().enumerate() {
            add!(round, inputs, 0 1 2 3);
        }
        add!(rounds.len(), rest, 0 1 2);
        for vector in 0..VECTORS {
            sums[0][vector] = (sums[0][vector] + sums[1][vector]) + (sums[2][vector] + sums[3][vector]);
        }
        self.finish(target, operands, 0, 0, [sums[0]]);
    }

    /// Two rows or more, on as much of the panel at a time as the registers hold.
    #[inline(never)]
    fn rows<T: Target>(&self, target: T, operands: &Operands, count: usize) {
        for run in even_runs(self.vectors, widest::<T>()) {
            with_vectors!(target, run.len(), [1 2 3 4] up to widest::<T>(), |VECTORS| {
                let mut row = 0;
                while row < count {
                    // No single row is left over.
                    row += match count - row {
                        2 | 4 => self.tile::<T, 2, VECTORS>(target, operands, row, run.start),
                        3 | 5 | 7 => self.tile::<T, 3, VECTORS>(target, operands, row, run.start),
                        _ => self.tile::<T, TILE_ROWS, VECTORS>(target, operands, row, run.start),
                    };
                }
            });
        }
    }

    /// `ROWS` rows from `first_row` on, by `VECTORS` vectors from `first_vector` on.
    #[inline(always)]
    fn tile<T: Target, const ROWS: usize, const VECTORS: usize>(
        &self,
        target: T,
        operands: &Operands,
        first_row: usize,
        first_vector: usize,
    ) -> usize {
        assert!(first_vector + VECTORS <= self.vectors);
        let stride = operands.input.stride;
        let input = &operands.input.cells[first_row * stride..][..(ROWS - 1) * stride + self.inputs];
        let (len, mut sums) = (self.vectors * T::LANES, [[target.splat(0.0); VECTORS]; ROWS]);
        // The next panel is packed right after this one. Each tile fetches one of its vectors for each input.
        let turn = first_row.div_ceil(TILE_ROWS) % VECTORS;
        let ahead_bytes = (self.stripes[0].len() + turn * T::LANES) * size_of::<E>();
        for run in 0..self.runs {
            let mut weights = self.stripes[run].as_ptr().wrapping_add(first_vector * T::LANES);
            let mut index = run;
            while index < self.inputs {
                target.prefetch_far(weights, ahead_bytes);
                let mut line = [target.splat(0.0); VECTORS];
                for vector in 0..VECTORS {
                    // SAFETY: a run holds all of the panel's vectors for each of its inputs, one after another.
                    line[vector] = unsafe { E::read(target, weights.add(vector * T::LANES)) };
                }
                for row in 0..ROWS {
                    // SAFETY: `input` ends with the last input of the last row.
                    let x = target.splat(unsafe { input.get_unchecked(row * stride + index) }.get());
                    for vector in 0..VECTORS {
                        sums[row][vector] = x.mul_add(line[vector], sums[row][vector]);
                    }
                }
                (weights, index) = (weights.wrapping_add(len), index + self.runs);
            }
        }
        self.finish(target, operands, first_row, first_vector, sums);
        ROWS
    }

    #[inline(always)]
    fn finish<T: Target, const ROWS: usize, const VECTORS: usize>(
        &self,
        target: T,
        operands: &Operands,
        first_row: usize,
        first_vector: usize,
        mut sums: [[Vector<T>; VECTORS]; ROWS],
    ) {
        let first = first_vector * T::LANES;
        let len = VECTORS * T::LANES;
        let block = |rows| Rows::after(rows, first_row, self.column + first).block(ROWS, len);
        let bias = &self.bias[first..][..len];
        let output = block(operands.output);
        let floor = operands.floor;
        for vector in 0..VECTORS {
            let bias = target.load(bias, vector * T::LANES);
            for row in 0..ROWS {
                sums[row][vector] = if E::IS_SCALED {
                    sums[row][vector].mul_add(target.load(&self.scales, first + vector * T::LANES), bias)
                } else {
                    sums[row][vector] + bias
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
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                sums[row][vector].at_least(target.splat(floor)).store(output.row(row), vector * T::LANES);
            }
        }
    }
}
