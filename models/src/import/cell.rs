//! Imports a step cell: the trace of one call that takes a tick and a state, and returns an answer and a
//! state.
//!
//! Such a trace has no time axis. It gets one, in front of every tensor that is no constant, and is then the
//! trace of a stream like any other. For example a `[16, 4]` sum along axis 1 becomes a `[T, 16, 4]` sum
//! along axis 2.

use super::builder::GraphBuilder;
use super::simplify::{Simplified, simplify};
use super::stream::{ImportedStream, Refusal, import_simplified};
use crate::graph::{Graph, KernelAxis, NodeId, Op};
use crate::tensor::with_rank;

/// The fewest that tell the time axis from an axis of size 1.
const TICKS: usize = 2;

/// Builds the stream graph of a cell. `trace` is one tick long, and has an [`Op::State`] for each tensor of
/// the cell's state.
pub fn import_cell(trace: &Graph, outputs: &[NodeId]) -> Result<ImportedStream, Refusal> {
    let Simplified { nodes: step, outputs } =
        simplify(trace, outputs).map_err(|error| Refusal::new(0, error.to_string()))?;
    if step.ticks != 1 {
        return Err(Refusal::new(0, format!("expected the trace of one tick, found {}", step.ticks)));
    }
    if let Some(node) = (0..step.shapes.len()).find(|&node| !works_within_a_tick(&step.graph, node)) {
        return Err(Refusal::new(
            step.origins[node],
            "works along a sequence, or with weights or positions that depend on the input. \
             In a cell, write it with products and elementwise operations",
        ));
    }
    let mut nodes = GraphBuilder::new(&step.graph, TICKS);
    let renamed = nodes.copy(
        &step.graph,
        |node| step.origins[node],
        |nodes, node, renamed| with_time_axis(nodes, &step, node, renamed),
    );
    import_simplified(Simplified { nodes, outputs: outputs.iter().map(|&output| renamed[output]).collect() })
}

fn works_within_a_tick(graph: &Graph, node: NodeId) -> bool {
    let node = &graph.nodes[node];
    let is_constant = |operand: usize| graph.constant(node.inputs[operand]).is_some();
    match node.op {
        Op::Gather { axis } => is_constant(1) || (is_constant(0) && axis == 0),
        Op::Conv { .. } => is_constant(1),
        Op::History { .. }
        | Op::Attention { .. }
        | Op::Rnn { .. }
        | Op::Rope { .. }
        | Op::TimeRope { .. } => false,
        _ => true,
    }
}

/// Adds what `node` of `step` does, at each of several ticks. `None` for a constant, which stays as it is.
fn with_time_axis(
    nodes: &mut GraphBuilder,
    step: &GraphBuilder,
    node: NodeId,
    renamed: &[NodeId],
) -> Option<NodeId> {
    let shape = &step.shapes[node];
    let mut inputs: Vec<_> = step.graph.nodes[node].inputs.iter().map(|&input| renamed[input]).collect();
    let along_time = KernelAxis::causal(1, 1);
    let op = match step.graph.nodes[node].op.clone() {
        Op::Constant { .. } => return None,
        Op::Input { .. } => Op::Input { shape: after(TICKS, shape), time_axis: 0 },
        op @ Op::State { .. } => {
            inputs[0] = nodes.reshape(inputs[0], shape);
            op
        }
        Op::Reshape { .. } => return Some(nodes.reshape(inputs[0], &after(TICKS, shape))),
        Op::Permute { axes } => {
            Op::Permute { axes: [0].into_iter().chain(axes.iter().map(|at| at + 1)).collect() }
        }
        Op::Slice { axis, start, end, step } => Op::Slice { axis: axis + 1, start, end, step },
        Op::Reduce { function, axis } => Op::Reduce { function, axis: axis + 1 },
        Op::Gather { axis } if nodes.graph.constant(inputs[0]).is_none() => Op::Gather { axis: axis + 1 },
        Op::Concat { axis } => {
            for input in &mut inputs {
                if nodes.graph.constant(*input).is_some() {
                    let once = nodes.reshape(*input, &after(1, &nodes.shapes[*input]));
                    *input = nodes.repeat(once, 0, TICKS);
                }
            }
            Op::Concat { axis: axis + 1 }
        }
        // Broadcasting lines axes up from the last, so an operand with fewer would put its ticks elsewhere.
        op @ (Op::Binary { .. } | Op::Where | Op::Matmul) => {
            for input in &mut inputs {
                if nodes.graph.constant(*input).is_none() {
                    let own = with_rank(&nodes.shapes[*input][1..], shape.len());
                    *input = nodes.reshape(*input, &after(TICKS, &own));
                }
            }
            op
        }
        Op::Conv { axes, groups } => {
            inputs[1] = nodes.reshape(inputs[1], &after(1, &nodes.shapes[inputs[1]]));
            Op::Conv { axes: after(along_time, &axes), groups }
        }
        Op::Pool { function, kernel, axes } => {
            Op::Pool { function, kernel: after(1, &kernel), axes: after(along_time, &axes) }
        }
        op => op,
    };
    Some(nodes.push(op, &inputs))
}

fn after<T: Clone>(first: T, rest: &[T]) -> Vec<T> {
    [&[first][..], rest].concat()
}
