//! A model on a GPU.

use std::sync::Arc;

use attick_models::{Graph, Plan};

use crate::error::Error;
use crate::mailbox::Slot;
use crate::options::Options;
use crate::protocol::Command;
use crate::session::Session;
use crate::stream::Stream;
use crate::supervisor::Supervisor;

/// One model on the first visible GPU. Its kernel stops when the last clone and the last stream are gone.
#[derive(Clone)]
pub struct Runner(Arc<Supervisor>);

impl Runner {
    pub fn new(graph: &Graph, half: bool, max_streams: usize) -> Result<Self, Error> {
        Self::with_options(graph, &Options::new(half, max_streams))
    }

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

    /// Whether every slot has a stream.
    pub fn is_full(&self) -> bool {
        let Session { watchdog, slots, .. } = self.0.session();
        watchdog.check().is_ok() && slots.is_full()
    }

    /// The plan as split among one team's blocks.
    pub fn plan(&self) -> &Plan {
        &self.0.session().plan
    }

    /// The teams that share the streams now. A new one joins a few leases after the stream that called for it.
    pub fn teams(&self) -> usize {
        self.0.session().slots.serving_teams()
    }
}
