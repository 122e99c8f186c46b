//! `attick book`: the rebuilt book, a row a tick.

use std::io;

use attick_replay::MAX_LEVELS;
use attick_replay::listing::write_books;

use crate::feed_args::FeedArgs;
use crate::terminal::show_notes;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    feed: FeedArgs,

    /// Levels a side [default: as many as the feed records, or 10 of a full book]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_LEVELS)))]
    levels: Option<u32>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let levels = args.levels.map(|levels| levels as usize);
    show_notes(&write_books(&args.feed.source(), levels, io::stdout())?);
    Ok(())
}
