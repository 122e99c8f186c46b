//! Turns a trace, whose masks and position tables are baked in for one length, into a stream graph.
//!
//! Each traced operation is evaluated on *one symbolic tick*: a tensor whose elements name columns of the
//! stream graph. Layout operations only move those names, so however a module splits, transposes or repeats
//! its heads, attention sees which columns meet. An operation either yields such a value or a [`Refusal`],
//! which passes to all that read it and matters only if it reaches an output.

mod attention;
mod builder;
mod by_age;
mod convolution;
mod lags;
mod layout;
mod mask;
mod norms;
mod pointwise;
mod products;
mod rotation;
mod symbolic;
mod time;

use crate::graph::{NodeId, Op};
use crate::{Graph, Precision, Tensor, reference};
use builder::Builder;
use std::rc::Rc;
use symbolic::{Fixed, Rows, Span, Sum, Value};

/// Rotation rates are fitted to tables that may have been rounded to float32.
const RATE_TOLERANCE: f64 = 1e-6;

/// Why a traced operation cannot be streamed exactly, and the way out.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Refusal {
    /// The operation of the trace to blame.
    pub node: NodeId,
    pub problem: String,
    /// A longer trace may show an end to what looked endless in this one.
    pub try_longer: bool,
}

impl Refusal {
    fn unless_longer(self) -> Self {
        Self { try_longer: true, ..self }
    }
}

type Outcome<T> = Result<T, Refusal>;

/// A stream graph, with what is needed to hold it against its trace.
#[derive(Clone, Debug)]
pub struct Lifted {
    pub graph: Graph,
    /// The time axis of each traced output. The graph's output is their rows, flattened and joined.
    pub time_axes: Vec<usize>,
    /// The most ticks that one operation sees. A trace shows the pattern only if it is well longer.
    pub reach: usize,
    /// The traced operation with that reach.
    pub farthest: NodeId,
    /// The traced operation behind each node of the graph.
    origins: Vec<NodeId>,
}

impl Lifted {
    /// Refuses unless a trace of another length gave the same graph.
    pub fn confirm(&self, other: &Self) -> Result<(), Refusal> {
        let ours = &self.graph;
        let theirs = &other.graph;
        let same = |node: NodeId| {
            let (Some(a), Some(b)) = (ours.nodes.get(node), theirs.nodes.get(node)) else { return false };
            let same_op = match (&a.op, &b.op) {
                (Op::Input { .. }, Op::Input { .. }) => true,
                (Op::Rope { rates: a }, Op::Rope { rates: b }) => same_rates(a, b),
                (a, b) => a == b,
            };
            same_op && a.inputs == b.inputs && ours.constant(node) == theirs.constant(node)
        };
        let Some(node) = (0..ours.nodes.len().max(theirs.nodes.len())).find(|&node| !same(node)) else {
            return Ok(());
        };
        Err(Refusal {
            node: self.origins[node.min(self.origins.len() - 1)],
            problem: "changes with the length of the sequence, which a stream does not have. \
                      Replace the length by a fixed number"
                .into(),
            try_longer: false,
        })
    }
}

fn same_rates(a: &[f64], b: &[f64]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() <= RATE_TOLERANCE)
}

/// Builds the stream graph that computes the nodes `outputs` of `trace`.
pub fn lift(trace: &Graph, outputs: &[NodeId]) -> Result<Lifted, Refusal> {
    let malformed = |problem: String| Refusal { node: 0, problem, try_longer: false };
    let ticks = match trace.nodes.first().map(|node| &node.op) {
        Some(Op::Input { shape, time_axis }) => shape.get(*time_axis).copied().unwrap_or(0),
        _ => 0,
    };
    let shapes = trace.shapes(ticks).map_err(|error| malformed(error.to_string()))?;
    if ticks < 2 || outputs.is_empty() || outputs.iter().any(|&output| output >= shapes.len()) {
        return Err(malformed("expected a trace of several ticks, with an output".into()));
    }
    let stream = Builder::new(ticks, trace.inputs());
    let mut lifter = Lifter {
        trace,
        shapes,
        ticks,
        feeds_decision: pointwise::feeds_decision(trace),
        node: 0,
        values: vec![],
        sums: vec![],
        stream,
        reach: (1, 0),
    };
    for node in 0..trace.nodes.len() {
        (lifter.node, lifter.stream.origin) = (node, node);
        let value = lifter.evaluate();
        lifter.values.push(value);
    }
    lifter.finish(outputs)
}

struct Lifter<'a> {
    trace: &'a Graph,
    shapes: Vec<Vec<usize>>,
    ticks: usize,
    feeds_decision: Vec<bool>,
    /// The traced operation at hand.
    node: NodeId,
    values: Vec<Outcome<Value>>,
    sums: Vec<Sum>,
    stream: Builder,
    /// The longest reach so far, and the traced operation that has it.
    reach: (usize, NodeId),
}

impl Lifter<'_> {
    fn evaluate(&mut self) -> Outcome<Value> {
        let node = &self.trace.nodes[self.node];
        let inputs = node.inputs.iter().map(|&input| self.values[input].clone());
        let inputs = inputs.collect::<Outcome<Vec<_>>>()?;
        if let Some(fixed) = self.fold(&inputs) {
            return Ok(Value::Fixed(fixed));
        }
        if let Some(normed) = self.written_out_norm() {
            return normed.map(Value::Rows);
        }
        let rows = match (&node.op, &inputs[..]) {
            (Op::Input { time_axis, .. }, _) => self.rows(0, *time_axis, Span::whole(self.ticks)),
            (op @ (Op::Reshape { .. } | Op::Permute { .. } | Op::Slice { .. }), [x])
            | (op @ Op::Gather { .. }, [x, Value::Fixed(_)]) => return self.rearrange(op, x),
            (&Op::Concat { axis }, _) => self.concat(axis, &inputs)?,
            (Op::Gather { axis: 0 }, [Value::Fixed(table), Value::Rows(indices)]) => {
                self.embed(table, indices)?
            }
            (Op::Matmul, [a, b]) => return self.matmul(a, b),
            (&Op::Attention { scale, band }, _) => self.attention(scale, band, &inputs)?,
            (op, _) if inputs.iter().any(|x| matches!(x, Value::Scores(_))) => {
                return self.adjust_scores(op, &inputs).map(Value::Scores);
            }
            (op @ (Op::Unary { .. } | Op::Binary { .. } | Op::Where), _) => self.pointwise(op, &inputs)?,
            (&Op::Reduce { function, axis }, [Value::Rows(x)]) => self.reduce(function, axis, x)?,
            (op @ (Op::Softmax | Op::Norm { .. }), [Value::Rows(x)]) => self.along_last_axis(op, x)?,
            (Op::Conv { sweeps, groups }, [Value::Rows(x), Value::Fixed(weights)]) => {
                self.conv(x, weights, sweeps, *groups)?
            }
            (Op::Pool { function, kernel, sweeps }, [Value::Rows(x)]) => {
                self.pool(x, *function, kernel, sweeps)?
            }
            (op @ Op::Rnn { .. }, [Value::Rows(gates), Value::Fixed(weights), Value::Fixed(bias)]) => {
                self.rnn(op, gates, [weights, bias])?
            }
            (op @ Op::TimeRope { .. }, [Value::Rows(x), Value::Rows(time)]) => self.time_rope(op, x, time)?,
            _ => {
                return Err(self.refuse(
                    "takes weights, a table or positions that depend on the input. \
                     Only an embedding's indices may: make the others parameters or buffers",
                ));
            }
        };
        Ok(Value::Rows(rows))
    }

    /// The value of an operation that does not depend on the input.
    fn fold(&self, inputs: &[Value]) -> Option<Fixed> {
        if let Some(constant) = self.trace.constant(self.node) {
            return Some(Fixed { values: Rc::new(constant.values()), precision: constant.precision() });
        }
        let fixed: Vec<&Fixed> = inputs.iter().map(Value::fixed).collect::<Option<_>>()?;
        let op = &self.trace.nodes[self.node].op;
        let precision = match (op, fixed.first()?) {
            (Op::Reshape { .. } | Op::Permute { .. } | Op::Slice { .. }, first) => first.precision,
            _ => Precision::F32,
        };
        let operands: Vec<_> = fixed.iter().map(|fixed| &*fixed.values).collect();
        let values = Tensor::new(self.shape(), reference::apply(op, &operands, self.shape()));
        Some(Fixed { values: Rc::new(values), precision })
    }

    fn finish(mut self, outputs: &[NodeId]) -> Outcome<Lifted> {
        let mut cells = Vec::new();
        let mut time_axes = Vec::new();
        for &output in outputs {
            (self.node, self.stream.origin) = (output, output);
            let Value::Rows(x) = self.values[output].clone()? else {
                return Err(self.refuse(
                    "gives an output that is not a row for each tick, such as attention weights or a \
                     constant. Return only the predictions",
                ));
            };
            let x = self.on_time(&x)?;
            if (x.span.rows, x.span.true_rows.min(self.ticks)) != (self.ticks, self.ticks) {
                return Err(self.refuse(format!(
                    "gives {} rows of answers for {} ticks. Return one row for each tick",
                    x.span.true_rows, self.ticks
                )));
            }
            cells.extend(x.cells.data);
            time_axes.push(x.axis);
        }
        let output = self.columns(&cells)?;
        let (graph, origins) = self.stream.finish(output);
        time::require_relative(&graph, &origins)?;
        Ok(Lifted { graph, time_axes, reach: self.reach.0, farthest: self.reach.1, origins })
    }

    /// The traced shape of the operation at hand.
    fn shape(&self) -> &[usize] {
        &self.shapes[self.node]
    }

    /// The columns of a stream node, in order, as the value of the operation at hand.
    fn rows(&self, node: NodeId, axis: usize, span: Span) -> Rows {
        let cells = Tensor::new(symbolic::one_tick(self.shape(), &[axis]), self.stream.cells(node));
        Rows { cells, axis, span }
    }

    fn reaches(&mut self, ticks: usize) {
        if ticks > self.reach.0 {
            self.reach = (ticks, self.node);
        }
    }

    fn refuse(&self, problem: impl Into<String>) -> Refusal {
        Refusal { node: self.node, problem: problem.into(), try_longer: false }
    }
}
