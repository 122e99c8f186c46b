//! A restart: the engine that a journal's last record left, live again.

use std::io::ErrorKind;
use std::path::Path;

use super::rebuilder::{Rebuilder, outline};
use crate::control::checkpoint::Checkpoint;
use crate::control::config::Config;
use crate::control::error::EngineError;
use crate::decoder::Decoder;
use crate::engine::Engine;
use crate::journal::{LockedJournal, Origin, Reader, Timeline};
use crate::model::Model;

/// An engine that goes on where an earlier one stopped, and what its gateway needs to go on with it.
pub struct Recovered {
    /// Has the earlier engine's symbols, books and models, and goes on writing its journal.
    pub engine: Engine,
    /// The decoders that had been given bytes, in the order of first use, as they were after the last of
    /// them.
    pub decoders: Vec<Decoder>,
    /// How many events and rows the engine has taken since it began anew or from a checkpoint alone. The feed
    /// goes on with the next.
    pub inputs: u64,
}

impl Engine {
    /// Makes the engine that wrote [`Config::journal`] again, as it was at the journal's last record, and
    /// goes on writing that journal. With no journal yet, it is [`resume`](Self::resume) or, with no
    /// checkpoint either, [`new`](Self::new) with the first model. So a gateway can make this one call at
    /// every start.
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
            read => read.transpose()?,
        };
        if let Some(journal) = &config.journal
            && let Some(recovered) = follow(journal, models, config.clone(), checkpoint.as_ref())?
        {
            return Ok(recovered);
        }
        let engine = match &checkpoint {
            Some(checkpoint) => Self::resume(models, config, checkpoint),
            None => Self::new(models.first().ok_or(EngineError::NoModel)?, config),
        }?;
        Ok(Recovered { engine, decoders: Vec::new(), inputs: 0 })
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
                return Ok(None);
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
