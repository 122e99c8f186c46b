//! The engine as a gateway uses it.

mod child;
mod ring;
