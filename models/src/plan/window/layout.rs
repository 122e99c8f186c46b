//! The order in which a tensor's elements go into rows: oldest first, and where possible as they lie already.

use super::tables::{Cell, Tables, runs};
use crate::plan::Span;

pub struct Layout {
    /// The tensor's row-major positions, row by row.
    order: Vec<usize>,
    pub width: usize,
}

impl Layout {
    /// Whole runs of `width` elements, in any order of rows.
    pub fn by_rows(tables: &Tables, cells: &[Cell], width: usize) -> Self {
        let mut rows: Vec<_> = (0..cells.len() / width).collect();
        rows.sort_by_cached_key(|row| {
            let cells = &cells[row * width..][..width];
            (tables.latest(runs(cells)), cells.iter().find_map(|cell| cell.address()))
        });
        Self::of_rows(rows, width)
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
