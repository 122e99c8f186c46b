//! What is timed: streams with full caches, and rows to give them.

use std::hint::black_box;
use std::ops::Range;

use anyhow::ensure;
use attick::{Accuracy, Batch, Device, Model, Options, Runner, Stream};

/// Few enough to stay in a cache, as a row that was just worked out is, and odd, so they fall on every slot.
pub const DISTINCT_ROWS: usize = 61;

/// A wrong answer is not worth timing.
pub fn checked_runner(model: &Model, options: Options) -> anyhow::Result<Runner> {
    ensure!(options.device != Device::Reference, "the reference is for checking, not for timing");
    let runner = model.runner(options)?;
    let check = model.check(&runner)?;
    let is_right = match options.accuracy()? {
        Accuracy::Exact => check.passed(),
        // These are outside the tolerance by design, but must still give numbers.
        Accuracy::Half | Accuracy::Int8 => check.tolerance_needed().is_finite(),
    };
    ensure!(is_right, "{} gives wrong answers, so it was not timed: {check}", options.device);
    Ok(runner)
}

/// A stream that has had all the ticks that an answer depends on.
pub fn filled_stream(model: &Model, runner: &Runner) -> anyhow::Result<Stream> {
    let mut stream = runner.stream_with(model.stored_statics())?;
    let rows = model.random_rows(0, DISTINCT_ROWS);
    for row in rows.chunks(model.inputs()).cycle().take(model.plan().reach as usize) {
        stream.skip(row)?;
    }
    Ok(stream)
}

/// Some symbols' streams, which get their ticks through a batch as they do in an engine.
pub struct Subject {
    streams: Vec<Stream>,
    batch: Batch,
    rows: Vec<f32>,
    inputs: usize,
    next_row: usize,
}

impl Subject {
    /// `batch_rows` is the most symbols that will tick at once.
    pub fn new(model: &Model, options: Options, symbols: usize, batch_rows: usize) -> anyhow::Result<Self> {
        let runner = checked_runner(model, Options { max_streams: symbols + 1, ..options })?;
        // A copy of one state, since filling hundreds of caches tick by tick could take minutes.
        let state = filled_stream(model, &runner)?.state()?;
        let copy = |_| {
            let mut stream = runner.stream_with(model.stored_statics())?;
            stream.restore(&state)?;
            anyhow::Ok(stream)
        };
        Ok(Self {
            streams: (0..symbols).map(copy).collect::<Result<_, _>>()?,
            batch: runner.batch(batch_rows)?,
            rows: model.random_rows(0, DISTINCT_ROWS),
            inputs: model.inputs(),
            next_row: 0,
        })
    }

    /// Answers one tick on each of the `symbols`, as one batch.
    #[inline]
    pub fn tick(&mut self, symbols: Range<usize>) -> anyhow::Result<()> {
        self.batch.clear();
        for symbol in symbols {
            self.next_row = (self.next_row + 1) % DISTINCT_ROWS;
            self.batch.next_row().copy_from_slice(&self.rows[self.next_row * self.inputs..][..self.inputs]);
            self.batch.push(symbol, false)?;
        }
        self.batch.run(0..self.batch.len(), &mut self.streams[..])?;
        black_box(self.batch.answer(self.batch.len() - 1));
        Ok(())
    }

    pub fn work_ahead(&mut self, symbols: Range<usize>) -> anyhow::Result<()> {
        Ok(self.streams[symbols].iter_mut().try_for_each(Stream::work_ahead)?)
    }

    /// One slice of keeping the first symbol warm.
    #[inline]
    pub fn keep_warm(&mut self) {
        self.batch.keep_warm(self.streams.first());
    }
}
