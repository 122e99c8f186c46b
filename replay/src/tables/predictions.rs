//! A prediction for every tick.

use attick::{Model, Prediction};
use attick_market::{Batch, Features, Feed, Limits, Market, Purpose};

use super::table::{Column, Resets, Table, Ticks, check_names};
use crate::play::{Feeder, Observer, config, throughput_batch};
use crate::settings::EngineSettings;
use crate::source::{Source, purpose};
use crate::statics::StaticsTaken;

/// The columns of `attick replay --out --quotes`, and the model's resets. `on_open` can watch the progress.
pub fn prediction_table(
    model: &Model,
    source: &Source,
    settings: &EngineSettings,
    on_open: impl FnOnce(&Feed),
) -> anyhow::Result<Table> {
    settings.check(model)?;
    check_names("output of the model", model.output_names(), &Resets::COLUMNS)?;
    let purpose = purpose(model)?;
    let mut gathered = Gathered::new(model, &purpose)?;
    let mut feed = source.open(purpose)?;
    on_open(&feed);
    let batch = throughput_batch(model, settings.options.device);
    let mut feeder = Feeder::new(model, config(model, settings, batch))?;
    feeder.statics = settings.statics.clone();
    feeder.stop = source.options.stop.clone();
    feeder.observer = Some(&mut gathered);
    feeder.run(&mut feed, |_| {})?;
    anyhow::ensure!(!source.is_stopped(), "stopped before the end");
    StaticsTaken::new(&settings.statics, feed.symbols()).check(&settings.statics, source.reads_a_part())?;

    let anomalies = feeder.counters().anomalies;
    drop(feeder);
    let Gathered { ticks, resets, outputs, .. } = gathered;
    let outputs = model.output_names().iter().cloned().zip(outputs.into_iter().map(Column::Singles));
    Ok(ticks.into_table(&feed, anomalies, resets.into_columns().chain(outputs)))
}

struct Gathered {
    ticks: Ticks,
    resets: Resets,
    outputs: Vec<Vec<f32>>,
    /// A prediction does not say that its stream was reset, so the events also go through books and features
    /// here. `None` for a model with no recipe.
    beside_engine: Option<(Market, Features)>,
    known_symbols: usize,
    row: Vec<f32>,
}

impl Gathered {
    fn new(model: &Model, purpose: &Purpose) -> anyhow::Result<Self> {
        let limits = Limits::default();
        let beside_engine = match purpose {
            Purpose::Features(recipe) => {
                Some((Market::growing(limits)?, Features::new(recipe, limits.symbols)?))
            }
            _ => None,
        };
        Ok(Self {
            ticks: Ticks::default(),
            resets: Resets::default(),
            outputs: vec![Vec::new(); model.outputs()],
            beside_engine,
            known_symbols: 0,
            row: vec![0.0; model.inputs()],
        })
    }
}

impl Observer for Gathered {
    fn take_batch(&mut self, batch: &Batch) -> anyhow::Result<()> {
        let Some((market, features)) = &mut self.beside_engine else {
            batch.rows().for_each(|row| self.resets.push(row.symbol, row.reset_model));
            return Ok(());
        };
        for (slot, name) in batch.symbols.iter().enumerate().skip(self.known_symbols) {
            features.add_symbol(slot as u32, features.recipe().member(name));
        }
        self.known_symbols = batch.symbols.len();
        for row in batch.rows() {
            self.resets.push(features.stream_of(row.symbol).unwrap_or(row.symbol), row.reset_model);
        }
        for (at, event) in batch.events.iter().enumerate() {
            market.prefetch(&batch.events[at..]);
            if let Some(outcome) = features.apply(&mut market.update(event)?, &mut self.row) {
                self.resets.push(outcome.stream, outcome.reset_model);
            }
        }
        Ok(())
    }

    fn take_prediction(&mut self, prediction: &Prediction) {
        let &Prediction { symbol, sequence, time_ns, status, outputs, ref quote, .. } = prediction;
        self.ticks.push(symbol, sequence, time_ns, status, quote);
        for (at, column) in self.outputs.iter_mut().enumerate() {
            column.push(outputs.get(at).copied().unwrap_or(f32::NAN));
        }
    }
}
