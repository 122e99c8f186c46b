//! Messages and progress on standard error. A failure to print them is ignored: the work matters, not whether
//! anyone reads of it.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use attick_replay::{InputNotes, printable};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Seldom enough that a short run logs nothing.
const LOG_EVERY: Duration = Duration::from_secs(5);

/// Prints an error with its causes.
pub fn complain(error: &anyhow::Error) {
    let _ = writeln!(io::stderr(), "attick: {}", printable(&format!("{error:#}")));
}

pub fn show_notes(notes: &InputNotes) {
    let _ = write!(io::stderr(), "{notes}");
}

/// Draws only on a terminal.
pub fn progress_bar(total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{msg}{wide_bar} {percent:>3}%, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read in {elapsed}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are constants");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

/// The progress of one named step, until this is dropped: a bar on a terminal, and a line every few seconds
/// elsewhere or if the step has no total.
pub struct StepProgress {
    bar: ProgressBar,
    /// Dropping it ends the thread that writes the lines.
    _running: mpsc::Sender<()>,
}

impl StepProgress {
    pub fn new(name: &'static str, total: Option<usize>) -> Self {
        let bar = match total {
            Some(total) => progress_bar(Some(total as u64)).with_message(format!("{name} ")),
            None => ProgressBar::hidden(),
        };
        bar.tick();
        let (running, ended) = mpsc::channel();
        let watched = bar.downgrade();
        let log = move || {
            while ended.recv_timeout(LOG_EVERY) == Err(RecvTimeoutError::Timeout) {
                let Some(bar) = watched.upgrade() else { return };
                let _ = match total {
                    Some(_) if io::stderr().is_terminal() => return,
                    Some(total) => writeln!(io::stderr(), "{name}: {} of {total}", bar.position()),
                    None => writeln!(io::stderr(), "{name}: {} s so far", bar.elapsed().as_secs()),
                };
            }
        };
        let _ = std::thread::Builder::new().spawn(log);
        Self { bar, _running: running }
    }

    pub fn advance(&self, count: usize) {
        self.bar.inc(count as u64);
    }
}
