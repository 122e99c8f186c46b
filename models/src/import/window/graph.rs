//! A window's import from start to end.

use super::attention::{attend, fuse};
use super::score_path::ScorePath;
use crate::constant::Constant;
use crate::error::Error;
use crate::graph::{Graph, NodeId, Op};
use crate::import::builder::GraphBuilder;
use crate::import::hiding::Hiding;
use crate::import::simplify::{Simplified, simplify};

/// The window graph whose answer is the nodes `outputs` of `trace`, flattened and joined.
///
/// What `hiding` hides gets a bias of `-inf`, which lets the planner skip it.
pub fn import_window(trace: &Graph, outputs: &[NodeId], hiding: Hiding) -> Result<Graph, Error> {
    if trace.window().is_none() {
        return Err(Error::Model("expected the trace of a window, found one of a stream".into()));
    }
    let Simplified { mut nodes, outputs } = simplify(trace, outputs)?;
    if outputs.iter().all(|&output| nodes.graph.constant(output).is_some()) {
        return Err(Error::Model("expected an output that depends on the input, found none".into()));
    }
    let flat: Vec<_> =
        outputs.iter().map(|&output| nodes.push(Op::Reshape { shape: vec![-1] }, &[output])).collect();
    let answer = if let [only] = flat[..] { only } else { nodes.push(Op::Concat { axis: 0 }, &flat) };

    let (fused, renamed) = with_fused_attention(&nodes, hiding);
    let mut graph = fused.pruned(&[renamed[answer]]).0.graph;
    for constant in graph.constants.values_mut() {
        *constant = Constant::stored(&constant.values(), constant.precision());
    }
    Ok(graph)
}

fn with_fused_attention(trace: &GraphBuilder, hiding: Hiding) -> (GraphBuilder, Vec<NodeId>) {
    let mut readers = vec![0; trace.shapes.len()];
    trace.graph.nodes.iter().flat_map(|node| &node.inputs).for_each(|&input| readers[input] += 1);
    trace.rewritten(|fused, node, renamed| {
        if let Op::Attention { scale, band: None } = trace.graph.nodes[node].op {
            let inputs: Vec<_> = trace.graph.nodes[node].inputs.iter().map(|&input| renamed[input]).collect();
            return Some(attend(fused, scale, &inputs[..3], inputs.get(3).copied(), hiding));
        }
        // Scores that something else reads must be stored anyway, so fusing would only compute them twice.
        let path = ScorePath::behind(trace, node).filter(|path| path.nodes().all(|at| readers[at] == 1))?;
        fuse(fused, &path, trace, renamed, hiding)
    })
}
