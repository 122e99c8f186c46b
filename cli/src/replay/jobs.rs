//! `attick replay --jobs`: independent files on several cores.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;

use anyhow::ensure;
use attick::Model;

use crate::terminal::{complain, progress_bar};
use attick_replay::StaticsTaken;
use attick_replay::printable;
use attick_replay::score::{Outcome, Settings, Task, score};

/// Reads the value of `--jobs`.
pub fn parse_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    let count = if text == "all" { thread::available_parallelism().ok() } else { text.parse().ok() };
    count.ok_or("expected `all` or a number from 1")
}

/// Scores every recording, whatever becomes of the others.
pub fn run(
    model: &Model,
    mut tasks: Vec<Task>,
    settings: &Settings,
    jobs: usize,
) -> anyhow::Result<StaticsTaken> {
    let start = Instant::now();
    // The longest first, so that no core is left with one at the end.
    tasks.sort_by_cached_key(|task| Reverse(bytes(task)));
    let bar = progress_bar(Some(tasks.iter().map(bytes).sum()))?;
    let next = AtomicUsize::new(0);
    let work = |finished: mpsc::Sender<_>| {
        while let Some(task) = tasks.get(next.fetch_add(1, Relaxed)) {
            let (size, mut shown) = (bytes(task), 0);
            let outcome = score(model, task, settings, &Arc::default(), |progress| {
                let done = progress.done.clamp(shown, size);
                bar.inc(done - std::mem::replace(&mut shown, done));
            });
            bar.inc(size - shown);
            let _ = finished.send((task, outcome));
        }
    };
    let (mut scored, mut skipped, mut failed, mut ticks) = (0, 0, 0, 0);
    let mut taken = StaticsTaken::default();
    thread::scope(|scope| {
        let (finished, outcomes) = mpsc::channel();
        for finished in std::iter::repeat_n(finished, jobs.min(tasks.len())) {
            thread::Builder::new().spawn_scoped(scope, || work(finished))?;
        }
        for (task, outcome) in outcomes {
            outcome.iter().for_each(|outcome| taken.merge(&outcome.counts.statics));
            match &outcome {
                Ok(outcome) if outcome.skipped => skipped += 1,
                Ok(outcome) => {
                    (scored, ticks) = (scored + 1, ticks + outcome.counts.statuses.values().sum::<u64>())
                }
                Err(_) => failed += 1,
            }
            bar.suspend(|| tell(task, outcome));
        }
        io::Result::Ok(())
    })?;
    drop(bar);
    let seconds = start.elapsed().as_secs_f64();
    let _ = writeln!(
        io::stdout(),
        "{scored} scored, {skipped} up to date, {failed} failed; {ticks} ticks in {seconds:.2} s, {:.0} a second",
        ticks as f64 / seconds
    );
    ensure!(failed == 0, "{failed} of {} recordings failed; a rerun does only those", tasks.len());
    Ok(taken)
}

fn bytes(task: &Task) -> u64 {
    task.inputs.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

/// The results matter, not whether anyone reads of them, so a failure to print is ignored.
fn tell(task: &Task, outcome: anyhow::Result<Outcome>) {
    let input = task.inputs[0].display().to_string();
    match outcome {
        Ok(Outcome { skipped, counts }) => {
            let all = counts.statuses.iter().chain(&counts.anomalies);
            let all: Vec<_> = all.map(|(name, count)| format!("{name} {count}")).collect();
            let verdict = if skipped { "up to date" } else { "scored" };
            let mut told = format!("{verdict:<10} {input} -> {}: {}\n", task.out.display(), all.join(", "));
            told.extend(counts.account.iter().map(|line| format!("{:<10} {line}\n", "")));
            let _ = write!(io::stdout(), "{}", printable(&told));
        }
        Err(problem) if format!("{problem:#}").contains(&input) => complain(&problem),
        Err(problem) => complain(&problem.context(input)),
    }
}
