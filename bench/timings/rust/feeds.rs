//! Books and features, with no model.

use std::hint::black_box;

use anyhow::Result;
use attick::Event;
use attick::market::{Feed, FeedOptions, Limits, Market, Purpose, Recipe, Side};
use serde_json::{Value, json};

use crate::stopwatch::timed;

/// The prices over which a growing book's orders are spread.
const GROWTH_LEVELS: u64 = 100;

pub fn time_growth(orders: u64) -> Result<Value> {
    let mut market = Market::new(Limits::for_symbols(1))?;
    market.prefault();
    let mut times = Vec::new();
    for id in 0..orders {
        let event = Event::add(0, 0, id, Side::Bid, (id % GROWTH_LEVELS) as i64, 1.0);
        times.push(timed(|| Ok(market.apply(&event)?.is_some()))?.0);
    }
    Ok(json!({"times": times, "orders": market.live_orders()}))
}

pub fn time_books(path: &str) -> Result<Value> {
    let mut rows = 0u64;
    let (seconds, _) = timed(|| {
        Feed::open(&[path], FeedOptions::default())?.for_each_tick(|_, tick| {
            rows += 1;
            black_box(tick.book());
            anyhow::Ok(())
        })
    })?;
    Ok(json!({"seconds": seconds, "rows": rows}))
}

pub fn time_features(path: &str, recipe: &str) -> Result<Value> {
    let purpose = Purpose::Features(Recipe::from_json(recipe)?);
    let mut rows = 0u64;
    let (seconds, _) = timed(|| {
        Feed::open(&[path], FeedOptions { purpose, ..FeedOptions::default() })?.for_each_row(|_, row| {
            rows += 1;
            black_box(row.values);
            anyhow::Ok(())
        })
    })?;
    Ok(json!({"seconds": seconds, "rows": rows}))
}
