//! The Rust interface's part of `make timings`, and the writer of its recordings. `driver.c` is its twin.
//!
//! Each job prints its times in seconds as one JSON object, and writes what it computed for `main.py` to
//! check.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use attick::market::{Feed, FeedOptions, Limits, Market, Purpose, Recipe, Side, Simulation, recording};
use attick::{Config, Device, Engine, Event, Model, Status};

/// Times are the least over this many equal parts of the input.
const PARTS: usize = 16;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["model", model, rows, answers] => time_model(model, rows, answers),
        ["events", model, symbols, ticks] => time_events(model, day(symbols, ticks)?),
        ["growth", orders] => time_growth(orders.parse()?),
        ["read", feed] => time_reader(feed),
        ["record", format, symbols, ticks, path] => record(format, day(symbols, ticks)?, path),
        _ => bail!("`make timings` runs this program"),
    }
}

fn day(symbols: &str, ticks: &str) -> Result<Simulation> {
    Ok(Simulation { seed: 8, symbols: symbols.parse()?, ticks: ticks.parse()? })
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let start = Instant::now();
    work().map(|result| (start.elapsed().as_secs_f64(), result))
}

/// The least time that `work` takes on one of the parts, given its number.
fn best_part(mut work: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    (0..PARTS).try_fold(f64::INFINITY, |least, part| Ok(least.min(timed(|| work(part))?.0)))
}

fn time_model(path: &str, rows: &str, answers_path: &str) -> Result<()> {
    let rows: Vec<f32> = bytemuck::pod_collect_to_vec(&std::fs::read(rows)?);
    let (load, (model, mut stream)) = timed(|| {
        let model = Model::load(path)?;
        Ok((model.clone(), model.stream(Device::Cpu)?))
    })?;
    let inputs = model.inputs();
    let outputs = model.outputs();
    let ticks = rows.len() / inputs / PARTS;
    let rows_of = |part: usize| &rows[part * ticks * inputs..][..ticks * inputs];
    let (first, _) = timed(|| Ok(black_box(stream.step(&rows[..inputs])?[0])))?;
    let mut answers = vec![f32::NAN; PARTS * ticks * outputs];
    stream.run(&rows, &mut answers)?;
    let run = best_part(|part| {
        Ok(stream.run(rows_of(part), &mut answers[part * ticks * outputs..][..ticks * outputs])?)
    })?;
    // The first number is left holding the last step's first output.
    let step = best_part(|part| {
        Ok(rows_of(part)
            .chunks(inputs)
            .try_for_each(|row| stream.step(row).map(|answer| answers[0] = answer[0]))?)
    })?;
    std::fs::write(answers_path, bytemuck::cast_slice(&answers))?;
    let step = step / ticks as f64;
    let run = run / ticks as f64;
    println!(r#"{{"load": {load:e}, "first": {first:e}, "step": {step:e}, "run": {run:e}}}"#);
    Ok(())
}

/// The first half of the events is not timed: it fills the books and the streams.
fn time_events(path: &str, day: Simulation) -> Result<()> {
    let symbols = day.symbols;
    let events = recording::events(day).collect::<Vec<_>>();
    let config = Config { max_symbols: Some(symbols as usize), ..Config::default() };
    let mut engine = Engine::new(&Model::load(path)?, config)?;
    for symbol in 0..symbols {
        engine.control().add_symbol(&Simulation::symbol_name(symbol))?;
    }
    let (early, late) = events.split_at(events.len() / 2);
    early.iter().try_for_each(|event| engine.on_event(event))?;
    let (seconds, ()) = timed(|| Ok(late.iter().try_for_each(|event| engine.on_event(event))?))?;
    let tick = seconds / late.iter().filter(|event| event.last).count() as f64;
    let counters = engine.control().counters();
    println!(
        r#"{{"tick": {tick:e}, "answers": {}}}"#,
        counters.ticks(Status::Ok) + counters.ticks(Status::Warming)
    );
    Ok(())
}

/// A book's table of orders is rebuilt each time that it doubles.
fn time_growth(orders: u64) -> Result<()> {
    let mut market = Market::new(Limits::for_symbols(1))?;
    market.prefault();
    let mut worst = 0f64;
    let mut sum = 0.0;
    for id in 0..orders {
        let event = Event::add(0, 0, id, Side::Bid, (id % 100) as i64, 1.0);
        let (seconds, _) = timed(|| Ok(market.apply(&event)?.is_some()))?;
        (worst, sum) = (worst.max(seconds), sum + seconds);
    }
    println!(
        r#"{{"worst": {worst:e}, "mean": {:e}, "orders": {}}}"#,
        sum / orders as f64,
        market.live_orders()
    );
    Ok(())
}

fn time_reader(path: &str) -> Result<()> {
    let purpose = Purpose::Features(Recipe::from_json(r#"{"levels": 10}"#)?);
    let mut rows = 0u64;
    let (seconds, _) = timed(|| {
        Feed::open(&[path], FeedOptions { purpose, ..FeedOptions::default() })?.for_each_row(|_, row| {
            rows += 1;
            black_box(row.values);
            anyhow::Ok(())
        })
    })?;
    println!(r#"{{"seconds": {seconds:e}, "rows": {rows}}}"#);
    Ok(())
}

/// The format `events` is a file of C's `AttickEvent`s. The others fill a folder.
fn record(format: &str, simulation: Simulation, path: &str) -> Result<()> {
    if format == "events" {
        return Ok(std::fs::write(path, recording::events(simulation).flat_map(to_c).collect::<Vec<_>>())?);
    }
    std::fs::create_dir_all(path)?;
    recording::record(format.parse().map_err(|error| anyhow!("{error}"))?, simulation, Path::new(path))?;
    Ok(())
}

fn to_c(event: Event) -> [u8; 48] {
    let Event { time_ns, order_id, new_order_id, price, size, symbol, kind, side, last } = event;
    let tail = u64::from(symbol) | (kind as u64) << 32 | (side as u64) << 40 | u64::from(!last) << 48;
    bytemuck::cast([time_ns as u64, order_id, new_order_id, price as u64, size.to_bits(), tail])
}
