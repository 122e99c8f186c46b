//! The function that a model computes over a whole sequence, as a list of tensor operations.
//!
//! A *stream graph* is one in which every value that depends on the input has the ticks on axis 0, the
//! input is `[T, inputs]` and the output `[T, outputs]`. It holds for any T, and is what the planner takes.
//! Each node reads earlier ones, except that an [`Op::State`] also reads any node as it was a tick ago.
//!
//! A *window graph* takes exactly the last T ticks, as `[T, inputs]`, and may do anything with them. The
//! elements of its last node, in row-major order, are the answer.

mod loops;
mod nodes;
mod op;
mod shapes;

pub use nodes::{Graph, Mode, Node, NodeId};
pub use op::{Binary, Cell, KernelAxis, Op, Reduce, Unary};
pub use shapes::broadcast;
