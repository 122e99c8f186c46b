//! The attick model file, graph, float64 reference and planner.

pub mod atomic_file;
mod compare;
mod constant;
pub mod device;
mod error;
mod file;
pub mod graph;
pub mod import;
mod ordering;
pub mod plan;
pub mod reference;
mod tensor;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod time;

pub use compare::{Comparison, TOLERANCE, compare, largest_changes};
pub use constant::{Constant, Precision};
pub use error::Error;
pub use file::{Check, ColumnStatistics, Metadata, ModelFile};
pub use graph::{Graph, Mode};
pub use plan::{Accuracy, Plan, Split, State};
pub use tensor::Tensor;
