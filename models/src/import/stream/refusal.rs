//! Why a trace does not stream.

use crate::graph::NodeId;

/// Why a traced operation cannot be streamed exactly, and the way out.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Refusal {
    /// The operation of the trace to blame.
    pub node: NodeId,
    /// What that operation does that a stream cannot, and the way out if there is one.
    pub problem: String,
    /// A longer trace may show an end to what looked endless in this one.
    pub try_longer: bool,
}

impl Refusal {
    pub(crate) fn new(node: NodeId, problem: impl Into<String>) -> Self {
        Self { node, problem: problem.into(), try_longer: false }
    }

    pub(super) fn unless_longer(self) -> Self {
        Self { try_longer: true, ..self }
    }
}

pub(super) type Outcome<T> = Result<T, Refusal>;
