//! Builds [`Op::Attention`] from written-out scores, with `-inf` in its bias wherever a place is hidden.

use super::score_path::{ScorePath, plain_factor};
use crate::graph::{Binary, NodeId, Op, Reduce};
use crate::import::builder::GraphBuilder;
use crate::import::hiding::Hiding;
use crate::import::score_step::ScoreStep;
use crate::tensor::{Tensor, with_rank};

/// Beside a bias of this size, float32 keeps a score to only 1e-3.
const COARSENING: f64 = 1e4;
/// Float64 keeps a score to 1e-6 beside a bias up to this.
const ABSORBING: f64 = 1e10;

/// All the steps of a path as one: `scored * scale * score + bias`.
struct Combined {
    scale: f64,
    bias: NodeId,
    /// 0 where a finite fill has taken the score's place. `None` if there is no such fill.
    scored: Option<NodeId>,
}

/// Adds the value of `path.last_product` to `fused`, if one attention computes exactly that.
/// `renamed` gives the place in `fused` of each earlier node of `trace`.
pub(super) fn fuse(
    fused: &mut GraphBuilder,
    path: &ScorePath,
    trace: &GraphBuilder,
    renamed: &[NodeId],
    hiding: Hiding,
) -> Option<NodeId> {
    if !fills_only_hide(path, trace, hiding) {
        return None;
    }
    let Combined { scale, mut bias, scored } = combine(fused, path, trace, renamed);
    let mut side = |product: NodeId, operand: usize, order: [usize; 3]| {
        let node = renamed[trace.graph.nodes[product].inputs[operand]];
        let shape = &trace.shapes[product];
        let heads = by_head(fused, node, shape, &(0..shape.len()).collect::<Vec<_>>());
        let heads = fused.repeat(heads, 0, shape[..shape.len() - 2].iter().product());
        fused.permute(heads, &order)
    };
    let mut query = side(path.first_product, 0, [1, 0, 2]);
    let key = side(path.first_product, 1, [2, 0, 1]);
    let value = side(path.last_product, 1, [1, 0, 2]);
    if let Some(scored) = scored {
        // A finite fill hides a place only beside a score. In a row of nothing but fills they all count,
        // and the query must not.
        let hidden = fused.number(f64::NEG_INFINITY);
        let visible = fused.binary(Binary::Less, hidden, bias);
        let counts = fused.binary(Binary::Mul, scored, visible);
        let has_score = fused.push(Op::Reduce { function: Reduce::Max, axis: 2 }, &[counts]);
        let is_hidden = fused.binary(Binary::Less, scored, has_score);
        bias = fused.push(Op::Where, &[is_hidden, hidden, bias]);
        if fused.uniform(has_score) != Some(1.0) {
            let has_score = fused.permute(has_score, &[1, 0, 2]);
            query = fused.binary(Binary::Mul, query, has_score);
        }
    }
    let attended = attend(fused, scale, &[query, key, value], Some(bias), hiding);
    let attended = fused.permute(attended, &[1, 0, 2]);
    Some(fused.reshape(attended, &trace.shapes[path.last_product]))
}

fn combine(fused: &mut GraphBuilder, path: &ScorePath, trace: &GraphBuilder, renamed: &[NodeId]) -> Combined {
    let zero = fused.number(0.0);
    let one = fused.number(1.0);
    let mut all = Combined { scale: 1.0, bias: zero, scored: None };
    for stop in &path.stops {
        let mut operand = |node: NodeId| by_head(fused, renamed[node], &trace.shapes[stop.node], &stop.axes);
        match stop.step {
            Some(step @ ScoreStep::Scale { .. }) => {
                let factor = plain_factor(trace, step).expect("a path has no other scales");
                let number = fused.number(factor);
                all.scale *= factor;
                all.bias = fused.binary(Binary::Mul, all.bias, number);
            }
            Some(ScoreStep::Shift { function, by }) => {
                let by = operand(by);
                let is_first = all.bias == zero && function == Binary::Add;
                all.bias = if is_first { by } else { fused.binary(function, all.bias, by) };
            }
            Some(ScoreStep::Fill { condition, when, fill }) => {
                let condition = operand(condition);
                let number = fused.number(fill);
                let order =
                    |filled, kept| if when { [condition, filled, kept] } else { [condition, kept, filled] };
                all.bias = fused.push(Op::Where, &order(number, all.bias));
                if fill.is_finite() {
                    all.scored = Some(fused.push(Op::Where, &order(zero, all.scored.unwrap_or(one))));
                }
            }
            Some(ScoreStep::Softmax | ScoreStep::Apply(_)) | None => {}
        }
    }
    all
}

/// Attention over `sides`: the query, key and value.
pub(super) fn attend(
    fused: &mut GraphBuilder,
    scale: f64,
    sides: &[NodeId],
    bias: Option<NodeId>,
    hiding: Hiding,
) -> NodeId {
    let bias = bias.map(|bias| match fused.graph.constant(bias) {
        Some(fixed) => fused.exact(&with_hidden_places(fixed.values(), hiding)),
        None => bias,
    });
    let bias = bias.filter(|&bias| fused.uniform(bias) != Some(0.0));
    fused.push(Op::Attention { scale, band: None }, &[sides, bias.as_slice()].concat())
}

/// An operand that broadcasts against `shape`, as three axes, of which the first is 1 or all the heads.
/// `axes` is the permutation that puts the heads of `shape` first.
fn by_head(fused: &mut GraphBuilder, node: NodeId, shape: &[usize], axes: &[usize]) -> NodeId {
    let own = with_rank(&fused.shapes[node], shape.len());
    let node = fused.reshape(node, &own);
    let mut node = fused.permute(node, axes);
    let (head_axes, pair_axes) = axes.split_at(axes.len() - 2);
    if head_axes.iter().any(|&axis| own[axis] > 1) {
        for (at, &axis) in head_axes.iter().enumerate() {
            node = fused.repeat(node, at, shape[axis]);
        }
    }
    let heads = fused.shapes[node][..head_axes.len()].iter().product();
    fused.reshape(node, &[heads, own[pair_axes[0]], own[pair_axes[1]]])
}

/// Whether each finite fill is sure to end far below every score that is not hidden.
fn fills_only_hide(path: &ScorePath, trace: &GraphBuilder, hiding: Hiding) -> bool {
    let widest =
        |values: Vec<f64>| values.into_iter().filter(|x| x.is_finite()).map(f64::abs).fold(0.0, f64::max);
    let mut highest_fill = f64::NEG_INFINITY;
    let mut widest_bias = 0.0;
    for step in path.stops.iter().filter_map(|stop| stop.step) {
        match step {
            ScoreStep::Scale { .. } => {
                let factor = plain_factor(trace, step).expect("a path has no other scales");
                highest_fill *= factor;
                widest_bias *= factor;
            }
            ScoreStep::Fill { fill, .. } if hiding.is_mask(fill) => highest_fill = highest_fill.max(fill),
            ScoreStep::Fill { .. } => return false,
            ScoreStep::Shift { by, .. } => {
                widest_bias += trace.graph.constant(by).map_or(f64::INFINITY, |by| widest(by.values().data));
            }
            ScoreStep::Softmax | ScoreStep::Apply(_) => {}
        }
    }
    highest_fill == f64::NEG_INFINITY
        || (hiding.is_mask(highest_fill) && widest_bias <= Hiding::MODERATE_BIAS)
}

/// The same softmax, from a bias in which hidden places are `-inf`.
fn with_hidden_places(mut bias: Tensor<f64>, hiding: Hiding) -> Tensor<f64> {
    let keys = bias.shape.last().copied().unwrap_or(1);
    for row in bias.data.chunks_mut(keys) {
        let best = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        // A row that is all masked by addition keeps its scores in float64, but would lose them in float32.
        let shift = if (COARSENING..=ABSORBING).contains(&-best) { best } else { 0.0 };
        for place in row {
            *place = if hiding.hides(*place, best) { f64::NEG_INFINITY } else { *place - shift };
        }
    }
    bias
}
