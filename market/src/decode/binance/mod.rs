//! Binance spot and futures, as JSON messages.

pub mod backlog;
pub mod book;
pub mod fields;
pub mod framing;
pub mod json;
pub mod listing;
pub mod message;
pub mod session;
pub mod tops;
pub mod trade;
