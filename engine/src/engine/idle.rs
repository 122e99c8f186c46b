//! What the feeding thread can do for an engine while it has no event.

use super::parts::Engine;
use crate::tick::shard::Shard;

impl Engine {
    /// Does one piece of the work that needs no new tick, such as the start of one symbol's next answer, and
    /// tells whether there was any. Only an engine with no workers and with
    /// [`Config::work_ahead`](crate::Config::work_ahead) off leaves any to do.
    #[inline]
    pub fn work_ahead(&mut self) -> bool {
        self.own_shard_mut().is_some_and(Shard::work_ahead)
    }

    /// Spends about a microsecond on keeping the models' code, weights and busiest streams in this core's
    /// caches, or on a checkpoint that is being copied. Call it whenever there is no event. Workers do it
    /// unasked.
    #[inline]
    pub fn keep_warm(&mut self) {
        if let Some(shard) = self.own_shard_mut() {
            // A command would publish the waiting ticks, which takes longer.
            if !shard.has_waiting_ticks() {
                shard.obey(0);
            }
            shard.keep_warm();
        }
    }
}
