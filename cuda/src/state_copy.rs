//! A stream's state, set aside on the card so that another thread can fetch it while the stream goes on.

use std::sync::Arc;

use attick_models::State;
use attick_models::plan::LastTicks;

use crate::driver::Address;
use crate::error::{Error, Fault};
use crate::supervisor::Supervisor;

pub(crate) enum Contents {
    /// A stream model's rings, in one of the session's spare states.
    Rings(Address),
    /// A window model's state is its last ticks, which the host has.
    Ticks(LastTicks),
}

/// Room for [`Stream::copy_into`](crate::Stream::copy_into), from
/// [`Runner::state_copy`](crate::Runner::state_copy).
pub struct StateCopy {
    pub(crate) supervisor: Arc<Supervisor>,
    pub(crate) contents: Contents,
    /// The stream's position, once it has been copied.
    pub(crate) position: Result<u64, Fault>,
}

impl StateCopy {
    pub(crate) fn new(supervisor: Arc<Supervisor>) -> Result<Self, Error> {
        let session = supervisor.session();
        session.watchdog.check()?;
        let contents = match LastTicks::new(&session.plan) {
            Some(ticks) => Contents::Ticks(ticks),
            None => Contents::Rings(session.spare_states.take()?),
        };
        Ok(Self { supervisor, contents, position: Ok(0) })
    }

    /// The state that was copied, or the fault that kept it from being copied. Before any copy, it is that of
    /// a new stream.
    pub fn state(&self) -> Result<State, Error> {
        let position = self.position?;
        match &self.contents {
            Contents::Rings(address) => self.supervisor.session().fetch(*address, position),
            Contents::Ticks(ticks) => Ok(ticks.state(position)),
        }
    }
}

impl Drop for StateCopy {
    fn drop(&mut self) {
        // A copy that missed its deadline may yet be made, so its room is never used again.
        if let (Contents::Rings(address), Ok(_)) = (&self.contents, self.position) {
            self.supervisor.session().spare_states.give_back(*address);
        }
    }
}
