//! A restart: the engine that a journal's last record left, live again.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::rebuilder::{Rebuilder, outline};
use crate::control::checkpoint::Checkpoint;
use crate::control::config::Config;
use crate::control::error::EngineError;
use crate::decoder::Decoder;
use crate::engine::Engine;
use crate::journal::{LockedJournal, Origin, Problem, Reader, Timeline};
use crate::model::Model;

/// An engine that goes on where an earlier one stopped, and what its gateway needs to go on with it.
pub struct Recovered {
    /// Has the earlier engine's symbols, books and models, and goes on writing its journal.
    pub engine: Engine,
    /// The decoders that had been given bytes, in the order of first use, as they were after the last of
    /// them. From a checkpoint alone, those that it was [taken with](Engine::checkpoint_with_decoders).
    pub decoders: Vec<Decoder>,
    /// How many events and rows the engine has taken since it began anew or from a checkpoint alone. The feed
    /// goes on with the next.
    pub inputs: u64,
}

impl Engine {
    /// Makes the engine that wrote [`Config::journal`] again, as it was at the journal's last record, and
    /// goes on writing that journal. With no journal yet, it is
    /// [`resume_with_decoders`](Self::resume_with_decoders) or, with no checkpoint either, [`new`](Self::new)
    /// with the first model. So a gateway can make this one call at every start. A checkpoint whose own
    /// journal is missing is refused, since it may be left over from another day.
    ///
    /// A checkpoint spares it the part of the journal before that. `models` must hold every model that the
    /// rest names. The number of workers must be as before, and the journal's own settings take the place of
    /// those in `config` that can change an answer. Nothing is published for the ticks that are done again.
    pub fn recover(
        models: &[Model],
        config: Config,
        checkpoint: Option<&Path>,
    ) -> Result<Recovered, EngineError> {
        let checkpoint = match checkpoint.map(Checkpoint::read) {
            Some(Err(EngineError::File { cause, .. })) if cause.kind() == ErrorKind::NotFound => None,
            Some(Err(EngineError::File { path, cause })) if cause.kind() == ErrorKind::InvalidData => {
                let advice = "with the whole journal, a restart needs no checkpoint, so move this file away";
                return Err(EngineError::File {
                    path,
                    cause: io::Error::new(cause.kind(), format!("{cause}; {advice}")),
                });
            }
            read => read.transpose()?,
        };
        if let Some(journal) = &config.journal
            && let Some(recovered) = follow(journal, models, config.clone(), checkpoint.as_ref())?
        {
            return Ok(recovered);
        }
        if let Some(checkpoint) = &checkpoint {
            return Self::resume_with_decoders(models, config, checkpoint);
        }
        let engine = Self::new(models.first().ok_or(EngineError::NoModel)?, config)?;
        Ok(Recovered { engine, decoders: Vec::new(), inputs: 0 })
    }

    /// Like [`resume`](Self::resume), with the decoders that the checkpoint was
    /// [taken with](Self::checkpoint_with_decoders), in the same order.
    pub fn resume_with_decoders(
        models: &[Model],
        config: Config,
        checkpoint: &Checkpoint,
    ) -> Result<Recovered, EngineError> {
        let saved = checkpoint.decoders()?;
        let mut engine = Self::resume(models, config, checkpoint)?;
        let mut decoders = Vec::new();
        for (number, decoder) in (0..).zip(saved) {
            let mark = engine.recorder.as_mut().map(|recorder| recorder.adopt(number, &decoder));
            decoders.push(Decoder::adopt(engine.control(), decoder, mark.unwrap_or_default())?);
        }
        Ok(Recovered { engine, decoders, inputs: 0 })
    }
}

/// `None` if the journal holds no run.
fn follow(
    journal: &Path,
    models: &[Model],
    config: Config,
    checkpoint: Option<&Checkpoint>,
) -> Result<Option<Recovered>, EngineError> {
    let locked = LockedJournal::open(journal)?;
    let mut rebuilder = Rebuilder { journal, models, checkpoint, config, goes_live: true, rerun: None };
    let mut timeline = match rebuilder.start_at_checkpoint()? {
        Some(timeline) => timeline,
        None => {
            let outline = outline(journal)?;
            let mut reader = Reader::open(journal)?;
            if !outline.last_start.is_some_and(|offset| reader.start_at(offset)) {
                return match checkpoint.filter(|checkpoint| checkpoint.journal_offset().is_some()) {
                    Some(checkpoint) => Err(Problem::Missing(checkpoint.run()).at(journal).into()),
                    None => Ok(None),
                };
            }
            rebuilder.require_related(&outline)?;
            Timeline::new(reader)
        }
    };
    timeline.play(&mut rebuilder)?;

    let inputs = timeline.inputs();
    let total_inputs = inputs.iter().sum();
    let facts = rebuilder.rerun()?.registry().facts.clone();
    let last_block = timeline.reader().block_offset();
    let mut recorders = locked.begin(last_block, &facts.setup, facts.shape.run, Origin::Journal, inputs)?;
    let adopt = |(number, decoder)| (recorders.feed.adopt(number, &decoder), decoder);
    let decoders: Vec<_> = timeline.into_decoders().map(adopt).collect();
    let engine = rebuilder.rerun.expect("it was just seen").into_engine(Some(recorders))?;
    let decoders =
        decoders.into_iter().map(|(mark, decoder)| Decoder::adopt(engine.control(), decoder, mark));
    Ok(Some(Recovered { decoders: decoders.collect::<Result<_, _>>()?, engine, inputs: total_inputs }))
}
