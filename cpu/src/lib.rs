//! Runs a plan on the CPU: one executor for single ticks, batches and windows, on one core or several.

mod activations;
mod attention;
mod barrier;
mod batch;
mod builder;
mod cache;
mod conv;
mod dot;
mod elementwise;
mod exchange;
mod exp2;
mod fault;
mod few_queries;
mod frame;
mod full_attention;
mod fused;
mod gather;
mod instructions;
mod jobs;
mod linear;
mod listed_gather;
mod loops;
mod mapping;
mod matmul;
mod memory;
mod norm;
mod pool;
mod product;
mod program;
mod reduce;
mod ring;
mod rnn;
mod rope;
mod runner;
mod simd;
mod stream;
mod sync;
mod team;
#[cfg(test)]
mod tests;
mod transpose;
mod warm;
mod window;
mod window_batch;
#[cfg(test)]
mod window_tests;

pub use batch::Batch;
pub use fault::Fault;
pub use instructions::Instructions;
pub use memory::Memory;
pub use pool::Pool;
pub use runner::{Cpu, CpuDetails, split};
pub use stream::Stream;
pub use warm::Warmer;
