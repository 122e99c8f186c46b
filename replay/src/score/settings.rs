//! The settings that all recordings share, and the stamp that a result keeps of them.

use attick::{Model, Options};
use attick_market::FeedOptions;

use super::counts::Counts;
use super::task::Task;
use crate::settings::EngineSettings;
use crate::source::Source;
use crate::statics::StaticsTaken;

/// The options of `attick replay` that apply to each recording.
#[derive(Clone, Default)]
pub struct Settings {
    /// Setting their `stop` makes each recording fail soon.
    pub feed: FeedOptions,
    /// How the model is served. Each recording gets an engine of its own.
    pub engine: EngineSettings,
    /// Adds the best bid and ask to each row, and the model's stream and resets.
    pub quotes: bool,
    /// Replaces a file that is no earlier result.
    pub overwrite: bool,
    /// For a model whose inputs have no names: the columns of the first recording. The others are matched to
    /// these by name, as they would be in one feed. [`prepare`](super::prepare()) fills it in.
    pub input_names: Vec<String>,
}

impl Settings {
    pub(super) fn source(&self, task: &Task) -> Source {
        Source { paths: task.inputs.clone(), table: None, options: self.feed.clone() }
    }

    /// Fails if static inputs were given for a symbol that none of the recordings has.
    pub fn check_statics(&self, recordings: &[Counts]) -> anyhow::Result<()> {
        let mut taken = StaticsTaken::default();
        recordings.iter().for_each(|counts| taken.merge(&counts.statics));
        let is_part = self.feed.max_ticks.is_some() || !self.feed.symbols.is_empty();
        taken.check(&self.engine.statics, is_part)
    }

    /// All that a result depends on, apart from its input. Every field is named here, so that a new one
    /// cannot be forgotten. A setting that was left alone adds no text, so older receipts stay up to date.
    pub(super) fn stamp(&self, model: &Model) -> String {
        let Self { feed, engine, quotes, overwrite: _, input_names: _ } = self;
        let EngineSettings { options, statics, max_symbols: _ } = engine;
        let Options { device, threads, half, int8, max_streams: _ } = options;
        // The table of extra columns is one of the input's files.
        let FeedOptions {
            format,
            symbols,
            renames,
            merge,
            max_ticks,
            purpose: _,
            simulation: _,
            stop: _,
            extra: _,
        } = feed;
        let mut symbols: Vec<_> = symbols.iter().map(|name| name.to_ascii_uppercase()).collect();
        symbols.sort();
        let release = env!("CARGO_PKG_VERSION");
        let version = model.version();
        let mut stamp = format!(
            "attick {release}, model {version:016x}, {device}, half {half}, format {format:?}, \
             symbols {symbols:?}, ticks {max_ticks:?}, statics {statics:?}"
        );
        if !renames.is_empty() {
            stamp += &format!(", renames {renames:?}");
        }
        if *threads > 1 {
            stamp += &format!(", {threads} threads");
        }
        if *int8 {
            stamp += ", int8";
        }
        if *merge {
            stamp += ", merged";
        }
        if *quotes {
            stamp += ", quotes and resets";
        }
        stamp
    }
}
