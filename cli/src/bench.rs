//! `attick bench`: the time of one warm tick.

use std::io::{self, Write};
use std::time::Duration;

use attick_bench::{Latencies, StepTimes, time_steps};
use serde_json::{Value, json};

use crate::model_args::ModelArgs;
use crate::seconds;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,

    /// How long to measure
    #[arg(long, default_value = "2", value_parser = seconds::parse)]
    seconds: Duration,

    /// Prints one JSON object, with the spaced times at its top level
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let times = time_steps(&args.model.load()?, args.model.options(), args.seconds)?;
    let mut out = io::stdout().lock();
    if args.json {
        return Ok(writeln!(out, "{}", to_json(&times))?);
    }
    writeln!(out, "spaced        {}", times.spaced)?;
    writeln!(out, "back to back  {}", times.back_to_back)?;
    writeln!(out, "after 10 ms   {}", times.after_idle)?;
    let over = times.spaced.p50_ns() as f64 / times.floor_ns as f64;
    let floor = format!("floor         {:.2} µs", times.floor_ns as f64 / 1e3);
    let bulk = format!("run           {:.2} µs a tick", times.bulk_ns / 1e3);
    match times.bulk_share_of_peak {
        Some(share) => {
            let (kilobytes, urgent) = (times.bytes / 1000, times.work.urgent);
            writeln!(
                out,
                "{floor} for one core to read {kilobytes} kB and do {urgent} multiply-adds; \
                 spaced p50 is {over:.2} times that"
            )?;
            writeln!(out, "{bulk}, {:.0}% of one core's peak multiply-adds", 100.0 * share)?;
        }
        None => writeln!(out, "{floor} for an empty round trip; spaced p50 is {over:.2} times that\n{bulk}")?,
    }
    Ok(())
}

fn to_json(times: &StepTimes) -> Value {
    let percentiles = |of: &Latencies| json!({"p50_ns": of.p50_ns(), "p99_ns": of.p99_ns(), "p999_ns": of.p999_ns(), "max_ns": of.max_ns()});
    let mut all = percentiles(&times.spaced);
    all["floor_ns"] = json!(times.floor_ns);
    all["bytes"] = json!(times.bytes);
    all["back_to_back"] = percentiles(&times.back_to_back);
    all["after_idle"] = percentiles(&times.after_idle);
    all["round_p50s_ns"] = json!(times.round_p50s_ns);
    all["run_ns"] = json!(times.bulk_ns);
    all["run_share_of_peak"] = json!(times.bulk_share_of_peak);
    all["written_multiply_adds"] = json!(times.work.whole);
    all["multiply_adds"] = json!(times.work.computed);
    all["urgent_multiply_adds"] = json!(times.work.urgent);
    all["ticks"] = json!(times.ticks);
    all
}
