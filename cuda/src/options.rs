//! How a model is set up on a GPU.

use std::time::Duration;

use attick_models::plan::Accuracy;
use quanta::Clock;

use crate::team::Team;

/// The settings of a [`Runner`](crate::Runner).
#[derive(Clone, Debug)]
pub struct Options {
    /// What the card may round.
    pub accuracy: Accuracy,
    /// Memory is set aside for this many streams.
    pub max_streams: usize,
    /// `None` chooses by the model's size and the card.
    pub team: Option<Team>,
    /// Builds the kernel to count each stage's cycles, for [`Stream::cycles`](crate::Stream::cycles). That
    /// slows it a little.
    pub counts_cycles: bool,
    /// How long the resident kernel stays at a time, up to [`Options::MAX_LEASE`]. Other users of CUDA in the
    /// process may have to wait for two.
    pub lease: Duration,
    /// How long a tick may take.
    pub deadline: Duration,
    /// What deadlines are measured on.
    #[cfg(feature = "testing")]
    pub clock: Clock,
    /// Where the 32-bit sequence numbers of the mailbox, and of exchanges through L2, start.
    #[cfg(feature = "testing")]
    pub first_sequence: u32,
}

impl Options {
    /// A longer [lease](Self::lease) is cut to this, so that no other user of the card waits for long.
    pub const MAX_LEASE: Duration = Duration::from_millis(500);

    /// A team chosen by the model, leases of 25 ms and a deadline of 1 s.
    pub fn new(accuracy: Accuracy, max_streams: usize) -> Self {
        Self {
            accuracy,
            max_streams,
            team: None,
            counts_cycles: false,
            lease: Duration::from_millis(25),
            deadline: Duration::from_secs(1),
            #[cfg(feature = "testing")]
            clock: Clock::new(),
            #[cfg(feature = "testing")]
            first_sequence: 0,
        }
    }

    pub(crate) fn clock(&self) -> Clock {
        #[cfg(feature = "testing")]
        return self.clock.clone();
        #[cfg(not(feature = "testing"))]
        Clock::new()
    }

    pub(crate) const fn first_sequence(&self) -> u32 {
        #[cfg(feature = "testing")]
        return self.first_sequence;
        #[cfg(not(feature = "testing"))]
        0
    }
}
