//! One symbol's state.

mod backend;
mod state;
mod ticks;
mod window;

pub(crate) use crate::definition::all_finite;
pub(crate) use backend::Backend;
pub(crate) use state::CardCopy;
pub use ticks::{Stream, Workspace};
