//! The limits that hold in both modes.

use super::stage::Stage;
use crate::error::require;
use crate::{Error, Graph};

const MAX_NODES: usize = 1 << 16;
const MAX_WEIGHTS: usize = 1 << 31;
const MAX_STAGES: usize = 1 << 16;

pub(super) fn require_few_operations(graph: &Graph) -> Result<(), Error> {
    if graph.nodes.len() > MAX_NODES {
        return Err(Error::Model(format!(
            "expected up to {MAX_NODES} operations, found {}",
            graph.nodes.len()
        )));
    }
    Ok(())
}

pub(super) fn require_few_weights(weights: usize) -> Result<(), String> {
    require!(weights <= MAX_WEIGHTS, "expected up to {MAX_WEIGHTS} weights in all, found {weights}");
    Ok(())
}

pub(super) fn require_few_stages(stages: &[Stage]) -> Result<(), Error> {
    if stages.len() > MAX_STAGES {
        return Err(Error::Model(format!("expected up to {MAX_STAGES} stages, found {}", stages.len())));
    }
    Ok(())
}
