//! `attick replay` and `attick verify` on a gateway's journal.
//!
//! A journal holds its own settings, so these take other arguments than a feed does. They have a parser of
//! their own, and an option that would have no effect is an error.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use attick::journal::is_journal;
use attick_replay::journal::{JournalReplay, JournalSummary, RowSettings};

use crate::interrupt::Interrupt;
use crate::terminal::complain;

/// Runs a gateway's journal again.
#[derive(clap::Parser)]
#[command(name = "attick")]
pub enum Command {
    /// Works out a journal's predictions again, with its batches, swaps and settings
    Replay {
        #[command(flatten)]
        source: Source,

        #[command(flatten)]
        rows: RowArgs,
    },
    /// Compares them with those that were published, and exits with 1 if any bit differs
    Verify(Source),
}

#[derive(clap::Args)]
pub struct Source {
    /// The file that was an engine's `journal`
    journal: PathBuf,

    /// The file of a model that the journal names; may be repeated
    #[arg(long = "model", value_name = "FILE")]
    models: Vec<PathBuf>,

    /// Starts after this checkpoint
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct RowArgs {
    /// Writes a row for every tick, as CSV or (.parquet) Parquet; `-` is standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Which of the engine's models is written, counted from 0 in the order in which they were added
    #[arg(long, value_name = "N", default_value_t = 0, requires = "out")]
    served: u32,

    /// Adds the best bid and ask to each row, and the model's stream and resets
    #[arg(long, requires = "out")]
    quotes: bool,

    /// Replaces a file that attick did not write, though never an input
    #[arg(long)]
    overwrite: bool,
}

/// Whether a command line, the program's name first, replays or verifies a journal. `usual` is the parser for
/// feeds, which tells a file to read from an option's value.
pub fn is_wanted(arguments: &[OsString], usual: &clap::Command) -> bool {
    let name = arguments.get(1).filter(|&name| name == "replay" || name == "verify");
    let Some(command) = name.and_then(|name| usual.find_subcommand(name)) else { return false };
    let takes_value = |argument: &OsString| {
        let long = argument.to_str().and_then(|argument| argument.strip_prefix("--"));
        let mut options = command.get_opts().filter(|option| option.get_action().takes_values());
        long.is_some() && options.any(|option| option.get_long() == long)
    };
    arguments[1..].windows(2).any(|pair| !takes_value(&pair[0]) && is_journal(Path::new(&pair[1])))
}

pub fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Replay { source, rows: RowArgs { out, served, quotes, overwrite } } => {
            let summary = replay(source, out.map(|path| RowSettings { path, served, quotes, overwrite }))?;
            match summary.used_standard_output {
                true => Ok(write!(io::stderr(), "{summary}")?),
                false => Ok(write!(io::stdout(), "{summary}")?),
            }
        }
        Command::Verify(source) => {
            let summary = replay(source, None)?;
            // A reader that has gone must not turn a failure into a quiet success.
            let _ = write!(io::stdout(), "{summary}");
            ensure!(summary.compared() > 0, "expected predictions in the journal, found none");
            ensure!(!summary.used_no_given_model(), "expected predictions of a --model, found only others");
            ensure!(summary.differing == 0, "the replay differs from what was published");
            Ok(())
        }
    }
}

fn replay(source: Source, rows: Option<RowSettings>) -> anyhow::Result<JournalSummary> {
    let Source { journal, models, checkpoint } = source;
    let interrupt = if rows.is_some() { Interrupt::listen()? } else { Interrupt::default() };
    let summary = JournalReplay { journal, models, checkpoint, rows }.run(&interrupt.stop());
    if interrupt.has_come() {
        summary.as_ref().err().into_iter().for_each(complain);
        interrupt.obey()?;
    }
    summary
}
