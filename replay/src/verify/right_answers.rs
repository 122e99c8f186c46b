//! The ticks at which a device is judged, and what the float64 reference answers there.

use std::sync::mpsc;
use std::thread;

use attick::{Device, Model, Options};

use super::watcher::Watcher;

/// The reference shares nothing between two windows, and is far slower than a device. Unless told how many
/// ticks to check, it works out as many windows as take this many multiply-adds, which is a few seconds.
const WINDOW_BUDGET: u64 = 1 << 33;
const MIN_WINDOWS: usize = 8;
/// Each thread holds a whole window's values in float64, so a large machine must not start one on every core.
const MAX_THREADS: usize = 8;
/// How many windows a thread may be ahead of the slowest.
const ANSWERS_AHEAD: usize = 64;
/// A stream's rows go to the reference in pieces, and it recomputes its context for each. At this many
/// contexts a piece, little is done twice.
const CONTEXTS_A_PIECE: usize = 8;
const MIN_PIECE_TICKS: usize = 1024;

/// Which of `count` ticks are judged, counted from 0 and rising. They must fill a window model's window. With
/// `every_tick` no window is left out.
pub fn judged_ticks(model: &Model, count: usize, every_tick: bool) -> Vec<usize> {
    let most = match &model.plan().window {
        Some(window) if !every_tick => ((WINDOW_BUDGET / window.work.whole.max(1)) as usize).max(MIN_WINDOWS),
        _ => count,
    };
    spread(model.unanswered(), count - 1, most)
}

/// A row for each of the judged `ticks`.
pub fn right_answers(
    model: &Model,
    statics: &[f32],
    rows: &[f32],
    ticks: &[usize],
    watcher: &mut dyn Watcher,
) -> anyhow::Result<Vec<f64>> {
    if model.window().is_none() {
        return of_stream(model, rows, watcher);
    }
    let of_window = |tick: usize| {
        let own_rows = &rows[(tick - model.unanswered()) * model.inputs()..(tick + 1) * model.inputs()];
        let with_statics = own_rows.chunks(model.inputs()).flat_map(|row| row.iter().chain(statics));
        model.reference(&with_statics.copied().collect::<Vec<_>>())
    };
    watcher.begin("reference", Some(ticks.len()));
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    thread::scope(|scope| {
        // The threads take the windows in turn, and each ends when nobody waits for its answers.
        let mut receivers = Vec::new();
        for first in 0..threads {
            let (sender, receiver) = mpsc::sync_channel(ANSWERS_AHEAD);
            let mut own_ticks = ticks.iter().skip(first).step_by(threads);
            let work = move || own_ticks.all(|&tick| sender.send(of_window(tick)).is_ok());
            thread::Builder::new().spawn_scoped(scope, work)?;
            receivers.push(receiver);
        }
        let mut answers = Vec::new();
        for receiver in receivers.iter().cycle().take(ticks.len()) {
            answers.extend(receiver.recv()??);
            watcher.advance(1);
        }
        Ok(answers)
    })
}

/// Up to `most` numbers, evenly spaced from `first` to `last`.
fn spread(first: usize, last: usize, most: usize) -> Vec<usize> {
    let gaps = (last - first).min(most - 1);
    (0..=gaps).map(|at| first + at * (last - first) / gaps.max(1)).collect()
}

fn of_stream(model: &Model, rows: &[f32], watcher: &mut dyn Watcher) -> anyhow::Result<Vec<f64>> {
    let count = rows.len() / model.inputs();
    // A recurrent model's context is every earlier row.
    let context = model.memory().map_or(count, |ticks| ticks as usize);
    let mut stream = model.runner(Options { device: Device::Reference, ..Options::default() })?.stream()?;
    watcher.begin("reference", Some(count));
    let mut answers = Vec::new();
    for piece in rows.chunks((CONTEXTS_A_PIECE * context).max(MIN_PIECE_TICKS) * model.inputs()) {
        answers.extend(stream.step_through(piece)?.into_iter().map(f64::from));
        watcher.advance(piece.len() / model.inputs());
    }
    Ok(answers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_has_both_ends_and_no_tick_twice() {
        assert_eq!(spread(10, 20, 3), [10, 15, 20]);
        assert_eq!(spread(10, 13, 100), [10, 11, 12, 13]);
        assert_eq!(spread(10, 10, 8), [10]);
    }
}
