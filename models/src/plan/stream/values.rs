//! A stream graph seen one tick at a time: flat values, each reading lists of other values' columns.
//! Reshapes, permutations and slices dissolve into those lists, so they cost nothing at run time.

use crate::Constant;
use crate::graph::{self, Binary, Reduce, Unary};
use crate::plan::fused::Fused;
use crate::plan::matrix::Column;
use crate::plan::ring::Owner;

/// One column of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId {
    pub value: usize,
    pub column: usize,
}

/// The numbers that one operation makes for one tick.
#[derive(Clone, Debug)]
pub struct Value {
    pub rule: Rule,
    pub inputs: Vec<Vec<ColumnId>>,
    pub width: usize,
    /// A scale and a shift applied to each column of a product or a norm. Empty for other rules.
    pub affine: Vec<(f64, f64)>,
}

impl Value {
    /// What takes the place of a value that is gone, until the list is tidied.
    pub fn unread() -> Self {
        Self { rule: Rule::Fixed(vec![0.0]), inputs: Vec::new(), width: 1, affine: Vec::new() }
    }

    /// The weights behind one column, if the value is a product.
    pub fn weights_of(&self, column: usize) -> Option<Column> {
        let Rule::Product { weights, first } = &self.rule else { return None };
        Some(Column { source: weights.clone(), index: first + column, scale: self.affine[column].0 })
    }
}

#[derive(Clone, Debug)]
pub enum Rule {
    Input,
    /// Numbers that do not depend on the tick.
    Fixed(Vec<f64>),
    /// The input times the columns of `weights` from `first` on.
    Product {
        weights: Constant,
        first: usize,
    },
    Unary(Unary),
    Binary(Binary),
    Where,
    Norm {
        group: usize,
        centered: bool,
        epsilon: f64,
    },
    Softmax {
        group: usize,
    },
    Reduce {
        function: Reduce,
        group: usize,
    },
    Lookup {
        table: Constant,
    },
    Attention(Attention),
    Rnn {
        cell: graph::Cell,
        weights: Constant,
        bias: Constant,
        owner: Owner,
    },
    /// `channels` says which of the operation's input channels each column is.
    Conv {
        taps: usize,
        dilation: usize,
        weights: Option<Constant>,
        channels: Vec<usize>,
        owner: Owner,
    },
    /// A state as the tick before left it. This rule and the next last only until they are fused.
    State {
        first: Constant,
        kept: KeptColumns,
    },
    /// Its input is what the value `state` holds at the next tick.
    Next {
        state: usize,
    },
    Fused(Box<Fusion>),
}

/// A fused stage that has no spans and no ring yet. The value's inputs are its rows, in order.
#[derive(Clone, Debug)]
pub struct Fusion {
    pub stage: Fused,
    pub kept: Option<KeptColumns>,
}

/// Columns of a state operation, in the order in which a value or a ring holds them.
#[derive(Clone, Debug)]
pub struct KeptColumns {
    pub owner: Owner,
    pub columns: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Attention {
    pub heads: usize,
    pub key_heads: usize,
    pub scale: f64,
    pub turn: Turn,
    pub bias: Option<Constant>,
    pub keys: Owner,
    pub values: Owner,
}

/// How a query or a key turns: see [`Attention::rope`](crate::plan::Attention::rope).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    pub steps: Vec<u64>,
    /// The input columns that hold the time, if it takes the place of the position.
    pub time: Option<Vec<ColumnId>>,
}

/// In order of dependence. Value 0 is the input.
pub struct Values {
    pub list: Vec<Value>,
    pub output: Vec<ColumnId>,
    pub owners: Vec<Owner>,
}

impl Values {
    /// Whether a column is known before its tick comes, as an older tap of a convolution is.
    pub fn is_early(&self, id: ColumnId) -> bool {
        match &self.list[id.value].rule {
            Rule::Conv { taps, weights: None, channels, .. } => id.column < (taps - 1) * channels.len(),
            Rule::Fused(fusion) => fusion.kept.is_some() && !fusion.stage.updates_state(),
            _ => false,
        }
    }

    /// Every mention of a column.
    pub fn all_reads(&mut self) -> impl Iterator<Item = &mut ColumnId> {
        self.list.iter_mut().flat_map(|value| &mut value.inputs).flatten().chain(&mut self.output)
    }

    /// How often each column is read on the way to the output or to a state. All zeros for a value that is
    /// not needed.
    pub fn reads(&self) -> Vec<Vec<u32>> {
        let mut reads: Vec<_> = self.list.iter().map(|value| vec![0; value.width]).collect();
        self.output.iter().for_each(|read| reads[read.value][read.column] += 1);
        for (id, value) in self.list.iter().enumerate().rev() {
            let is_read_by_next_tick = match &value.rule {
                Rule::Next { .. } => true,
                Rule::Fused(fusion) => fusion.stage.updates_state(),
                _ => false,
            };
            reads[id][0] += u32::from(is_read_by_next_tick);
            if reads[id].iter().any(|&count| count > 0) {
                value.inputs.iter().flatten().for_each(|read| reads[read.value][read.column] += 1);
            }
        }
        reads
    }
}

/// All of a value's columns, in order.
pub fn columns_of(value: usize, width: usize) -> Vec<ColumnId> {
    (0..width).map(|column| ColumnId { value, column }).collect()
}
