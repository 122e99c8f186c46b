//! `attick features`: exactly the rows that a model would get.

use std::io;

use attick_market::{Purpose, Recipe};

use crate::feed_args::{FeedArgs, report_anomalies};
use crate::output::CsvWriter;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    feed: FeedArgs,

    /// A recipe to use instead of a model's, such as '{"levels": 10}'
    #[arg(long, value_name = "JSON", value_parser = Recipe::from_json)]
    recipe: Recipe,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (columns, purpose) = (args.recipe.column_names(), Purpose::Features(args.recipe));
    let mut feed = args.feed.open(purpose)?;
    let mut csv =
        CsvWriter::new(io::stdout(), ["symbol".into(), "time_ns".into()].into_iter().chain(columns))?;
    let anomalies = feed.for_each_row(|symbol, row| {
        anyhow::Ok(csv.text(symbol).integer(row.time_ns).floats(row.values).end_row()?)
    })?;
    csv.flush()?;
    Ok(report_anomalies(anomalies)?)
}
