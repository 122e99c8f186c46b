//! Binance spot and futures, as JSON messages.

pub mod listing;
pub mod message;
pub mod session;
pub mod sync;
pub mod tops;
