//! Bytes into events, with no I/O.

pub mod account;
pub mod binance;
pub mod clock;
pub mod databento;
pub mod error;
pub mod itch;
pub mod levels;
pub mod mold;
pub mod number;
pub mod symbols;

pub use account::{Account, Item, PassedOver};
pub use error::FeedError;
