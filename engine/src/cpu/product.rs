//! Rows times a packed matrix: broadcast and multiply-add, with no sums across lanes.

use super::frame::Rows;
use super::memory::{LINE_BYTES, Packed, Packer};
use super::simd::{Stored, Target, Vector};
use attick_models::plan::Matrix;
use std::io;

/// The widest panel, in vectors: enough independent sums to keep two multiply-add units busy.
const PANEL: usize = 8;
/// The rows that share one reading of a weight.
pub const TILE_ROWS: usize = 6;

/// How many places of a matrix are read at once.
#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    /// Fastest from the caches.
    One,
    /// One for each vector of a panel. Fastest from main memory.
    Many,
}

/// A matrix as panels of columns, each stored whole, and a bias.
pub struct Product<E> {
    inputs: usize,
    panels: Vec<Panel>,
    bias: Packed<f32>,
    weights: Packed<E>,
}

#[derive(Clone, Copy)]
struct Panel {
    column: usize,
    vectors: usize,
    /// Vector `v` of input `i` is at `start + i * input_stride + v * vector_stride`.
    start: usize,
    input_stride: usize,
    vector_stride: usize,
}

impl Panel {
    fn end(self, inputs: usize, lanes: usize) -> usize {
        self.start + (inputs - 1) * self.input_stride + (self.vectors - 1) * self.vector_stride + lanes
    }
}

/// `output = max(input * weights + bias + residual, floor)`.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub input: Rows<'a>,
    pub residual: Option<Rows<'a>>,
    pub output: Rows<'a>,
    pub floor: f32,
}

/// Calls a tile of `$rows` rows with the panel's width as a constant.
macro_rules! tile {
    ($product:expr, $rows:expr, $panel:expr, $args:tt, [$($vectors:literal x $sums:literal),*]) => {
        match $panel.vectors {
            $($vectors => $product.tile::<T, { $rows }, $vectors, $sums>$args,)*
            _ => unreachable!("a panel is no wider than its widest tile"),
        }
    };
}

impl<E: Stored> Product<E> {
    pub fn new<T: Target>(
        packer: &mut Packer,
        matrix: &Matrix,
        bias: &[f32],
        streams: Streams,
    ) -> io::Result<Self> {
        let (inputs, mut vectors_left) = (matrix.rows(), matrix.columns().div_ceil(T::LANES));
        let (mut panels, mut column, mut start) = (Vec::new(), 0, 0);
        while vectors_left > 0 {
            let vectors = vectors_left.min(PANEL);
            let (input_stride, vector_stride) = match streams {
                Streams::One => (vectors * T::LANES, T::LANES),
                // The odd line keeps the streams in different cache sets.
                Streams::Many => (T::LANES, inputs * T::LANES + LINE_BYTES / size_of::<E>()),
            };
            let panel = Panel { column, vectors, start, input_stride, vector_stride };
            (vectors_left, column, start) =
                (vectors_left - vectors, column + vectors * T::LANES, panel.end(inputs, T::LANES));
            panels.push(panel);
        }
        let bias = packer.pack(bias)?;
        let weights = packer.pack_with(start, |weights| {
            for panel in &panels {
                for (input, vector) in
                    (0..inputs).flat_map(|input| (0..panel.vectors).map(move |vector| (input, vector)))
                {
                    let at = panel.start + input * panel.input_stride + vector * panel.vector_stride;
                    for (lane, weight) in weights[at..at + T::LANES].iter_mut().enumerate() {
                        *weight = E::round(matrix.get(input, panel.column + vector * T::LANES + lane));
                    }
                }
            }
        })?;
        Ok(Self { inputs, panels, bias, weights })
    }

    #[inline(always)]
    pub fn multiply<T: Target>(&self, target: T, operands: &Operands, count: usize) {
        for panel in &self.panels {
            if count > 1 {
                target.enter(
                    #[inline(always)]
                    || self.pairs_of_rows(target, operands, panel, count),
                );
            }
            if count % 2 == 1 {
                tile!(self, 1, panel, (target, operands, panel, count - 1), [1 x 4, 2 x 4, 3 x 2, 4 x 2, 5 x 1, 6 x 1, 7 x 1, 8 x 1]);
            }
        }
    }

    /// All rows but an odd last one, on as much of the panel at a time as the registers hold.
    #[inline(always)]
    fn pairs_of_rows<T: Target>(&self, target: T, operands: &Operands, panel: &Panel, count: usize) {
        let widest = T::REGISTERS / 8;
        for first in (0..panel.vectors).step_by(widest) {
            let (column, start) =
                (panel.column + first * T::LANES, panel.start + first * panel.vector_stride);
            let part = &Panel { column, start, vectors: widest.min(panel.vectors - first), ..*panel };
            let mut row = 0;
            while count - row >= TILE_ROWS {
                tile!(self, TILE_ROWS, part, (target, operands, part, row), [1 x 1, 2 x 1, 3 x 1, 4 x 1]);
                row += TILE_ROWS;
            }
            while count - row >= 2 {
                tile!(self, 2, part, (target, operands, part, row), [1 x 2, 2 x 2, 3 x 1, 4 x 1]);
                row += 2;
            }
        }
    }

    /// `ROWS` rows from `first_row` on, by `VECTORS` vectors. A narrow tile keeps `SUMS` sums of each output,
    /// so that it does not wait for each multiply-add in turn.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
    fn tile<T: Target, const ROWS: usize, const VECTORS: usize, const SUMS: usize>(
        &self,
        target: T,
        operands: &Operands,
        panel: &Panel,
        first_row: usize,
    ) {
        let stride = operands.input.stride;
        let input = &operands.input.cells[first_row * stride..][..(ROWS - 1) * stride + self.inputs];
        let weights = &self.weights[panel.start..panel.end(self.inputs, T::LANES)];
        let mut sums = [[[target.splat(0.0); VECTORS]; ROWS]; SUMS];
        macro_rules! add_input {
            ($index:expr, $sums:expr) => {
                let mut line = [target.splat(0.0); VECTORS];
                for vector in 0..VECTORS {
                    let at = $index * panel.input_stride + vector * panel.vector_stride;
                    // SAFETY: `weights` ends with the last vector of the last input, and `VECTORS` is the panel's width.
                    line[vector] = unsafe { E::read(target, weights.as_ptr().add(at)) };
                }
                for row in 0..ROWS {
                    // SAFETY: `input` ends with the last input of the last row.
                    let x = target.splat(unsafe { input.get_unchecked(row * stride + $index) }.get());
                    for vector in 0..VECTORS {
                        $sums[row][vector] = x.mul_add(line[vector], $sums[row][vector]);
                    }
                }
            };
        }
        for round in 0..self.inputs / SUMS {
            for sum in 0..SUMS {
                add_input!(round * SUMS + sum, sums[sum]);
            }
        }
        for index in self.inputs - self.inputs % SUMS..self.inputs {
            add_input!(index, sums[0]);
        }

        let len = VECTORS * T::LANES;
        let bias = &self.bias[panel.column..][..len];
        let residual = operands.residual.unwrap_or(operands.output);
        for row in 0..ROWS {
            let residual = &residual.cells[(first_row + row) * residual.stride + panel.column..][..len];
            let output =
                &operands.output.cells[(first_row + row) * operands.output.stride + panel.column..][..len];
            for vector in 0..VECTORS {
                let at = vector * T::LANES;
                let mut y: Vector<T> = target.load(bias, at);
                if operands.residual.is_some() {
                    y = y + target.load(residual, at);
                }
                for sum in 0..SUMS {
                    y = y + sums[sum][row][vector];
                }
                y.at_least(target.splat(operands.floor)).store(output, at);
            }
        }
    }
}
