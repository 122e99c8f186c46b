//! `attick features`: exactly the rows that a model would get.

use std::io;
use std::path::PathBuf;

use attick_market::{Purpose, Recipe};

use crate::feed_args::{FeedArgs, report_input};
use crate::model_args;
use attick_replay::output::CsvWriter;

const NO_RECIPE: &str = "plain";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    feed: FeedArgs,

    /// The model whose inputs to print [default: the embedded demonstration model]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,

    /// A recipe to use instead of a model's, such as '{"levels": 10}'
    #[arg(long, value_name = "JSON", value_parser = Recipe::from_json, conflicts_with = "model")]
    recipe: Option<Recipe>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let purpose = match args.recipe {
        Some(recipe) => Purpose::Features(recipe),
        None => attick_replay::purpose(&model_args::load(args.model.as_deref())?)?,
    };
    let (columns, fingerprint) = match &purpose {
        Purpose::Features(recipe) => (recipe.column_names(), recipe.fingerprint()),
        Purpose::Vectors { width, names } if names.is_empty() => {
            ((1..=*width).map(|column| format!("input_{column}")).collect(), NO_RECIPE.into())
        }
        Purpose::Vectors { names, .. } => (names.clone(), NO_RECIPE.into()),
        Purpose::Books => unreachable!("a model takes rows"),
    };
    let mut feed = args.feed.open(purpose)?;
    let before = ["symbol", "time_ns"].map(String::from);
    // With these, the rows give the same predictions when they are read back.
    let after = ["status", "reset", "recipe"].map(String::from);
    let mut csv = CsvWriter::new(io::stdout(), before.into_iter().chain(columns).chain(after))?;
    let anomalies = feed.for_each_row(|symbol, row| {
        csv.text(symbol).integer(row.time_ns).floats(row.values);
        csv.text(row.status.name()).integer(u8::from(row.reset_model)).text(&fingerprint);
        anyhow::Ok(csv.end_row()?)
    })?;
    csv.flush()?;
    Ok(report_input(&feed, anomalies)?)
}
