//! Plans a stream graph: one tick of it becomes flat values, which are folded and then lowered to stages.

mod ahead;
mod attention;
mod buffers;
mod fold;
mod fuse;
mod loops;
mod lower;
mod passes;
mod products;
mod split;
#[cfg(test)]
mod tests;
mod values;
mod walk;

pub(super) use passes::plan;
pub use split::Split;
