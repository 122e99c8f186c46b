//! The order in which a tensor's elements go into rows: oldest first, and where possible as they lie already.

use super::tables::{Cell, Tables, runs};
use crate::Tensor;
use crate::plan::Span;

pub struct Layout {
    /// The tensor's row-major positions, row by row.
    order: Vec<usize>,
    pub width: usize,
}

impl Layout {
    /// Whole runs of `width` elements, in any order of rows.
    pub fn by_rows(tables: &Tables, cells: &[Cell], width: usize) -> Self {
        let mut latest: Vec<_> = cells.chunks(width).map(|row| tables.latest(runs(row))).collect();
        let ascending = latest.chunk_by(|a, b| a <= b).next().map_or(0, <[_]>::len);
        // Rows over a padded end may see only older ticks. They stay last, so that the rest lie evenly.
        if 2 * ascending > latest.len() && latest.iter().all(|&tick| tick <= latest[ascending - 1]) {
            let newest = latest[ascending - 1];
            latest[ascending..].fill(newest);
        }
        let mut rows: Vec<_> = (0..latest.len()).collect();
        rows.sort_by_cached_key(|&row| {
            (
                latest[row],
                cells[row * width..][..width].iter().find_map(|cell| cell.address()).unwrap_or(usize::MAX),
            )
        });
        Self::of_rows(rows, width)
    }

    /// Rows along the axis on which most cells follow their neighbours. So a tensor that the graph holds
    /// with time last still has a row a tick, and can be kept from window to window.
    pub fn along_the_grain(tables: &Tables, x: &Tensor<Cell>) -> Self {
        let positions = Tensor::from_fn(x.shape.clone(), |at| at);
        let along = |axis: usize| {
            let axes: Vec<_> = (0..x.shape.len()).filter(|&other| other != axis).chain([axis]).collect();
            Self { order: positions.permute(&axes).data, width: x.shape[axis] }
        };
        let followers = |layout: &Self| -> usize {
            layout.arrange(&x.data).chunks(layout.width).flat_map(runs).map(|run| run.len() - 1).sum()
        };
        let turned = (0..x.shape.len()).map(along).max_by_key(followers).unwrap_or(Self::in_order(1, 1));
        let sorted = Self::by_rows(tables, &turned.arrange(&x.data), turned.width);
        Self { order: sorted.order.iter().map(|&at| turned.order[at]).collect(), ..turned }
    }

    pub fn in_order(rows: usize, width: usize) -> Self {
        Self::of_rows(0..rows, width)
    }

    /// The layout in which the cells need no copying, if there is one.
    pub fn as_they_lie(tables: &Tables, cells: &[Cell]) -> Option<Self> {
        let mut order: Vec<_> = (0..cells.len()).collect();
        order.sort_by_key(|&at| cells[at]);
        let mut layout = Self { order, width: 1 };
        let sorted = layout.arrange(cells);
        let first = runs(&sorted).next()?;
        let table = tables.at(first.start);
        let row_end = table.span.after(table.rows_at(&first).start).range().end;
        layout.width = first.end.min(row_end) - first.start;
        let fits = cells.len().is_multiple_of(layout.width) && tables.find(&sorted, layout.width).is_some();
        (fits && sorted.is_sorted_by(|a, b| a < b)).then_some(layout)
    }

    fn of_rows(rows: impl IntoIterator<Item = usize>, width: usize) -> Self {
        Self { order: rows.into_iter().flat_map(|row| row * width..(row + 1) * width).collect(), width }
    }

    /// The same order of whole rows, for a tensor whose rows have another width.
    pub fn resized(&self, width: usize) -> Self {
        Self::of_rows(self.order.iter().step_by(self.width).map(|at| at / self.width), width)
    }

    pub fn rows(&self) -> usize {
        self.order.len() / self.width
    }

    pub fn arrange(&self, cells: &[Cell]) -> Vec<Cell> {
        self.order.iter().map(|&at| cells[at]).collect()
    }

    pub fn operand(&self, tables: &mut Tables, cells: &[Cell]) -> Result<Span, String> {
        tables.operand(&self.arrange(cells), self.width)
    }

    /// The row-major cells of the tensor that `span` holds in this layout.
    pub fn cells(&self, span: Span) -> Vec<Cell> {
        let mut cells = vec![Cell::At(0); self.order.len()];
        let addresses = (0..self.rows()).flat_map(|row| span.after(row).range());
        self.order.iter().zip(addresses).for_each(|(&at, address)| cells[at] = Cell::at(address));
        cells
    }
}
