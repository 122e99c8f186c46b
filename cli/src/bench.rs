//! `attick bench`: the time of a tick, under the loads that a gateway meets.

use std::io::{self, Write};
use std::time::Duration;

use attick_bench::{
    Latencies, OpeningTimes, SparseTimes, StepTimes, SymbolTimes, three_digits, time_opening, time_sparse,
    time_steps, time_symbols,
};
use clap::ValueEnum;
use serde_json::{Map, Value, json};

use crate::model_args::ModelArgs;
use crate::seconds;

const USUAL_TIME_A_LOAD: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,

    /// Times only these loads; may be repeated [default: all]
    #[arg(long = "load", value_name = "LOAD,...", value_delimiter = ',')]
    loads: Vec<Load>,

    /// The symbols of the last two loads [default: 500, or fewer for a very large or slow model]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=16_384))]
    symbols: Option<u16>,

    /// How long to measure, in all [default: 1 for each load]
    #[arg(long, value_parser = seconds::parse)]
    seconds: Option<Duration>,

    /// Prints one JSON object, with the warm spaced times at its top level
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Load {
    /// One symbol with everything in the cache, beside the hardware's floor
    Warm,
    /// Ticks 10 ms apart with 1 MB of other work after each, without and with keeping warm
    Sparse,
    /// Ticks that go round many symbols
    Symbols,
    /// One tick on each of many symbols at once, batched and one at a time
    Opening,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let model = args.model.load()?;
    let options = args.model.options();
    let symbols = args.symbols.map(usize::from);
    let is_chosen = |load: &&Load| args.loads.is_empty() || args.loads.contains(load);
    let loads: Vec<_> = Load::value_variants().iter().filter(is_chosen).collect();
    let duration = args.seconds.map_or(USUAL_TIME_A_LOAD, |all| all / loads.len() as u32);
    let mut keys = Map::new();
    for load in loads {
        let Shown { lines, json } = match load {
            Load::Warm => show_warm(&time_steps(&model, options, duration)?),
            Load::Sparse => show_sparse(&time_sparse(&model, options, duration)?),
            Load::Symbols => show_symbols(&time_symbols(&model, options, symbols, duration)?),
            Load::Opening => show_opening(&time_opening(&model, options, symbols, duration)?),
        };
        if args.json {
            keys.extend(serde_json::from_value::<Map<_, _>>(json)?);
        } else {
            lines.iter().try_for_each(|(name, text)| writeln!(io::stdout(), "{name:<13} {text}"))?;
        }
    }
    if args.json {
        writeln!(io::stdout(), "{}", Value::Object(keys))?;
    }
    Ok(())
}

/// One load's times in both forms.
struct Shown {
    lines: Vec<(&'static str, String)>,
    /// An object.
    json: Value,
}

fn percentiles(times: &Latencies) -> Value {
    json!({
        "p50_ns": times.p50_ns(),
        "p99_ns": times.p99_ns(),
        "p999_ns": times.p999_ns(),
        "max_ns": times.max_ns(),
        "count": times.count(),
    })
}

fn ratio(slower: &Latencies, faster: &Latencies) -> f64 {
    slower.p50_ns() as f64 / faster.p50_ns() as f64
}

fn show_warm(times: &StepTimes) -> Shown {
    let floor_us = times.floor_ns as f64 / 1e3;
    let over_floor = times.spaced.p50_ns() as f64 / times.floor_ns as f64;
    let mut floor_is = "an empty round trip".into();
    let mut run = format!("{:.2} µs a tick", times.bulk_ns / 1e3);
    if let Some(share) = times.bulk_share_of_peak {
        let kilobytes = times.urgent_bytes / 1000;
        floor_is = format!("one core to read {kilobytes} kB and do {} multiply-adds", times.work.urgent);
        run += &format!(", {:.0}% of one core's peak multiply-adds", 100.0 * share);
    }
    let lines = vec![
        ("spaced", times.spaced.to_string()),
        ("back to back", times.back_to_back.to_string()),
        ("after 10 ms", times.after_idle.to_string()),
        ("floor", format!("{floor_us:.2} µs for {floor_is}; spaced p50 is {over_floor:.2} times that")),
        ("run", run),
    ];
    let mut json = percentiles(&times.spaced);
    json["floor_ns"] = json!(times.floor_ns);
    json["bytes"] = json!(times.bytes);
    json["urgent_bytes"] = json!(times.urgent_bytes);
    json["back_to_back"] = percentiles(&times.back_to_back);
    json["after_idle"] = percentiles(&times.after_idle);
    json["round_p50s_ns"] = json!(times.round_p50s_ns);
    json["run_ns"] = json!(times.bulk_ns);
    json["run_share_of_peak"] = json!(times.bulk_share_of_peak);
    json["written_multiply_adds"] = json!(times.work.whole);
    json["multiply_adds"] = json!(times.work.computed);
    json["urgent_multiply_adds"] = json!(times.work.urgent);
    json["ticks"] = json!(times.ticks);
    Shown { lines, json }
}

fn show_sparse(times: &SparseTimes) -> Shown {
    let SparseTimes { warm, cold, kept_warm, kept_warm_from_due } = times;
    // They are too few for a 99th percentile.
    let line = |ticks: &Latencies| {
        let [p50, max] = [ticks.p50_ns(), ticks.max_ns()].map(three_digits);
        format!(
            "p50 {p50}, max {max} of {} ticks; {:.2} times a warm tick",
            ticks.count(),
            ratio(ticks, warm)
        )
    };
    let from_due = three_digits(kept_warm_from_due.p50_ns());
    Shown {
        lines: vec![
            ("sparse", line(cold)),
            ("kept warm", format!("{}; p50 {from_due} with the wait for keep_warm", line(kept_warm))),
        ],
        json: json!({"sparse": {
            "warm": percentiles(warm),
            "cold": percentiles(cold),
            "kept_warm": percentiles(kept_warm),
            "kept_warm_from_due": percentiles(kept_warm_from_due),
        }}),
    }
}

fn show_symbols(SymbolTimes { symbols, ticks }: &SymbolTimes) -> Shown {
    let mut json = percentiles(ticks);
    json["symbols"] = json!(symbols);
    Shown {
        lines: vec![("symbols", format!("{ticks}, going round {symbols}"))],
        json: json!({"symbols": json}),
    }
}

fn show_opening(OpeningTimes { symbols, batched, one_at_a_time }: &OpeningTimes) -> Shown {
    let [together, apart] = [batched.p50_ns(), one_at_a_time.p50_ns()].map(three_digits);
    let gain = ratio(one_at_a_time, batched);
    let line =
        format!("{together} for a tick on each of {symbols}; one at a time {apart}, {gain:.2} times that");
    Shown {
        lines: vec![("opening", line)],
        json: json!({"opening": {
            "symbols": symbols,
            "batched": percentiles(batched),
            "one_at_a_time": percentiles(one_at_a_time),
        }}),
    }
}
