//! The tests' side: starting a process on the stand-in, and controlling the card from inside it.

pub mod controls;
pub mod install;
