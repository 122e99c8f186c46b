//! The operations of a window that have no weights: on each element, along each row, or across rows.

use super::layout::Layout;
use super::lower::{Cells, Lowering};
use super::tables::{Cell, runs};
use crate::Tensor;
use crate::graph::{Binary, Reduce, Unary};
use crate::plan::{Elementwise, General, Kind, Norm, Operand, Span};
use std::cmp::Reverse;

impl Lowering {
    pub fn unary(&mut self, function: Unary, x: &Cells) -> Result<Vec<Cell>, String> {
        self.elementwise([x], |[input]| Elementwise::Unary { function, input })
    }

    pub fn binary(&mut self, function: Binary, left: &Cells, right: &Cells) -> Result<Cells, String> {
        let cells = self.elementwise([left, right], |spans| {
            let [left, right] = spans.map(Operand::Row);
            Elementwise::Binary { function, activation: None, left, right }
        })?;
        Ok(Tensor::new(left.shape.clone(), cells))
    }

    pub fn choose(&mut self, [condition, chosen, otherwise]: [Cells; 3]) -> Result<Vec<Cell>, String> {
        let known = condition.data.iter().enumerate().map(|(at, condition)| {
            condition.number().map(|condition| if condition != 0.0 { &chosen } else { &otherwise }.data[at])
        });
        if let Some(cells) = known.collect() {
            return Ok(cells);
        }
        self.elementwise([&condition, &chosen, &otherwise], |spans| {
            let [condition, chosen, otherwise] = spans.map(Operand::Row);
            Elementwise::Where { condition, chosen, otherwise }
        })
    }

    fn elementwise<const N: usize>(
        &mut self,
        operands: [&Cells; N],
        stage: impl FnOnce([Span; N]) -> Elementwise,
    ) -> Result<Vec<Cell>, String> {
        let layout = self.free_layout(&operands);
        let mut spans = [Span::default(); N];
        for (span, operand) in spans.iter_mut().zip(operands) {
            *span = layout.operand(&mut self.tables, &operand.data)?;
        }
        Ok(layout.cells(self.tables.compute(layout.rows(), layout.width, Kind::Elementwise(stage(spans)))?))
    }

    /// Follows the newest operand that lies evenly, whose stage may then take this one in.
    fn free_layout(&self, operands: &[&Cells]) -> Layout {
        let mut operands = operands.to_vec();
        operands.sort_by_key(|operand| Reverse(operand.data.iter().find_map(|cell| cell.address())));
        let even = operands.iter().find_map(|operand| Layout::as_they_lie(&self.tables, &operand.data));
        even.unwrap_or_else(|| Layout::along_the_grain(&self.tables, operands[0]))
    }

    pub fn softmax(&mut self, x: &Cells) -> Result<Vec<Cell>, String> {
        self.along_rows(x, row_len(x), |input| Kind::General(General::Softmax { input, group: input.len }))
    }

    pub fn norm(&mut self, x: &Cells, centered: bool, epsilon: f64) -> Result<Vec<Cell>, String> {
        self.along_rows(x, row_len(x), |input| {
            let (group, epsilon) = (input.len, epsilon as f32);
            Kind::Norm(Norm {
                input,
                group,
                centered,
                epsilon,
                gain: vec![1.0; group],
                shift: vec![0.0; group],
            })
        })
    }

    fn along_rows(
        &mut self,
        x: &Cells,
        outputs: usize,
        kind: impl FnOnce(Span) -> Kind,
    ) -> Result<Vec<Cell>, String> {
        let layout = Layout::by_rows(&self.tables, &x.data, row_len(x));
        let input = layout.operand(&mut self.tables, &x.data)?;
        Ok(layout.resized(outputs).cells(self.tables.compute(layout.rows(), outputs, kind(input))?))
    }

    pub fn reduce(&mut self, function: Reduce, x: &Cells, axis: usize) -> Result<Vec<Cell>, String> {
        let count = x.shape[axis];
        let others = || (0..x.shape.len()).filter(|&other| other != axis);
        let groups = x.permute(&others().chain([axis]).collect::<Vec<_>>());
        if count == 1 {
            return Ok(groups.data);
        }
        let is_run = runs(&groups.data[..count]).next().is_some_and(|run| run.len() == count);
        if is_run || groups.data.len() == count {
            return self.along_rows(&groups, 1, |input| {
                Kind::General(General::Reduce { function, input, group: count })
            });
        }
        let members = x.permute(&[axis].into_iter().chain(others()).collect::<Vec<_>>());
        let member = |index: usize| members.slice(0, index, index + 1, 1);
        // The last member is the newest, where the axis runs through time.
        let layout = self.free_layout(&[&member(count - 1)]);
        let (rows, width) = (layout.rows(), layout.width);
        let arranged: Vec<_> = (0..count).map(|index| layout.arrange(&member(index).data)).collect();
        let (input, step) = match self.evenly_spaced(&arranged, width) {
            Some(found) => found,
            None => {
                let side_by_side = Tensor::new([count, rows, width], arranged.concat()).permute(&[1, 0, 2]);
                (self.tables.operand(&side_by_side.data, count * width)?, width)
            }
        };
        let fold = General::Fold { function, input, count, step };
        Ok(layout.cells(self.tables.compute(rows, width, Kind::General(fold))?))
    }

    /// A span over all of the members, and the step between them, if they lie evenly in one table.
    fn evenly_spaced(&self, members: &[Vec<Cell>], width: usize) -> Option<(Span, usize)> {
        let spans: Vec<_> =
            members.iter().map(|cells| self.tables.find(cells, width)).collect::<Option<_>>()?;
        let (first, last) = (spans[0], spans[spans.len() - 1]);
        let step = spans[1].offset.checked_sub(first.offset)?;
        let is_even = spans.iter().enumerate().all(|(index, span)| *span == first.part(index * step, width));
        (is_even && self.tables.owner(first.offset) == self.tables.owner(last.offset))
            .then(|| (first.part(0, last.range().end - first.offset), step))
    }

    pub fn rope(&mut self, x: &Cells, rates: &[f64]) -> Result<Vec<Cell>, String> {
        let (heads, width) = (x.shape[1], x.shape[2]);
        let angle = |at: usize| rates.get(at % width / 2).map(|rate| (at / (heads * width)) as f64 * rate);
        let like_x = |cell: &dyn Fn(usize) -> Cell| Tensor::from_fn([x.shape[0], heads * width], cell);
        let partners =
            like_x(&|at| angle(at).map_or(Cell::of(0.0), |_| x.data[at - at % width + ((at % width) ^ 1)]));
        let cosines = like_x(&|at| Cell::of(angle(at).map_or(1.0, f64::cos)));
        let sines = like_x(&|at| Cell::of(angle(at).map_or(0.0, f64::sin) * [-1.0, 1.0][at % width % 2]));
        let kept = self.binary(Binary::Mul, &like_x(&|at| x.data[at]), &cosines)?;
        let crossed = self.binary(Binary::Mul, &partners, &sines)?;
        Ok(self.binary(Binary::Add, &kept, &crossed)?.data)
    }
}

pub fn row_len(x: &Cells) -> usize {
    x.shape.last().copied().unwrap_or(1)
}
