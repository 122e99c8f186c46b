//! Products of two matrices that both lie in scratch, and so cannot be packed beforehand.

use super::frame::{Frame, Kernel, Rows, even_runs, widest, with_vectors};
use super::simd::Target;
use attick_models::plan::Span;

/// `output = left * right`.
#[derive(Clone, Copy)]
pub struct Factors<'a> {
    pub left: Rows<'a>,
    /// From one column of `left` to the next, so that it may be read transposed.
    pub left_step: usize,
    pub inner: usize,
    pub right: Rows<'a>,
    pub output: Rows<'a>,
}

#[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
impl Factors<'_> {
    /// Takes up to [`widest`] vectors.
    #[inline(never)]
    pub fn multiply<T: Target>(&self, target: T, rows: usize, vectors: usize) {
        with_vectors!(target, vectors, [1 2 3 4] up to widest::<T>(), |VECTORS| {
            // Tiles of 6 and 4 rows make up any even count from 4 on.
            let fours = [0, 0, 2, 2, 1, 1][rows % 6];
            let mut row = 0;
            while row + 6 + 4 * fours <= rows {
                row += self.tile::<T, 6, VECTORS>(target, row);
            }
            while row + 4 <= rows {
                row += self.tile::<T, 4, VECTORS>(target, row);
            }
            while row < rows {
                row += self.tile::<T, 1, VECTORS>(target, row);
            }
        });
    }

    #[inline(always)]
    fn tile<T: Target, const ROWS: usize, const VECTORS: usize>(&self, target: T, first: usize) -> usize {
        let Self { left, left_step, inner, right, output } = *self;
        let lefts = &left.row(first)[..=(ROWS - 1) * left.stride + (inner - 1) * left_step];
        let right = right.block(inner, VECTORS * T::LANES);
        let output = output.after(first, 0).block(ROWS, VECTORS * T::LANES);
        let mut sums = [[target.splat(0.0); VECTORS]; ROWS];
        for index in 0..inner {
            let line = right.row(index);
            for row in 0..ROWS {
                // SAFETY: `lefts` ends with the last number of the last row.
                let x =
                    target.splat(unsafe { lefts.get_unchecked(row * left.stride + index * left_step) }.get());
                for vector in 0..VECTORS {
                    sums[row][vector] = x.mul_add(target.load(line, vector * T::LANES), sums[row][vector]);
                }
            }
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                sums[row][vector].store(output.row(row), vector * T::LANES);
            }
        }
        ROWS
    }
}

pub struct Matmul {
    pub left: Span,
    pub right: Span,
    pub group: usize,
    pub skipped: usize,
    pub output: Span,
}

impl<T: Target> Kernel<T> for Matmul {
    fn run(&self, target: T, frame: &mut Frame) {
        let scratch = frame.rows;
        let inner = self.left.len;
        let mut row = 0;
        while row < frame.count {
            let matrix = (self.skipped + row) / self.group;
            let end = frame.count.min((matrix + 1) * self.group - self.skipped);
            for run in even_runs(self.output.len.div_ceil(T::LANES), widest::<T>()) {
                let factors = Factors {
                    left: scratch.from(self.left).after(row, 0),
                    left_step: 1,
                    inner,
                    right: scratch.from(self.right).after(matrix * inner, run.start * T::LANES),
                    output: scratch.from(self.output).after(row, run.start * T::LANES),
                };
                factors.multiply(target, end - row, run.len());
            }
            row = end;
        }
    }
}
