//! What the watched symbols' predictions should be, from bare streams that take one row at a time and know
//! nothing of batches, workers, swaps or restarts.

use std::collections::{HashMap, VecDeque};

use anyhow::{Context, Result, ensure};
use attick::market::{Decoder, Features, Limits, Market, Recipe, Simulation, WireFormat};
use attick::{Device, Event, Model, Prediction, Status, Stream, compare};

use crate::models::{Models, SYMBOLS, is_watched};

/// The swapped models' answers are judged against their root mean square over this many numbers.
const COMPARED_AT_ONCE: usize = 30_000;

struct Expected {
    status: Status,
    outputs: Vec<f32>,
}

/// One model, which is given every tick.
struct PlainModel {
    model: Model,
    features: Features,
    streams: HashMap<u32, Stream>,
    /// For the ticks that the engine has yet to publish, in their order.
    expected: VecDeque<Expected>,
}

impl PlainModel {
    fn new(model: &Model) -> Result<Self> {
        let recipe = Recipe::from_json(model.recipe().context("the model has a recipe")?)?;
        let mut features = Features::new(&recipe, SYMBOLS as usize)?;
        for symbol in 0..SYMBOLS {
            features.add_symbol(symbol, recipe.member(&Simulation::symbol_name(symbol)));
        }
        Ok(Self { model: model.clone(), features, streams: HashMap::new(), expected: VecDeque::new() })
    }

    fn take(&mut self, update: &mut attick::market::Update) -> Result<()> {
        let mut row = vec![0.0; self.model.inputs()];
        let Some(outcome) = self.features.apply(update, &mut row) else { return Ok(()) };
        let mut expected = Expected { status: outcome.status, outputs: Vec::new() };
        if outcome.status.reaches_model() {
            if outcome.reset_model || !self.streams.contains_key(&outcome.stream) {
                self.streams.insert(outcome.stream, self.model.stream(Device::Cpu)?);
            }
            let stream = self.streams.get_mut(&outcome.stream).context("it has just been made")?;
            expected.outputs.extend(stream.step(&row)?);
            if stream.position() < self.model.warm_up() + self.features.recipe().warm_up() {
                expected.status = Status::Warming;
            }
        }
        self.expected.push_back(expected);
        Ok(())
    }

    fn next(&mut self) -> Result<Expected> {
        self.expected.pop_front().context("a tick was published that never came")
    }
}

pub struct Oracle {
    decoder: Decoder,
    market: Market,
    swapped: Vec<PlainModel>,
    steady: Vec<PlainModel>,
    got: Vec<f32>,
    want: Vec<f64>,
    /// Of every symbol, watched or not.
    pub ticks: Vec<u64>,
    pub answers_checked: u64,
}

impl Oracle {
    pub fn new(models: &Models) -> Result<Self> {
        let mut decoder = Decoder::new(WireFormat::Mold);
        (0..SYMBOLS).for_each(|symbol| decoder.serve(&Simulation::symbol_name(symbol), symbol));
        Ok(Self {
            decoder,
            market: Market::new(Limits::for_symbols(SYMBOLS as usize))?,
            swapped: models.swapped.iter().map(PlainModel::new).collect::<Result<_>>()?,
            steady: models.steady.iter().map(PlainModel::new).collect::<Result<_>>()?,
            got: Vec::new(),
            want: Vec::new(),
            ticks: vec![0; SYMBOLS as usize],
            answers_checked: 0,
        })
    }

    pub fn take_datagram(&mut self, datagram: &[u8]) -> Result<()> {
        let mut events = Vec::new();
        self.decoder.decode(datagram, 0, |decoded, _| events.extend_from_slice(decoded))?;
        events.iter().try_for_each(|event| self.take_event(event))
    }

    pub fn take_event(&mut self, event: &Event) -> Result<()> {
        self.ticks[event.symbol as usize] += u64::from(event.last);
        if !is_watched(event.symbol) {
            return Ok(());
        }
        let mut update = self.market.update(event)?;
        self.swapped.iter_mut().chain(&mut self.steady).try_for_each(|model| model.take(&mut update))
    }

    /// Checks the next prediction of a watched symbol. `ring` is 0 for the swapped models, and then counts
    /// the steady ones, whose answers must have the oracle's bits.
    pub fn check(&mut self, ring: usize, got: &Prediction) -> Result<()> {
        self.answers_checked += u64::from(got.status == Status::Ok);
        let Some(steady) = ring.checked_sub(1) else { return self.check_swapped(got) };
        let Expected { status, outputs } = self.steady[steady].next()?;
        ensure!(
            got.status == status && got.outputs == outputs,
            "expected {status} {outputs:?}, found {got:?}"
        );
        Ok(())
    }

    /// A stream that a swap began counts its positions from there, which changes its rounding.
    fn check_swapped(&mut self, got: &Prediction) -> Result<()> {
        for model in &mut self.swapped {
            let Expected { status, outputs } = model.next()?;
            // After a hurried swap the engine is `warming` where the oracle is not.
            let is_hurried = got.status == Status::Warming && status == Status::Ok;
            if model.model.version() != got.model_version || is_hurried {
                continue;
            }
            ensure!(got.status == status, "expected {status}, found {got:?}");
            if status == Status::Ok {
                self.got.extend(got.outputs);
                self.want.extend(outputs.into_iter().map(f64::from));
            }
        }
        if self.got.len() >= COMPARED_AT_ONCE { self.compare_swapped() } else { Ok(()) }
    }

    pub fn compare_swapped(&mut self) -> Result<()> {
        if !self.got.is_empty() {
            let worst = compare(&self.got, &self.want, self.swapped[0].model.outputs());
            ensure!(worst.passed(), "{worst}");
        }
        self.got.clear();
        self.want.clear();
        Ok(())
    }
}
