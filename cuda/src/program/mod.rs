//! Turns a plan into what a GPU needs: the source of two kernels, packed weights, and the layout of memory.

mod build;
mod expressions;
mod kernels;
mod matrix;
mod rings;
mod stages;
mod text;
mod window;

pub(crate) use build::{Burst, Program};
pub(crate) use rings::Rings;
