//! Market events, order books, features and a market simulator.
//!
//! A `Feed` (with the `feeds` feature), the [`Simulator`] or a gateway's own decoder makes [`Event`]s. A
//! [`Market`] applies them to its books and, at the end of each venue event, gives a [`Tick`].
//! [`Features`] turns ticks into a model's rows. Training and trading both go through them, so they cannot disagree.
//!
//! ```
//! use attick_market::{Event, Features, Limits, Market, PRICE_SCALE, Recipe, Side, Status};
//!
//! let recipe = Recipe::from_json(r#"{"levels": 1}"#)?;
//! let mut market = Market::new(Limits::for_symbols(1))?;
//! let mut features = Features::new(&recipe, 1)?;
//! market.apply(&Event::clear(0, 1_000).more())?;
//! market.apply(&Event::level(0, 1_000, Side::Bid, 99 * PRICE_SCALE, 5.0).more())?;
//! let mut tick = market.apply(&Event::level(0, 1_000, Side::Ask, 101 * PRICE_SCALE, 7.0))?.unwrap();
//! let input = features.update(&mut tick);
//! assert_eq!(input.status, Status::Ok);
//! assert_eq!(input.values, [100.0, 8f32.ln(), -100.0, 6f32.ln()]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod book;
#[cfg(feature = "feeds")]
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

pub use book::{Book, Level};
#[cfg(feature = "feeds")]
pub use decode::{Account, FeedError, Item, PassedOver};
pub use event::{Event, Kind, PRICE_SCALE, Side};
pub use features::{Column, FeatureState, Features, Input, Recipe, RecipeError, Sampling, Scaling};
#[cfg(feature = "feeds")]
pub use files::{
    Batch, Feed, FeedOptions, Format, Progress, Purpose, RESET_MARK, Row, files_passed_over, recordings,
};
pub use limits::{Limits, MarketError};
pub use market::{Market, Tick};
pub use new_day::is_new_day;
pub use simulator::{Simulation, Simulator};
pub use status::{Anomalies, Status};
