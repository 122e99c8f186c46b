//! One model on one shard: its features, its streams, and the batch of rows that wait for it.
//!
//! Rows of any symbols join the batch in the order of their ticks, and are run in passes as their answers are
//! asked for. The first pass is short and each later one twice as long, so the first tick of a backlog waits
//! for a few rows only, while most rows share one reading of the weights with many others. Once a backlog has
//! filled a batch, the batches that follow are run whole.

use std::ops::Range;

use attick_market::Status;
use attick_process::{Footprint, Spans};

use super::outage::Outage;
use super::row_maker::RowMaker;
use super::served_stream::StreamTable;
use super::stream_place::Past;
use super::work_ahead::WorkAhead;
use crate::batch::Batch;
use crate::error::StepError;
use crate::stream::all_finite;

/// The streams that ended this many of the last batches are kept warm. Busy symbols are the likeliest among
/// them.
const WARM_STREAMS: usize = 4;

/// What a shard needs to know of a model.
#[derive(Clone, Copy)]
pub struct Profile {
    /// Tells this served model from all others of the engine, even those of the same file.
    pub serial: u64,
    pub version: u64,
    pub inputs: usize,
    pub outputs: usize,
    /// The rows of a stream up to its first that is not `warming`.
    pub warm_up: u64,
    /// A stream's first rows, which do not fill a window.
    pub unanswered: u64,
    pub is_window: bool,
    pub is_basket: bool,
    pub works_ahead: bool,
    /// Of a symbol's rows in one batch, only the newest is answered.
    pub newest_only: bool,
    pub first_pass_rows: usize,
}

/// What is known of a row in the batch.
#[derive(Clone, Copy)]
struct RowState {
    /// Somebody will read its answer. A window model saves most of its work on the other rows.
    is_wanted: bool,
    /// Its stream was told to forget its past first.
    restarts: bool,
    /// What the answer is worth, once the row has been run.
    verdict: Status,
}

pub struct ServedModel {
    /// First, so that it is dropped before the memory that it covers.
    footprint: Option<Footprint>,
    pub profile: Profile,
    /// `None` for a model with no recipe, and for one that takes another's rows during a swap.
    pub row_maker: Option<Box<RowMaker>>,
    pub streams: StreamTable,
    pub batch: Batch,
    rows: Vec<RowState>,
    rows_run: usize,
    pass_rows: usize,
    outage: Outage,
    ahead: WorkAhead,
    recent_keys: [usize; WARM_STREAMS],
    batches: usize,
    /// Which of `recent_keys` is being warmed.
    warming: usize,
    /// A row and then its answer, kept for [`Engine::answer`](crate::Engine::answer).
    kept: Box<[f32]>,
}

impl ServedModel {
    pub fn new(
        profile: Profile,
        row_maker: Option<Box<RowMaker>>,
        streams: StreamTable,
        batch: Batch,
    ) -> Box<Self> {
        let mut spans = Spans::default();
        let mut model = Box::new(Self {
            footprint: None,
            profile,
            row_maker,
            rows: Vec::with_capacity(batch.capacity()),
            rows_run: 0,
            pass_rows: profile.first_pass_rows,
            outage: Outage::default(),
            ahead: WorkAhead::new(streams.0.len(), &mut spans),
            recent_keys: [0; WARM_STREAMS],
            batches: 0,
            warming: 0,
            kept: vec![f32::NAN; profile.inputs + profile.outputs].into(),
            streams,
            batch,
        });
        spans.add(&*model);
        spans.add(&model.streams.0[..]);
        spans.add(&model.kept[..]);
        spans.add_capacity(&model.rows);
        model.batch.list_memory(&mut spans);
        // SAFETY: the model owns all of it and replaces none, and no forked child uses or drops an engine.
        model.footprint = Some(unsafe { Footprint::new(spans) });
        model
    }

    /// Whether a stream's next row will not be `warming`.
    #[inline]
    pub fn is_warm(&mut self, key: usize) -> bool {
        self.streams.at(key).progress.rows + 1 >= self.profile.warm_up
    }

    /// Adds the row that has been written to the batch's `next_row`, and gives its index. `None` if the model
    /// cannot take such a row.
    #[inline]
    pub fn push(&mut self, key: usize, is_wanted: bool) -> Option<usize> {
        let served = self.streams.at(key);
        let row = self.batch.push(key, served.progress.restarts).ok()?;
        let restarts = std::mem::take(&mut served.progress.restarts);
        served.progress.rows += 1;
        self.rows.push(RowState { is_wanted: true, restarts, verdict: Status::Fault });
        if self.profile.is_window {
            let earlier = std::mem::replace(&mut served.newest_row, row);
            if !is_wanted {
                self.leave_unanswered(row);
            } else if self.profile.newest_only && earlier < row && self.batch.key(earlier) == key {
                self.leave_unanswered(earlier);
            }
        }
        Some(row)
    }

    fn leave_unanswered(&mut self, row: usize) {
        self.rows[row].is_wanted = false;
        self.batch.leave_unanswered(row);
    }

    /// Has the batch run in one pass, since its ticks have waited for earlier batches already.
    pub fn lengthen_pass(&mut self) {
        if !self.profile.is_window {
            self.pass_rows = self.batch.capacity();
        }
    }

    /// Runs the batch as far as `row` at least. Every row gets a verdict, also when the device fails.
    #[inline]
    pub fn run_through(&mut self, row: usize) -> Result<(), StepError> {
        if row < self.rows_run {
            return Ok(());
        }
        let end = (self.rows_run + self.pass_rows).clamp(row + 1, self.rows.len());
        let pass = std::mem::replace(&mut self.rows_run, end)..end;
        // Windows go one by one, so a longer pass would only keep answers waiting.
        if !self.profile.is_window {
            self.pass_rows *= 2;
        }
        let outcome = self.outage.attempt(|| self.batch.run(pass.clone(), &mut self.streams));
        outcome.and_then(|()| self.judge(pass.clone())).inspect_err(|_| self.fail(pass))
    }

    #[inline]
    fn judge(&mut self, pass: Range<usize>) -> Result<(), StepError> {
        let Profile { warm_up, unanswered, .. } = self.profile;
        for row in pass.clone() {
            let position = self.batch.position(row);
            self.rows[row].verdict = if position < unanswered {
                Status::Warming
            } else if !self.rows[row].is_wanted {
                Status::Skipped
            } else if !all_finite(self.batch.answer(row)) {
                self.recover_from_overflow(row, pass.end)?;
                Status::Overflow
            } else if position + 1 < warm_up {
                Status::Warming
            } else {
                Status::Ok
            };
        }
        Ok(())
    }

    /// A stream's state may now hold infinities, which could turn into finite, wrong answers. So it starts
    /// again, and takes its later rows of the pass once more. A window goes on, since no later one depends on
    /// this one.
    #[cold]
    fn recover_from_overflow(&mut self, row: usize, pass_end: usize) -> Result<(), StepError> {
        if self.profile.is_window {
            return Ok(());
        }
        let key = self.batch.key(row);
        self.forget(key);
        for later in row + 1..pass_end {
            if self.batch.key(later) == key {
                self.batch.run(later..later + 1, &mut self.streams)?;
            }
        }
        Ok(())
    }

    /// Nobody knows which of these rows their streams have taken.
    #[cold]
    fn fail(&mut self, pass: Range<usize>) {
        for row in pass {
            self.rows[row].verdict = Status::Fault;
            self.forget(self.batch.key(row));
        }
    }

    fn forget(&mut self, key: usize) {
        let served = self.streams.at(key);
        served.stream.reset();
        served.progress.rows = 0;
    }

    /// The verdict on a row that has been run, and its outputs, which are empty if it has none.
    #[inline]
    pub fn result(&self, row: usize) -> (Status, &[f32]) {
        let verdict = self.rows[row].verdict;
        let answer = self.batch.answer(row);
        (verdict, if verdict.reaches_model() && !answer[0].is_nan() { answer } else { &[] })
    }

    /// What the stream remembered before a row that has been run.
    pub fn past(&self, row: usize) -> Past {
        if self.rows[row].restarts {
            Past::Reset
        } else if self.batch.position(row) == 0 {
            Past::Empty
        } else {
            Past::Kept
        }
    }

    /// Keeps a row and its answer beyond the end of the batch.
    #[inline]
    pub fn keep(&mut self, row: usize) {
        let (inputs, outputs) = self.kept.split_at_mut(self.profile.inputs);
        inputs.copy_from_slice(self.batch.row(row));
        outputs.copy_from_slice(self.batch.answer(row));
    }

    /// The row and the answer that were kept last.
    pub fn kept(&self) -> (&[f32], &[f32]) {
        self.kept.split_at(self.profile.inputs)
    }

    /// Does all that no answer waits for, such as rows that only warm a stream, and empties the batch.
    #[inline]
    pub fn finish_batch(&mut self) {
        let Some(last) = self.rows.len().checked_sub(1) else { return };
        // A fault restarts the streams, and will show on a published tick if it lasts.
        let _ = self.run_through(last);
        for (row, state) in self.rows.iter().enumerate() {
            let key = self.batch.key(row);
            let is_forgotten = match state.verdict {
                Status::Overflow => !self.profile.is_window,
                verdict => verdict == Status::Fault,
            };
            if !is_forgotten && let Some(sampler) = &mut self.streams.at(key).sampler {
                sampler.record(self.batch.position(row), self.batch.row(row), self.batch.answer(row));
            }
            if self.profile.works_ahead && state.is_wanted {
                self.ahead.add(key);
            }
        }
        self.recent_keys[self.batches % WARM_STREAMS] = self.batch.key(last);
        self.batches = self.batches.wrapping_add(1);
        self.batch.clear();
        self.rows.clear();
        self.rows_run = 0;
        self.pass_rows = self.profile.first_pass_rows;
    }

    /// Starts on one stream's next answer, and tells whether there was one to start on.
    #[inline]
    pub fn work_ahead(&mut self) -> bool {
        let Some(key) = self.ahead.take() else { return false };
        if let Some(served) = &mut self.streams.0[key] {
            // A stream that has failed goes on failing, so its next tick reports the fault.
            let _ = served.stream.work_ahead();
        }
        true
    }

    /// Warms a slice of the code, the weights and a busy stream, and tells whether that ended a round of
    /// them.
    #[inline]
    pub fn keep_warm(&mut self) -> bool {
        let served = self.streams.0[self.recent_keys[self.warming]].as_ref();
        let has_ended = self.batch.keep_warm(served.map(|served| &served.stream));
        self.warming = (self.warming + usize::from(has_ended)) % WARM_STREAMS;
        has_ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tick::served_stream::ServedStream;
    use crate::{Model, Options};

    #[test]
    fn the_first_row_of_a_backlog_waits_for_one_short_pass_and_later_passes_grow() {
        let model = Model::embedded();
        let runner = model.runner(Options::default()).unwrap();
        let profile = Profile {
            serial: 0,
            version: 0,
            inputs: model.inputs(),
            outputs: model.outputs(),
            warm_up: 1,
            unanswered: 0,
            is_window: false,
            is_basket: false,
            works_ahead: false,
            newest_only: false,
            first_pass_rows: 2,
        };
        let streams = (0..20).map(|_| Some(ServedStream::new(runner.stream().unwrap(), None))).collect();
        let mut served = ServedModel::new(profile, None, StreamTable(streams), runner.batch(20).unwrap());
        let mut pass_ends = |is_deep| {
            for key in 0..20 {
                served.batch.next_row().fill(0.0);
                served.streams.at(key).stream.reset();
                served.push(key, true).unwrap();
            }
            if is_deep {
                served.lengthen_pass();
            }
            let mut ends: Vec<u64> = Vec::new();
            for row in 0..20 {
                served.run_through(row).unwrap();
                ends.push((0..20).map(|key| served.streams.at(key).stream.position()).sum());
            }
            served.finish_batch();
            ends.dedup();
            ends
        };
        assert_eq!(pass_ends(false), [2, 6, 14, 20]);
        assert_eq!(pass_ends(true), [20]);
        assert_eq!(pass_ends(false), [2, 6, 14, 20]);
    }
}
