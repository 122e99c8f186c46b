//! Plans a window graph, and finds the work that need not be done, or need not wait for the tick.
//!
//! The planner follows each number of the graph to its [`origin`]: a place in a [`table`] of rows. Reshapes,
//! permutations and slices only rearrange origins, and so cost nothing. [`lower`] turns every other operation
//! into tables, [`fuse`] joins some of them, [`fates`] finds the rows that nothing reads or that the last
//! window holds, and [`schedule`] writes the stages that compute the rest.

mod attention;
mod convolution;
mod cost;
mod description;
mod elementwise;
mod fates;
mod fuse;
mod gather;
mod last_ticks;
mod layout;
mod lookup;
mod lower;
mod origin;
mod products;
mod recurrence;
mod reductions;
mod rows;
mod schedule;
mod sliding;
mod table;
mod tables;
#[cfg(test)]
mod tests;
mod threads;

pub use cost::WindowCosts;
pub use description::{Window, Work};
pub use last_ticks::LastTicks;
pub(super) use schedule::plan;
