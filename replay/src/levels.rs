//! A book's levels as columns, named and ordered alike in every output.

use attick_market::{Book, Feed};

/// The most levels a side that may be asked for.
pub const MAX_LEVELS: u32 = 1 << 17;
/// Of a feed that has the whole book.
const USUAL_LEVELS: usize = 10;

/// The levels a side that are shown: those that are `wanted`, or else as many as the feed records.
pub fn choose_levels(feed: &mut Feed, wanted: Option<usize>) -> usize {
    let levels = wanted.or(feed.levels()).unwrap_or(USUAL_LEVELS);
    feed.read_to_depth(levels);
    levels
}

pub fn level_names(levels: usize) -> impl Iterator<Item = String> {
    let parts = ["ask_price", "ask_size", "bid_price", "bid_size"];
    (1..=levels).flat_map(move |level| parts.map(|part| format!("{part}_{level}")))
}

/// A price and a size for each pair of [`level_names`], or `None` where the book is not that deep.
#[inline]
pub fn top_levels<'a>(book: Book<'a>, levels: usize) -> impl Iterator<Item = Option<(i64, f64)>> + 'a {
    let both_sides = (0..levels).flat_map(move |depth| [book.asks.get(depth), book.bids.get(depth)]);
    both_sides.map(|level| level.map(|level| (level.price, level.size)))
}
