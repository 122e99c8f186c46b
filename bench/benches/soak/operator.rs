//! The thread that changes the engine under its ticks.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use attick::{Control, EngineError};

use crate::models::{Models, SYMBOLS, is_watched};

const PAUSE: Duration = Duration::from_millis(100);
/// The turns of one round of operations.
const ROUND: u64 = 12;

/// Takes turns until `is_done`, counting them in `turn`. Gives the number of checkpoints that it took.
pub fn operate(
    control: &Control,
    models: &Models,
    checkpoint: &Path,
    turn: &mut u64,
    is_done: &AtomicBool,
) -> Result<u64> {
    let mut checkpoints = 0;
    while !is_done.load(Relaxed) {
        let visitor = control.add_symbol("VISITOR")?;
        std::thread::sleep(PAUSE);
        let next = |offset| &models.swapped[(*turn / ROUND + offset) as usize % models.swapped.len()];
        let outcome = match *turn % ROUND {
            0 => control.swap(next(1)),
            3 | 11 => control.hurry_swap(),
            4 => control.swap_on_trial(next(2)),
            6 if (*turn / ROUND).is_multiple_of(2) => control.confirm_swap(),
            8 => control.roll_back(),
            1 | 5 | 9 => control.checkpoint(checkpoint)?.wait().inspect(|()| checkpoints += 1),
            _ => Ok(()),
        };
        match outcome {
            Ok(())
            | Err(EngineError::SwapUnderWay(_) | EngineError::NoSwap | EngineError::NothingToRollBack) => {}
            Err(error) => return Err(error.into()),
        }
        control.remove_symbol(visitor)?;
        let symbol = (*turn * 7 % u64::from(SYMBOLS)) as u32;
        if !is_watched(symbol) {
            control.reset_symbol(symbol)?;
        }
        *turn += 1;
    }
    Ok(checkpoints)
}
