//! A loaded model.

use crate::attention::{self, Layers};
use crate::background;
use crate::numbers::Numbers;
use crate::stream::Stream;
use attick::{AttentionProbe, Device, Options};
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use std::path::PathBuf;

pub fn raise(error: attick::Error) -> PyErr {
    let message = error.to_string();
    match error {
        attick::Error::Load { problem: attick_models::Error::Io(cause), .. } => {
            std::io::Error::new(cause.kind(), message).into()
        }
        attick::Error::Io(_) => PyOSError::new_err(message),
        attick::Error::Cuda(_) => PyRuntimeError::new_err(message),
        attick::Error::Step(error) if error.is_fault() => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

/// Reads and checks a model file, which may change or vanish afterwards.
#[pyfunction]
pub fn load(py: Python<'_>, path: PathBuf) -> PyResult<Model> {
    let model = background::run(py, None, move |_| attick::Model::load(path))?.map_err(raise)?;
    Ok(Model { model })
}

/// A loaded model. It is immutable, and its streams share its weights.
#[pyclass(frozen, module = "attick")]
pub struct Model {
    model: attick::Model,
}

#[pymethods]
impl Model {
    /// The state of one symbol. `half` and `int8` are faster, but no longer within the tolerance.
    /// `static` holds the numbers of a window model's static inputs, in order.
    #[pyo3(signature = (device = "cpu", *, r#static = None, threads = 1, half = false, int8 = false))]
    fn stream(
        &self,
        py: Python<'_>,
        device: &str,
        r#static: Option<&Bound<'_, PyAny>>,
        threads: usize,
        half: bool,
        int8: bool,
    ) -> PyResult<Stream> {
        let device: Device = device.parse().map_err(raise)?;
        let options = Options { device, threads, half, int8, ..Options::default() };
        let statics = statics(r#static)?;
        let model = self.model.clone();
        let open = move || {
            let mut stream = model.shared_stream(options)?;
            stream.set_statics(&statics)?;
            Ok::<_, attick::Error>(stream)
        };
        // Compiling a kernel may take many seconds.
        let stream = if device == Device::Cuda {
            background::run(py, None, move |_| open())?
        } else {
            py.detach(open)
        };
        Stream::new(self.model.clone(), device, stream.map_err(raise)?)
    }

    /// Each attention layer's `[heads, queries, keys]` weights on `[ticks, inputs]` rows, from the reference.
    /// A stream model takes the rows as its whole history, and a window model takes the last of them.
    #[pyo3(signature = (rows, /, *, r#static = None))]
    fn attention<'py>(
        &self,
        py: Python<'py>,
        rows: &Bound<'py, PyAny>,
        r#static: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Layers<'py>> {
        let statics = statics(r#static)?;
        let rows = Numbers::of(rows, self.model.input_names())?;
        let ticks = rows.count_ticks(self.model.inputs())?;
        let model = self.model.clone();
        let weights = background::run(py, None, move |_| {
            let runner = model.shared_runner(Options { device: Device::Reference, ..Options::default() })?;
            runner.stream_with(&statics)?.accept(&rows.values, ticks)?;
            let mut probe = AttentionProbe::new(&model, &statics, ticks.max(1))?;
            probe.push(&rows.values);
            probe.weights()
        })?;
        attention::layers(py, weights.map_err(raise)?, false)
    }

    /// The numbers in one row.
    #[getter]
    fn inputs(&self) -> usize {
        self.model.inputs()
    }

    /// The name of each number in a row: those given at export, or else the recipe's. None without either.
    #[getter]
    fn input_names(&self) -> Option<Vec<String>> {
        self.model.input_names().map(<[String]>::to_vec)
    }

    /// A copy of what was given as `metadata` at export.
    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let text = serde_json::to_string(self.model.metadata()).expect("JSON values serialise");
        py.import("json")?.call_method1("loads", (text,))
    }

    /// The numbers that `stream` takes as `static`.
    #[getter]
    fn statics(&self) -> usize {
        self.model.statics()
    }

    /// The ticks that a window model takes for each answer; None in stream mode.
    #[getter]
    fn window(&self) -> Option<usize> {
        self.model.window()
    }

    /// The numbers in one answer.
    #[getter]
    fn outputs(&self) -> usize {
        self.model.outputs()
    }

    #[getter]
    fn output_names(&self) -> Vec<String> {
        self.model.output_names().to_vec()
    }

    /// The feature recipe as JSON, which `attick.features` takes; None for a model of plain vectors.
    #[getter]
    fn recipe(&self) -> Option<&str> {
        self.model.recipe()
    }

    /// The levels on each side that a feed must carry for the recipe; None without one.
    #[getter]
    fn levels_needed(&self) -> Option<usize> {
        self.model.levels_needed()
    }

    /// The checksum of the model file.
    #[getter]
    fn version(&self) -> u64 {
        self.model.version()
    }

    /// The tick of this number, counted from 1, is the first whose answer has all the history that it needs.
    #[getter]
    fn warm_up(&self) -> u64 {
        self.model.warm_up()
    }

    /// The ticks on which an answer depends; None if recurrent state carries all of them.
    #[getter]
    fn memory(&self) -> Option<u64> {
        self.model.memory()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.model)
    }
}

fn statics(given: Option<&Bound<'_, PyAny>>) -> PyResult<Vec<f32>> {
    given.map_or(Ok(Vec::new()), |given| Ok(Numbers::of(given, None)?.values))
}
