//! What an engine is made of.

use std::sync::Arc;

use attick_process::{Footprint, Process};

use super::resumed::ResumedSymbols;
use crate::control::handle::Control;
use crate::control::registry::Facts;
use crate::journal::FeedRecorder;
use crate::tick::clock::Clock;
use crate::tick::error::TickError;
use crate::tick::shard::Shard;
use crate::tick::worker::Worker;

/// Where ticks are handled.
pub(super) enum Front {
    CallersThread(Box<Shard>),
    Workers(Vec<Worker>),
}

/// Takes market events for many symbols, and publishes a [`Prediction`](crate::Prediction) for every tick.
///
/// Handing in an event allocates nothing, takes no lock and makes no system call. Symbols, subscribers and
/// all else that does are the business of its [`Control`].
///
/// Dropping the engine publishes the ticks that it still holds, finishes any checkpoint, and closes its
/// rings.
///
/// An engine belongs to the process that made it. In a forked child its calls fail, and dropping it does
/// nothing.
pub struct Engine {
    pub(super) front: Front,
    /// Records each input that has been accepted, if there is a journal.
    pub(crate) recorder: Option<FeedRecorder>,
    pub(super) facts: Arc<Facts>,
    pub(super) control: Control,
    pub(super) process: Process,
    pub(super) clock: Clock,
    pub(super) takes_events: bool,
    pub(super) takes_rows: bool,
    pub(super) works_ahead: bool,
    pub(super) inputs: usize,
    pub(crate) resumed: ResumedSymbols,
    pub(super) _footprint: Footprint,
}

impl Engine {
    /// Adds symbols and models, swaps them and reads counters. Clone it for other threads.
    pub fn control(&self) -> &Control {
        &self.control
    }

    #[inline]
    pub(crate) fn check_process(&self) -> Result<(), TickError> {
        if self.process.is_forked() { Err(TickError::Forked) } else { Ok(()) }
    }

    /// `None` with workers, and in a forked child.
    #[inline]
    pub(super) fn own_shard(&self) -> Option<&Shard> {
        match &self.front {
            Front::CallersThread(shard) if !self.process.is_forked() => Some(shard),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn own_shard_mut(&mut self) -> Option<&mut Shard> {
        match &mut self.front {
            Front::CallersThread(shard) if !self.process.is_forked() => Some(shard),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn owns(&self, handle: &Control) -> bool {
        Arc::ptr_eq(&handle.shared, &self.control.shared)
    }
}
