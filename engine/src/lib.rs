//! An embedded, low-latency inference engine for order-book ticks.

mod atomic_file;
pub mod ring;

pub use attick_market::{self as market, Event, Status};
pub use ring::{Prediction, Received, Subscriber, Writer};
