//! Turns a plan into what a GPU needs: the source of two kernels, packed weights, and the layout of memory.
//!
//! `lower` cuts the plan's stages into steps, `spread` shares more of them out among a team's blocks, and
//! `fuse` joins those that need no barrier between them. `tick` and `window` then write the kernels' code.
//! `batch` writes that of batches and bursts, from the steps of the plan for one worker.

mod batch;
mod batch_layout;
mod build;
mod cells;
mod data;
mod expressions;
mod fuse;
mod homes;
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
mod tiles;
mod window;

pub(crate) use batch_layout::BurstLayout;
pub(crate) use build::Program;
pub(crate) use rings::Rings;
