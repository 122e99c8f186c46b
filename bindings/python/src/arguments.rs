//! The arguments that several functions share, as `attick/_arguments.py` gathers them.

use std::path::PathBuf;
use std::sync::Arc;

use attick::Options;
use attick_market::{ExtraTable, FeedOptions, MemoryTable, Simulation};
use attick_replay::{EngineSettings, Source, Statics};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrow_in::ArrowTable;
use crate::errors::raise;

#[derive(FromPyObject)]
pub struct FeedArguments<'py> {
    paths: Vec<PathBuf>,
    table: Option<Bound<'py, PyAny>>,
    format: Option<String>,
    symbols: Vec<String>,
    renames: Vec<(String, String)>,
    merge: bool,
    ticks: Option<u64>,
    seed: u64,
    /// A path or a table.
    extra: Option<Bound<'py, PyAny>>,
}

impl FeedArguments<'_> {
    pub fn into_source(self) -> PyResult<Source> {
        let in_memory =
            |table: &Bound<'_, PyAny>| PyResult::Ok(Arc::new(ArrowTable::of(table)?) as Arc<dyn MemoryTable>);
        let extra = |given: &Bound<'_, PyAny>| match given.extract() {
            Ok(path) => Ok(ExtraTable::Path(path)),
            Err(_) => in_memory(given).map(ExtraTable::Memory),
        };
        let options = FeedOptions {
            format: self.format.as_deref().map(str::parse).transpose().map_err(PyValueError::new_err)?,
            symbols: self.symbols,
            renames: self.renames,
            merge: self.merge,
            max_ticks: self.ticks,
            simulation: Simulation { seed: self.seed, ..Simulation::default() },
            extra: self.extra.as_ref().map(extra).transpose()?,
            ..FeedOptions::default()
        };
        Ok(Source { paths: self.paths, table: self.table.as_ref().map(in_memory).transpose()?, options })
    }
}

#[derive(FromPyObject)]
pub struct EngineArguments {
    device: String,
    threads: usize,
    half: bool,
    int8: bool,
    /// No symbol stands for all that have no values of their own.
    statics: Vec<(Option<String>, Vec<f32>)>,
    max_symbols: Option<usize>,
}

impl EngineArguments {
    pub fn into_settings(self) -> PyResult<EngineSettings> {
        let Self { device, threads, half, int8, statics, max_symbols } = self;
        Ok(EngineSettings {
            options: options(&device, threads, half, int8)?,
            statics: statics.into_iter().map(|(symbol, values)| Statics { symbol, values }).collect(),
            max_symbols,
        })
    }
}

pub fn options(device: &str, threads: usize, half: bool, int8: bool) -> PyResult<Options> {
    Ok(Options { device: device.parse().map_err(raise)?, threads, half, int8, ..Options::default() })
}
