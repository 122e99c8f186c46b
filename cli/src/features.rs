//! `attick features`: exactly the rows that a model would get.

use std::io;
use std::path::PathBuf;

use attick_market::{Purpose, Recipe};
use attick_replay::listing::write_rows;

use crate::feed_args::FeedArgs;
use crate::model_args;
use crate::terminal::show_notes;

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
    show_notes(&write_rows(&args.feed.source(), purpose, io::stdout())?);
    Ok(())
}
