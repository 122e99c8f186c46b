//! What every device offers, whatever runs its plan: streams that take ticks, and batches of their rows.

use crate::State;

/// One symbol's state on a device. Rows have been checked, and are as long as the plan's input.
pub trait DeviceStream {
    /// Why a tick got no answer. It is plain data, since making it must not allocate.
    type Fault: Copy;
    /// Why a state could not be saved or restored.
    type Error;

    /// The ticks taken since the start or the last reset.
    fn position(&self) -> u64;

    /// Goes back to position 0, in constant time.
    fn reset(&mut self);

    /// Takes one tick, with no allocation, lock or system call.
    fn step(&mut self, row: &[f32], answer: &mut [f32]) -> Result<(), Self::Fault>;

    /// As `step` for a window, doing only what later answers need.
    fn skip(&mut self, row: &[f32]) -> Result<(), Self::Fault>;

    /// Takes any number of ticks as fast as it can. It may allocate.
    fn run(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), Self::Fault>;

    /// Does what does not depend on the next tick, unless that is done. It changes no answer.
    fn work_ahead(&mut self) -> Result<(), Self::Fault>;

    /// A copy of all that the stream remembers, in a form that any device takes.
    fn state(&mut self) -> Result<State, Self::Error>;

    /// A state that does not fit is refused, and changes nothing.
    fn restore(&mut self, state: &State) -> Result<(), Self::Error>;
}

/// Neighbouring rows of a batch that are consecutive ticks of one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// The stream's key among the [`Streams`].
    pub stream: usize,
    /// Of the first row: the stream's next, or 0 to start it again.
    pub position: u64,
    /// Where its rows start in the batch.
    pub first_row: usize,
    /// How many there are.
    pub rows: usize,
}

/// Streams that a batch finds by key, wherever their owner keeps them.
pub trait Streams<S> {
    /// The same key gives the same stream for as long as a batch runs.
    fn stream(&mut self, key: usize) -> &mut S;
}

impl<S> Streams<S> for [S] {
    #[inline]
    fn stream(&mut self, key: usize) -> &mut S {
        &mut self[key]
    }
}

/// Room for rows from any streams of one stream plan. Stages with no state take them all at once, so each
/// weight is read once. No method allocates, locks or makes a system call.
pub trait DeviceBatch {
    /// The streams whose rows it takes.
    type Stream: DeviceStream;

    /// Where to write a row before a run.
    fn input_mut(&mut self, row: usize) -> &mut [f32];

    /// A run leaves it as it was.
    fn input(&self, row: usize) -> &[f32];

    /// A row's answer from the last run.
    fn answer(&self, row: usize) -> &[f32];

    /// The runs cover consecutive rows, in order, and a stream may have several. Each stream is left at the
    /// end of its last run.
    fn run(
        &mut self,
        runs: &[Run],
        streams: &mut (impl Streams<Self::Stream> + ?Sized),
    ) -> Result<(), <Self::Stream as DeviceStream>::Fault>;
}
