//! The Rust interface's part of `make timings`, and the writer of its recordings. `driver.c` is its twin.
//!
//! Each job prints one JSON object: its times in seconds, and what it computed, for the harness to check.

mod engines;
mod feeds;
mod models;
mod recordings;
mod stopwatch;

use anyhow::{Result, bail};
use attick::market::Simulation;
use serde_json::json;

use engines::Gateway;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let report = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["model", model, precision, rows, answers] => models::time(model, precision, rows, answers)?,
        ["engine", model, symbols, format, inputs, models, journal, checkpoint] => {
            let symbols = symbols.parse()?;
            let gateway = Gateway { model, symbols, models: models.parse()?, journal, checkpoint };
            gateway.time(format, inputs)?
        }
        ["journal", model, journal] => engines::time_journal(model, journal)?,
        ["ring", ring] => engines::time_ring(ring)?,
        ["books", feed] => feeds::time_books(feed)?,
        ["features", feed, recipe] => feeds::time_features(feed, recipe)?,
        ["record", format, symbols, ticks, path] => {
            let simulation = Simulation { seed: 8, symbols: symbols.parse()?, ticks: ticks.parse()? };
            recordings::record(format, simulation, path.as_ref())?;
            json!({})
        }
        _ => bail!("`make timings` runs this program"),
    };
    println!("{report}");
    Ok(())
}
