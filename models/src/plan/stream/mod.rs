//! Plans a stream graph: one tick of it becomes flat values, which are folded and then lowered to stages.

pub(super) mod fold;
pub(super) mod lower;
mod split;
#[cfg(test)]
mod tests;
pub(super) mod values;

pub use split::Split;
