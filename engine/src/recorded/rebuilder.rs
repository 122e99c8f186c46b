//! Follows a journal with an engine that is driven by hand: the part that a replay and a restart share.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::control::checkpoint::Checkpoint;
use crate::control::config::Config;
use crate::control::error::EngineError;
use crate::control::operation::{Operation, Setup};
use crate::journal::{Follower, Origin, Outline, Problem, Published, Reader, Run, Step, Timeline};
use crate::model::Model;
use crate::rerun::Rerun;

const UNREADABLE: EngineError = EngineError::Inconsistent("it has a setting or an operation that is unknown");

pub struct Rebuilder<'a> {
    pub journal: &'a Path,
    pub models: &'a [Model],
    pub checkpoint: Option<&'a Checkpoint>,
    pub config: Config,
    pub goes_live: bool,
    /// `None` before the first run.
    pub rerun: Option<Rerun>,
}

/// The runs of a journal, and the models that they need.
pub fn outline(journal: &Path) -> Result<Outline, EngineError> {
    let model_in = |value: &Value| match Setup::deserialize(value) {
        Ok(setup) => Some(setup.model),
        Err(_) => Operation::deserialize(value).ok()?.model(),
    };
    Ok(Outline::of(journal, model_in)?)
}

pub fn parse_setup(run: &Run) -> Result<Setup, EngineError> {
    Setup::deserialize(&run.setup).map_err(|_| UNREADABLE)
}

pub fn parse_operation(call: Value) -> Result<Operation, EngineError> {
    Operation::deserialize(call).map_err(|_| UNREADABLE)
}

impl Rebuilder<'_> {
    /// Loads the checkpoint and gives what follows it, if there is one and the journal holds all that went
    /// into it.
    pub fn start_at_checkpoint(&mut self) -> Result<Option<Timeline>, EngineError> {
        let Some(checkpoint) = self.checkpoint else { return Ok(None) };
        let mut reader = Reader::open(self.journal)?;
        if !checkpoint.journal_offset().is_some_and(|offset| reader.start_at(offset)) {
            return Ok(None);
        }
        let workers = checkpoint.setup().workers;
        let timeline = Timeline::after_checkpoint(reader, workers, checkpoint.run(), checkpoint.operation())?;
        if timeline.is_some() {
            self.load(checkpoint.setup(), Some(checkpoint))?;
        }
        Ok(timeline)
    }

    /// Refuses a checkpoint that was neither taken in one of the journal's runs nor the start of one.
    pub fn require_related(&self, outline: &Outline) -> Result<(), EngineError> {
        let Some(checkpoint) = self.checkpoint else { return Ok(()) };
        let is_related =
            |&(run, origin): &(u64, Origin)| run == checkpoint.run() || origin == origin_at(checkpoint);
        if outline.runs.iter().any(is_related) {
            return Ok(());
        }
        Err(Problem::OtherCheckpoint(checkpoint.run()).at(self.journal).into())
    }

    fn load(&mut self, setup: &Setup, checkpoint: Option<&Checkpoint>) -> Result<(), EngineError> {
        self.rerun = Some(Rerun::new(setup, checkpoint, self.models, self.config.clone(), self.goes_live)?);
        Ok(())
    }

    pub fn rerun(&mut self) -> Result<&mut Rerun, EngineError> {
        self.rerun.as_mut().ok_or(EngineError::Inconsistent("it does not start with a run"))
    }
}

fn origin_at(checkpoint: &Checkpoint) -> Origin {
    Origin::Checkpoint { run: checkpoint.run(), operation: checkpoint.operation() }
}

/// Alone, it only brings the engine up to date, and nobody hears of the predictions.
impl Follower for Rebuilder<'_> {
    type Error = EngineError;

    fn begin(&mut self, run: &Run) -> Result<(), EngineError> {
        if run.origin == Origin::Journal {
            return Ok(());
        }
        // First, so that the next one may have its ring files.
        self.rerun = None;
        // An engine that was resumed may have other settings than the one that took its checkpoint.
        let setup = parse_setup(run)?;
        let Origin::Checkpoint { run: checkpoint_run, .. } = run.origin else {
            return self.load(&setup, None);
        };
        let missing = Problem::NeedsCheckpoint { run: run.run, checkpoint_run }.at(self.journal);
        let checkpoint = self.checkpoint.filter(|checkpoint| origin_at(checkpoint) == run.origin);
        self.load(&setup, Some(checkpoint.ok_or(missing)?))
    }

    fn operate(&mut self, number: u64, call: Value) -> Result<(), EngineError> {
        self.rerun()?.operate(number, &parse_operation(call)?)
    }

    fn step(&mut self, worker: usize, step: Step) -> Result<(), EngineError> {
        self.rerun()?.take(worker, step, |_, _, _| {})
    }

    fn published(&mut self, _: usize, _: Published) -> Result<(), EngineError> {
        Ok(())
    }
}
