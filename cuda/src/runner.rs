//! A model on a GPU, and its slots for streams.

use crate::device::Device;
use crate::driver::Driver;
use crate::mailbox::{Command, Control, Slot};
use crate::session::Session;
use crate::supervisor::Supervisor;
use crate::{Error, Stream, Team};
use attick_models::{Graph, Plan};
use quanta::Clock;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Options {
    /// Stores float32 matrices, keys and values as float16.
    pub half: bool,
    pub max_streams: usize,
    /// `None` chooses by the model's size and the card.
    pub team: Option<Team>,
    /// How long the resident kernel stays at a time, up to [`Options::MAX_LEASE`]. Other users of CUDA in the
    /// process may have to wait that long.
    pub lease: Duration,
    /// How long a tick may take.
    pub deadline: Duration,
    /// What deadlines are measured on.
    pub clock: Clock,
    /// Where the 32-bit sequence numbers of the mailbox, and of exchanges through L2, start.
    pub first_sequence: u32,
}

impl Options {
    /// Well short of the time after which a block gives up waiting for the first.
    pub const MAX_LEASE: Duration = Duration::from_millis(500);

    pub fn new(half: bool, max_streams: usize) -> Self {
        Self {
            half,
            max_streams,
            team: None,
            lease: Duration::from_millis(25),
            deadline: Duration::from_secs(1),
            clock: Clock::new(),
            first_sequence: 0,
        }
    }
}

/// One model on the first visible GPU. Its kernel stops when the last clone and the last stream are gone.
#[derive(Clone)]
pub struct Runner(Arc<Shared>);

struct Shared {
    supervisor: Supervisor,
    slots: Mutex<Slots>,
    max_streams: usize,
}

struct Slots {
    free: Vec<Slot>,
    /// The streams that each team has.
    counts: Vec<usize>,
}

impl Runner {
    pub fn new(graph: &Graph, half: bool, max_streams: usize) -> Result<Self, Error> {
        Self::with_options(graph, &Options::new(half, max_streams))
    }

    pub fn with_options(graph: &Graph, options: &Options) -> Result<Self, Error> {
        Self::on(Box::new(Driver::open()?), graph, options, std::hint::spin_loop)
    }

    pub(crate) fn on(
        device: Box<dyn Device>,
        graph: &Graph,
        options: &Options,
        pause: fn(),
    ) -> Result<Self, Error> {
        let supervisor = Supervisor::start(Session::new(device, graph, options, pause)?)?;
        let Session { mailboxes, watch, .. } = &*supervisor.session;
        let teams = mailboxes.teams();
        // Slot i belongs to team i. An answer from each shows that the kernel is up.
        for team in 0..teams {
            mailboxes.call(
                &mut watch.queue_wait(),
                &mut Slot::new(team, teams),
                (Command::Settle, 0),
                &[],
                &mut [0.0],
            )?;
        }
        let free = (0..options.max_streams).rev().map(|index| Slot::new(index, teams)).collect();
        let slots = Mutex::new(Slots { free, counts: vec![0; teams] });
        Ok(Self(Arc::new(Shared { supervisor, slots, max_streams: options.max_streams })))
    }

    /// A stream at position 0. Its slot is given back when it is dropped.
    pub fn stream(&self) -> Result<Stream, Error> {
        self.session().watch.check()?;
        let mut slots = self.slots();
        let Some(slot) = slots.free.pop() else {
            return Err(Error::Limit(format!(
                "all {} streams of this GPU runner are in use",
                self.0.max_streams
            )));
        };
        slots.counts[slot.team] += 1;
        self.session().mailboxes.control(slot.team, Control::Used);
        Ok(Stream::new(self.clone(), slot))
    }

    /// The plan as split among one team's blocks.
    pub fn plan(&self) -> &Plan {
        &self.session().plan
    }

    pub(crate) fn give_back(&self, slot: Slot) {
        let mut slots = self.slots();
        slots.counts[slot.team] -= 1;
        if slots.counts[slot.team] == 0 {
            self.session().mailboxes.control(slot.team, Control::Unused);
        }
        slots.free.push(slot);
    }

    #[inline]
    pub(crate) fn session(&self) -> &Session {
        &self.0.supervisor.session
    }

    fn slots(&self) -> MutexGuard<'_, Slots> {
        self.0.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
