//! `attick status`: how the engine behind a ring is doing.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::ensure;
use attick_replay::status::{Prometheus, Snapshot};

#[derive(clap::Args)]
pub struct Args {
    /// The file given to `replay --publish`, or to an engine
    #[arg(value_name = "RING")]
    ring: PathBuf,

    /// Prints Prometheus's text format, in which attick_up says whether the engine runs
    #[arg(long)]
    prometheus: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let snapshot = Snapshot::read(&args.ring)?;
    if args.prometheus {
        return Ok(io::stdout().write_all(Prometheus(&snapshot).to_string().as_bytes())?);
    }
    io::stdout().write_all(snapshot.to_string().as_bytes())?;
    ensure!(!snapshot.has_died(), "{}: the writer died", args.ring.display());
    Ok(())
}
