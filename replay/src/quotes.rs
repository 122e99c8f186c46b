//! The best bid and ask as columns, named and ordered alike in every output.

use attick::Quote;
use attick_market::price_in_currency;

pub const QUOTE_COLUMNS: [&str; 4] = ["bid_price", "bid_size", "ask_price", "ask_size"];

/// The price and size of the bid, and then of the ask. `None` for an empty side.
pub fn sides(quote: &Quote) -> [Option<(i64, f64)>; 2] {
    let both = [(quote.bid_price, quote.bid_size), (quote.ask_price, quote.ask_size)];
    both.map(|(price, size)| (size > 0.0).then_some((price, size)))
}

/// A price in currency units and a size, or NaN for both where there is no such level.
pub fn level_cells(level: Option<(i64, f64)>) -> [f64; 2] {
    level.map_or([f64::NAN; 2], |(price, size)| [price_in_currency(price), size])
}

/// The values of [`QUOTE_COLUMNS`].
pub fn quote_cells(quote: &Quote) -> [f64; 4] {
    let [[bid_price, bid_size], [ask_price, ask_size]] = sides(quote).map(level_cells);
    [bid_price, bid_size, ask_price, ask_size]
}
