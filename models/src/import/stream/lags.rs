//! Lags that the builder does not take one by one: many of one node, and those that hold the first tick.

use super::builder::Builder;
use super::symbolic::{Cell, Source};
use crate::Tensor;
use crate::graph::{NodeId, Op};
use std::collections::{BTreeMap, BTreeSet};

/// From this many lags of one node on, they share one history in place of a ring and a stage each.
const FEWEST_SHARED_LAGS: usize = 4;
/// A history copies all of its ticks, so one in this many at least must be wanted.
const SPARSEST_HISTORY: usize = 4;

impl Builder {
    /// The same cells with plain lags only. A held lag of k is the plain one from tick k on, and tick 0 before.
    pub fn without_held_lags(&mut self, cells: &[Cell]) -> Vec<Cell> {
        let held: Vec<_> = cells.iter().filter(|cell| cell.held_lag > 0).collect();
        let Some(oldest) = held.iter().map(|cell| cell.held_lag).max() else { return cells.to_vec() };
        let one = self.ones();
        let each = |make: &dyn Fn(&Cell) -> Cell| held.iter().map(|cell| make(cell)).collect::<Vec<_>>();

        // A moving sum of a value that is zero after tick 0 keeps that tick for as long as it is needed.
        let sources: BTreeSet<_> = held.iter().map(|cell| cell.source).collect();
        let sources: Vec<_> = sources.into_iter().collect();
        let current = self.gather(&sources.iter().map(|&source| Cell::new(source)).collect::<Vec<_>>());
        let has_started = self.gather(&[one.lagged(1)]);
        let zero = self.floats(&Tensor::new([1], vec![0.0]));
        let pulse = self.pointwise(Op::Where, &[has_started, zero, current]);
        let kept = self.depthwise(pulse, Tensor::from_fn([oldest, sources.len()], |_| 1.0), 1);
        let kept = self.cells(kept);

        let is_reached = self.gather(&each(&|cell| one.lagged(cell.held_lag)));
        let lagged = self.gather(&each(&|cell| Cell::new(cell.source).lagged(cell.held_lag)));
        let first = self.gather(&each(&|cell| kept[sources.partition_point(|&source| source < cell.source)]));
        let chosen = self.pointwise(Op::Where, &[is_reached, lagged, first]);
        let mut chosen = self.cells(chosen).into_iter();
        let plain = |&cell: &Cell| match cell.held_lag {
            0 => cell,
            _ => chosen.next().expect("one for each held cell").times(cell.scale).lagged(cell.lag),
        };
        cells.iter().map(plain).collect()
    }

    /// The same cells, where those that take many lags of one node read a history of it.
    pub fn with_histories(&mut self, mut cells: Vec<Cell>) -> Vec<Cell> {
        let mut wanted: BTreeMap<NodeId, (BTreeSet<usize>, BTreeSet<usize>)> = BTreeMap::new();
        for cell in cells.iter().filter(|cell| cell.lag > 0) {
            let (node, column) = cell.column();
            let (lags, columns) = wanted.entry(node).or_default();
            lags.insert(cell.lag);
            columns.insert(column);
        }
        for (node, (lags, columns)) in wanted {
            let oldest = *lags.last().expect("an entry has a lag");
            if lags.len() < FEWEST_SHARED_LAGS || oldest > SPARSEST_HISTORY * lags.len() {
                continue;
            }
            let columns: Vec<_> = columns.into_iter().collect();
            let read = self.select(node, &columns);
            let history = self.push(Op::History { taps: oldest + 1 }, &[read], &[oldest + 1, columns.len()]);
            for cell in cells.iter_mut().filter(|cell| cell.column().0 == node) {
                if let Ok(place) = columns.binary_search(&cell.column().1) {
                    let column = (oldest - cell.lag) * columns.len() + place;
                    *cell = Cell::new(Source::Column { node: history, column }).times(cell.scale);
                }
            }
        }
        cells
    }
}
