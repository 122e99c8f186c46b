//! Every tick of a swap between two models of one shape, which is the hardest case: both run on each tick,
//! and neither is the faster.

use anyhow::{Result, ensure};
use attick_models::testing::Transformer;

use crate::rig::{REPEATS, Rig, aside, compare, model, scattered};

/// A swap of `medium` takes 509 ticks of each symbol, so it gets this share of the symbols.
const MEDIUM_SHARE: u32 = 32;
/// Of each symbol, after the new model is warm for it.
const TICKS_AFTERWARDS: usize = 4;

pub fn run(symbols: u32) -> Result<()> {
    time_swaps("small", Transformer::SMALL, symbols)?;
    time_swaps("medium", Transformer::MEDIUM, symbols.div_ceil(MEDIUM_SHARE))
}

fn time_swaps(name: &str, shape: Transformer, symbols: u32) -> Result<()> {
    let models = [model(shape, 0)?, model(shape, 1)?];
    let mut rig = Rig::new(&models[0], symbols)?;
    rig.fill(shape.band)?;
    let control = rig.engine.control().clone();
    let order = scattered(symbols, (models[0].warm_up() as usize + TICKS_AFTERWARDS) * symbols as usize);
    let mut usual = Vec::new();
    let mut during = Vec::new();
    for next in models.iter().cycle().skip(1).take(REPEATS) {
        let events = rig.events(&order);
        let later_events = rig.events(&order);
        usual.push(rig.time(&events)?);
        aside(|| control.swap(next))?;
        let timings = rig.time(&later_events)?;
        let is_new =
            [timings[0], timings[order.len() - 1]].map(|timing| timing.model_version == next.version());
        ensure!(
            is_new == [false, true] && control.swap_remaining().is_none(),
            "the swap was not timed whole"
        );
        during.push(timings);
        rig.engine.flush()?;
    }
    println!("A swap of {name} on {symbols} symbols");
    compare("during the swap", &usual, &during);
    Ok(())
}
