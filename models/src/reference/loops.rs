//! The nodes on a state's loop, which can only be computed a tick at a time.

use super::operations::apply;
use crate::error::Error;
use crate::graph::{Graph, NodeId, Op};
use crate::tensor::Tensor;
use std::borrow::Cow;
use std::collections::HashMap;

/// Fills in the `values` of the nodes in `group`, given those of all that they read from outside it.
/// A value that nothing outside reads stays empty: a matrix state at every tick would be large.
pub(super) fn tick_by_tick(
    graph: &Graph,
    group: &[NodeId],
    ticks: usize,
    values: &mut [Tensor<f64>],
) -> Result<(), Error> {
    let tick_shapes = graph.shapes(1)?;
    let is_member = |node: NodeId| group.binary_search(&node).is_ok();
    let mut is_wanted = vec![false; graph.nodes.len()];
    is_wanted[graph.nodes.len() - 1] = true;
    for (id, node) in graph.nodes.iter().enumerate() {
        if !is_member(id) {
            node.sources().for_each(|source| is_wanted[source] = true);
            continue;
        }
        let has_rows = |node: NodeId| {
            let whole = &values[node].shape;
            whole.first() == Some(&ticks) && tick_shapes[node] == [&[1][..], &whole[1..]].concat()
        };
        if !has_rows(id)
            || !node.inputs.iter().all(|&input| graph.constant(input).is_some() || has_rows(input))
        {
            return Err(graph.error(id, "it lies on a state's loop, so expected the ticks on axis 0 alone"));
        }
    }

    let mut before: HashMap<NodeId, Tensor<f64>> = HashMap::new();
    for tick in 0..ticks {
        let mut now = HashMap::new();
        for &id in group {
            let node = &graph.nodes[id];
            let row = match node.op {
                Op::State { .. } if tick == 0 => values[node.inputs[0]].data.clone(),
                Op::State { next } if is_member(next) => before[&next].data.clone(),
                Op::State { next } => values[next].slice(0, tick - 1, tick, 1).data,
                ref op => {
                    let operand = |&input: &NodeId| match now.get(&input) {
                        Some(row) => Cow::Borrowed(row),
                        None if graph.constant(input).is_some() => Cow::Borrowed(&values[input]),
                        None => Cow::Owned(values[input].slice(0, tick, tick + 1, 1)),
                    };
                    let operands: Vec<_> = node.inputs.iter().map(operand).collect();
                    apply(op, &operands.iter().map(Cow::as_ref).collect::<Vec<_>>(), &tick_shapes[id])
                }
            };
            if is_wanted[id] {
                values[id].data.extend(&row);
            }
            now.insert(id, Tensor::new(tick_shapes[id].clone(), row));
        }
        before = now;
    }
    Ok(())
}
