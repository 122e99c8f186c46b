//! Books and features, with no model.

use std::hint::black_box;

use anyhow::Result;
use attick::market::{Feed, FeedOptions, Purpose, Recipe};
use serde_json::{Value, json};

use crate::stopwatch::timed;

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
