//! Feature rows for training, from the code that makes them in trading.

use std::collections::HashMap;
use std::path::PathBuf;

use attick_market::{Anomalies, Feed, FeedError, FeedOptions, Purpose, Simulation};
use numpy::IntoPyArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::background::{self, Link};
use crate::features::parse;

/// A whole feed, with one entry a row in each of the first five lists.
#[derive(Default)]
struct Rows {
    values: Vec<f32>,
    times_ns: Vec<i64>,
    slots: Vec<u32>,
    mids: Vec<f64>,
    resets: Vec<bool>,
    names: Vec<String>,
    anomalies: Anomalies,
    account: Vec<String>,
}

fn read(paths: &[PathBuf], options: FeedOptions, link: &Link) -> Result<Rows, FeedError> {
    let mut feed = Feed::open(paths, FeedOptions { stop: link.stop.clone(), ..options })?;
    link.show(feed.gauge());
    let mut rows = Rows::default();
    let anomalies = feed.for_each_row(|_, row| {
        rows.values.extend_from_slice(row.values);
        rows.times_ns.push(row.time_ns);
        rows.slots.push(row.symbol);
        rows.mids.push(row.mid);
        rows.resets.push(row.reset_model);
        Ok::<_, FeedError>(())
    })?;
    Ok(Rows { names: feed.symbols().to_vec(), anomalies, account: feed.account().lines(), ..rows })
}

/// Reads a whole feed into flat arrays, without the interpreter lock.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn read_features<'py>(
    py: Python<'py>,
    paths: Vec<PathBuf>,
    recipe: &str,
    format: Option<&str>,
    symbols: Vec<String>,
    renames: Vec<(String, String)>,
    merge: bool,
    ticks: Option<u64>,
    seed: u64,
    progress: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyDict>> {
    let default = Simulation::default();
    let options = FeedOptions {
        format: format.map(str::parse).transpose().map_err(PyValueError::new_err)?,
        symbols,
        renames,
        merge,
        purpose: Purpose::Features(parse(recipe)?),
        max_ticks: ticks,
        simulation: Simulation { seed, ticks: ticks.unwrap_or(default.ticks), ..default },
        ..FeedOptions::default()
    };
    let reporter = background::reporter(Some(progress), "features")?;
    let rows = background::run(py, reporter.as_ref(), move |link| read(&paths, options, link))?;
    let Rows { values, times_ns, slots, mids, resets, names, anomalies, account } =
        rows.map_err(|error| PyValueError::new_err(error.to_string()))?;
    let found = PyDict::new(py);
    found.set_item("values", values.into_pyarray(py))?;
    found.set_item("time_ns", times_ns.into_pyarray(py))?;
    found.set_item("slots", slots.into_pyarray(py))?;
    found.set_item("mid", mids.into_pyarray(py))?;
    found.set_item("reset", resets.into_pyarray(py))?;
    found.set_item("names", names)?;
    found.set_item("anomalies", HashMap::from(anomalies.named()))?;
    found.set_item("account", account)?;
    Ok(found)
}
