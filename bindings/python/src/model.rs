//! A loaded model.

use std::path::PathBuf;

use attick::{AttentionProbe, Device, Options};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::arguments::options;
use crate::attention::{self, Layers};
use crate::background;
use crate::errors::raise;
use crate::numbers::Numbers;
use crate::stream::Stream;

/// Reads and checks a model file, which may change or vanish afterwards.
#[pyfunction]
pub fn load(py: Python<'_>, path: PathBuf) -> PyResult<Model> {
    let read = move |_: &_| {
        // This comes first, as it refuses a wrong file without reading all of it.
        let model = attick::Model::load(&path).map_err(raise)?;
        let bytes = std::fs::read(&path)?;
        Ok(Model { model, bytes: Some(bytes), path: Some(std::path::absolute(path)?) })
    };
    background::run(py, None, read)?
}

/// The model itself, the one in a file, or the embedded one for None.
#[pyfunction]
pub fn as_model<'py>(py: Python<'py>, model: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Model>> {
    match model.cast::<Model>() {
        Ok(loaded) => Ok(loaded.clone()),
        Err(_) if model.is_none() => {
            Bound::new(py, Model { model: attick::Model::embedded(), bytes: None, path: None })
        }
        Err(_) => Bound::new(py, load(py, model.extract()?)?),
    }
}

/// A loaded model. It is immutable, and its streams share its weights. Its pickle holds its whole file.
#[pyclass(frozen, module = "attick")]
pub struct Model {
    pub model: attick::Model,
    /// Its file as it was, since writing an older format anew would change the version. `None` if embedded.
    bytes: Option<Vec<u8>>,
    /// Where it was loaded from, which no output may replace.
    pub path: Option<PathBuf>,
}

#[pymethods]
impl Model {
    /// The state of one symbol. `half` and `int8` are faster, but no longer within the tolerance.
    /// `static` holds the numbers of a window model's static inputs, in order.
    #[pyo3(signature = (device = "cpu", *, r#static = None, threads = 1, half = false, int8 = false))]
    fn stream(
        this: &Bound<'_, Self>,
        device: &str,
        r#static: Option<&Bound<'_, PyAny>>,
        threads: usize,
        half: bool,
        int8: bool,
    ) -> PyResult<Stream> {
        Stream::open(
            this.get().model.clone(),
            this.as_any(),
            options(device, threads, half, int8)?,
            Numbers::statics(r#static)?,
        )
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyTuple>)> {
        let Self { model, bytes, .. } = this.get();
        let bytes = bytes.as_ref().map(|bytes| PyBytes::new(this.py(), bytes));
        Ok((this.get_type().getattr("_unpickle")?, (bytes, model.version()).into_pyobject(this.py())?))
    }

    #[staticmethod]
    fn _unpickle(py: Python<'_>, bytes: Option<&[u8]>, version: u64) -> PyResult<Self> {
        let read = || bytes.map_or_else(|| Ok(attick::Model::embedded()), attick::Model::from_bytes);
        let model = py.detach(read).map_err(raise)?;
        if model.version() != version {
            let found = model.version();
            return Err(PyValueError::new_err(format!(
                "expected the model {version:016x}, found {found:016x}"
            )));
        }
        Ok(Self { model, bytes: bytes.map(<[u8]>::to_vec), path: None })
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
        let statics = Numbers::statics(r#static)?;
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
