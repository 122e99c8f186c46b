//! Text and progress for a terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use attick_replay::printable;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Seldom enough that a short run logs nothing.
const LOG_EVERY: Duration = Duration::from_secs(5);

/// Prints an error with its causes. A failure to print is ignored: standard error may be closed too.
pub fn complain(error: &anyhow::Error) {
    let _ = writeln!(io::stderr(), "attick: {}", printable(&format!("{error:#}")));
}

/// Draws on standard error, and only if that is a terminal.
pub fn progress_bar(total: Option<u64>) -> anyhow::Result<ProgressBar> {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{msg}{wide_bar} {percent:>3}%, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read in {elapsed}"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?).with_finish(ProgressFinish::AndClear))
}

/// Does `work`, which cannot tell how far it has come, and says every few seconds that it is still going.
pub fn while_waiting<T>(name: &'static str, work: impl FnOnce() -> T) -> T {
    let (_until_done, done) = mpsc::channel::<()>();
    let start = Instant::now();
    // The work matters, not whether anyone reads of it.
    let _ = std::thread::Builder::new().spawn(move || {
        while done.recv_timeout(LOG_EVERY) == Err(RecvTimeoutError::Timeout) {
            let _ = writeln!(io::stderr(), "{name}: {} s so far", start.elapsed().as_secs());
        }
    });
    work()
}

/// The progress of one named step: a bar on a terminal, and elsewhere a line every few seconds.
pub struct StepProgress {
    name: &'static str,
    total: usize,
    bar: ProgressBar,
    next_line: Instant,
}

impl StepProgress {
    pub fn new(name: &'static str, total: usize) -> anyhow::Result<Self> {
        let bar = progress_bar(Some(total as u64))?.with_message(format!("{name} "));
        bar.tick();
        Ok(Self { name, total, bar, next_line: Instant::now() + LOG_EVERY })
    }

    pub fn advance(&mut self, count: usize) {
        self.bar.inc(count as u64);
        if Instant::now() >= self.next_line && !io::stderr().is_terminal() {
            // The work matters, not whether anyone reads of it.
            let _ = writeln!(io::stderr(), "{}: {} of {}", self.name, self.bar.position(), self.total);
            self.next_line = Instant::now() + LOG_EVERY;
        }
    }
}
