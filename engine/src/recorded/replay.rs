//! A journal's ticks, worked out again and set beside what was published.

use std::collections::{HashMap, VecDeque};
use std::ops::ControlFlow;
use std::path::Path;

use serde_json::Value;

use super::rebuilder::{Rebuilder, outline, parse_operation, parse_setup};
use crate::control::checkpoint::Checkpoint;
use crate::control::config::Config;
use crate::control::error::EngineError;
use crate::control::operation::Operation;
use crate::journal::{Follower, JournalError, Published, Reader, Run, Step, Timeline};
use crate::model::Model;
use crate::platform::Platform;
use crate::predictions::Prediction;
use crate::tick::stream_place::StreamPlace;

/// One tick of one model.
pub struct ReplayedTick<'a> {
    /// Counts the engine's models from 0, in the order in which they were added. A swap keeps the number.
    pub served: u32,
    /// The name of the prediction's symbol.
    pub symbol: &'a str,
    /// One name for each of the prediction's outputs.
    pub output_names: &'a [String],
    /// As worked out now, with the run and the times of the one that was published.
    pub prediction: Prediction<'a>,
    /// `None` if the engine was killed before it had recorded one.
    pub published: Option<Prediction<'a>>,
    /// What the engine that wrote the journal ran on.
    pub published_on: &'a Platform,
    /// What the replay runs on: the journal's device, and its instruction set if this CPU has that.
    pub replayed_on: &'a Platform,
    /// The tick's stream, and what the model remembered of it.
    pub place: StreamPlace,
}

impl ReplayedTick<'_> {
    /// Whether a prediction was published that differs in any bit.
    pub fn differs(&self) -> bool {
        let bytes = |prediction: &Prediction| bytemuck::cast_slice::<f32, u8>(prediction.outputs).to_vec();
        self.published.is_some_and(|published| {
            Prediction { outputs: &[], ..published } != Prediction { outputs: &[], ..self.prediction }
                || bytes(&published) != bytes(&self.prediction)
        })
    }
}

/// How a journal ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JournalEnd {
    /// The starts and restarts that were replayed.
    pub runs: u64,
    /// Whether the last engine was dropped in good order.
    pub is_closed: bool,
    /// The bytes after the last whole block, which were passed over.
    pub unfinished_bytes: u64,
}

/// Runs a journal again on the caller's thread, with the batches, swaps and settings that it recorded, and
/// gives `visit` each tick. `None` if `visit` stopped it.
///
/// `models` must hold every model that the journal names. With a checkpoint, the replay starts after it.
pub fn replay_journal(
    journal: &Path,
    models: &[Model],
    checkpoint: Option<&Checkpoint>,
    visit: impl FnMut(ReplayedTick) -> ControlFlow<()>,
) -> Result<Option<JournalEnd>, EngineError> {
    // No prediction goes to a ring, and no tick is timed.
    let config = Config { ring_capacity: 2, prefault: false, ..Config::default() };
    let mut rebuilder = Rebuilder { journal, models, checkpoint, config, goes_live: false, rerun: None };
    let mut timeline = match rebuilder.start_at_checkpoint()? {
        Some(timeline) => timeline,
        None => {
            // If the journal is damaged, the replay says so once it has given all before the damage.
            if let Ok(outline) = outline(journal) {
                rebuilder.require_related(&outline)?;
                require_models(outline.models, models)?;
            }
            Timeline::new(Reader::open(journal)?)
        }
    };
    let mut replayer = Replayer {
        runs: rebuilder.rerun.is_some().into(),
        run: checkpoint.map_or(0, Checkpoint::run),
        published_on: checkpoint.map(|checkpoint| checkpoint.setup().platform()).unwrap_or_default(),
        replayed_on: Platform::default(),
        rebuilder,
        visit,
        symbols: HashMap::new(),
        output_names: HashMap::new(),
        unpaired: Vec::new(),
    };
    replayer.learn_names();
    match timeline.play(&mut replayer).and_then(|()| replayer.end_run()) {
        Ok(()) => {}
        Err(Halt::Asked) => return Ok(None),
        Err(Halt::Failed(error)) => return Err(error),
    }
    let unfinished_bytes = timeline.reader().unfinished_bytes();
    Ok(Some(JournalEnd { runs: replayer.runs, is_closed: timeline.is_closed(), unfinished_bytes }))
}

fn require_models(needed: impl IntoIterator<Item = u64>, models: &[Model]) -> Result<(), EngineError> {
    let mut missing =
        needed.into_iter().filter(|&version| models.iter().all(|model| model.version() != version));
    missing.next().map_or(Ok(()), |version| Err(EngineError::MissingModel(version)))
}

enum Halt {
    Asked,
    Failed(EngineError),
}

impl From<EngineError> for Halt {
    fn from(error: EngineError) -> Self {
        Self::Failed(error)
    }
}

impl From<JournalError> for Halt {
    fn from(error: JournalError) -> Self {
        Self::Failed(error.into())
    }
}

/// A prediction as worked out now.
struct Replayed {
    record: Published,
    place: StreamPlace,
}

struct Replayer<'a, Visit> {
    rebuilder: Rebuilder<'a>,
    visit: Visit,
    runs: u64,
    run: u64,
    published_on: Platform,
    replayed_on: Platform,
    /// These keep what has been removed, since one worker's ticks may be read after another's operations.
    symbols: HashMap<u32, String>,
    output_names: HashMap<u32, Vec<String>>,
    /// For each worker, the predictions whose published ones are yet to be read.
    unpaired: Vec<VecDeque<Replayed>>,
}

impl<Visit: FnMut(ReplayedTick) -> ControlFlow<()>> Replayer<'_, Visit> {
    fn learn_names(&mut self) {
        let Some(rerun) = &self.rebuilder.rerun else { return };
        let registry = rerun.registry();
        self.replayed_on = registry.facts.setup.platform();
        self.symbols.extend(registry.symbols.iter().map(|(&symbol, entry)| (symbol, entry.name.clone())));
        let names =
            registry.topics.iter().map(|(&topic, entry)| (topic, entry.wanted.model.output_names().into()));
        self.output_names.extend(names);
        self.unpaired.resize_with(registry.facts.setup.workers, VecDeque::new);
    }

    fn give(&mut self, replayed: &Replayed, published: Option<&Published>) -> Result<(), Halt> {
        let &Replayed { record: ref replayed, place } = replayed;
        if published.is_some_and(|published| published.topic != replayed.topic) {
            return Err(EngineError::Inconsistent("a prediction is of another model than its tick").into());
        }
        let published = published.map(|published| Prediction { run: self.run, ..published.prediction() });
        let Prediction { received_ns, published_ns, .. } = published.unwrap_or_default();
        let prediction = Prediction { run: self.run, received_ns, published_ns, ..replayed.prediction() };
        let tick = ReplayedTick {
            served: replayed.topic,
            symbol: &self.symbols[&prediction.symbol],
            output_names: &self.output_names[&replayed.topic],
            prediction,
            published,
            published_on: &self.published_on,
            replayed_on: &self.replayed_on,
            place,
        };
        (self.visit)(tick).continue_value().ok_or(Halt::Asked)
    }

    fn end_run(&mut self) -> Result<(), Halt> {
        std::mem::take(&mut self.unpaired).iter().flatten().try_for_each(|replayed| self.give(replayed, None))
    }
}

impl<Visit: FnMut(ReplayedTick) -> ControlFlow<()>> Follower for Replayer<'_, Visit> {
    type Error = Halt;

    fn begin(&mut self, run: &Run) -> Result<(), Halt> {
        self.end_run()?;
        self.runs += 1;
        self.run = run.run;
        self.published_on = parse_setup(run)?.platform();
        self.rebuilder.begin(run)?;
        self.learn_names();
        Ok(())
    }

    fn operate(&mut self, number: u64, call: Value) -> Result<(), Halt> {
        let operation = parse_operation(call)?;
        let rerun = self.rebuilder.rerun()?;
        rerun.operate(number, &operation)?;
        match operation {
            Operation::AddSymbol { name, .. } => {
                self.symbols.extend(rerun.registry().ids_by_name.get(&name).map(|&symbol| (symbol, name)));
            }
            Operation::AddModel { .. } => self.learn_names(),
            _ => {}
        }
        Ok(())
    }

    fn step(&mut self, worker: usize, step: Step) -> Result<(), Halt> {
        let keep = |topic, prediction: &Prediction, place| {
            self.unpaired[worker].push_back(Replayed { record: Published::new(topic, prediction), place })
        };
        Ok(self.rebuilder.rerun()?.take(worker, step, keep)?)
    }

    fn published(&mut self, worker: usize, published: Published) -> Result<(), Halt> {
        let replayed = self.unpaired.get_mut(worker).and_then(VecDeque::pop_front);
        self.give(&replayed.ok_or(EngineError::Inconsistent("a prediction has no tick"))?, Some(&published))
    }
}
