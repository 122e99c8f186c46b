//! What the exporter needs: importing a trace, running the graph that comes of it, and writing the file.

use crate::rounding::{self, Cost};
use attick::{Comparison, Device, Model, Options, compare};
use attick_models::atomic_file::Target;
use attick_models::graph::Op;
use attick_models::import::{self, Hiding, import_cell, import_stream, import_window};
use attick_models::{Check, ColumnStatistics, Constant, Graph, Mode, ModelFile, Plan, Precision, Split};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

pyo3::create_exception!(attick, ExportError, PyValueError, "The module cannot be exported as it is.");
pyo3::create_exception!(
    attick._native,
    Refusal,
    PyValueError,
    "Holds the node, the problem and `try_longer`."
);

/// The reference works out each window afresh, so a few show as much as all.
const REFERENCE_WINDOWS: usize = 8;
/// The reference has no rings to wrap, so it needs only the start of a stream's stored rows.
const REFERENCE_TICKS: usize = 1024;
/// How long Ctrl-C may go unnoticed.
const SIGNAL_PERIOD: Duration = Duration::from_millis(50);
/// As much as a main thread has, since planning recurses.
const STACK_BYTES: usize = 8 << 20;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(difference, module)?)?;
    module.add_function(wrap_pyfunction!(require_writable, module)?)?;
    module.add_class::<ImportedStream>()?;
    module.add_class::<Draft>()?;
    module.add("MILDEST_MASK", Hiding::MILDEST.mask_size)?;
    module.add("ExportError", module.py().get_type::<ExportError>())?;
    module.add("Refusal", module.py().get_type::<Refusal>())
}

fn refused(refusal: import::Refusal) -> PyErr {
    Refusal::new_err((refusal.node, refusal.problem, refusal.try_longer))
}

fn failed(problem: impl ToString) -> PyErr {
    ExportError::new_err(problem.to_string())
}

/// Does `work` on a thread of its own, so that this one can heed Ctrl-C. Work that is abandoned runs to its
/// end unseen, so it must write nothing.
fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || sender.send(work()).is_ok())?;
    py.detach(move || {
        loop {
            match receiver.recv_timeout(SIGNAL_PERIOD) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(failed("attick failed on this module's graph, which is a fault of attick's"));
                }
            }
        }
    })
}

/// A constant's name, shape, PyTorch dtype and bytes.
type Stored<'py> = (String, Vec<usize>, String, PyReadonlyArray1<'py, u8>);

fn traced(nodes: &str, constants: Vec<Stored<'_>>) -> PyResult<Graph> {
    let mut trace = Graph { nodes: serde_json::from_str(nodes).map_err(failed)?, ..Graph::default() };
    for (name, shape, dtype, bytes) in constants {
        let precision = match dtype.as_str() {
            "torch.float16" => Precision::F16,
            "torch.bfloat16" => Precision::Bf16,
            "torch.float32" => Precision::F32,
            _ => Precision::F64,
        };
        let constant = Constant::from_bytes(shape, precision, bytes.as_slice()?.to_vec());
        trace.constants.insert(name, constant.ok_or_else(|| failed("a constant does not fit its shape"))?);
    }
    Ok(trace)
}

/// The stream graph of a trace.
#[pyclass(frozen)]
pub struct ImportedStream(import::ImportedStream);

#[pymethods]
impl ImportedStream {
    #[new]
    fn new(py: Python<'_>, nodes: &str, constants: Vec<Stored<'_>>, outputs: Vec<usize>) -> PyResult<Self> {
        let trace = traced(nodes, constants)?;
        interruptible(py, move || import_stream(&trace, &outputs).map(Self).map_err(refused))
    }

    /// The stream graph of one step's trace.
    #[staticmethod]
    fn of_cell(
        py: Python<'_>,
        nodes: &str,
        constants: Vec<Stored<'_>>,
        outputs: Vec<usize>,
    ) -> PyResult<Self> {
        let trace = traced(nodes, constants)?;
        interruptible(py, move || import_cell(&trace, &outputs).map(Self).map_err(refused))
    }

    #[getter]
    fn reach(&self) -> usize {
        self.0.reach
    }

    #[getter]
    fn farthest(&self) -> usize {
        self.0.farthest
    }

    #[getter]
    fn time_axes(&self) -> Vec<usize> {
        self.0.time_axes.clone()
    }

    fn confirm(&self, other: &Self) -> PyResult<()> {
        self.0.confirm(&other.0).map_err(refused)
    }

    fn draft(&self, py: Python<'_>) -> PyResult<Draft> {
        let graph = self.0.graph.clone();
        interruptible(py, move || Draft::of_graph(graph))
    }
}

/// A model on its way to a file. It starts with no names, and with zeros for its stored check.
#[pyclass(frozen)]
pub struct Draft(Model);

impl Draft {
    fn of_graph(graph: Graph) -> PyResult<Self> {
        let outputs = Plan::new(&graph, Split::NONE).map_err(failed)?.output.len;
        let input = vec![0.0; (graph.unanswered() + 1) * graph.inputs()];
        let output_names = (0..outputs).map(|output| format!("output_{output}")).collect();
        Self::of_file(&ModelFile::new(graph, output_names, Check { input, answer: vec![0.0; outputs] }))
    }

    fn of_file(file: &ModelFile) -> PyResult<Self> {
        Model::from_file(file).map(Self).map_err(failed)
    }
}

#[pymethods]
impl Draft {
    /// The window graph of a trace whose input ends with `statics` static columns.
    /// A mask of `-mask_size` or below is taken as `-inf`.
    #[staticmethod]
    fn window(
        py: Python<'_>,
        nodes: &str,
        constants: Vec<Stored<'_>>,
        outputs: Vec<usize>,
        statics: usize,
        mask_size: f64,
    ) -> PyResult<Self> {
        let hiding = Hiding { mask_size };
        let trace = Graph { mode: Mode::Window, statics, ..traced(nodes, constants)? };
        interruptible(py, move || Self::of_graph(import_window(&trace, &outputs, hiding).map_err(failed)?))
    }

    /// The ticks that reach an answer, leaving recurrent state aside.
    #[getter]
    fn reach(&self) -> u64 {
        self.0.plan().reach
    }

    #[getter]
    fn is_recurrent(&self) -> bool {
        self.0.memory().is_none()
    }

    #[getter]
    fn has_rope(&self) -> bool {
        self.0.file().graph.nodes.iter().any(|node| matches!(node.op, Op::Rope { .. }))
    }

    /// The input columns that take only some values: an embedding's indices, and pieces of a time.
    #[getter]
    fn category_columns(&self) -> Vec<usize> {
        self.0.plan().categories.iter().map(|category| category.column).collect()
    }

    /// Here and below, rows are flat and include their static columns.
    fn random_rows<'py>(&self, py: Python<'py>, ticks: usize) -> Bound<'py, PyArray1<f32>> {
        self.0.plan().random_rows(0, ticks).into_pyarray(py)
    }

    /// A new stream's answers, from the first tick that has one.
    fn answers<'py>(
        &self,
        rows: PyReadonlyArray1<'py, f32>,
        device: &str,
    ) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let device: Device = device.parse().map_err(failed)?;
        let model = self.0.clone();
        let numbers = rows.as_slice()?.to_vec();
        let answers = interruptible(rows.py(), move || answers(&model, device, &numbers).map_err(failed))?;
        Ok(answers.into_pyarray(rows.py()))
    }

    /// The same graph with all else that the user gave. `metadata` is a JSON object.
    fn described(
        &self,
        py: Python<'_>,
        recipe: Option<String>,
        input_names: Vec<String>,
        output_names: Option<Vec<String>>,
        metadata: &str,
        warm_up: Option<u64>,
    ) -> PyResult<Self> {
        let metadata = serde_json::from_str(metadata).map_err(failed)?;
        let output_names = output_names.unwrap_or_else(|| self.0.output_names().to_vec());
        let file =
            ModelFile { recipe, input_names, output_names, metadata, warm_up, ..self.0.file().clone() };
        interruptible(py, move || Self::of_file(&file))
    }

    /// The same model with a stored check, if the CPU and the reference both pass it as `attick verify` asks.
    /// `statistics` holds each input's mean and deviation, or nothing.
    fn with_check(
        &self,
        rows: PyReadonlyArray1<'_, f32>,
        answer: PyReadonlyArray1<'_, f64>,
        statistics: Vec<(f64, f64)>,
    ) -> PyResult<Self> {
        let check = Check { input: rows.as_slice()?.to_vec(), answer: answer.as_slice()?.to_vec() };
        let input_statistics =
            statistics.into_iter().map(|(mean, deviation)| ColumnStatistics { mean, deviation }).collect();
        let file = ModelFile { check, input_statistics, ..self.0.file().clone() };
        interruptible(rows.py(), move || {
            let draft = Self::of_file(&file)?;
            let require = |device: &str, comparison: Result<Comparison, attick::Error>| {
                let comparison = comparison.map_err(failed)?;
                let problem = || failed(format!("{device} differs from PyTorch: {comparison}"));
                comparison.passed().then_some(()).ok_or_else(problem)
            };
            require("the CPU", stored_check(&draft.0, false))?;
            require("the float64 reference", against_reference(&draft.0))?;
            Ok(draft)
        })
    }

    /// The CPU's relative error on the stored check in half precision, if the model fits that.
    fn half_error(&self, py: Python<'_>) -> PyResult<Option<f64>> {
        let model = self.0.clone();
        interruptible(py, move || Ok(stored_check(&model, true).ok().map(|half| half.relative_error())))
    }

    /// What the `precision` "half" or "int8" costs on these streams' rows: see [`rounding::cost`].
    fn rounding_cost(
        &self,
        py: Python<'_>,
        histories: Vec<PyReadonlyArray1<'_, f32>>,
        precision: &str,
    ) -> PyResult<Option<Cost>> {
        let options = Options { half: precision == "half", int8: precision == "int8", ..Options::default() };
        let model = self.0.clone();
        let histories = histories
            .iter()
            .map(|rows| rows.as_slice().map(<[f32]>::to_vec))
            .collect::<Result<Vec<_>, _>>()?;
        interruptible(py, move || rounding::cost(&model, options, &histories).map_err(failed))
    }

    fn write(&self, py: Python<'_>, path: PathBuf, overwrite: bool) -> PyResult<()> {
        let target = Target::model(&path).overwrite(overwrite);
        py.detach(|| target.write(&self.0.file().to_bytes())).map_err(|error| unwritable(&path, &error))
    }
}

fn answers(model: &Model, device: Device, rows: &[f32]) -> Result<Vec<f32>, attick::Error> {
    let runner = model.shared_runner(Options { device, ..Options::default() })?;
    let mut answers = rounding::answers(model, &runner, rows)?;
    Ok(answers.split_off(model.unanswered() * model.outputs()))
}

fn stored_check(model: &Model, half: bool) -> Result<Comparison, attick::Error> {
    model.check(&model.runner(Options { half, ..Options::default() })?)
}

fn against_reference(model: &Model) -> Result<Comparison, attick::Error> {
    let ModelFile { graph, check, .. } = model.file();
    let ticks = graph.window().map_or(REFERENCE_TICKS, |_| graph.unanswered() + REFERENCE_WINDOWS);
    let mut answers = model.reference(&check.input[..check.input.len().min(ticks * graph.inputs())])?;
    // The rest stands as right, so that each output keeps the scale that all of the stored rows give it.
    answers.extend(&check.answer[answers.len()..]);
    Ok(compare(&answers, &check.answer, model.outputs()))
}

/// Raises what writing a model to `path` would, before any long work.
#[pyfunction]
fn require_writable(path: PathBuf, overwrite: bool) -> PyResult<()> {
    Target::model(&path).overwrite(overwrite).check().map_err(|error| unwritable(&path, &error))
}

fn unwritable(path: &Path, error: &io::Error) -> PyErr {
    let way_out = match error.kind() {
        ErrorKind::AlreadyExists => "; choose another name, or pass overwrite=True",
        _ => "",
    };
    io::Error::new(error.kind(), format!("{}: {error}{way_out}", path.display())).into()
}

/// How two float64 answers differ, or None if they are within the tolerance.
#[pyfunction]
fn difference(got: Vec<f64>, want: Vec<f64>) -> Option<String> {
    if got.len() != want.len() || want.is_empty() {
        return Some(format!("expected {} numbers, found {}", want.len(), got.len()));
    }
    let comparison = compare(&got, &want, 1);
    (!comparison.passed()).then(|| format!("by {:.1e} of the output's RMS", comparison.relative_error()))
}
