//! What a window plan has beyond a stream plan.

use crate::plan::stage::Span;

/// A window's scratch belongs to one stream, and lasts between ticks.
///
/// A tick writes its input and runs the stages. The first `ahead` of them read only the input's static
/// columns, so after position 0 they may run before the tick comes.
#[derive(Clone, Debug)]
pub struct Window {
    /// The window's length.
    pub ticks: usize,
    /// How many of the input's last columns are the same in every tick.
    pub statics: usize,
    /// How many stages, from the first on, are work ahead.
    pub ahead: usize,
    /// What a new stream's scratch must hold. The rest of it may hold anything.
    pub constants: Vec<(Span, Vec<f32>)>,
    /// What one tick costs.
    pub work: Work,
    /// The thread that runs each stage. A stage of thread 0 and those after it that belong to other threads
    /// are parts of one job, and may run at the same time. Running all stages in order is always right.
    pub threads: Vec<usize>,
    /// How many threads the plan was allowed.
    pub offered_threads: usize,
}

impl Window {
    /// The threads that have any stage to run.
    pub fn thread_count(&self) -> usize {
        self.threads.iter().max().map_or(1, |last| last + 1)
    }

    /// The threads to start. Where a tick is too small to share, they still share a long run, by whole windows.
    pub fn team_size(&self) -> usize {
        if self.thread_count() > 1 { self.thread_count() } else { self.offered_threads }
    }
}

/// The multiply-adds of one tick, as each saving in turn leaves them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// The whole window, as the graph states it.
    pub whole: u64,
    /// Without the rows that nothing reads.
    pub live: u64,
    /// Also without the rows that are kept from the last window.
    pub computed: u64,
    /// Also without the rows that are computed ahead of the tick.
    pub urgent: u64,
}
