//! How a product's inputs, and all that leads only to them, are shared out among workers.
//!
//! Each worker makes some of the inputs (whole heads, or columns of a hidden layer) and multiplies them by
//! its rows of the matrix. One exchange then adds up the parts. Everything else is repeated by all.

use super::values::{ColumnId, Rule, Values};
use crate::plan::program::ALIGN;
use std::collections::BTreeSet;

/// The workers on offer: CPU cores or GPU blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    /// The most that a plan may use.
    pub workers: usize,
    /// Work that reads fewer bytes than this is cheaper to repeat than to exchange.
    pub min_bytes: usize,
}

impl Split {
    /// One worker does everything.
    pub const NONE: Self = Self { workers: 1, min_bytes: usize::MAX };

    /// How many of a product's `inputs` each worker takes; `None` if it is not worth splitting.
    pub(super) fn share(
        self,
        values: &Values,
        is_whole: &[bool],
        inputs: &[ColumnId],
        outputs: usize,
    ) -> Option<usize> {
        let mut numbers = inputs.len() * outputs;
        let mut grains = None;
        let mut pending: BTreeSet<_> = inputs.iter().map(|source| source.value).collect();
        while let Some(id) = pending.pop_last() {
            let value = &values.list[id];
            match &value.rule {
                _ if is_whole[id] => continue,
                Rule::Product { .. } => {
                    let weights = value.inputs[0].len() * value.width;
                    // A small head must not take the split from the larger branch that ends just before it.
                    let ends_branch = value.inputs[0].iter().any(|source| !is_whole[source.value]);
                    if ends_branch && grains.is_none() && weights > inputs.len() * outputs {
                        return None;
                    }
                    numbers += weights;
                    continue;
                }
                Rule::Attention(attention) => {
                    numbers += attention.keys.rows * (attention.keys.width + attention.values.width);
                    grains = grains.or((value.width == inputs.len()).then_some(attention));
                }
                _ => {}
            }
            pending.extend(value.inputs.iter().flatten().map(|source| source.value));
        }
        let share = match grains {
            Some(attention) => {
                let heads = attention.heads;
                let group = attention.heads / attention.key_heads;
                let is_even = |count: &usize| {
                    heads.is_multiple_of(*count)
                        && (count.is_multiple_of(group) || group.is_multiple_of(*count))
                };
                (heads.div_ceil(self.workers)..=heads).find(is_even)? * (inputs.len() / heads)
            }
            None => inputs.len().div_ceil(self.workers).next_multiple_of(ALIGN),
        };
        (share < inputs.len() && numbers * size_of::<f32>() >= self.min_bytes).then_some(share)
    }
}
