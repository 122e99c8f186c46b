//! From events to ticks, for many symbols, with no allocation; and copies of their books.

mod apply;
mod copy;
mod extras;
mod saved;
mod symbol;
mod tick;

pub use apply::Market;
pub use copy::{BookCopy, NoRoom};
pub use saved::BookState;
pub use tick::{Tick, Update};
