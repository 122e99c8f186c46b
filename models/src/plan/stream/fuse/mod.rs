//! Turns each state, with the elementwise arithmetic around it, into one [`Fused`](crate::plan::Fused) value.
//!
//! A Mamba layer computes `h = exp(dt * A) * h + dt * B * x` and then `sum(h * C)`. As separate stages those
//! are eight passes over numbers as many as the state, and four more that only broadcast. Fused they are one
//! pass, in place, which reads `dt`, `x`, `B` and `C` at their own small sizes.
//!
//! The unit here is a *strip*: a list of columns, with one for each point of the stage that is being built.

mod chains;
mod expression;
mod layout;
mod parts;
mod pass;
mod rewriter;
mod states;
#[cfg(test)]
mod tests;

pub use pass::fuse;
