//! A prediction for every tick.

use attick::{Model, Prediction};
use attick_market::Feed;

use super::table::{Column, Resets, Table, Ticks, check_names};
use crate::play::{Feeder, Observer, config, throughput_batch};
use crate::resets::{RESET_COLUMNS, ResetMark};
use crate::settings::EngineSettings;
use crate::source::{Source, purpose};
use crate::statics::StaticsTaken;

/// The columns of `attick replay --out --quotes`. `on_open` can watch the progress.
pub fn prediction_table(
    model: &Model,
    source: &Source,
    settings: &EngineSettings,
    on_open: impl FnOnce(&Feed),
) -> anyhow::Result<Table> {
    settings.check(model)?;
    check_names("output of the model", model.output_names(), &RESET_COLUMNS)?;
    let mut gathered = Gathered { outputs: vec![Vec::new(); model.outputs()], ..Gathered::default() };
    let mut feed = source.open(purpose(model)?)?;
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
    let Gathered { ticks, resets, outputs } = gathered;
    let outputs = model.output_names().iter().cloned().zip(outputs.into_iter().map(Column::Singles));
    Ok(ticks.into_table(&feed, anomalies, resets.into_columns().chain(outputs)))
}

#[derive(Default)]
struct Gathered {
    ticks: Ticks,
    resets: Resets,
    outputs: Vec<Vec<f32>>,
}

impl Observer for Gathered {
    fn take_prediction(&mut self, prediction: &Prediction, mark: ResetMark) {
        let &Prediction { symbol, sequence, time_ns, status, outputs, ref quote, .. } = prediction;
        self.ticks.push(symbol, sequence, time_ns, status, quote);
        self.resets.push(mark.stream, mark.is_reset);
        for (at, column) in self.outputs.iter_mut().enumerate() {
            column.push(outputs.get(at).copied().unwrap_or(f32::NAN));
        }
    }
}
