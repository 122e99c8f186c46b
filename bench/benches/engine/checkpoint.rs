//! Every tick while a checkpoint of many symbols of `medium` is copied, and the restart from its file.

use std::time::Instant;

use anyhow::{Result, ensure};
use attick::{Checkpoint, Engine};
use attick_models::testing::Transformer;

use crate::rig::{REPEATS, Rig, aside, compare, model, scattered};

/// Of each symbol: the first copies its stream unless an earlier tick's share has.
const TICKS_EACH: usize = 4;

pub fn run(symbols: u32) -> Result<()> {
    let shape = Transformer::MEDIUM;
    let models = [model(shape, 0)?];
    let mut rig = Rig::new(&models[0], symbols)?;
    rig.fill(shape.band)?;
    let control = rig.engine.control().clone();
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("checkpoint");
    let order = scattered(symbols, TICKS_EACH * symbols as usize);
    let mut usual = Vec::new();
    let mut during = Vec::new();
    let mut last = None;
    for _ in 0..REPEATS {
        let events = rig.events(&order);
        let later_events = rig.events(&order);
        usual.push(rig.time(&events)?);
        let start = Instant::now();
        let pending = aside(|| control.checkpoint(&path))?;
        during.push(rig.time(&later_events)?);
        while !pending.is_done() {
            rig.engine.keep_warm();
        }
        pending.wait()?;
        last = Some((later_events, start.elapsed()));
    }
    let (since, taken) = last.expect("there are repeats");
    let megabytes = std::fs::metadata(&path)?.len() as f64 / 1e6;
    println!("A checkpoint of {symbols} symbols of medium: {megabytes:.0} MB, on the disk after {taken:.2?}");
    compare("during the copy", &usual, &during);

    let start = Instant::now();
    let checkpoint = Checkpoint::read(&path)?;
    let read = start.elapsed();
    let mut resumed = Engine::resume(&models, Rig::config(symbols), &checkpoint)?;
    println!("  the restart takes {:.2?}, of which {read:.2?} is reading the file", start.elapsed());
    since.iter().try_for_each(|event| resumed.on_event(event))?;
    let [got, want] = [&resumed, &rig.engine]
        .map(|engine| engine.answer().map(|answer| (answer.prediction.sequence, answer.prediction.outputs)));
    ensure!(got == want, "expected {want:?} from the resumed engine, found {got:?}");
    Ok(())
}
