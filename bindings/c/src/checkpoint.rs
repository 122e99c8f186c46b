//! Checkpoints, and engines that go on from one or from a journal.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use attick::{Checkpoint, Engine, Model, PendingCheckpoint, Recovered};

use crate::boundary::{Fragile, call, free, give, give_handle};
use crate::code::AttickCode::AttickEmpty;
use crate::code::{AttickCode, Exit, fail};
use crate::config::AttickConfig;
use crate::control::{AttickControl, inner};
use crate::decoder::AttickDecoder;
use crate::engine::{AttickEngine, with_engine};
use crate::model::AttickModel;
use crate::pointers::{array, given, optional_path, path};

/// A checkpoint that is being copied and written. Freeing this does not stop it.
pub struct AttickCheckpoint {
    pending: Option<PendingCheckpoint>,
    /// Kept, so that each later call gives it again.
    failure: Option<(AttickCode, String)>,
}

impl AttickCheckpoint {
    fn wait(&mut self) -> Result<(), Exit> {
        if let Some(Err(error)) = self.pending.take().map(PendingCheckpoint::wait) {
            let message = error.to_string();
            self.failure = Some((Exit::from(error).0, message));
        }
        self.failure.as_ref().map_or(Ok(()), |(code, message)| Err(fail(*code, message)))
    }
}

/// Starts a checkpoint of the whole engine, as it is after the events handed in so far. Ticks go on
/// meanwhile, and another thread writes the file. With no workers, the copy moves on only in ticks and
/// attick_engine_keep_warm.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_control_checkpoint(
    control: Option<&AttickControl>,
    file: *const c_char,
    checkpoint: Option<&mut MaybeUninit<*mut AttickCheckpoint>>,
) -> AttickCode {
    give_handle(checkpoint, || {
        // SAFETY: the caller gives null or a string.
        let pending = inner(control)?.checkpoint(unsafe { path(file, "file") }?)?;
        Ok(AttickCheckpoint { pending: Some(pending), failure: None })
    })
}

/// ATTICK_EMPTY until the file is on the disk. After an error, the path still holds what it held before.
#[unsafe(no_mangle)]
pub extern "C" fn attick_checkpoint_poll(checkpoint: Option<&mut AttickCheckpoint>) -> AttickCode {
    call(|| {
        let checkpoint = given(checkpoint, "checkpoint")?;
        let is_done = checkpoint.pending.as_ref().is_none_or(PendingCheckpoint::is_done);
        if is_done { checkpoint.wait() } else { Err(Exit(AttickEmpty)) }
    })
}

/// Waits until the file is on the disk. The feeding thread of an engine with no workers must poll instead.
#[unsafe(no_mangle)]
pub extern "C" fn attick_checkpoint_wait(checkpoint: Option<&mut AttickCheckpoint>) -> AttickCode {
    call(|| given(checkpoint, "checkpoint")?.wait())
}

#[unsafe(no_mangle)]
pub extern "C" fn attick_checkpoint_free(checkpoint: Option<Box<AttickCheckpoint>>) {
    free(checkpoint);
}

/// Takes a checkpoint, and returns once it is on the disk. For the end of a day.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_checkpoint(
    engine: Option<&mut AttickEngine>,
    file: *const c_char,
) -> AttickCode {
    call(|| {
        // SAFETY: the caller gives null or a string.
        let file = unsafe { path(file, "file") }?;
        with_engine(engine, |engine| engine.checkpoint(file))
    })
}

/// Like attick_engine_checkpoint, and the file holds these decoders too, so that their feeds can go on with
/// no journal. attick_engine_recovered_decoder gives them back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_checkpoint_with_decoders(
    engine: Option<&mut AttickEngine>,
    file: *const c_char,
    decoders: *const *const AttickDecoder,
    decoder_count: usize,
) -> AttickCode {
    call(|| {
        // SAFETY: the caller gives null or a string.
        let file = unsafe { path(file, "file") }?;
        // SAFETY: the caller gives null or that many decoders.
        let decoders = unsafe { handles(decoders, decoder_count, "decoders", "a decoder") }?;
        let decoders: Vec<_> = decoders.iter().map(|decoder| &decoder.0).collect();
        with_engine(engine, |engine| engine.checkpoint_with_decoders(file, &decoders))
    })
}

/// # Safety
/// `start` is null, or points to `count` pointers, each of which is null or a live handle.
unsafe fn handles<'a, T>(
    start: *const *const T,
    count: usize,
    all: &str,
    one: &str,
) -> Result<Vec<&'a T>, Exit> {
    // SAFETY: the caller vouches for the array.
    let pointers = unsafe { array(start, count, all) }?;
    // SAFETY: the caller vouches for each pointer.
    pointers.iter().map(|handle| given(unsafe { handle.as_ref() }, one)).collect()
}

/// # Safety
/// As for [`handles`].
unsafe fn all_models(models: *const *const AttickModel, count: usize) -> Result<Vec<Model>, Exit> {
    // SAFETY: the caller vouches for the handles.
    let models = unsafe { handles(models, count, "models", "a model") }?;
    Ok(models.iter().map(|model| model.0.clone()).collect())
}

impl From<Recovered> for AttickEngine {
    fn from(Recovered { engine, decoders, inputs }: Recovered) -> Self {
        Self { engine: Fragile::new(engine), recovered_decoders: decoders.into(), recovered_inputs: inputs }
    }
}

/// An engine that goes on from a checkpoint alone, with the same symbols, ids, books, sequences and swaps.
/// `models` must hold those that it was serving. The device and the workers may be others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_resume(
    models: *const *const AttickModel,
    model_count: usize,
    config: *const AttickConfig,
    checkpoint_file: *const c_char,
    engine: Option<&mut MaybeUninit<*mut AttickEngine>>,
) -> AttickCode {
    give_handle(engine, || {
        // SAFETY: the caller gives null or that many models.
        let models = unsafe { all_models(models, model_count) }?;
        // SAFETY: the caller gives null or a config, filled in as its comments say.
        let config = unsafe { AttickConfig::read(config) }?;
        // SAFETY: the caller gives null or a string.
        let checkpoint = Checkpoint::read(unsafe { path(checkpoint_file, "checkpoint_file") }?)?;
        Ok(Engine::resume_with_decoders(&models, config, &checkpoint)?.into())
    })
}

/// The engine that wrote the config's journal, as it was at the last record; it goes on writing that journal.
/// With no journal yet it is attick_engine_resume or, with no checkpoint either, attick_engine_new with the
/// first model. A checkpoint whose own journal is missing is refused.
///
/// `checkpoint_file` may be null, or name no file yet. It spares the engine the journal before it, and
/// `models` must hold every model that the rest names. The number of workers must be as before, and the
/// journal's own settings take the place of those in `config` that can change an answer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_recover(
    models: *const *const AttickModel,
    model_count: usize,
    config: *const AttickConfig,
    checkpoint_file: *const c_char,
    engine: Option<&mut MaybeUninit<*mut AttickEngine>>,
) -> AttickCode {
    give_handle(engine, || {
        // SAFETY: the caller gives null or that many models.
        let models = unsafe { all_models(models, model_count) }?;
        // SAFETY: the caller gives null or a config, filled in as its comments say.
        let config = unsafe { AttickConfig::read(config) }?;
        // SAFETY: the caller gives null or a string.
        let checkpoint = unsafe { optional_path(checkpoint_file) };
        Ok(Engine::recover(&models, config, checkpoint)?.into())
    })
}

/// The next of the decoders that a recovered engine had been given bytes through, in the order of first use,
/// as it was after the last of them. From a checkpoint alone, the next of those that it was taken with.
/// ATTICK_EMPTY if none is left.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_recovered_decoder(
    engine: Option<&mut AttickEngine>,
    decoder: Option<&mut MaybeUninit<*mut AttickDecoder>>,
) -> AttickCode {
    give_handle(decoder, || {
        given(engine, "engine")?.recovered_decoders.pop_front().map(AttickDecoder).ok_or(Exit(AttickEmpty))
    })
}

/// How many events and rows a recovered engine had taken, since it began anew or from a checkpoint alone. The
/// feed goes on with the next.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_recovered_inputs(
    engine: Option<&AttickEngine>,
    inputs: Option<&mut MaybeUninit<u64>>,
) -> AttickCode {
    give(inputs, || Ok(given(engine, "engine")?.recovered_inputs))
}

/// The tag of a symbol's last event or row before the engine was resumed or recovered. ATTICK_EMPTY if it had
/// none.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_last_tag(
    engine: Option<&mut AttickEngine>,
    symbol: u32,
    tag: Option<&mut MaybeUninit<u64>>,
) -> AttickCode {
    give(tag, || with_engine(engine, |engine| engine.last_tag(symbol).ok_or(Exit(AttickEmpty))))
}
