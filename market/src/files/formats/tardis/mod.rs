//! Tardis's CSV files of level updates and of trades.

pub mod levels;
pub mod opener;
pub mod trades;

pub use opener::OPENER;
