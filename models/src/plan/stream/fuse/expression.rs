//! Follows strips back through elementwise values, and writes down the formulas that make them.

use super::layout::Layout;
use crate::plan::fused::{Formula, Fused, FusedOutput};
use crate::plan::span::Span;
use crate::plan::stream::values::{ColumnId, Rule, Value, Values};
use std::collections::HashMap;

/// What lies further back becomes an operand. It bounds the recursion, and a device's temporaries.
const MAX_OPERATIONS: usize = 48;

pub type Strip = Vec<ColumnId>;

pub struct Expression<'a> {
    values: &'a Values,
    /// The strips of the state that is read in place, one for each part.
    state_parts: &'a [Strip],
    /// Whether to compute a strip of an elementwise value here, and not take it as an operand.
    inlines: &'a dyn Fn(&[ColumnId]) -> bool,
    formulas: Vec<Formula>,
    /// The formulas that are operands, each with its strip. They are filled in once the grid is known.
    operands: Vec<(usize, Strip)>,
    known: HashMap<Strip, usize>,
    /// The value behind each operation.
    pub inlined: Vec<usize>,
}

/// A formula that takes the place of some columns.
pub struct Replacement {
    pub formula: usize,
    pub is_summed: bool,
    /// A strip, or the columns of a sum.
    pub columns: Vec<ColumnId>,
}

/// A fused stage, before it has a place among the values.
pub struct Draft {
    pub stage: Fused,
    pub layout: Layout,
    /// The columns of each [`Formula::Row`], in order.
    pub inputs: Vec<Vec<ColumnId>>,
    /// For each column of the output, the one that it replaces.
    pub replaced: Vec<ColumnId>,
}

impl<'a> Expression<'a> {
    pub fn new(
        values: &'a Values,
        state_parts: &'a [Strip],
        inlines: &'a dyn Fn(&[ColumnId]) -> bool,
    ) -> Self {
        Self {
            values,
            state_parts,
            inlines,
            formulas: Vec::new(),
            operands: Vec::new(),
            known: HashMap::new(),
            inlined: Vec::new(),
        }
    }

    /// The formula of a strip.
    pub fn add(&mut self, strip: &[ColumnId]) -> usize {
        if let Some(&known) = self.known.get(strip) {
            return known;
        }
        let formula = if let Some(part) = self.state_parts.iter().position(|part| part == strip) {
            Formula::State { part }
        } else if let Some(value) = self.to_inline(strip) {
            self.inlined.push(strip[0].value);
            let mut side = |side: usize| self.add(&operand_strip(value, side, strip));
            match value.rule {
                Rule::Unary(function) => Formula::Unary(function, side(0)),
                Rule::Binary(function) => Formula::Binary(function, [side(0), side(1)]),
                _ => Formula::Where([side(0), side(1), side(2)]),
            }
        } else {
            self.operands.push((self.formulas.len(), strip.to_vec()));
            Formula::Row { span: Span::default(), strides: [0; 3] }
        };
        self.formulas.push(formula);
        self.known.insert(strip.to_vec(), self.formulas.len() - 1);
        self.formulas.len() - 1
    }

    /// A strip that repeats a column is broadcast, and is cheaper to compute at its own size.
    fn to_inline(&self, strip: &[ColumnId]) -> Option<&'a Value> {
        let value = elementwise_source(self.values, strip)?;
        (self.inlined.len() < MAX_OPERATIONS && !has_repeats(strip) && (self.inlines)(strip)).then_some(value)
    }

    /// Whether a formula is worked out here.
    pub fn computes(&self, formula: usize) -> bool {
        !self.formulas[formula].operands().is_empty()
    }

    /// Whether an operand comes from a value that is marked.
    pub fn reads_any(&self, is_marked: &[bool]) -> bool {
        self.operands.iter().flat_map(|(_, strip)| strip).any(|column| is_marked[column.value])
    }

    /// Lays the formulas out on a grid. `summed` is the terms of each sum among the replacements.
    pub fn finish(mut self, points: usize, summed: Option<usize>, replacements: &[Replacement]) -> Draft {
        let numbers_of = |strip: &Strip| match &self.values.list[strip[0].value].rule {
            Rule::Fixed(numbers) => Some(numbers),
            _ => None,
        };
        let rows: Vec<_> = self
            .operands
            .iter()
            .filter(|(_, strip)| numbers_of(strip).is_none())
            .map(|(_, strip)| &strip[..])
            .collect();
        let layout = Layout::choose(points, summed, self.inlined.len() + replacements.len(), &rows);

        let mut inputs = Vec::new();
        for (formula, strip) in &self.operands {
            self.formulas[*formula] = if let Some(all) = numbers_of(strip) {
                let bits: Vec<_> = strip.iter().map(|each| (all[each.column] as f32).to_bits()).collect();
                let (bits, strides) = layout.compacted(&bits);
                Formula::Fixed { numbers: bits.into_iter().map(f32::from_bits).collect(), strides }
            } else {
                let (columns, strides) = layout.compacted(strip);
                inputs.push(columns);
                Formula::Row { span: Span::default(), strides }
            };
        }
        let mut outputs = Vec::new();
        let mut replaced = Vec::new();
        for &Replacement { formula, is_summed, ref columns } in replacements {
            outputs.push(FusedOutput { formula, column: replaced.len(), is_summed });
            replaced.extend(if is_summed { columns.clone() } else { layout.arranged(columns) });
        }
        let stage = Fused { grid: layout.grid, formulas: self.formulas, outputs, state: None };
        Draft { stage, layout, inputs, replaced }
    }
}

pub const fn is_elementwise(value: &Value) -> bool {
    matches!(value.rule, Rule::Unary(_) | Rule::Binary(_) | Rule::Where)
}

/// The value behind all of a strip, if there is just one and it is elementwise.
pub fn elementwise_source<'a>(values: &'a Values, strip: &[ColumnId]) -> Option<&'a Value> {
    let value = &values.list[strip[0].value];
    (is_elementwise(value) && strip.iter().all(|each| each.value == strip[0].value)).then_some(value)
}

/// What a strip of an elementwise value reads on one side.
pub fn operand_strip(value: &Value, side: usize, strip: &[ColumnId]) -> Strip {
    strip.iter().map(|each| value.inputs[side][each.column]).collect()
}

pub fn has_repeats<T: Ord + Clone>(items: &[T]) -> bool {
    let mut sorted = items.to_vec();
    sorted.sort_unstable();
    sorted.windows(2).any(|pair| pair[0] == pair[1])
}
