//! The feeding thread's calls that wait for the shards: a save, a checkpoint, and the engine's end.

use std::path::Path;
use std::time::Duration;

use super::parts::{Engine, Front};
use crate::control::checkpoint;
use crate::control::error::EngineError;
use crate::control::handle::Control;
use crate::control::saved::SavedState;
use crate::tick::worker::Worker;

/// How often a call that waits for a shard looks whether it is done.
const POLL_PAUSE: Duration = Duration::from_micros(100);

impl Engine {
    /// A copy of a symbol's state under the first model, after all the events so far. Its thread copies it
    /// between two ticks, and this call allocates; [write](SavedState::write) the state from another thread.
    pub fn save(&mut self, symbol: u32) -> Result<SavedState, EngineError> {
        self.save_of(&self.control.clone(), symbol)
    }

    /// Like [`save`](Self::save), under the model of that handle.
    pub fn save_of(&mut self, model: &Control, symbol: u32) -> Result<SavedState, EngineError> {
        if !self.owns(model) {
            return Err(EngineError::OtherEngine);
        }
        let pending = model.shared.with_registry(|registry| registry.ask_to_save(model.topic, symbol))?;
        loop {
            self.hasten_shards()?;
            model.shared.collect()?;
            if let Ok(reply) = pending.reply.recv_timeout(POLL_PAUSE) {
                return pending.finish(reply);
            }
        }
    }

    /// Takes a [checkpoint](Control::checkpoint), and returns once it is on the disk. For the end of a day:
    /// no event can be handed in meanwhile.
    pub fn checkpoint(&mut self, path: impl AsRef<Path>) -> Result<(), EngineError> {
        self.checkpoint_with_saved(path.as_ref(), Vec::new())
    }

    pub(crate) fn checkpoint_with_saved(
        &mut self,
        path: &Path,
        decoders: Vec<Vec<u8>>,
    ) -> Result<(), EngineError> {
        let pending = checkpoint::begin(&self.control.shared, path, decoders)?;
        while !pending.is_done() {
            self.hasten_shards()?;
            std::thread::sleep(POLL_PAUSE);
        }
        pending.wait()
    }

    /// For a call that waits on the shards: does what this thread's can do, or makes sure that the workers
    /// live.
    fn hasten_shards(&mut self) -> Result<(), EngineError> {
        match &mut self.front {
            Front::CallersThread(shard) => {
                shard.obey(0);
                shard.finish_checkpoint();
                Ok(())
            }
            Front::Workers(workers) if workers.iter().any(Worker::has_stopped) => Err(EngineError::Stopped),
            Front::Workers(_) => Ok(()),
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let no_workers = Front::Workers(Vec::new());
        if self.process.is_forked() {
            // Its threads and most of its memory are not here, and its rings and journal are the parent's.
            std::mem::forget(std::mem::replace(&mut self.front, no_workers));
            std::mem::forget(self.recorder.take());
            return std::mem::forget(self.control.clone());
        }
        // A tick that was cut short by a panic has left nothing fit to publish.
        if !std::thread::panicking() {
            self.works_ahead = false;
            let _ = self.flush();
            let _ = self.hasten_shards();
        }
        self.front = no_workers;
        self.recorder = None;
        self.control.shared.stop();
    }
}
