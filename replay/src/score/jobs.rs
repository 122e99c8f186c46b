//! Independent recordings on several threads of this process.

use std::cmp::Reverse;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use anyhow::ensure;
use attick::Model;

use super::counts::Counts;
use super::recording::{Outcome, score};
use super::settings::Settings;
use super::task::Task;

/// Whoever is told how the recordings are getting on.
pub trait Watcher: Sync {
    /// More of the tasks' [bytes](Task::bytes) are done. Any thread may say so.
    fn advance(&self, bytes: u64);

    /// A recording has been scored, found to be up to date, or has failed.
    fn finished(&self, task: &Task, outcome: anyhow::Result<Outcome>);
}

/// What became of all the recordings.
#[derive(Default)]
pub struct Totals {
    scored: usize,
    up_to_date: usize,
    failed: usize,
    ticks: u64,
    elapsed: Duration,
    counts: Vec<Counts>,
}

impl Totals {
    fn count(&mut self, outcome: &anyhow::Result<Outcome>) {
        let Ok(Outcome { skipped, counts }) = outcome else { return self.failed += 1 };
        self.counts.push(counts.clone());
        if *skipped {
            self.up_to_date += 1;
        } else {
            self.scored += 1;
            self.ticks += counts.statuses.values().sum::<u64>();
        }
    }

    /// Fails if any recording did, or if static inputs were given for a symbol that none of them has.
    pub fn check(&self, settings: &Settings) -> anyhow::Result<()> {
        let Self { scored, up_to_date, failed, .. } = self;
        let all = scored + up_to_date + failed;
        ensure!(*failed == 0, "{failed} of {all} recordings failed; a rerun does only those");
        settings.check_statics(&self.counts)
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scored, up_to_date, failed, ticks, .. } = self;
        let seconds = self.elapsed.as_secs_f64();
        write!(out, "{scored} scored, {up_to_date} up to date, {failed} failed; ")?;
        write!(out, "{ticks} ticks in {seconds:.2} s, {:.0} a second", *ticks as f64 / seconds)
    }
}

/// Scores every recording, `jobs` at a time, whatever becomes of the others.
pub fn score_all(
    model: &Model,
    mut tasks: Vec<Task>,
    settings: &Settings,
    jobs: usize,
    watcher: &impl Watcher,
) -> io::Result<Totals> {
    let start = Instant::now();
    // The longest first, so that no core is left with one at the end.
    tasks.sort_by_cached_key(|task| Reverse(task.bytes()));
    let next = AtomicUsize::new(0);
    let work = |finished: mpsc::Sender<_>| {
        while let Some(task) = tasks.get(next.fetch_add(1, Relaxed)) {
            let size = task.bytes();
            let mut shown = 0;
            let outcome = score(model, task, settings, |progress| {
                let done = progress.done.clamp(shown, size);
                watcher.advance(done - std::mem::replace(&mut shown, done));
            });
            watcher.advance(size - shown);
            let _ = finished.send((task, outcome));
        }
    };
    thread::scope(|scope| {
        let (finished, outcomes) = mpsc::channel();
        for finished in std::iter::repeat_n(finished, jobs.min(tasks.len())) {
            thread::Builder::new().spawn_scoped(scope, || work(finished))?;
        }
        let mut totals = Totals::default();
        for (task, outcome) in outcomes {
            totals.count(&outcome);
            watcher.finished(task, outcome);
        }
        Ok(Totals { elapsed: start.elapsed(), ..totals })
    })
}
