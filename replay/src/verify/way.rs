//! The two ways in which a device takes ticks.

use attick::{Model, Stream};

use super::watcher::Watcher;

/// The ticks between two looks at the progress. A stream's piece still spans many of a device's own bursts.
const STREAM_PIECE_TICKS: usize = 1 << 14;
const WINDOW_PIECE_TICKS: usize = 16;

#[derive(Clone, Copy)]
pub enum Way {
    Steps,
    Bursts,
}

impl Way {
    pub fn name(self) -> &'static str {
        match self {
            Self::Steps => "steps",
            Self::Bursts => "bursts",
        }
    }

    /// Takes `rows` from a fresh state, and gives the answers at the `judged` ticks. The other ticks are
    /// taken in without an answer, which spares a window model most of its work.
    pub fn answers(
        self,
        model: &Model,
        stream: &mut Stream,
        rows: &[f32],
        judged: &[usize],
        watcher: &mut dyn Watcher,
    ) -> anyhow::Result<Vec<f32>> {
        let longest = if model.window().is_some() { WINDOW_PIECE_TICKS } else { STREAM_PIECE_TICKS };
        let pieces = judged.chunk_by(|tick, next| tick + 1 == *next).flat_map(|run| run.chunks(longest));
        watcher.begin(self.name(), Some(judged.len()));
        let mut answers = Vec::with_capacity(judged.len() * model.outputs());
        let mut next_tick = 0;
        stream.reset();
        for piece in pieces {
            let unjudged = &rows[next_tick * model.inputs()..piece[0] * model.inputs()];
            unjudged.chunks(model.inputs()).try_for_each(|row| stream.skip(row))?;
            next_tick = piece[0] + piece.len();
            let own_rows = &rows[piece[0] * model.inputs()..next_tick * model.inputs()];
            match self {
                Self::Steps => answers.extend(stream.step_through(own_rows)?),
                Self::Bursts => {
                    // An answer that the device leaves out stays NaN, and fails.
                    let start = answers.len();
                    answers.resize(start + piece.len() * model.outputs(), f32::NAN);
                    stream.run(own_rows, &mut answers[start..])?;
                }
            }
            watcher.advance(piece.len());
        }
        Ok(answers)
    }
}
