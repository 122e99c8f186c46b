//! Walks a trace in order, and gives each operation to its rule.

use super::builder::StreamBuilder;
use super::elements::{Fixed, Timing};
use super::imported::ImportedStream;
use super::importer::{Importer, Symbolic};
use super::pointwise::feeds_decision;
use super::refusal::{Outcome, Refusal};
use super::time::require_relative;
use crate::graph::{Graph, NodeId, Op};
use crate::import::simplify::{Simplified, simplify};
use std::rc::Rc;

/// Builds the stream graph that computes the nodes `outputs` of `trace`.
pub fn import_stream(trace: &Graph, outputs: &[NodeId]) -> Result<ImportedStream, Refusal> {
    import_simplified(simplify(trace, outputs).map_err(|error| Refusal::new(0, error.to_string()))?)
}

pub(in crate::import) fn import_simplified(trace: Simplified) -> Result<ImportedStream, Refusal> {
    let Simplified { nodes, outputs } = trace;
    if nodes.ticks < 2 {
        return Err(Refusal::new(0, format!("expected a trace of several ticks, found {}", nodes.ticks)));
    }
    let mut importer = Importer {
        trace: &nodes,
        ticks: nodes.ticks,
        feeds_decision: feeds_decision(&nodes.graph),
        node: 0,
        results: Vec::new(),
        sums: Vec::new(),
        stream: StreamBuilder::new(nodes.ticks, nodes.graph.inputs()),
        has_state: nodes.graph.has_state(),
        open_states: Vec::new(),
        reach: 1,
        farthest: 0,
    };
    for node in 0..nodes.graph.nodes.len() {
        importer.turn_to(node);
        let result = importer.evaluate();
        importer.results.push(result);
    }
    importer.close_loops()?;
    importer.finish(&outputs)
}

impl Importer<'_> {
    fn evaluate(&mut self) -> Outcome<Symbolic> {
        if let Some(constant) = self.trace.graph.constant(self.node) {
            let fixed = Fixed { values: Rc::new(constant.values()), precision: constant.precision() };
            return Ok(Symbolic::Fixed(fixed));
        }
        let node = &self.trace.graph.nodes[self.node];
        let inputs = node.inputs.iter().map(|&input| self.results[input].clone());
        let inputs = inputs.collect::<Outcome<Vec<_>>>()?;
        let rows = match (&node.op, &inputs[..]) {
            (Op::Input { time_axis, .. }, _) => self.rows(0, *time_axis, Timing::whole(self.ticks)),
            (op @ (Op::Reshape { .. } | Op::Permute { .. } | Op::Slice { .. }), [x])
            | (op @ Op::Gather { .. }, [x, Symbolic::Fixed(_)]) => return self.rearrange(op, x),
            (&Op::State { next }, [Symbolic::Fixed(first)]) => self.state(next, first),
            (&Op::Concat { axis }, _) => self.concat(axis, &inputs)?,
            (Op::Gather { axis: 0 }, [Symbolic::Fixed(table), Symbolic::Rows(indices)]) => {
                self.embed(table, indices)?
            }
            (Op::Matmul, [a, b]) => return self.matmul(a, b),
            (&Op::Attention { scale, band }, _) => self.attention(scale, band, &inputs)?,
            _ if inputs.iter().any(|x| matches!(x, Symbolic::Scores(_))) => {
                return self.adjust_scores(&inputs).map(Symbolic::Scores);
            }
            (op @ (Op::Unary { .. } | Op::Binary { .. } | Op::Where), _) => self.pointwise(op, &inputs)?,
            (&Op::Reduce { function, axis }, [Symbolic::Rows(x)]) => self.reduce(function, axis, x)?,
            (op @ (Op::Softmax | Op::Norm { .. }), [Symbolic::Rows(x)]) => self.along_last_axis(op, x)?,
            (Op::Conv { axes, groups }, [Symbolic::Rows(x), Symbolic::Fixed(weights)]) => {
                self.conv(x, weights, axes, *groups)?
            }
            (Op::Pool { function, kernel, axes }, [Symbolic::Rows(x)]) => {
                self.pool(x, *function, kernel, axes)?
            }
            (
                op @ Op::Rnn { .. },
                [Symbolic::Rows(gates), Symbolic::Fixed(weights), Symbolic::Fixed(bias)],
            ) => self.rnn(op, gates, [weights, bias])?,
            (op @ Op::TimeRope { .. }, [Symbolic::Rows(x), Symbolic::Rows(time)]) => {
                self.time_rope(op, x, time)?
            }
            _ => {
                return Err(self.refuse(
                    "takes weights, a table or positions that depend on the input. \
                     Only an embedding's indices may: make the others parameters or buffers",
                ));
            }
        };
        Ok(Symbolic::Rows(rows))
    }

    fn finish(mut self, outputs: &[NodeId]) -> Outcome<ImportedStream> {
        let mut elements = Vec::new();
        let mut time_axes = Vec::new();
        for &output in outputs {
            self.turn_to(output);
            let Symbolic::Rows(x) = self.results[output].clone()? else {
                return Err(self.refuse(
                    "gives an output that is not a row for each tick, such as attention weights or a \
                     constant. Return only the predictions",
                ));
            };
            let x = self.on_time(&x)?;
            if (x.timing.rows, x.timing.true_rows.min(self.ticks)) != (self.ticks, self.ticks) {
                return Err(self.refuse(format!(
                    "gives {} rows of answers for {} ticks. Return one row for each tick",
                    x.timing.true_rows, self.ticks
                )));
            }
            elements.extend(x.elements.data);
            time_axes.push(x.axis);
        }
        let output = self.columns(&elements)?;
        let (graph, origins) = self.stream.finish(output);
        require_relative(&graph, &origins)?;
        let farthest = self.trace.origins[self.farthest];
        Ok(ImportedStream { graph, time_axes, reach: self.reach, farthest, origins })
    }
}
