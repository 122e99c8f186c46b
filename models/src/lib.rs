//! The attick model file, graph, float64 reference and planner.

mod compare;
mod constant;
mod error;
mod file;
pub mod graph;
pub mod reference;
mod tensor;

pub use compare::{Comparison, TOLERANCE, compare};
pub use constant::{Constant, Precision};
pub use error::Error;
pub use file::{Check, Mode, ModelFile};
pub use graph::Graph;
pub use tensor::Tensor;
