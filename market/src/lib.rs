//! Market events, order books, features and a market simulator.
//!
//! A `Feed` (with the `feeds` feature), a [`Decoder`] on the wire or the [`Simulator`] makes [`Event`]s. A
//! [`Market`] applies each to its books, and gives an [`Update`]. Any number of [`Features`] read it and, at
//! the end of each venue event, write a model's row. Training and trading both go through these two calls, so
//! they cannot disagree.
//!
//! ```
//! use attick_market::{Event, Features, Limits, Market, PRICE_SCALE, Recipe, Side, Status};
//!
//! let recipe = Recipe::from_json(r#"{"levels": 1}"#)?;
//! let mut market = Market::new(Limits::for_symbols(1))?;
//! let mut features = Features::new(&recipe, 1)?;
//! let mut row = [0.0; 4];
//! let mut outcome = None;
//! for event in [
//!     Event::clear(0, 1_000).more(),
//!     Event::level(0, 1_000, Side::Bid, 99 * PRICE_SCALE, 5.0).more(),
//!     Event::level(0, 1_000, Side::Ask, 101 * PRICE_SCALE, 7.0),
//! ] {
//!     outcome = features.apply(&mut market.update(&event)?, &mut row);
//! }
//! assert_eq!(outcome.unwrap().status, Status::Ok);
//! assert_eq!(row, [100.0, 8f32.ln(), -100.0, 6f32.ln()]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod book;
#[cfg_attr(not(feature = "feeds"), allow(dead_code, reason = "the readers of files use more of it"))]
mod decode;
mod event;
mod features;
#[cfg(feature = "feeds")]
mod files;
mod jumps;
mod limits;
mod market;
mod memory;
mod new_day;
#[cfg(feature = "recording")]
pub mod recording;
mod simulator;
mod status;
mod vectors;

pub use book::{Book, Level, Quote};
pub use decode::{Account, Contents, DecodeError, Decoder, FeedError, Item, Needs, PassedOver, WireFormat};
pub use event::{Event, Kind, PRICE_SCALE, Side, extra_id, price_in_currency};
pub use features::{FeatureState, Features, Outcome, Recipe, RecipeError, parse_duration_ns};
#[cfg(feature = "feeds")]
pub use files::{
    Batch, Cells, ColumnType, ExtraTable, Feed, FeedOptions, Format, MemoryTable, MoldPacket, Progress,
    Purpose, RESET_MARK, Row, files_passed_over, play_as_mold, recordings,
};
pub use limits::{Limits, MarketError};
pub use market::{BookCopy, BookState, Market, NoRoom, Tick, Update};
pub use new_day::is_new_day;
pub use simulator::{Simulation, Simulator};
pub use status::{Anomalies, Status};
