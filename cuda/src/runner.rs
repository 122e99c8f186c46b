//! A model on a GPU.

use std::sync::Arc;

use attick_models::plan::Accuracy;
use attick_models::{Graph, Plan};

use crate::batch::Batch;
use crate::error::Error;
use crate::mailbox::Slot;
use crate::options::Options;
use crate::protocol::Command;
use crate::session::Session;
use crate::state_copy::StateCopy;
use crate::stream::Stream;
use crate::supervisor::Supervisor;
use crate::team::Blocks;

/// One model on the first visible GPU. Its kernel stops when the last clone and the last stream are gone.
#[derive(Clone)]
pub struct Runner(Arc<Supervisor>);

impl Runner {
    /// As [`Self::with_options`] with [`Options::new`].
    pub fn new(graph: &Graph, accuracy: Accuracy, max_streams: usize) -> Result<Self, Error> {
        Self::with_options(graph, &Options::new(accuracy, max_streams))
    }

    /// Compiles the model or finds it in the cache, copies it to the card, and waits until its kernel is up.
    pub fn with_options(graph: &Graph, options: &Options) -> Result<Self, Error> {
        let supervisor = Supervisor::start(Session::new(graph, options)?)?;
        let Session { mailboxes, watchdog, .. } = supervisor.session();
        // An answer shows that the kernel is up.
        mailboxes.call(
            &mut watchdog.queue_wait(),
            &mut Slot::new(0, 0),
            (Command::Flush, 0),
            &[],
            &mut [0.0],
        )?;
        Ok(Self(Arc::new(supervisor)))
    }

    /// A stream at position 0. Its slot is given back when it is dropped.
    pub fn stream(&self) -> Result<Stream, Error> {
        Stream::new(self.0.clone())
    }

    /// Room for a copy of any of the runner's streams. The card's memory for it is kept for later copies.
    pub fn state_copy(&self) -> Result<StateCopy, Error> {
        StateCopy::new(self.0.clone())
    }

    /// Room for this many rows of a stream model, from any of the runner's streams. A window model has no
    /// batches.
    pub fn batch(&self, capacity: usize) -> Option<Batch> {
        self.plan().window.is_none().then(|| Batch::new(self.0.clone(), capacity))
    }

    /// The blocks of each team.
    pub fn blocks(&self) -> Blocks {
        self.0.session().blocks
    }

    /// Whether every slot has a stream.
    pub fn is_full(&self) -> bool {
        let Session { watchdog, slots, .. } = self.0.session();
        watchdog.check().is_ok() && slots.is_full()
    }

    /// The plan, with as much of its split among a team's blocks as the planner has made.
    pub fn plan(&self) -> &Plan {
        &self.0.session().plan
    }

    /// The teams that share the streams now. A new one joins a few leases after the stream that called for
    /// it.
    pub fn teams(&self) -> usize {
        self.0.session().slots.serving_teams()
    }
}
