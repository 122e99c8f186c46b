//! Chooses the grid of a fused stage, and finds along which of its axes an operand repeats.

use crate::plan::fused::{Grid, Strides};
use crate::plan::stream::values::ColumnId;

/// The lanes of a common vector. The costs here are rough cycles of such a CPU, and only rank the grids.
pub const VECTOR_LANES: usize = 8;
/// What starting on a line of lanes costs each formula, where each vector costs it 1.
const LINE_COST: usize = 3;
/// The numbers of an operand that a copy lays out in a cycle, if they are not in order already.
const COPIED_IN_A_CYCLE: usize = 2;

/// A grid, and where each of its points is in a strip.
#[derive(Clone, Copy)]
pub struct Layout {
    pub grid: Grid,
    /// The steps through a strip along the groups, terms and lanes.
    steps: [usize; 3],
}

impl Layout {
    /// The cheapest for `formulas` formulas on `operands`. With `summed`, each run of that many columns of a
    /// strip is the terms of one sum.
    pub fn choose(points: usize, summed: Option<usize>, formulas: usize, operands: &[&[ColumnId]]) -> Self {
        let cost = |layout: &Self| {
            let lanes = layout.grid.lanes;
            let arithmetic = formulas * (points / lanes) * (LINE_COST + lanes.div_ceil(VECTOR_LANES));
            let laid_out: usize =
                operands.iter().map(|strip| layout.own_sizes(strip).iter().product::<usize>()).sum();
            arithmetic + laid_out / COPIED_IN_A_CYCLE
        };
        let cheapest = |count: usize, layout: &dyn Fn(usize) -> Self| {
            let divisors = (1..=count).filter(|&size| count.is_multiple_of(size));
            divisors.map(layout).min_by_key(cost).expect("1 divides any count")
        };
        if let Some(terms) = summed {
            let sums = points / terms;
            return cheapest(sums, &|lanes| Self {
                grid: Grid { groups: sums / lanes, terms, lanes },
                steps: [lanes * terms, 1, terms],
            });
        }
        let in_order = |terms: usize, lanes: usize| Self {
            grid: Grid { groups: points / terms / lanes, terms, lanes },
            steps: [terms * lanes, lanes, 1],
        };
        let lanes = cheapest(points, &|lanes| in_order(points / lanes, lanes)).grid.lanes;
        // Of equal costs the first wins, and that should be the one with the most terms.
        cheapest(points / lanes, &|groups| in_order(points / lanes / groups, lanes))
    }

    /// A strip in the grid's order.
    pub fn arranged<T: Copy>(&self, strip: &[T]) -> Vec<T> {
        self.places(self.sizes()).map(|at| strip[at]).collect()
    }

    /// A strip in the grid's order, but only once along each axis on which it repeats.
    pub fn compacted<T: Copy + PartialEq>(&self, strip: &[T]) -> (Vec<T>, Strides) {
        let sizes @ [_, terms, lanes] = self.own_sizes(strip);
        let dense = [terms * lanes, lanes, 1];
        // A lone lane counts as a run, so that a device need not broadcast it.
        let is_kept = |axis: usize| sizes[axis] > 1 || (axis == 2 && self.grid.lanes == 1);
        let strides = [0, 1, 2].map(|axis| if is_kept(axis) { dense[axis] } else { 0 });
        (self.places(sizes).map(|at| strip[at]).collect(), strides)
    }

    const fn sizes(&self) -> [usize; 3] {
        [self.grid.groups, self.grid.terms, self.grid.lanes]
    }

    /// The grid's sizes, with 1 for each axis along which `strip` repeats.
    fn own_sizes<T: PartialEq>(&self, strip: &[T]) -> [usize; 3] {
        [0, 1, 2].map(|axis| {
            let mut but_last = self.sizes();
            but_last[axis] -= 1;
            let repeats = self.places(but_last).all(|at| strip[at] == strip[at + self.steps[axis]]);
            if repeats { 1 } else { self.sizes()[axis] }
        })
    }

    /// Where the points of the grid's first corner of these sizes are in a strip, in row-major order.
    fn places(&self, [groups, terms, lanes]: [usize; 3]) -> impl Iterator<Item = usize> + use<> {
        let [group_step, term_step, lane_step] = self.steps;
        let lines = (0..groups)
            .flat_map(move |group| (0..terms).map(move |term| group * group_step + term * term_step));
        lines.flat_map(move |line| (0..lanes).map(move |lane| line + lane * lane_step))
    }
}
