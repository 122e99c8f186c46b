//! A gateway's engine, for a backtester that has a loop of its own.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use attick::{Config, Control, Received, Subscriber};
use attick_market::Recipe;
use attick_replay::EngineSettings;
use attick_replay::play::config;
use pyo3::exceptions::{PyKeyError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};

use crate::arguments::options;
use crate::errors::raise_from;
use crate::event::Keywords;
use crate::model::as_model;
use crate::numbers::Numbers;
use crate::subscriber::Prediction;

/// A symbol's id from `add_symbol`, or its name.
#[derive(FromPyObject)]
enum Symbol {
    Id(u32),
    Name(PyBackedStr),
}

/// Takes market events for many symbols, and gives a prediction for every tick, as a gateway's engine does.
///
/// Each call has published its predictions when it returns. Up to `capacity` of them wait for `poll`.
/// `publish` is a file through which other processes read them too.
#[pyclass(module = "attick")]
pub struct Engine {
    /// Python wants a class to be shareable between threads. It is only ever reached through `&mut self`.
    engine: Mutex<attick::Engine>,
    control: Control,
    model: attick::Model,
    extra_names: Vec<String>,
    reader: Subscriber,
    /// A second reader, for names, since a prediction borrows the first.
    directory: Subscriber,
}

impl Engine {
    fn engine(&mut self) -> &mut attick::Engine {
        self.engine.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn id(&self, symbol: Symbol) -> PyResult<u32> {
        match symbol {
            Symbol::Id(id) => Ok(id),
            Symbol::Name(name) => self.control.find_symbol(&name).ok_or_else(|| {
                PyKeyError::new_err(format!(
                    "expected a symbol that was given to add_symbol, found {:?}",
                    &*name
                ))
            }),
        }
    }
}

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (
        model = None, *, device = "cpu", threads = 1, half = false, int8 = false, max_symbols = None,
        capacity = None, publish = None,
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new(
        py: Python<'_>,
        model: Option<Bound<'_, PyAny>>,
        device: &str,
        threads: usize,
        half: bool,
        int8: bool,
        max_symbols: Option<usize>,
        capacity: Option<usize>,
        publish: Option<PathBuf>,
    ) -> PyResult<Self> {
        let model = as_model(py, &model.into_pyobject(py)?)?.get().model.clone();
        let settings = EngineSettings {
            options: options(device, threads, half, int8)?,
            statics: Vec::new(),
            max_symbols,
        };
        let usual = config(&model, &settings, Config::default().max_batch);
        let config = Config { ring_capacity: capacity.unwrap_or(usual.ring_capacity), publish, ..usual };
        let engine = py.detach(|| attick::Engine::new(&model, config)).map_err(raise_from)?;
        let control = engine.control().clone();
        let reader = control.subscribe().map_err(raise_from)?;
        let recipe = model.recipe().map(Recipe::from_json).transpose().map_err(raise_from)?;
        let extra_names = recipe.map(|recipe| recipe.extra().to_vec()).unwrap_or_default();
        Ok(Self { engine: engine.into(), control, model, extra_names, directory: reader.clone(), reader })
    }

    /// Adds a symbol and gives its id. Other calls take either. `static` holds its static inputs.
    #[pyo3(signature = (name, *, r#static = None))]
    fn add_symbol(&mut self, name: &str, r#static: Option<&Bound<'_, PyAny>>) -> PyResult<u32> {
        let id = self.control.add_symbol_with(name, &Numbers::statics(r#static)?).map_err(raise_from)?;
        self.engine().flush().map_err(raise_from)?;
        Ok(id)
    }

    /// Applies one change to a symbol's book, and answers it unless more of the venue's event follows, which
    /// `last=False` says. Prices are in currency units. The `side` of a trade is its aggressor's.
    #[pyo3(signature = (
        symbol, time_ns, kind, *, side = None, price = None, size = None, order_id = None,
        new_order_id = None, orders = None, last = true,
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn on_event(
        &mut self,
        symbol: Symbol,
        time_ns: i64,
        kind: &str,
        side: Option<&str>,
        price: Option<f64>,
        size: Option<f64>,
        order_id: Option<u64>,
        new_order_id: Option<u64>,
        orders: Option<u64>,
        last: bool,
    ) -> PyResult<()> {
        let keywords = Keywords { side, price, size, order_id, new_order_id, orders, last };
        let event = keywords.into_event(self.id(symbol)?, time_ns, kind)?;
        self.engine().on_event(&event).map_err(raise_from)
    }

    /// Answers a ready row of the model's inputs. A row with names is matched to the model's by name.
    fn on_row(&mut self, symbol: Symbol, time_ns: i64, row: &Bound<'_, PyAny>) -> PyResult<()> {
        let symbol = self.id(symbol)?;
        let row = Numbers::of(row, self.model.input_names())?;
        self.engine().on_row(symbol, time_ns, &row.values).map_err(raise_from)
    }

    /// Sets one of the recipe's extra columns, for the symbol's later ticks.
    fn set_extra(&mut self, symbol: Symbol, time_ns: i64, name: &str, value: f64) -> PyResult<()> {
        if !self.extra_names.iter().any(|known| known == name) {
            let known = &self.extra_names;
            return Err(PyValueError::new_err(format!(
                "expected one of the extra columns {known:?}, found {name:?}"
            )));
        }
        let symbol = self.id(symbol)?;
        self.engine().set_extra(symbol, time_ns, name, value).map_err(raise_from)
    }

    /// A decoder for `on_bytes`, of the format "itch", "mold", "dbn" or "binance". It serves the symbols that
    /// have been added, by name.
    fn decoder(&self, format: &str) -> PyResult<Decoder> {
        let format = format.parse().map_err(PyValueError::new_err)?;
        let decoder = attick::Decoder::new(&self.control, format).map_err(raise_from)?;
        Ok(Decoder(decoder.into()))
    }

    /// Decodes a piece of any size from a venue's stream, or one MoldUDP64 datagram, and answers its ticks.
    /// Bad bytes raise ValueError once the rest are decoded, and leave their books in a gap.
    #[pyo3(signature = (decoder, data, received_ns = 0))]
    fn on_bytes(
        &mut self,
        py: Python<'_>,
        decoder: &mut Decoder,
        data: PyBackedBytes,
        received_ns: i64,
    ) -> PyResult<()> {
        let engine = self.engine();
        let decoder = decoder.inner();
        py.detach(|| engine.on_bytes(decoder, &data, received_ns)).map_err(raise_from)
    }

    /// Ends a decoder's input as the end of a file does, and answers the ticks that are owed.
    fn end_bytes(&mut self, decoder: &mut Decoder) -> PyResult<()> {
        self.engine().end_bytes(decoder.inner()).map_err(raise_from)
    }

    /// Says that a decoder's connection has broken: half a record is dropped, and its books are in a gap.
    fn disconnect(&mut self, decoder: &mut Decoder) -> PyResult<()> {
        self.engine().disconnect(decoder.inner()).map_err(raise_from)
    }

    /// Stops waiting for lost MoldUDP64 packets. If any are missing, every book is in a gap.
    fn give_up(&mut self, decoder: &mut Decoder) -> PyResult<()> {
        self.engine().give_up(decoder.inner()).map_err(raise_from)
    }

    /// The oldest prediction that has not been polled, or None. If more than `capacity` have waited, it
    /// raises RuntimeError once, and goes on with those that are left.
    fn poll(&mut self, py: Python<'_>) -> PyResult<Option<Prediction>> {
        match self.reader.poll() {
            Received::Prediction(prediction) => Ok(Some(Prediction::new(py, prediction, &self.directory))),
            Received::Empty => Ok(None),
            Received::Missed(count) => Err(PyRuntimeError::new_err(format!(
                "{count} predictions were overwritten before they were polled; \
                 poll sooner, or raise capacity="
            ))),
        }
    }

    /// A symbol's newest prediction, however far behind `poll` is, or None before its first tick.
    fn newest(&mut self, py: Python<'_>, symbol: Symbol) -> PyResult<Option<Prediction>> {
        let id = self.id(symbol)?;
        Ok(self.reader.newest(id).map(|prediction| Prediction::new(py, prediction, &self.directory)))
    }

    #[getter]
    fn output_names(&self) -> Vec<String> {
        self.model.output_names().to_vec()
    }
}

/// Turns one connection's bytes into events for `Engine.on_bytes`. `Engine.decoder` makes one.
#[pyclass(module = "attick")]
pub struct Decoder(Mutex<attick::Decoder>);

impl Decoder {
    fn inner(&mut self) -> &mut attick::Decoder {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Decoder {
    /// For MoldUDP64, the first sequence number of a lost run of messages and the one after its last; else
    /// None.
    #[getter]
    fn missing(&mut self) -> Option<(u64, u64)> {
        self.inner().missing().map(|lost| (lost.start, lost.end))
    }

    /// The MoldUDP64 packet that asks for what is `missing`, or None.
    #[getter]
    fn request(&mut self) -> Option<Vec<u8>> {
        self.inner().request().map(Vec::from)
    }

    /// For MoldUDP64, the number of the next message that is due, once that is known; else None.
    #[getter]
    fn next_sequence(&mut self) -> Option<u64> {
        self.inner().next_sequence()
    }

    /// Before the first MoldUDP64 packet: wants the session from this message on, and not from the first that
    /// comes.
    fn recover_from(&mut self, sequence: u64) {
        self.inner().recover_from(sequence);
    }

    /// How long a lost MoldUDP64 packet is waited for, by the times in the later ones. By default a second.
    fn set_patience_ns(&mut self, patience_ns: i64) {
        self.inner().set_patience_ns(patience_ns);
    }

    /// What has been passed over, and why.
    #[getter]
    fn account(&mut self) -> Vec<String> {
        self.inner().account().lines()
    }
}
