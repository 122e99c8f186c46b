//! One tick on each of many symbols of `medium`: handed in one at a time, and as one backlog. Also the very
//! first tick of a new engine, beside the ticks that follow it.

use std::time::Instant;

use anyhow::{Result, bail};
use attick::Received;
use attick_bench::{Latencies, three_digits};
use attick_models::testing::Transformer;

use crate::rig::{Rig, model};

const OPENINGS: usize = 30;
const FIRST_TICKS: usize = 20;

pub fn run(symbols: u32) -> Result<()> {
    let shape = Transformer::MEDIUM;
    let mut rig = Rig::new(&model(shape, 0)?, symbols)?;
    rig.fill(shape.band)?;
    let mut subscriber = rig.engine.control().subscribe()?;
    let everyone: Vec<_> = (0..symbols).collect();
    let mut times = [(); 2].map(|()| [Latencies::new(), Latencies::new()]);
    for _ in 0..OPENINGS {
        for (is_backlog, [first, all]) in [false, true].into_iter().zip(&mut times) {
            let events = rig.events(&everyone);
            let start = Instant::now();
            for event in &events {
                if is_backlog { rig.engine.push_event(event) } else { rig.engine.on_event(event) }?;
            }
            rig.engine.flush()?;
            all.record(start.elapsed().as_nanos() as u64);
            let Received::Prediction(prediction) = subscriber.poll() else {
                bail!("a tick was not published")
            };
            first.record((prediction.published_ns - prediction.received_ns) as u64);
            while subscriber.poll() != Received::Empty {}
        }
    }
    println!("An opening on {symbols} symbols of medium, p50 of {OPENINGS}");
    for (name, [first, all]) in ["one at a time", "as a backlog"].into_iter().zip(&times) {
        println!(
            "  {name:<14} {} in all, the first tick after {}",
            three_digits(all.p50_ns()),
            three_digits(first.p50_ns())
        );
    }
    println!("  a backlog is {:.2}x as fast", times[0][1].p50_ns() as f64 / times[1][1].p50_ns() as f64);

    let mut rig = Rig::new(&model(shape, 1)?, 1)?;
    rig.engine.flush()?;
    let events = rig.events(&[0; FIRST_TICKS]);
    let timings = rig.time(&events)?;
    let [first, later] = [timings[0], timings[FIRST_TICKS - 1]].map(|timing| three_digits(timing.answer_ns));
    println!("  a new engine's first tick takes {first}, and its tick number {FIRST_TICKS} takes {later}");
    Ok(())
}
