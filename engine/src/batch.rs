//! Ticks of any streams of one runner, answered together.

use crate::definition::Definition;
use crate::error::StepError;
use crate::stream::{Backend, Stream};
use attick_cpu::{self as cpu, Warmer};
use attick_models::device::{DeviceBatch, Run, Streams};
use attick_process::Spans;
use std::ops::Range;
use std::sync::Arc;

/// Rows in the order in which they came, each with the key of its stream. Running them together reads each
/// weight once. Nothing that a batch does allocates, locks or makes a system call.
pub struct Batch {
    model: Arc<Definition>,
    rows: Rows,
    ticks: Vec<Tick>,
    capacity: usize,
    runs: Vec<Run>,
    warmer: Option<Warmer>,
}

/// Where the inputs and answers are.
pub(crate) enum Rows {
    Cpu(cpu::Batch),
    Cuda(attick_cuda::Batch),
    /// For what takes a tick at a time: a window model, and the reference.
    Stepped {
        inputs: Box<[f32]>,
        answers: Box<[f32]>,
    },
}

#[derive(Clone, Copy)]
struct Tick {
    key: usize,
    restarts: bool,
    wants_answer: bool,
    position: u64,
}

impl Rows {
    pub fn stepped(model: &Definition, capacity: usize) -> Self {
        // Not zeros, whose pages the first ticks would have to fault in.
        let [inputs, answers] =
            [model.inputs, model.plan.output.len].map(|len| vec![f32::NAN; capacity * len].into());
        Self::Stepped { inputs, answers }
    }
}

impl Batch {
    pub(crate) fn new(model: Arc<Definition>, rows: Rows, capacity: usize, warmer: Option<Warmer>) -> Self {
        Self {
            model,
            rows,
            ticks: Vec::with_capacity(capacity),
            capacity,
            runs: Vec::with_capacity(capacity),
            warmer,
        }
    }

    /// Where to write the next tick. On the CPU, it is where the model's first stage reads it.
    ///
    /// # Panics
    /// If the batch is full.
    #[inline]
    pub fn next_row(&mut self) -> &mut [f32] {
        assert!(!self.is_full(), "expected room for another row, found a full batch of {}", self.capacity);
        let row = self.ticks.len();
        match &mut self.rows {
            Rows::Cpu(batch) => batch.input_mut(row),
            Rows::Cuda(batch) => batch.input_mut(row),
            Rows::Stepped { inputs, .. } => &mut inputs[part(row, self.model.inputs)],
        }
    }

    /// Adds what was written to [`Self::next_row`], for the stream of this key, and returns the row's number.
    /// With `restarts` the stream is reset just before it. A row that is refused is not added.
    #[inline]
    pub fn push(&mut self, key: usize, restarts: bool) -> Result<usize, StepError> {
        let row = self.ticks.len();
        self.model.accept(self.row(row), 1)?;
        self.ticks.push(Tick { key, restarts, wants_answer: true, position: 0 });
        Ok(row)
    }

    /// Has a window model [skip](Stream::skip) this row. A stream model answers every row at no further cost.
    pub fn leave_unanswered(&mut self, row: usize) {
        self.ticks[row].wants_answer = false;
    }

    /// Answers some of the rows. They stay in the batch, and may be run again.
    ///
    /// After a [fault](StepError::is_fault), any of the streams may have taken any of its rows.
    #[inline]
    pub fn run(
        &mut self,
        rows: Range<usize>,
        streams: &mut (impl Streams<Stream> + ?Sized),
    ) -> Result<(), StepError> {
        let first_row = rows.start;
        let ticks = &mut self.ticks[rows];
        match &mut self.rows {
            Rows::Cpu(batch) => {
                let is_own = |stream: &mut Stream| match &stream.backend {
                    Backend::Cpu(own) => Arc::ptr_eq(own.cpu(), batch.cpu()),
                    _ => false,
                };
                if !ticks.iter().all(|tick| is_own(streams.stream(tick.key))) {
                    return Err(StepError::Workspace);
                }
                find_runs(ticks, first_row, streams, &mut self.runs);
                Ok(batch.run(&self.runs, &mut OnCpu(streams))?)
            }
            Rows::Cuda(batch) => {
                let is_own =
                    |stream: &mut Stream| matches!(&stream.backend, Backend::Cuda(own) if batch.takes(own));
                if !ticks.iter().all(|tick| is_own(streams.stream(tick.key))) {
                    return Err(StepError::Workspace);
                }
                find_runs(ticks, first_row, streams, &mut self.runs);
                Ok(batch.run(&self.runs, &mut OnCuda(streams))?)
            }
            Rows::Stepped { inputs, answers } => {
                if !ticks.iter().all(|tick| Arc::ptr_eq(&streams.stream(tick.key).model, &self.model)) {
                    return Err(StepError::Workspace);
                }
                ticks.iter_mut().zip(first_row..).try_for_each(|(tick, row)| {
                    let answer = &mut answers[part(row, self.model.plan.output.len)];
                    step(tick, streams.stream(tick.key), &inputs[part(row, self.model.inputs)], answer)
                })
            }
        }
    }

    /// The inputs of a row, by its place in the batch.
    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        match &self.rows {
            Rows::Cpu(batch) => batch.input(row),
            Rows::Cuda(batch) => batch.input(row),
            Rows::Stepped { inputs, .. } => &inputs[part(row, self.model.inputs)],
        }
    }

    /// The answer to a row that has been run. It is NaN for a skipped row, and while a window fills.
    #[inline]
    pub fn answer(&self, row: usize) -> &[f32] {
        match &self.rows {
            Rows::Cpu(batch) => batch.answer(row),
            Rows::Cuda(batch) => batch.answer(row),
            Rows::Stepped { answers, .. } => &answers[part(row, self.model.plan.output.len)],
        }
    }

    /// The ticks that the stream had taken before a row that has been run.
    #[inline]
    pub fn position(&self, row: usize) -> u64 {
        self.ticks[row].position
    }

    /// The key with which a row was added, which names its stream.
    #[inline]
    pub fn key(&self, row: usize) -> usize {
        self.ticks[row].key
    }

    /// The rows added since the last [`clear`](Self::clear), whether or not they have been run.
    #[inline]
    pub const fn len(&self) -> usize {
        self.ticks.len()
    }

    /// Whether no row has been added since the last [`clear`](Self::clear).
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.ticks.is_empty()
    }

    /// Whether the batch must be run and cleared before it takes another row.
    #[inline]
    pub const fn is_full(&self) -> bool {
        self.ticks.len() == self.capacity
    }

    /// The most rows that it holds. It never grows, so adding a row never allocates.
    pub const fn capacity(&self) -> usize {
        self.capacity
    }

    /// Drops the rows and their answers, and keeps the memory. No stream changes.
    #[inline]
    pub fn clear(&mut self) {
        self.ticks.clear();
    }

    /// Spends about a microsecond on keeping the model's code, its weights and then `stream`'s cache in this
    /// core's caches. Returns whether that ended a round of them. It changes no stream and no row.
    pub fn keep_warm(&mut self, stream: Option<&Stream>) -> bool {
        let on_cpu =
            stream.and_then(|stream| if let Backend::Cpu(own) = &stream.backend { Some(own) } else { None });
        self.warmer.as_mut().is_none_or(|warmer| warmer.slice(on_cpu))
    }

    /// Adds all that a tick writes, apart from the batch itself and the streams. It never moves.
    pub(crate) fn list_memory(&mut self, spans: &mut Spans) {
        spans.add_capacity(&self.ticks);
        spans.add_capacity(&self.runs);
        self.warmer.iter_mut().for_each(|warmer| warmer.list_memory(spans));
        match &mut self.rows {
            Rows::Cpu(batch) => batch.list_memory(spans),
            Rows::Cuda(batch) => batch.list_memory(spans),
            Rows::Stepped { inputs, answers } => {
                spans.add(&inputs[..]);
                spans.add(&answers[..]);
            }
        }
    }
}

#[inline]
const fn part(row: usize, len: usize) -> Range<usize> {
    row * len..(row + 1) * len
}

/// Gives each tick its position, and joins neighbouring ticks of one stream.
#[inline]
fn find_runs(
    ticks: &mut [Tick],
    first_row: usize,
    streams: &mut (impl Streams<Stream> + ?Sized),
    runs: &mut Vec<Run>,
) {
    runs.clear();
    for (tick, row) in ticks.iter_mut().zip(first_row..) {
        let stream = streams.stream(tick.key);
        tick.position =
            if tick.restarts { 0 } else { stream.next_in_batch.unwrap_or_else(|| stream.position()) };
        stream.next_in_batch = Some(tick.position + 1);
        match runs.last_mut() {
            Some(run) if run.stream == tick.key && !tick.restarts => run.rows += 1,
            _ => runs.push(Run { stream: tick.key, position: tick.position, first_row: row, rows: 1 }),
        }
    }
    runs.iter().for_each(|run| streams.stream(run.stream).next_in_batch = None);
}

fn step(tick: &mut Tick, stream: &mut Stream, row: &[f32], answer: &mut [f32]) -> Result<(), StepError> {
    if tick.restarts {
        stream.reset();
    }
    tick.position = stream.position();
    answer.fill(f32::NAN);
    if tick.wants_answer || !stream.is_window() {
        stream.step(row).map(|new| answer.copy_from_slice(new))
    } else {
        stream.skip(row)
    }
}

/// Streams that are known to be on the CPU.
struct OnCpu<'a, S: ?Sized>(&'a mut S);

impl<S: Streams<Stream> + ?Sized> Streams<cpu::Stream> for OnCpu<'_, S> {
    #[inline]
    fn stream(&mut self, key: usize) -> &mut cpu::Stream {
        match &mut self.0.stream(key).backend {
            Backend::Cpu(stream) => stream,
            _ => unreachable!("the batch has checked each stream's runner"),
        }
    }
}

/// Streams that are known to be on a GPU.
struct OnCuda<'a, S: ?Sized>(&'a mut S);

impl<S: Streams<Stream> + ?Sized> Streams<attick_cuda::Stream> for OnCuda<'_, S> {
    #[inline]
    fn stream(&mut self, key: usize) -> &mut attick_cuda::Stream {
        let Backend::Cuda(stream) = &mut self.0.stream(key).backend else {
            unreachable!("the batch has checked each stream's runner")
        };
        stream
    }
}

#[cfg(test)]
mod tests {
    use crate::{Device, Model, Options, StepError, compare};
    use attick_models::testing::{Transformer, model_file, random_window};

    #[test]
    fn each_stream_of_a_batch_answers_as_it_would_alone() {
        let graphs = [Transformer::new(16, 2, 1, 32, 4).graph(0), random_window(3)];
        for model in graphs.map(|graph| Model::from_file(&model_file(graph, None)).unwrap()) {
            let runner = model.runner(Options::default()).unwrap();
            let new_streams = || [(); 2].map(|()| runner.stream_with(model.stored_statics()).unwrap());
            let mut together = new_streams();
            let mut alone = new_streams();
            let ticks = 4 * model.unanswered() + 30;
            let mut batch = runner.batch(ticks).unwrap();
            let mut want = Vec::new();
            for (tick, row) in model.random_rows(1, ticks).chunks(model.inputs()).enumerate() {
                batch.next_row().fill(f32::NAN);
                assert!(matches!(batch.push(0, false), Err(StepError::NotFinite { .. })));
                let key = usize::from(tick % 3 == 0);
                batch.next_row().copy_from_slice(row);
                assert_eq!(batch.push(key, tick == 8), Ok(tick));
                if tick == 8 {
                    alone[key].reset();
                }
                want.push((alone[key].position(), alone[key].step(row).unwrap().to_vec()));
            }
            for rows in [0..1, 1..ticks] {
                while !batch.keep_warm(Some(&together[0])) {}
                batch.run(rows, &mut together[..]).unwrap();
            }
            let mut pairs = (Vec::new(), Vec::new());
            for (row, (position, answer)) in want.iter().enumerate() {
                assert_eq!(batch.position(row), *position);
                assert_eq!(batch.answer(row)[0].is_nan(), answer[0].is_nan());
                if !answer[0].is_nan() {
                    pairs.0.extend(batch.answer(row));
                    pairs.1.extend(answer.iter().map(|&x| f64::from(x)));
                }
            }
            assert!(compare::<f32>(&pairs.0, &pairs.1, model.outputs()).passed());
        }
    }

    #[test]
    fn a_stream_of_another_runner_is_refused_before_any_row_runs() {
        let model = Model::embedded();
        let runner = model.runner(Options::default()).unwrap();
        let mut streams = [runner.stream().unwrap(), model.stream(Device::Cpu).unwrap()];
        let mut batch = runner.batch(2).unwrap();
        for key in 0..2 {
            batch.next_row().fill(0.0);
            batch.push(key, false).unwrap();
        }
        assert_eq!(batch.run(0..2, &mut streams[..]), Err(StepError::Workspace));
        assert_eq!(streams[0].position(), 0);
    }
}
