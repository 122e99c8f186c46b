//! `attick inspect --heatmap`: what each head attends to on a feed.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use attick::{AttentionProbe, Model};
use attick_market::Feed;
use attick_models::reference::{self, AttentionWeights};

use super::heatmap::{self, Panel};
use crate::feed_args::FeedArgs;
use crate::sample;
use attick_replay::output::{Inputs, Kind, Output};

/// The ticks of a stream that the map has a row for.
const QUERIES: usize = 64;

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
    out: &mut impl Write,
    model: &Model,
    model_path: Option<&Path>,
    path: &Path,
    feed: FeedArgs,
    args: &Args,
) -> anyhow::Result<()> {
    ensure!(
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg")),
        "--heatmap: expected a name that ends in .svg, found {}",
        path.display()
    );
    let keep_inputs = |feeds: &[PathBuf]| {
        Inputs::new(feeds.iter().map(PathBuf::as_path).chain(model_path)).keep_from("--heatmap", path)
    };
    keep_inputs(&feed.feeds)?;
    let output = Output::claim(path, Kind::Heatmap, args.overwrite, heatmap::looks_like_a_heatmap)?;
    let mut probe = AttentionProbe::new(model, &args.statics, QUERIES)?;
    let wanted = sample::wanted_ticks(model, &feed);
    let ticks = if sample::is_random(model, &feed) {
        probe.push(&sample::random_rows(model, &feed)?);
        wanted
    } else {
        let mut opened = sample::open(model, &feed)?;
        keep_inputs(opened.files())?;
        follow(&mut probe, &mut opened, wanted)?
    };
    ensure!(
        feed.ticks.is_none() || ticks == wanted,
        "expected {wanted} ticks that reach the model, found {ticks}"
    );
    let layers = probe.weights()?;
    ensure!(!layers.is_empty(), "expected a model with attention, found none in it");
    let mut panels = Vec::new();
    for layer in chosen("layer", args.layer, layers.len())? {
        for head in chosen("head", args.head, layers[layer].weights.shape[0])? {
            panels.push(panel(&layers[layer], layer, head, model.window().is_none().then_some(ticks)));
        }
    }
    let title = format!("Attention of model {:016x} after {ticks} ticks", model.version());
    let out: &mut dyn Write = if output.is_standard_output() { &mut io::stderr() } else { out };
    output.write_markup(&heatmap::svg(&title, &panels)?)?;
    writeln!(out, "{title}\nlayer  head  entropy in nats: last row  mean")?;
    for Panel { layer, head, entropies, .. } in &panels {
        let mean = entropies.iter().sum::<f64>() / entropies.len() as f64;
        writeln!(out, "{layer:5} {head:5} {:26.3} {mean:5.3}", entropies[entropies.len() - 1])?;
    }
    Ok(())
}

/// Gives the probe the first symbol's rows, and counts them.
fn follow(probe: &mut AttentionProbe, feed: &mut Feed, wanted: usize) -> anyhow::Result<usize> {
    sample::for_first_symbol(feed, wanted, |row| {
        if row.reset_model {
            probe.reset();
        }
        probe.push(row.values);
    })
}

fn chosen(what: &str, choice: Option<usize>, count: usize) -> anyhow::Result<std::ops::Range<usize>> {
    let Some(index) = choice else { return Ok(0..count) };
    ensure!(index < count, "--{what}: expected 0 to {}, found {index}", count - 1);
    Ok(index..index + 1)
}

/// A stream's axes end at its count of `ticks`. A window's count its own tokens, which need not be ticks.
fn panel(found: &AttentionWeights, layer: usize, head: usize, ticks: Option<usize>) -> Panel {
    let weights = found.weights.slice(0, head, head + 1, 1);
    let ends = [1, 2].map(|axis| ticks.unwrap_or(weights.shape[axis]));
    let entropies = weights.rows().map(|row| reference::entropy(row.iter().copied())).collect();
    Panel { layer, head, ends, entropies, weights }
}
