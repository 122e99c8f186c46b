//! Rows times a packed matrix, in every encoding.

mod multiply;
mod operands;
mod packing;
mod panel;
mod rounding;
mod weight;

pub use multiply::Product;
pub use operands::{Lookahead, Operands};
pub use packing::{Inputs, Matrices};
