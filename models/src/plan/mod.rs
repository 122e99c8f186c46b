//! The planner: decides fusion, buffers, caches and the split among workers, once for every device.
//!
//! A plan is a list of stages, each over a range of rows. In a stream plan a row is a tick, so a step is one
//! row and a burst is several, and what outlives a tick is in rings. In a [`Window`] plan one tick takes
//! many rows, and scratch lasts from tick to tick.

mod accuracy;
mod buffers;
mod dependence;
mod display;
mod fused;
mod limits;
mod matrix;
mod merge;
mod planner;
mod program;
mod ring;
mod span;
mod stage;
mod state;
mod stream;
mod window;

pub use dependence::Dependence;
pub use fused::{Formula, Fused, FusedOutput, FusedState, Grid, Strides};
pub use matrix::{Accuracy, Encoding, Matrix, Reader};
pub use program::{ALIGN, Category, Plan};
pub use ring::Ring;
pub use stage::{
    Ahead, Attention, Conv, Elementwise, Exchange, FullAttention, General, Kind, Linear, Norm, Operand, Rnn,
    Shards, Span, Stage,
};
pub use state::{Place, Slot, State};
pub use stream::Split;
pub use window::{LastTicks, Window, WindowCosts, Work};
