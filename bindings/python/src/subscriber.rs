//! Reading the predictions that another process publishes.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use attick::market::price_in_currency;
use attick::predictions::RingError;
use attick::{Received, Writer};
use numpy::PyArray1;
use pyo3::exceptions::{PyKeyError, PyValueError};
use pyo3::prelude::*;

/// The rest between polls of a `receive` that waits.
const PAUSE: Duration = Duration::from_micros(100);

/// What an engine published for one tick.
#[pyclass(frozen, get_all, module = "attick")]
pub struct Prediction {
    symbol: String,
    sequence: u64,
    time_ns: i64,
    received_ns: i64,
    published_ns: i64,
    status: &'static str,
    model_version: u64,
    /// Tells one run of the engine from the next.
    run: u64,
    /// The gateway's own number.
    tag: u64,
    /// The best bid and ask, in currency units. NaN for an empty side, and for a ready row.
    bid_price: f64,
    bid_size: f64,
    ask_price: f64,
    ask_size: f64,
    /// `None` where the tick has no answer.
    outputs: Option<Py<PyArray1<f32>>>,
}

impl Prediction {
    pub(crate) fn new(py: Python, prediction: attick::Prediction, directory: &attick::Subscriber) -> Self {
        let attick::Prediction { quote, outputs, .. } = prediction;
        let [bid_price, bid_size] = level(quote.bid_price, quote.bid_size);
        let [ask_price, ask_size] = level(quote.ask_price, quote.ask_size);
        Self {
            symbol: directory.symbol_label(prediction.symbol),
            sequence: prediction.sequence,
            time_ns: prediction.time_ns,
            received_ns: prediction.received_ns,
            published_ns: prediction.published_ns,
            status: prediction.status.name(),
            model_version: prediction.model_version,
            run: prediction.run,
            tag: prediction.tag,
            bid_price,
            bid_size,
            ask_price,
            ask_size,
            outputs: (!outputs.is_empty()).then(|| PyArray1::from_slice(py, outputs).unbind()),
        }
    }
}

/// A level's price in currency units and its size, or NaN for both if there is no level.
fn level(price: i64, size: f64) -> [f64; 2] {
    if size == 0.0 { [f64::NAN; 2] } else { [price_in_currency(price), size] }
}

#[pymethods]
impl Prediction {
    fn __repr__(&self) -> String {
        let Self { symbol, sequence, time_ns, status, outputs, .. } = self;
        let outputs = outputs.as_ref().map_or("None".into(), ToString::to_string);
        format!(
            "Prediction({symbol:?}, sequence={sequence}, time_ns={time_ns}, status={status:?}, \
             outputs={outputs})"
        )
    }
}

/// Reads the file through which an engine, or `attick replay --publish`, publishes.
///
/// It starts with the next prediction or, with `from_start`, with the oldest that the ring holds.
/// Iterating gives predictions until the writer has gone.
#[pyclass(module = "attick")]
pub struct Subscriber {
    reader: attick::Subscriber,
    /// A second reader, for names, since a prediction borrows the first.
    directory: attick::Subscriber,
    /// How many predictions were overwritten before this subscriber came to them.
    #[pyo3(get)]
    missed: u64,
}

#[pymethods]
impl Subscriber {
    #[new]
    #[pyo3(signature = (path, *, from_start = false))]
    fn new(path: PathBuf, from_start: bool) -> PyResult<Self> {
        let mut reader = attick::Subscriber::open(path).map_err(|error| match &error {
            RingError::File { cause, .. } if cause.raw_os_error().is_some() => {
                std::io::Error::new(cause.kind(), error.to_string()).into()
            }
            _ => PyValueError::new_err(error.to_string()),
        })?;
        if from_start {
            reader.rewind();
        }
        Ok(Self { directory: reader.clone(), reader, missed: 0 })
    }

    /// The next prediction, or `None` after `timeout` seconds or once the writer has gone and all is read.
    #[pyo3(signature = (timeout = None))]
    fn receive(&mut self, py: Python, timeout: Option<f64>) -> PyResult<Option<Prediction>> {
        let start = Instant::now();
        let mut writer = Writer::Running;
        loop {
            match self.reader.poll() {
                Received::Prediction(prediction) => {
                    return Ok(Some(Prediction::new(py, prediction, &self.directory)));
                }
                Received::Missed(count) => self.missed += count,
                Received::Empty if writer != Writer::Running => return Ok(None),
                Received::Empty if timeout.is_some_and(|limit| start.elapsed().as_secs_f64() >= limit) => {
                    return Ok(None);
                }
                Received::Empty => {
                    py.detach(|| std::thread::sleep(PAUSE));
                    py.check_signals()?;
                    writer = self.reader.writer();
                }
            }
        }
    }

    /// A symbol's newest prediction, however far behind `receive` is, or `None` if it has had no tick since
    /// it was added, reset or restored. A removed symbol raises KeyError.
    fn newest(&mut self, py: Python, symbol: &str) -> PyResult<Option<Prediction>> {
        let id = self.directory.find_symbol(symbol).ok_or_else(|| PyKeyError::new_err(symbol.to_owned()))?;
        Ok(self.reader.newest(id).map(|prediction| Prediction::new(py, prediction, &self.directory)))
    }

    /// "running", "closed", "died", or "restarted" when a new writer has the path: open it again to follow
    /// that.
    #[getter]
    fn writer(&mut self) -> &'static str {
        match self.reader.writer() {
            Writer::Running => "running",
            Writer::Closed => "closed",
            Writer::Died => "died",
            Writer::Restarted => "restarted",
        }
    }

    #[getter]
    fn symbols(&self) -> Vec<String> {
        self.directory.symbols().map(|(_, name)| name).collect()
    }

    #[getter]
    fn output_names(&self) -> Vec<String> {
        self.directory.output_names().to_vec()
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__(&mut self, py: Python) -> PyResult<Option<Prediction>> {
        self.receive(py, None)
    }
}
