//! Many symbols, whose caches do not fit in the processor's: ticking in turn, and all at once.

use std::time::{Duration, Instant};

use attick::{Model, Options};

use super::sampling::{at_once, pause_briefly, sample};
use super::subject::Subject;
use crate::latencies::Latencies;

/// As in a broad index.
const USUAL_SYMBOLS: usize = 500;
/// Unless a count is given, it is lowered until the streams fit in this,
const USUAL_BYTES: usize = 2 << 30;
/// and until a tick on each takes no more than this.
const USUAL_PASS: Duration = Duration::from_secs(1);

/// Ticks that go round the symbols, 3 to 6 µs apart, each followed by its work ahead.
pub struct SymbolTimes {
    /// How many streams took turns.
    pub symbols: usize,
    /// From handing in one row to its answer.
    pub ticks: Latencies,
}

/// One tick on every symbol at the same moment, after all have worked ahead. The times are to the last
/// answer.
pub struct OpeningTimes {
    /// How many streams ticked together.
    pub symbols: usize,
    /// With the rows run as a batch, so that they share one reading of the weights.
    pub batched: Latencies,
    /// With a call for each row.
    pub one_at_a_time: Latencies,
}

/// Spends about `duration`, or else as long as it takes to go round twice.
pub fn time_symbols(
    model: &Model,
    options: Options,
    symbols: Option<usize>,
    duration: Duration,
) -> anyhow::Result<SymbolTimes> {
    let symbols = symbols.map_or_else(|| usual_symbols(model, options), Ok)?;
    let mut subject = Subject::new(model, options, symbols, 1)?;
    let mut ticks = Latencies::new();
    let mut go_round = |record: &mut dyn FnMut(u64)| {
        for symbol in 0..symbols {
            pause_briefly(symbol as u64);
            let start = Instant::now();
            subject.tick(symbol..symbol + 1)?;
            record(start.elapsed().as_nanos() as u64);
            subject.work_ahead(symbol..symbol + 1)?;
        }
        anyhow::Ok(())
    };
    // A stream that has just been restored has not worked ahead.
    go_round(&mut |_| {})?;
    let until = Instant::now() + duration;
    while ticks.count() == 0 || Instant::now() < until {
        go_round(&mut |ns| ticks.record(ns))?;
    }
    Ok(SymbolTimes { symbols, ticks })
}

/// Spends about `duration`, or else as long as three openings take.
pub fn time_opening(
    model: &Model,
    options: Options,
    symbols: Option<usize>,
    duration: Duration,
) -> anyhow::Result<OpeningTimes> {
    let symbols = symbols.map_or_else(|| usual_symbols(model, options), Ok)?;
    let mut subject = Subject::new(model, options, symbols, symbols)?;
    let mut times = OpeningTimes { symbols, batched: Latencies::new(), one_at_a_time: Latencies::new() };
    let mut open = |batch_rows: usize| {
        subject.work_ahead(0..symbols)?;
        let start = Instant::now();
        (0..symbols).step_by(batch_rows).try_for_each(|first| subject.tick(first..first + batch_rows))?;
        anyhow::Ok(start.elapsed().as_nanos() as u64)
    };
    // The batch's memory is touched for the first time.
    open(symbols)?;
    let until = Instant::now() + duration;
    while times.batched.count() == 0 || Instant::now() < until {
        times.one_at_a_time.record(open(1)?);
        times.batched.record(open(symbols)?);
    }
    Ok(times)
}

fn usual_symbols(model: &Model, options: Options) -> anyhow::Result<usize> {
    /// Enough for a median.
    const TRIAL: Duration = Duration::from_millis(5);
    let mut subject = Subject::new(model, options, 1, 1)?;
    let mut ticks = Latencies::new();
    sample(TRIAL, &mut subject, at_once, |subject| subject.tick(0..1), |ns| ticks.record(ns))?;
    let in_time = USUAL_PASS.as_nanos() as usize / ticks.p50_ns().max(1) as usize;
    let in_memory = USUAL_BYTES / model.stream_bytes().max(1);
    Ok(in_time.min(in_memory).clamp(1, USUAL_SYMBOLS))
}
