//! What a traced tensor is, as seen from one tick.

use crate::constant::{Constant, Precision};
use crate::graph::NodeId;
use crate::tensor::{Tensor, with_rank};
use std::rc::Rc;

/// A tensor that does not depend on the input. It may still vary along time, as a mask does.
#[derive(Clone)]
pub(super) struct Fixed {
    pub values: Rc<Tensor<f64>>,
    pub precision: Precision,
}

impl Fixed {
    /// Values taken from this tensor, as the stream graph stores them.
    pub fn store(&self, values: &Tensor<f64>) -> Constant {
        Constant::stored(values, self.precision)
    }

    /// Broadcasts to `shape`. Returns each element's position at tick 0, and the stride of each time axis.
    pub fn positions<const N: usize>(
        &self,
        shape: &[usize],
        times: [usize; N],
    ) -> (Tensor<usize>, [usize; N]) {
        let own = with_rank(&self.values.shape, shape.len());
        let stride = |axis: usize| if own[axis] == 1 { 0 } else { own[axis + 1..].iter().product() };
        let tick = one_tick(shape, &times);
        let position = |mut at: usize| {
            let mut position = 0;
            for (axis, size) in tick.iter().enumerate().rev() {
                position += at % size * stride(axis);
                at /= size;
            }
            position
        };
        (Tensor::from_fn(tick.clone(), position), times.map(stride))
    }

    /// Broadcasts to `shape` and gives each element's course along `axis`.
    pub fn series(&self, shape: &[usize], axis: usize) -> Tensor<Series> {
        let (starts, [stride]) = self.positions(shape, [axis]);
        starts.map(|&start| Series { table: self.values.clone(), start, stride, rows: shape[axis] })
    }
}

/// One element of a fixed tensor, along time.
#[derive(Clone)]
pub(super) struct Series {
    table: Rc<Tensor<f64>>,
    start: usize,
    stride: usize,
    pub rows: usize,
}

impl Series {
    pub fn at(&self, row: usize) -> f64 {
        self.table.data[self.start + row * self.stride]
    }

    /// The row from which it no longer changes.
    pub fn settles_at(&self) -> usize {
        let moves = |&row: &usize| self.at(row) != self.at(row - 1);
        if self.stride == 0 { 0 } else { (1..self.rows).rfind(moves).unwrap_or(0) }
    }
}

/// A tensor with one time axis, each of whose rows is the same function of the ticks up to its own.
#[derive(Clone)]
pub(super) struct Rows {
    /// Has the traced shape, but size 1 on the time axis.
    pub elements: Tensor<Element>,
    pub axis: usize,
    pub timing: Timing,
}

impl Rows {
    /// The elements that give the same rows at a smaller delay.
    pub fn at_delay(&self, delay: isize) -> Tensor<Element> {
        self.elements.map(|&element| self.timing.earlier(element, (self.timing.delay - delay) as usize))
    }

    /// The same rows with any padding turned into lags, so that a function of them also covers the zeros.
    pub fn undelayed(&self) -> Self {
        let delay = self.timing.delay.min(0);
        Self { elements: self.at_delay(delay), axis: self.axis, timing: self.timing.with_delay(delay) }
    }

    /// The elements, with each run along `axis` together.
    pub fn runs(&self, axis: usize) -> Tensor<Element> {
        self.elements.permute(&axis_last(self.elements.shape.len(), axis))
    }
}

/// Which tick each row along the time axis stands for.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub rows: usize,
    /// Rows from here on have read padding at the end, and must be cut off before the output.
    pub true_rows: usize,
    /// Row r holds the elements of tick `r - delay`, or zeros before the first. Below zero it sees the
    /// future.
    pub delay: isize,
    /// The rows before the first tick repeat it, in place of zeros. Never set unless there are such rows.
    pub repeats_first: bool,
    /// The traced operation that moved the rows ahead, if one did.
    pub moved_by: NodeId,
}

impl Timing {
    pub const fn whole(ticks: usize) -> Self {
        Self { rows: ticks, true_rows: ticks, delay: 0, repeats_first: false, moved_by: 0 }
    }

    pub const fn with_delay(self, delay: isize) -> Self {
        Self { delay, repeats_first: self.repeats_first && delay > 0, ..self }
    }

    /// An element of these rows as it is `ticks` rows earlier.
    pub const fn earlier(self, element: Element, ticks: usize) -> Element {
        if self.repeats_first {
            Element { held_lag: element.held_lag + ticks, ..element }
        } else {
            element.lagged(ticks)
        }
    }
}

/// One element of a tick: `scale` times its source as it was `lag` ticks ago, or zero before the first tick.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Element {
    pub source: Source,
    pub scale: f64,
    pub lag: usize,
    /// A lag that is taken before `lag`, and that gives the first tick where it reaches back further.
    pub held_lag: usize,
}

impl Element {
    pub const fn new(source: Source) -> Self {
        Self { source, scale: 1.0, lag: 0, held_lag: 0 }
    }

    /// The node and the column of an element that is not a sum.
    pub fn column(self) -> (NodeId, usize) {
        let Source::Column { node, column } = self.source else { unreachable!("sums are refused first") };
        (node, column)
    }

    pub const fn times(self, factor: f64) -> Self {
        Self { scale: self.scale * factor, ..self }
    }

    pub const fn lagged(self, ticks: usize) -> Self {
        Self { lag: self.lag + ticks, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    /// A column of a node of the stream graph.
    Column { node: NodeId, column: usize },
    /// An entry of `Importer::sums`.
    Sum(usize),
}

/// Columns weighted by tables of positions. Only attention can make those relative, as a rotation.
pub(super) struct TableSum {
    pub terms: Vec<(Element, Option<Series>)>,
    /// The traced operation that brought in a table.
    pub origin: NodeId,
}

pub(super) fn one_tick(shape: &[usize], times: &[usize]) -> Vec<usize> {
    shape.iter().enumerate().map(|(axis, &size)| if times.contains(&axis) { 1 } else { size }).collect()
}

/// The axes in order, but for `axis`, which comes last.
pub(super) fn axis_last(rank: usize, axis: usize) -> Vec<usize> {
    (0..rank).filter(|&other| other != axis).chain([axis]).collect()
}

/// The position of `item` in `items`, to which it is added if new.
pub(super) fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}
