//! What the import of a stream knows so far, and the operation at hand. The other files add its rules.

use super::builder::StreamBuilder;
use super::elements::{Element, Fixed, Rows, Series, Source, TableSum, Timing, one_tick};
use super::refusal::{Outcome, Refusal};
use super::scores::Scores;
use crate::graph::NodeId;
use crate::import::builder::GraphBuilder;
use crate::tensor::Tensor;

pub(super) const ABSOLUTE: &str = "uses absolute positions: a table that differs at every tick, which an \
    endless stream would run out of. Use relative ones: RoPE on queries and keys, or a bias by distance";
pub(super) const ACROSS_TIME: &str = "takes in all ticks, later ones too. Work along the columns of each \
    tick and return every row; for a moving mean, pad the start of the time axis and use avg_pool1d; \
    for a scan, export its one step with state=";

/// A traced tensor, as seen from one tick.
#[derive(Clone)]
pub(super) enum Symbolic {
    Fixed(Fixed),
    Rows(Rows),
    Scores(Scores),
}

impl Symbolic {
    pub fn fixed(&self) -> Option<&Fixed> {
        if let Self::Fixed(fixed) = self { Some(fixed) } else { None }
    }

    pub fn rows(&self) -> Option<&Rows> {
        if let Self::Rows(rows) = self { Some(rows) } else { None }
    }
}

pub(super) struct Importer<'a> {
    pub trace: &'a GraphBuilder,
    pub ticks: usize,
    /// For each traced operation, whether its result is rounded or compared later.
    pub feeds_decision: Vec<bool>,
    /// The traced operation at hand.
    pub node: NodeId,
    /// The result of each traced operation before it.
    pub results: Vec<Outcome<Symbolic>>,
    pub sums: Vec<TableSum>,
    pub stream: StreamBuilder,
    /// Whether the trace has a state.
    pub has_state: bool,
    /// The states that have no next value yet: each as a node of the stream, and of the trace.
    pub open_states: Vec<(NodeId, NodeId)>,
    /// The most ticks that one operation sees so far.
    pub reach: usize,
    /// The traced operation that has that reach.
    pub farthest: NodeId,
}

impl Importer<'_> {
    /// Makes `node` the operation at hand.
    pub fn turn_to(&mut self, node: NodeId) {
        self.node = node;
        self.stream.nodes.origin = self.trace.origins[node];
    }

    /// The traced shape of the operation at hand.
    pub fn shape(&self) -> &[usize] {
        &self.trace.shapes[self.node]
    }

    /// The traced inputs of the operation at hand.
    pub fn inputs(&self) -> &[NodeId] {
        &self.trace.graph.nodes[self.node].inputs
    }

    /// The numbers of an earlier operation, if it is a constant.
    pub fn fixed(&self, node: NodeId) -> Option<Fixed> {
        self.results[node].as_ref().ok()?.fixed().cloned()
    }

    /// The columns of a stream node, in order, as the result of the operation at hand.
    pub fn rows(&self, node: NodeId, axis: usize, timing: Timing) -> Rows {
        let elements = Tensor::new(one_tick(self.shape(), &[axis]), self.stream.elements(node));
        Rows { elements, axis, timing }
    }

    pub fn reaches(&mut self, ticks: usize) {
        if ticks > self.reach {
            self.reach = ticks;
            self.farthest = self.node;
        }
    }

    pub fn refuse(&self, problem: impl Into<String>) -> Refusal {
        self.refuse_at(self.node, problem)
    }

    /// Blames an earlier operation.
    pub fn refuse_at(&self, node: NodeId, problem: impl Into<String>) -> Refusal {
        Refusal::new(self.trace.origins[node], problem)
    }

    /// The flat stream node that holds `elements`.
    pub fn columns(&mut self, elements: &[Element]) -> Outcome<NodeId> {
        for element in elements {
            if let Source::Sum(sum) = element.source {
                return Err(self.refuse_at(self.sums[sum].origin, ABSOLUTE).unless_longer());
            }
            self.reaches(element.lag + element.held_lag + 1);
        }
        Ok(self.stream.gather(elements))
    }

    /// An element as columns, each with its table. `None` for a lagged sum, whose tables no longer line up.
    pub fn terms(&self, element: Element) -> Option<Vec<(Element, Option<Series>)>> {
        let mut terms = match element.source {
            _ if element.held_lag > 0 => return None,
            Source::Column { .. } => vec![(element, None)],
            Source::Sum(_) if element.lag > 0 => return None,
            Source::Sum(sum) => self.sums[sum]
                .terms
                .iter()
                .map(|(term, table)| (term.times(element.scale), table.clone()))
                .collect(),
        };
        if terms.iter().any(|(term, _)| term.scale != 0.0) {
            terms.retain(|(term, _)| term.scale != 0.0);
        }
        Some(terms)
    }
}
