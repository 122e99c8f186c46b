//! The arguments that choose a feed, shared by every command that reads one.

use std::path::PathBuf;

use attick_market::{ExtraTable, FeedOptions, Format, Simulation};
use attick_replay::Source;
use clap::builder::{PossibleValuesParser, TypedValueParser};

#[derive(clap::Args, Clone, Debug)]
pub struct FeedArgs {
    /// Files or folders, replayed in the order of their times; `-` is standard input. With none, the
    /// simulator runs
    #[arg(value_name = "FEED")]
    pub feeds: Vec<PathBuf>,

    /// Overrides the recognised format
    #[arg(long, requires = "feeds", ignore_case = true, value_parser = format_parser())]
    pub format: Option<Format>,

    /// Keeps only this symbol; may be repeated
    #[arg(long = "symbol", value_name = "NAME")]
    pub symbols: Vec<String>,

    /// Names a table's column; n in braces stands for the level, and `THEIRS=` passes over it. May be
    /// repeated
    #[arg(long = "rename", value_name = "THEIRS=OURS", value_parser = parse_rename, requires = "feeds")]
    pub renames: Vec<(String, String)>,

    /// Interleaves the files by time, in place of one after another
    #[arg(long, requires = "feeds")]
    pub merge: bool,

    /// A table with the recipe's extra columns, which is joined by time
    #[arg(long, value_name = "FILE")]
    pub extra: Option<PathBuf>,

    /// Stops after this many ticks [default: all of a file, 1000000 from the simulator]
    #[arg(long, value_name = "N")]
    pub ticks: Option<u64>,

    /// The simulator's seed
    #[arg(long, default_value_t = 0, conflicts_with = "feeds")]
    pub seed: u64,

    /// The number of symbols that the simulator trades
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "feeds",
          value_parser = clap::value_parser!(u32).range(1..=65_536))]
    pub simulated_symbols: u32,
}

impl FeedArgs {
    pub fn source(&self) -> Source {
        let options = FeedOptions {
            format: self.format,
            symbols: self.symbols.clone(),
            renames: self.renames.clone(),
            merge: self.merge,
            extra: self.extra.clone().map(ExtraTable::Path),
            max_ticks: self.ticks,
            simulation: Simulation {
                seed: self.seed,
                symbols: self.simulated_symbols,
                ..Simulation::default()
            },
            ..FeedOptions::default()
        };
        Source { paths: self.feeds.clone(), table: None, options }
    }
}

/// Has the help list every format.
fn format_parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::ALL.map(Format::name)).try_map(|name| name.parse::<Format>())
}

/// None of our names has an `=`, though theirs may.
fn parse_rename(text: &str) -> Result<(String, String), &'static str> {
    let (theirs, ours) = text.rsplit_once('=').ok_or("expected THEIRS=OURS, such as InstrumentID=symbol")?;
    Ok((theirs.into(), ours.into()))
}
