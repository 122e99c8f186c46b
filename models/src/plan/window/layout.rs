//! The order in which a tensor's elements go into rows: oldest first, and where possible as they lie already.

use super::origin::{Origin, Origins, runs};
use super::tables::Tables;
use crate::Tensor;
use crate::plan::program::ALIGN;
use crate::plan::stage::Span;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Past this many tables in one tensor, a copy costs less than a stage for each.
const MAX_PARTS: usize = 64;
/// A table whose kept and new rows alternate more often than this is computed whole.
const SCATTERED_RUNS: usize = 16;
/// Narrow rows are joined up to this width, past which the cost of starting a row no longer shows.
const JOINED_WIDTH: usize = 4 * ALIGN;

pub struct Layout {
    /// The tensor's row-major positions, row by row. A part of a tensor lists only its own.
    order: Vec<usize>,
    pub width: usize,
}

impl Layout {
    pub fn in_order(rows: usize, width: usize) -> Self {
        Self::of_rows(0..rows, width)
    }

    /// Whole runs of `width` elements, in any order of rows.
    pub fn by_rows(tables: &Tables, origins: &[Origin], width: usize) -> Self {
        let mut needed: Vec<_> = origins.chunks(width).map(|row| tables.ticks_needed(row)).collect();
        let ascending = needed.chunk_by(|a, b| a <= b).next().map_or(0, <[_]>::len);
        // Rows over a padded end may see only older ticks. They stay last, so that the rest lie evenly.
        if 2 * ascending > needed.len() && needed.iter().all(|&ticks| ticks <= needed[ascending - 1]) {
            let most = needed[ascending - 1];
            needed[ascending..].fill(most);
        }
        let start = |row: usize| origins[row * width..][..width].iter().find_map(|origin| origin.address());
        let mut rows: Vec<_> = (0..needed.len()).collect();
        rows.sort_by_cached_key(|&row| (needed[row], start(row).unwrap_or(usize::MAX)));
        Self::of_rows(rows, width)
    }

    /// The best layout for an operation that treats each element of its operands alike.
    pub fn for_elements(tables: &Tables, operands: &[&Origins]) -> Self {
        let operands = newest_first(operands);
        Self::of_an_operand(tables, &operands).unwrap_or_else(|| Self::along_the_grain(tables, operands[0]))
    }

    /// As [`Self::for_elements`], but a tensor that was joined from several tables is left where it is, with
    /// a layout for each part.
    pub fn for_parts(tables: &Tables, operands: &[&Origins]) -> Vec<Self> {
        let operands = newest_first(operands);
        let whole = Self::of_an_operand(tables, &operands).map(|layout| vec![layout]);
        whole
            .or_else(|| operands.iter().find_map(|operand| Self::by_table(tables, &operand.data)))
            .unwrap_or_else(|| vec![Self::along_the_grain(tables, operands[0])])
    }

    /// The layout in which the numbers need no copying, if there is one.
    pub fn as_they_lie(tables: &Tables, origins: &[Origin]) -> Option<Self> {
        origins[0].address()?;
        Self::of_positions(tables, origins, (0..origins.len()).collect())
    }

    /// Follows the newest operand that lies evenly, whose stage may then take this one in. Where all of them
    /// slide, it follows the one whose new rows lie together, so that the others can be kept.
    fn of_an_operand(tables: &Tables, operands: &[&Origins]) -> Option<Self> {
        let timing = |operand: &Origins| Some(&tables.at(operand.data[0].address()?).timing);
        let all_slide = operands.iter().filter_map(|operand| timing(operand)).all(|timing| timing.slide > 0);
        let mut operands = operands.to_vec();
        if all_slide {
            let is_scattered = |slides: &[bool]| slides.chunk_by(PartialEq::eq).count() > SCATTERED_RUNS;
            operands.sort_by_key(|operand| timing(operand).is_none_or(|timing| is_scattered(&timing.slides)));
        }
        operands.iter().find_map(|operand| Self::as_they_lie(tables, &operand.data))
    }

    fn by_table(tables: &Tables, origins: &[Origin]) -> Option<Vec<Self>> {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for (position, origin) in origins.iter().enumerate() {
            parts.entry(tables.owner(origin.address()?)).or_default().push(position);
        }
        if parts.len() > MAX_PARTS.min(origins.len() / ALIGN) {
            return None;
        }
        parts.into_values().map(|positions| Self::of_positions(tables, origins, positions)).collect()
    }

    fn of_positions(tables: &Tables, origins: &[Origin], mut order: Vec<usize>) -> Option<Self> {
        order.sort_by_key(|&at| origins[at]);
        let mut layout = Self { order, width: 1 };
        let sorted = layout.arrange(origins);
        let first = runs(&sorted).next()?;
        let table = tables.at(first.start);
        let row_end = table.span.after(table.rows_at(&first).start).range().end;
        layout.width = first.end.min(row_end) - first.start;
        let fits = sorted.len().is_multiple_of(layout.width) && tables.find(&sorted, layout.width).is_some();
        (fits && sorted.is_sorted_by(|a, b| a < b)).then_some(layout)
    }

    /// Rows along the axis on which most numbers follow their neighbours. So a tensor that the graph holds
    /// with time last still has a row a tick, and can be kept from window to window.
    fn along_the_grain(tables: &Tables, x: &Origins) -> Self {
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
        let layout = Self { order: sorted.order.iter().map(|&at| turned.order[at]).collect(), ..turned };
        layout.joined(tables, &x.data)
    }

    /// The same order with narrow rows joined, for numbers that have to be copied anyway. Rows that wait for
    /// different ticks stay apart.
    pub fn joined(self, tables: &Tables, origins: &[Origin]) -> Self {
        if self.width >= ALIGN {
            return self;
        }
        let arranged = self.arrange(origins);
        let needed: Vec<_> = arranged.chunks(self.width).map(|row| tables.ticks_needed(row)).collect();
        let fits = |&count: &usize| needed.chunk_by(PartialEq::eq).all(|run| run.len().is_multiple_of(count));
        let count = (1..=JOINED_WIDTH / self.width).rev().find(fits).unwrap_or(1);
        Self { width: count * self.width, ..self }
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

    /// A row-major tensor's elements, row by row of this layout.
    pub fn arrange<T: Copy>(&self, elements: &[T]) -> Vec<T> {
        self.order.iter().map(|&at| elements[at]).collect()
    }

    pub fn operand(&self, tables: &mut Tables, origins: &[Origin]) -> Result<Span, String> {
        tables.operand(&self.arrange(origins), self.width)
    }

    /// The row-major origins of the tensor that `span` holds in this layout.
    pub fn origins(&self, span: Span) -> Vec<Origin> {
        let mut origins = vec![Origin::At(0); self.order.len()];
        self.write_origins(span, &mut origins);
        origins
    }

    /// The same for a part of a tensor.
    pub fn write_origins(&self, span: Span, origins: &mut [Origin]) {
        let addresses = (0..self.rows()).flat_map(|row| span.after(row).range());
        self.order.iter().zip(addresses).for_each(|(&at, address)| origins[at] = Origin::at(address));
    }
}

fn newest_first<'a>(operands: &[&'a Origins]) -> Vec<&'a Origins> {
    let mut operands = operands.to_vec();
    operands.sort_by_key(|operand| Reverse(operand.data.iter().find_map(|origin| origin.address())));
    operands
}
