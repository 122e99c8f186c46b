//! The `attick` command, and the per-file job of its `replay --jobs`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use attick::{Model, Options};
use attick_market::{FeedOptions, Progress, files_passed_over};
use attick_replay::score::{self, Outcome, Settings, Task};
use attick_replay::{EngineSettings, Statics, printable};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::model::raise;

type Tasks = Vec<(Vec<PathBuf>, PathBuf)>;
type Counts = BTreeMap<String, u64>;

fn to_python(error: anyhow::Error) -> PyErr {
    let message = printable(&format!("{error:#}")).replace("give --overwrite", "pass overwrite=True");
    match error.downcast_ref::<io::Error>() {
        Some(cause) => io::Error::new(cause.kind(), message).into(),
        None => PyValueError::new_err(message),
    }
}

/// Runs a command line, the program's name first, and gives its exit status.
#[pyfunction]
pub fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| attick_cli::main(arguments))
}

/// Makes the folder, and gives each recording's files with the path of its result, all absolute. Then
/// come the lines that name the files which were left out.
#[pyfunction]
#[pyo3(signature = (paths, folder, extension = "parquet", *, model = None, overwrite = false))]
pub fn plan_scoring(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    folder: PathBuf,
    extension: &str,
    model: Option<PathBuf>,
    overwrite: bool,
) -> PyResult<(Tasks, Vec<String>)> {
    let paths = paths.iter().map(std::path::absolute).collect::<io::Result<Vec<_>>>()?;
    let folder = std::path::absolute(folder)?;
    let tasks = py.detach(|| score::plan(&paths, &folder, extension, false)).map_err(to_python)?;
    if overwrite {
        score::keep_inputs(&tasks, model.as_deref()).map_err(to_python)?;
    }
    let passed_over = py.detach(|| files_passed_over(&paths)).map_err(|error| to_python(error.into()))?;
    Ok((tasks.into_iter().map(|task| (task.inputs, task.out)).collect(), passed_over.lines()))
}

/// What the calling thread shares with the threads that score for it. Only it can see Ctrl-C.
#[pyclass(frozen)]
#[derive(Default)]
pub struct ScoreWatch {
    stop: Arc<AtomicBool>,
    bytes_read: AtomicU64,
}

#[pymethods]
impl ScoreWatch {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Of the recordings that are under way.
    #[getter]
    fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }

    /// Makes each recording fail soon, and leave no part of its result.
    fn stop(&self) {
        self.stop.store(true, Relaxed);
    }
}

/// Scores one recording unless its result is up to date, without the interpreter lock. Gives whether it was
/// skipped, the counts of its statuses and anomalies, and the account of its input.
#[pyfunction]
#[pyo3(signature = (
    model, inputs, out, *, device = "cpu", half = false, format = None, symbols = Vec::new(),
    renames = Vec::new(), ticks = None, max_symbols = None, statics = Vec::new(), overwrite = false,
    watch = None,
))]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn score_file(
    py: Python<'_>,
    model: &[u8],
    inputs: Vec<PathBuf>,
    out: PathBuf,
    device: &str,
    half: bool,
    format: Option<&str>,
    symbols: Vec<String>,
    renames: Vec<(String, String)>,
    ticks: Option<u64>,
    max_symbols: Option<usize>,
    statics: Vec<(Option<String>, Vec<f32>)>,
    overwrite: bool,
    watch: Option<&ScoreWatch>,
) -> PyResult<(bool, Counts, Counts, Vec<String>)> {
    let own_watch = ScoreWatch::default();
    let watch = watch.unwrap_or(&own_watch);
    let feed = FeedOptions {
        format: format.map(str::parse).transpose().map_err(PyValueError::new_err)?,
        symbols,
        renames,
        max_ticks: ticks,
        stop: watch.stop.clone(),
        ..FeedOptions::default()
    };
    let engine = EngineSettings {
        options: Options { device: device.parse().map_err(raise)?, half, ..Options::default() },
        statics: statics.into_iter().map(|(symbol, values)| Statics { symbol, values }).collect(),
        max_symbols,
    };
    let settings = Settings { feed, engine, quotes: false, overwrite };
    let model = py.detach(|| Model::from_bytes(model)).map_err(raise)?;
    let mut counted = 0;
    let mut signalled = Ok(());
    let on_progress = |Progress { done, .. }| {
        watch.bytes_read.fetch_add(done.saturating_sub(counted), Relaxed);
        counted = counted.max(done);
        // Ray runs a task on its worker's main thread, and cancels it as Ctrl-C would.
        if let Err(signal) = Python::attach(|py| py.check_signals()) {
            signalled = Err(signal);
            watch.stop();
        }
    };
    let outcome = py.detach(|| score::score(&model, &Task { inputs, out }, &settings, on_progress));
    watch.bytes_read.fetch_sub(counted, Relaxed);
    signalled?;
    let Outcome { skipped, counts } = outcome.map_err(to_python)?;
    Ok((skipped, counts.statuses, counts.anomalies, counts.account))
}
