//! Compiles CUDA C++ to a cubin, which needs no card.

mod choice;
mod library;

pub(crate) use choice::choose;
pub use choice::{compile, search_also, version};
pub use library::Cubin;
pub(crate) use library::Nvrtc;
