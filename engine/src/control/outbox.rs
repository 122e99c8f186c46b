//! The control's end of the queues to one shard and back.

use std::sync::Arc;

use attick_process::{Footprint, Spans};
use crossbeam_utils::CachePadded;
use rtrb::{Consumer, Producer};

use super::error::EngineError;
use crate::tick::command::{self, Command, Envelope, Inbox};
use crate::tick::counts::Count;
use crate::tick::queue::touched_queue;

pub struct Outbox {
    /// First, so that it is dropped before the queues.
    _footprint: Footprint,
    commands: Producer<Box<Envelope>>,
    returns: Consumer<Box<Envelope>>,
    /// Commands sent and not yet back.
    pub in_flight: usize,
    /// The most that may be. Both queues can hold them all, so the shard's push never fails.
    pub limit: usize,
    /// The shard has carried out every operation up to this one.
    pub last_carried_out: Option<u64>,
    /// The events given to a worker so far; always 0 with no worker.
    pub events_queued: Arc<CachePadded<Count>>,
}

impl Outbox {
    pub fn connect(max_symbols: usize) -> (Self, Inbox) {
        let limit = command::capacity(max_symbols);
        let mut spans = Spans::default();
        let commands = touched_queue(limit, || Box::new(Envelope::new(Command::Nothing)), &mut spans);
        let returns = touched_queue(limit, || Box::new(Envelope::new(Command::Nothing)), &mut spans);
        let outbox = Self {
            // SAFETY: the outbox holds an end of each queue, and no forked child uses or drops an engine.
            _footprint: unsafe { Footprint::new(spans) },
            commands: commands.0,
            returns: returns.1,
            in_flight: 0,
            limit,
            last_carried_out: None,
            events_queued: Arc::default(),
        };
        (outbox, Inbox { commands: commands.1, returns: returns.0 })
    }

    /// Frees what has come back, or passes it to whoever waits for it.
    pub fn collect(&mut self) {
        while let Ok(envelope) = self.returns.pop() {
            let Envelope { command, operation, reply, .. } = *envelope;
            self.in_flight -= 1;
            self.last_carried_out = self.last_carried_out.max(operation);
            if let Some(reply) = reply {
                let _ = reply.send(command);
            }
        }
    }

    pub fn make_room(&mut self) -> Result<(), EngineError> {
        self.collect();
        if self.in_flight < self.limit { Ok(()) } else { Err(EngineError::Busy) }
    }

    /// Sends a command for which room has been made. It takes effect after the events handed in so far.
    pub fn send(&mut self, envelope: Envelope) {
        let envelope = Box::new(Envelope { after_events: self.events_queued.get(), ..envelope });
        assert!(self.commands.push(envelope).is_ok(), "room was made");
        self.in_flight += 1;
    }
}

/// A checkpoint that the shard finished as it stopped still gets to its writer.
impl Drop for Outbox {
    fn drop(&mut self) {
        self.collect();
    }
}
