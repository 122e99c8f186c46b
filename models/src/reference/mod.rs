//! What a graph means: its value over a whole sequence in float64, in the plainest code possible.
//!
//! Nothing here is cached between ticks or shared with a device's kernels.

mod attention_weights;
mod convolution;
mod evaluate;
mod loops;
mod operations;
mod scalar;
mod sequence;

pub use attention_weights::{AttentionWeights, attention, attention_layers, entropy};
pub use evaluate::{answers, evaluate};
pub(crate) use operations::fold;
pub(crate) use scalar::row_times_matrix;
pub use scalar::{binary, unary};
