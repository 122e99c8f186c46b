//! The parts of `attick.score`: planning, and one recording at a time, which any thread or Ray task may take.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use attick_market::{Progress, files_passed_over};
use attick_replay::score::{self, Counts, Outcome, Settings, Task};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{EngineArguments, FeedArguments};
use crate::errors::raise_any;
use crate::keywords::in_python_terms;
use crate::model::Model;

/// Each recording's files, the path of its result, and the size of the files.
type Tasks = Vec<(Vec<PathBuf>, PathBuf, u64)>;

#[derive(FromPyObject)]
pub struct ScoreArguments<'py> {
    feed: FeedArguments<'py>,
    engine: EngineArguments,
    quotes: bool,
    overwrite: bool,
    input_names: Vec<String>,
}

impl ScoreArguments<'_> {
    /// The paths to score, and how.
    fn into_settings(self) -> PyResult<(Vec<PathBuf>, Settings)> {
        let Self { feed, engine, quotes, overwrite, input_names } = self;
        let source = feed.into_source()?;
        let engine = engine.into_settings()?;
        Ok((source.paths, Settings { feed: source.options, engine, quotes, overwrite, input_names }))
    }
}

/// Makes the folder, and gives the tasks with absolute paths. Then come the names by which their tables'
/// inputs are matched, and the lines that name the files which were left out.
#[pyfunction]
pub fn plan_scoring(
    py: Python<'_>,
    model: &Model,
    arguments: ScoreArguments<'_>,
    folder: PathBuf,
    extension: &str,
) -> PyResult<(Tasks, Vec<String>, Vec<String>)> {
    let (paths, mut settings) = arguments.into_settings()?;
    let paths = paths.iter().map(std::path::absolute).collect::<io::Result<Vec<_>>>()?;
    let folder = std::path::absolute(folder)?;
    let planned = py.detach(|| {
        let tasks =
            score::prepare(&model.model, model.path.as_deref(), &paths, &folder, extension, &mut settings)?;
        let tasks = tasks.into_iter().map(|task| (task.bytes(), task));
        let tasks = tasks.map(|(bytes, Task { inputs, out })| (inputs, out, bytes)).collect();
        Ok((tasks, settings.input_names, files_passed_over(&paths)?.lines()))
    });
    planned.map_err(raise_any)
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
/// skipped, and its counts as JSON.
#[pyfunction]
pub fn score_file(
    py: Python<'_>,
    model: &Model,
    arguments: ScoreArguments<'_>,
    inputs: Vec<PathBuf>,
    out: PathBuf,
    watch: Option<&ScoreWatch>,
) -> PyResult<(bool, String)> {
    let own_watch = ScoreWatch::default();
    let watch = watch.unwrap_or(&own_watch);
    let (_, mut settings) = arguments.into_settings()?;
    settings.feed.stop = watch.stop.clone();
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
    let outcome = py.detach(|| score::score(&model.model, &Task { inputs, out }, &settings, on_progress));
    watch.bytes_read.fetch_sub(counted, Relaxed);
    signalled?;
    let Outcome { skipped, mut counts } = outcome.map_err(raise_any)?;
    counts.account.iter_mut().for_each(|line| *line = in_python_terms(line));
    Ok((skipped, serde_json::to_string(&counts).expect("counts are plain data")))
}

/// Raises ValueError if static inputs were given for a symbol that none of the recordings has.
#[pyfunction]
pub fn check_scored(arguments: ScoreArguments<'_>, counts: Vec<String>) -> PyResult<()> {
    let counts = counts.iter().map(|text| serde_json::from_str::<Counts>(text));
    let counts =
        counts.collect::<Result<Vec<_>, _>>().map_err(|error| PyValueError::new_err(error.to_string()))?;
    arguments.into_settings()?.1.check_statics(&counts).map_err(raise_any)
}
