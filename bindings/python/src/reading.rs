//! A whole feed into tables, by the code that makes the same numbers in trading.

use std::collections::HashMap;

use attick_market::Feed;
use attick_replay::tables::{Column, Table, book_table, prediction_table, row_table};
use attick_replay::{MAX_LEVELS, Source};
use numpy::{IntoPyArray, PyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{EngineArguments, FeedArguments};
use crate::background;
use crate::errors::raise_any;
use crate::features::parse;
use crate::keywords::in_python_terms;
use crate::model::Model;

/// The columns by name, the counts of anomalies, and the account of the input.
type Parts<'py> = (Vec<(String, Bound<'py, PyAny>)>, HashMap<&'static str, u64>, Vec<String>);

#[pyfunction]
pub fn read_books<'py>(
    feed: FeedArguments<'py>,
    levels: Option<i64>,
    progress: &Bound<'py, PyAny>,
) -> PyResult<Parts<'py>> {
    if let Some(found) = levels.filter(|levels| !(1..=MAX_LEVELS.into()).contains(levels)) {
        return Err(PyValueError::new_err(format!("expected 1 to {MAX_LEVELS} levels, found {found}")));
    }
    let levels = levels.map(|levels| levels as usize);
    let table = read(feed, progress, "book", move |source, on_open| book_table(source, levels, on_open))?;
    to_python(progress.py(), table)
}

/// The rows' values come last, one row after another.
#[pyfunction]
pub fn read_features<'py>(
    feed: FeedArguments<'py>,
    recipe: &str,
    progress: &Bound<'py, PyAny>,
) -> PyResult<(Parts<'py>, Bound<'py, PyArray1<f32>>)> {
    let recipe = parse(recipe)?;
    let (table, values) =
        read(feed, progress, "features", |source, on_open| row_table(source, recipe, on_open))?;
    Ok((to_python(progress.py(), table)?, values.into_pyarray(progress.py())))
}

#[pyfunction]
pub fn read_predictions<'py>(
    feed: FeedArguments<'py>,
    model: &Model,
    engine: EngineArguments,
    progress: &Bound<'py, PyAny>,
) -> PyResult<Parts<'py>> {
    let model = model.model.clone();
    let settings = engine.into_settings()?;
    let table = read(feed, progress, "replay", move |source, on_open| {
        prediction_table(&model, source, &settings, on_open)
    })?;
    to_python(progress.py(), table)
}

/// Does `work` without the interpreter lock, where Ctrl-C can stop it.
fn read<T: Send + 'static>(
    feed: FeedArguments<'_>,
    progress: &Bound<'_, PyAny>,
    label: &str,
    work: impl FnOnce(&Source, &dyn Fn(&Feed)) -> anyhow::Result<T> + Send + 'static,
) -> PyResult<T> {
    let mut source = feed.into_source()?;
    let reporter = background::reporter(Some(progress), label)?;
    let outcome = background::run(progress.py(), reporter.as_ref(), move |link| {
        source.options.stop = link.stop.clone();
        work(&source, &|feed| link.show(feed.gauge()))
    })?;
    outcome.map_err(raise_any)
}

fn to_python(py: Python<'_>, Table { columns, notes }: Table) -> PyResult<Parts<'_>> {
    let convert = |(name, column)| {
        let column = match column {
            Column::Integers(values) => values.into_pyarray(py).into_any(),
            Column::Singles(values) => values.into_pyarray(py).into_any(),
            Column::Doubles(values) => values.into_pyarray(py).into_any(),
            Column::Flags(values) => values.into_pyarray(py).into_any(),
            Column::Names { codes, names } => (codes.into_pyarray(py), names).into_bound_py_any(py)?,
        };
        Ok((name, column))
    };
    let columns = columns.into_iter().map(convert).collect::<PyResult<_>>()?;
    let account = notes.account.lines().iter().map(|line| in_python_terms(line)).collect();
    Ok((columns, notes.anomalies.named().into(), account))
}
