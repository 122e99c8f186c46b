//! One symbol's stream.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use attick::{AttentionProbe, Device, Options, SavedState, StepError};
use attick_market::Progress;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::attention::{self, Layers};
use crate::background::{self, Link};
use crate::errors::{raise, raise_from};
use crate::numbers::Numbers;

/// A long `run` goes in pieces that read about this many bytes of weights and cache, some tens of
/// milliseconds' worth. They depend on the model alone, so that the answers do not depend on the clock.
const PIECE_BYTES: usize = 1 << 30;
/// A piece is a multiple of this, so that it is whole bursts on a CPU.
const PIECE_STEP_ROWS: usize = 192;
/// The reference works out a piece's history afresh, so a piece is this many times as long as that.
const REFERENCE_HISTORIES: usize = 4;

/// Takes one symbol's ticks in order. A refused row raises ValueError and changes nothing.
#[pyclass(module = "attick")]
pub struct Stream {
    /// Shared only with the thread of a long call, which may outlast the call after Ctrl-C.
    state: Arc<Mutex<State>>,
    model: attick::Model,
    owner: Py<PyAny>,
    options: Options,
    window_piece_ticks: usize,
    row: Numbers,
}

struct State {
    stream: attick::Stream,
    /// `None` where it would grow without bound beside a stream that does not.
    probe: Option<AttentionProbe>,
}

impl State {
    fn step(&mut self, row: &[f32]) -> Result<&[f32], StepError> {
        let answer = self.stream.step(row)?;
        self.probe.iter_mut().for_each(|probe| probe.push(row));
        Ok(answer)
    }

    fn skip(&mut self, row: &[f32]) -> Result<(), StepError> {
        self.stream.skip(row)?;
        self.probe.iter_mut().for_each(|probe| probe.push(row));
        Ok(())
    }

    fn run(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), StepError> {
        self.stream.run(rows, answers)?;
        self.probe.iter_mut().for_each(|probe| probe.push(rows));
        Ok(())
    }
}

impl Stream {
    /// `owner` is the `model` as Python knows it.
    pub fn open(
        model: attick::Model,
        owner: &Bound<'_, PyAny>,
        options: Options,
        statics: Vec<f32>,
    ) -> PyResult<Self> {
        let shared = model.clone();
        let open = move || {
            let mut stream = shared.shared_stream(options)?;
            stream.set_statics(&statics)?;
            Ok::<_, attick::Error>(stream)
        };
        let stream = match options.device {
            // Compiling a kernel may take many seconds.
            Device::Cuda => background::run(owner.py(), None, move |_| open())?,
            _ => owner.py().detach(open),
        };
        let stream = stream.map_err(raise)?;
        let probe = AttentionProbe::new(&model, stream.statics(), 1).map_err(raise)?;
        let probe = (probe.is_bounded() || options.device == Device::Reference).then_some(probe);
        Ok(Self {
            window_piece_ticks: stream.window_piece_ticks(),
            state: Arc::new(Mutex::new(State { stream, probe })),
            model,
            owner: owner.clone().unbind(),
            options,
            row: Numbers::default(),
        })
    }

    /// Runs `work` where Ctrl-C can stop the wait for it.
    fn in_background<T: Send + 'static>(
        &mut self,
        py: Python<'_>,
        reporter: Option<&Bound<'_, PyAny>>,
        work: impl FnOnce(&mut State, &Link) -> T + Send + 'static,
    ) -> PyResult<T> {
        idle(py, &mut self.state)?;
        let state = Arc::clone(&self.state);
        background::run(py, reporter, move |link| {
            work(&mut state.lock().unwrap_or_else(PoisonError::into_inner), link)
        })
    }

    fn piece_ticks(&self) -> usize {
        if self.model.window().is_some() {
            return self.window_piece_ticks;
        }
        if self.options.device == Device::Reference {
            let piece = |memory: u64| (memory as usize).max(PIECE_STEP_ROWS) * REFERENCE_HISTORIES;
            return self.model.memory().map_or(usize::MAX, piece);
        }
        let tick_bytes = self.model.plan().weight_bytes() + self.model.stream_bytes();
        (PIECE_BYTES / tick_bytes.max(1)).max(1).next_multiple_of(PIECE_STEP_ROWS)
    }
}

/// The state, once the thread of an interrupted call has let go of it.
fn idle<'a>(py: Python<'_>, state: &'a mut Arc<Mutex<State>>) -> PyResult<&'a mut State> {
    while Arc::strong_count(state) > 1 {
        py.detach(|| std::thread::sleep(Duration::from_millis(1)));
        py.check_signals()?;
    }
    let state = Arc::get_mut(state).expect("only this stream makes more references");
    Ok(state.get_mut().unwrap_or_else(PoisonError::into_inner))
}

fn refuse(error: StepError) -> PyErr {
    raise(error.into())
}

#[pymethods]
impl Stream {
    /// Answers one tick, with None while a window is still filling.
    /// A contiguous float32 vector is the fastest. A row with names is matched to the model's by name.
    #[pyo3(signature = (row, /))]
    fn step<'py>(
        &mut self,
        py: Python<'py>,
        row: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyArray1<f32>>>> {
        self.row.copy(row, self.model.input_names())?;
        let answer = if self.options.device == Device::Reference {
            let row = self.row.values.clone();
            let step = move |state: &mut State, _: &Link| state.step(&row).map(<[f32]>::to_vec);
            self.in_background(py, None, step)?.map_err(refuse)?.into_pyarray(py)
        } else {
            PyArray1::from_slice(py, idle(py, &mut self.state)?.step(&self.row.values).map_err(refuse)?)
        };
        Ok((self.model.window().is_none() || idle(py, &mut self.state)?.stream.has_answer())
            .then_some(answer))
    }

    /// Takes a tick in without answering it, which spares a window model most of its work.
    #[pyo3(signature = (row, /))]
    fn skip(&mut self, py: Python<'_>, row: &Bound<'_, PyAny>) -> PyResult<()> {
        if self.model.window().is_none() {
            return self.step(py, row).map(drop);
        }
        self.row.copy(row, self.model.input_names())?;
        idle(py, &mut self.state)?.skip(&self.row.values).map_err(refuse)
    }

    /// Does the part of the next answer that does not depend on the next tick, without holding
    /// the interpreter lock. Otherwise the next `step` does it first.
    fn work_ahead(&mut self, py: Python<'_>) -> PyResult<()> {
        let stream = &mut idle(py, &mut self.state)?.stream;
        py.detach(|| stream.work_ahead()).map_err(refuse)
    }

    /// Answers `[ticks, inputs]` rows with `[ticks, outputs]`, without holding the interpreter lock.
    /// Answers are NaN while a window is still filling. A table is matched to the model's inputs by name.
    ///
    /// `progress` is True, or a function of the ticks done and their total. After Ctrl-C the stream has taken
    /// some of the rows, and `position` tells how many.
    #[pyo3(signature = (rows, /, *, progress = None))]
    fn run<'py>(
        &mut self,
        py: Python<'py>,
        rows: &Bound<'py, PyAny>,
        progress: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let inputs = self.model.inputs();
        let outputs = self.model.outputs();
        let rows = Numbers::of(rows, self.model.input_names())?;
        let ticks = rows.count_ticks(inputs)?;
        let piece_ticks = self.piece_ticks().min(ticks).max(1);
        let reporter = background::reporter(progress, "run")?;
        let mut answers = vec![0.0; ticks * outputs];

        if ticks <= piece_ticks && self.options.device != Device::Reference && reporter.is_none() {
            let state = idle(py, &mut self.state)?;
            py.detach(|| state.run(&rows.values, &mut answers)).map_err(refuse)?;
            return answers.into_pyarray(py).reshape([ticks, outputs]);
        }
        let run_in_pieces = move |state: &mut State, link: &Link| {
            state.stream.accept(&rows.values, ticks)?;
            let pieces =
                rows.values.chunks(piece_ticks * inputs).zip(answers.chunks_mut(piece_ticks * outputs));
            let done = Arc::new(AtomicU64::new(0));
            let shown = Arc::clone(&done);
            link.show(move || Progress { done: shown.load(Ordering::Relaxed), total: Some(ticks as u64) });
            for (rows, answers) in pieces.take_while(|_| !link.is_stopped()) {
                state.run(rows, answers)?;
                done.fetch_add((rows.len() / inputs) as u64, Ordering::Relaxed);
            }
            Ok(answers)
        };
        let answers = self.in_background(py, reporter.as_ref(), run_in_pieces)?.map_err(refuse)?;
        answers.into_pyarray(py).reshape([ticks, outputs])
    }

    /// Forgets every tick.
    fn reset(&mut self, py: Python<'_>) -> PyResult<()> {
        let state = idle(py, &mut self.state)?;
        state.stream.reset();
        state.probe.iter_mut().for_each(AttentionProbe::reset);
        Ok(())
    }

    /// Each attention layer's weights at the last tick, oldest key first, from the float64 reference:
    /// `[heads, ticks in the band]` in stream mode, and `[heads, queries, keys]` in window mode.
    fn attention<'py>(&mut self, py: Python<'py>) -> PyResult<Layers<'py>> {
        let problem = "a recurrent model's attention needs every earlier row, which only a stream on \
                       device=\"reference\" keeps";
        // A copy, so that the stream is free at once after Ctrl-C.
        let mut probe =
            idle(py, &mut self.state)?.probe.clone().ok_or_else(|| PyValueError::new_err(problem))?;
        let weights = background::run(py, None, move |_| probe.weights())?.map_err(raise)?;
        attention::layers(py, weights, self.model.window().is_none())
    }

    /// A pickle holds the model, the settings and a saved state, so its copy goes on as this stream would.
    fn __reduce__<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let State { stream, probe } = idle(py, &mut self.state)?;
        let saved = SavedState::of(&self.model, stream).map_err(raise_from)?;
        let watched_rows: Vec<f32> = probe.iter().flat_map(AttentionProbe::rows).collect();
        let state = (PyBytes::new(py, &saved.to_bytes()), watched_rows.into_pyarray(py));

        let Options { device, threads, half, int8, .. } = self.options;
        let settings = PyDict::new(py);
        settings.set_item("static", stream.statics())?;
        settings.set_item("threads", threads)?;
        settings.set_item("half", half)?;
        settings.set_item("int8", int8)?;
        let partial = py.import("functools")?.getattr("partial")?;
        let open = partial.call((self.owner.bind(py).getattr("stream")?,), Some(&settings))?;
        (open, (device.name(),), state).into_bound_py_any(py)
    }

    fn __setstate__(
        &mut self,
        py: Python<'_>,
        state: (Bound<'_, PyBytes>, Bound<'_, PyAny>),
    ) -> PyResult<()> {
        let (saved, watched_rows) = state;
        let watched_rows = Numbers::of(&watched_rows, None)?.values;
        let State { stream, probe } = idle(py, &mut self.state)?;
        let saved = SavedState::from_bytes(saved.as_bytes()).map_err(raise_from)?;
        saved.restore(&self.model, stream).map_err(raise_from)?;
        if let Some(probe) = probe {
            probe.reset();
            probe.push(&watched_rows);
        }
        Ok(())
    }

    /// The ticks taken since the start or the last reset.
    #[getter]
    fn position(&mut self, py: Python<'_>) -> PyResult<u64> {
        Ok(idle(py, &mut self.state)?.stream.position())
    }
}
