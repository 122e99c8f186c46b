//! Turns a plan into what a GPU needs: the source of two kernels, packed weights, and the layout of memory.
//!
//! `lower` cuts the plan's stages into steps, `spread` shares more of them out among a team's blocks, and
//! `fuse` joins those that need no barrier between them. `tick`, `batch` and `window` then write the kernels'
//! code.

mod batch;
mod build;
mod cells;
mod data;
mod expressions;
mod fuse;
mod layout;
mod loops;
mod lower;
mod matrix;
mod prefetch;
mod rings;
mod scratch;
mod spread;
mod statements;
mod steps;
mod text;
mod tick;
mod window;

pub(crate) use build::Program;
pub(crate) use layout::BurstLayout;
pub(crate) use rings::Rings;
