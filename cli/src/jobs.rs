//! `attick replay --jobs`: independent files on several cores. The results matter, not whether anyone reads
//! of them, so a failure to print is ignored.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::ensure;
use attick::Model;
use attick_market::files_passed_over;
use attick_replay::output::has_extension;
use attick_replay::printable;
use attick_replay::score::{self, Outcome, Settings, Task, Watcher};
use indicatif::ProgressBar;

use crate::terminal::{complain, progress_bar};

/// Reads the value of `--jobs`.
pub fn parse_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    let count = if text == "all" { thread::available_parallelism().ok() } else { text.parse().ok() };
    count.ok_or("expected `all` or a number from 1")
}

pub struct Jobs<'a> {
    pub count: usize,
    pub feeds: &'a [PathBuf],
    pub folder: &'a Path,
    pub extension: &'a str,
    pub model_path: Option<&'a Path>,
    pub settings: Settings,
}

impl Jobs<'_> {
    pub fn run(self, model: &Model) -> anyhow::Result<()> {
        let Self { count, feeds, folder, extension, model_path, mut settings } = self;
        let names_a_file = folder == Path::new("-") || has_extension(folder, &["csv", "parquet", "pq"]);
        ensure!(
            folder.is_dir() || !names_a_file && !folder.exists(),
            "{}: with --jobs, expected a folder for --out, which gets a file for each input",
            folder.display()
        );
        let tasks = score::prepare(model, model_path, feeds, folder, extension, &mut settings)?;
        let _ = write!(io::stdout(), "{}", files_passed_over(feeds)?);
        let screen = Screen(progress_bar(Some(tasks.iter().map(Task::bytes).sum())));
        let totals = score::score_all(model, tasks, &settings, count, &screen)?;
        drop(screen);
        let _ = writeln!(io::stdout(), "{totals}");
        totals.check(&settings)
    }
}

struct Screen(ProgressBar);

impl Watcher for Screen {
    fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
    }

    fn finished(&self, task: &Task, outcome: anyhow::Result<Outcome>) {
        self.0.suspend(|| tell(task, outcome));
    }
}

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
