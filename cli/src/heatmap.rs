//! `attick inspect --heatmap`: what each head attends to on a feed.

use std::io::{self, Write};
use std::path::PathBuf;

use attick::Model;
use attick_replay::Source;
use attick_replay::heatmap::Heatmap;

use crate::terminal::show_notes;

#[derive(clap::Args)]
#[group(id = "attention", requires = "heatmap")]
pub struct Args {
    /// Draws only this attention layer, counted from 0
    #[arg(long, value_name = "N")]
    layer: Option<usize>,

    /// Draws only this head, counted from 0
    #[arg(long, value_name = "N")]
    head: Option<usize>,

    /// A window model's static inputs
    #[arg(long = "static", value_name = "X,...", value_delimiter = ',', allow_hyphen_values = true)]
    statics: Vec<f32>,

    /// Replaces a file that attick did not write, though never an input
    #[arg(long)]
    overwrite: bool,
}

pub fn run(
    model: &Model,
    model_path: Option<PathBuf>,
    path: PathBuf,
    source: Source,
    args: Args,
) -> anyhow::Result<()> {
    let Args { layer, head, statics, overwrite } = args;
    let drawn =
        Heatmap { path, source, model_path, layer, head, statics, overwrite }.draw(model, show_notes)?;
    let mut screen: Box<dyn Write> =
        if drawn.used_standard_output { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
    Ok(write!(screen, "{drawn}")?)
}
