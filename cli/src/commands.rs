//! The list of subcommands, and how each one's outcome becomes an exit status.

use std::ffi::OsString;
use std::io::{self, Write};

use attick_replay::printable;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{bench, book, features, inspect, interrupt, journal, replay, status, tail, terminal, verify};

const JOURNAL_HELP: &str =
    "A gateway's journal may stand in place of the feed. It takes other options: give it with --help.";

/// Turns order-book ticks into predictions in microseconds.
#[derive(Parser)]
#[command(name = "attick", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs a feed through a model to a consumer thread, and sums up statuses and latency
    #[command(after_help = JOURNAL_HELP)]
    Replay(replay::Args),
    /// Prints the predictions that another process publishes, as CSV
    Tail(tail::Args),
    /// Shows how the engine behind a ring is doing: heartbeat, counts, latency and drift
    Status(status::Args),
    /// Checks a device against the float64 reference, and exits with 1 beyond the tolerance
    #[command(after_help = JOURNAL_HELP)]
    Verify(verify::Args),
    /// Times a tick: warm, sparse, across many symbols, and at an opening
    Bench(bench::Args),
    /// Prints a model's graph, plan, memory and warm-up
    Inspect(inspect::Args),
    /// Prints the rebuilt order book as CSV, a row a tick
    Book(book::Args),
    /// Prints the rows that a model would get, as CSV
    Features(features::Args),
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Replay(args) => replay::run(args),
        Command::Tail(args) => tail::run(args),
        Command::Status(args) => status::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Book(args) => book::run(args),
        Command::Features(args) => features::run(args),
    }
}

fn parse_and_run(arguments: Vec<OsString>) -> Result<anyhow::Result<()>, clap::Error> {
    if let Err(error) = interrupt::survive_file_size_limit() {
        return Ok(Err(error.into()));
    }
    match journal::is_wanted(&arguments, &Cli::command()) {
        true => journal::Command::try_parse_from(arguments).map(journal::run),
        false => Cli::try_parse_from(arguments).map(|cli| run(cli.command)),
    }
}

/// Whether the reader of our output went away, as `head` does once it has enough.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// Runs a command line, the program's name first, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<_> = arguments.into_iter().collect();
    let is_plain = arguments.iter().all(|argument| !argument.to_string_lossy().contains(char::is_control));
    // Failures to print are ignored: standard error may be closed too.
    match parse_and_run(arguments) {
        Err(usage) => {
            // The message may quote an argument, whose escape codes cannot be told from the colours.
            let _ = match is_plain || !usage.use_stderr() {
                true => usage.print(),
                false => write!(io::stderr(), "{}", printable(&usage.to_string())),
            };
            usage.exit_code() as u8
        }
        Ok(Ok(())) => 0,
        Ok(Err(error)) if is_closed_pipe(&error) => 0,
        Ok(Err(error)) => {
            terminal::complain(&error);
            1
        }
    }
}
