//! Seeded random models, for tests and benchmarks that have no PyTorch.

mod builder;
mod cells;
mod model_file;
mod random;
mod transformer;
mod window;

pub use builder::Builder;
pub use cells::{mamba, random_cells};
pub use model_file::model_file;
pub use random::random_graph;
pub use transformer::{Positions, Transformer};
pub use window::random_window;
