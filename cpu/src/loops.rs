//! Runs the stages of a loop, each of which needs the last of them to have finished the stream's row before.
//!
//! Rows of different streams do not wait for each other. So a loop takes a *wave* at a time: neighbouring
//! rows, no two of one stream. An opening on many symbols is a few waves, and a burst on one is a wave for
//! each row.

use super::frame::{BURST_ROWS, Run};

/// Calls `run` with the first row of each wave, and its runs, which count their rows from that one.
#[inline]
pub fn for_each_wave(runs: &[Run], mut run: impl FnMut(usize, &[Run])) {
    let Some(&first) = runs.first() else { return };
    let mut wave = [first; BURST_ROWS];
    let mut len = 0;
    let mut first_row = 0;
    for whole in runs {
        for row in 0..whole.rows {
            if len == BURST_ROWS || wave[..len].iter().any(|earlier| earlier.has_stream_of(whole)) {
                run(first_row, &wave[..len]);
                first_row += len;
                len = 0;
            }
            wave[len] = *whole;
            wave[len].position += row as u64;
            wave[len].first_row = len;
            wave[len].rows = 1;
            len += 1;
        }
    }
    run(first_row, &wave[..len]);
}
