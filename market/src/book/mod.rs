//! The books of all of a market's symbols: price levels and, behind them, the resting orders.

mod blocks;
mod books;
mod decimal;
mod ladder;
mod level;
mod message;
mod order;
mod order_pool;
mod order_table;

pub(crate) use books::{BookHandle, Books};
pub(crate) use ladder::rank;
pub use level::{Book, Level, Quote};
pub(crate) use message::{Message, MessageKind};
pub(crate) use order::Order;
pub(crate) use order_table::HASH_END;
