//! Turns the trace of a window model into a window graph: folds what is fixed, and fuses attention.
//!
//! Layouts stay as they were traced, since the planner dissolves them.

mod attention;
mod builder;
mod scores;

use crate::graph::{NodeId, Op};
use crate::{Error, Graph};
use builder::Builder;
use scores::Scores;

/// The window graph whose answer is the nodes `outputs` of `trace`, flattened and joined.
///
/// An attention mask of `-hiding` or below is taken as `-inf`, which lets the planner skip what it hides.
pub fn simplify(trace: &Graph, outputs: &[NodeId], hiding: f64) -> Result<Graph, Error> {
    let (mut folded, outputs) = fold(trace, outputs)?;
    if outputs.iter().all(|&output| folded.graph.constant(output).is_some()) {
        return Err(Error::Model("expected an output that depends on the input, found none".into()));
    }
    let flat: Vec<_> =
        outputs.iter().map(|&output| folded.push(Op::Reshape { shape: vec![-1] }, &[output])).collect();
    let answer = if let [only] = flat[..] { only } else { folded.push(Op::Concat { axis: 0 }, &flat) };
    let live = folded.pruned(answer);

    let mut readers = vec![0; live.shapes.len()];
    live.graph.nodes.iter().flat_map(|node| &node.inputs).for_each(|&input| readers[input] += 1);
    let (fused, renamed) = Builder::rewrite(&live.graph, |fused, node, renamed| {
        if let Op::Attention { scale, band: None } = live.graph.nodes[node].op {
            let inputs: Vec<_> = live.graph.nodes[node].inputs.iter().map(|&input| renamed[input]).collect();
            return Some(fused.attend(scale, &inputs[..3], inputs.get(3).copied(), hiding));
        }
        // Scores that something else reads must be stored anyway, so fusing would only compute them twice.
        let scores =
            Scores::behind(&live, node).filter(|scores| scores.nodes().all(|at| readers[at] == 1))?;
        fused.fuse(&scores, &live, renamed, hiding)
    });
    Ok(fused.pruned(renamed[renamed.len() - 1]).narrowed())
}

fn fold(trace: &Graph, outputs: &[NodeId]) -> Result<(Builder, Vec<NodeId>), Error> {
    let malformed = || Error::Model("expected the trace of a window, and outputs among its nodes".into());
    trace.shapes(trace.window().ok_or_else(malformed)?)?;
    let (folded, renamed) = Builder::rewrite(trace, |_, _, _| None);
    let outputs: Option<_> = outputs.iter().map(|&output| renamed.get(output).copied()).collect();
    Ok((folded, outputs.ok_or_else(malformed)?))
}
