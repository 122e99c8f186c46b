//! Compiles CUDA C++ to a cubin, which needs no card.

mod choice;
mod library;

pub(crate) use choice::choose;
#[cfg(feature = "testing")]
pub use choice::compile;
pub use choice::{search_also, version};
pub use library::Cubin;
pub(crate) use library::Nvrtc;
