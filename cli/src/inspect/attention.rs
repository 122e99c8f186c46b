//! `attick inspect --heatmap`: what each head attends to on a feed.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use attick::{AttentionProbe, Model};
use attick_market::{FeedError, Purpose};
use attick_models::reference::{self, AttentionWeights};

use super::heatmap::{self, Panel};
use crate::feed_args::FeedArgs;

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
}

pub fn run(
    out: &mut impl Write,
    model: &Model,
    path: &Path,
    feed: FeedArgs,
    args: &Args,
) -> anyhow::Result<()> {
    ensure!(
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg")),
        "--heatmap: expected a name that ends in .svg, found {}",
        path.display()
    );
    let mut probe = AttentionProbe::new(model, &args.statics, QUERIES)?;
    let ticks = follow(&mut probe, model, feed)?;
    let layers = probe.weights()?;
    ensure!(!layers.is_empty(), "expected a model with attention, found none in it");
    let mut panels = Vec::new();
    for layer in chosen("layer", args.layer, layers.len())? {
        for head in chosen("head", args.head, layers[layer].weights.shape[0])? {
            panels.push(panel(&layers[layer], layer, head, model.window().is_none().then_some(ticks)));
        }
    }
    let title = format!("Attention of model {:016x} after {ticks} ticks", model.version());
    std::fs::write(path, heatmap::svg(&title, &panels)?).with_context(|| path.display().to_string())?;
    writeln!(out, "{title}\nlayer  head  entropy in nats: last row  mean")?;
    for Panel { layer, head, entropies, .. } in &panels {
        let mean = entropies.iter().sum::<f64>() / entropies.len() as f64;
        writeln!(out, "{layer:5} {head:5} {:26.3} {mean:5.3}", entropies[entropies.len() - 1])?;
    }
    Ok(())
}

/// Gives the probe the first symbol's rows, and counts them.
fn follow(probe: &mut AttentionProbe, model: &Model, mut feed: FeedArgs) -> anyhow::Result<usize> {
    let wanted = feed.ticks.unwrap_or(model.warm_up().saturating_add(1000)).try_into()?;
    if feed.feeds.is_empty() && model.recipe().is_none() {
        probe.push(&model.random_rows(feed.seed, wanted));
        return Ok(wanted);
    }
    let asked = feed.ticks.replace(u64::MAX);
    let (mut symbol, mut ticks) = (None, 0);
    // `Err(None)` stops the feed.
    let ended: Result<_, Option<FeedError>> =
        feed.open(Purpose::of_model(model.recipe(), model.inputs())?)?.for_each_row(|_, row| {
            if ticks < wanted && *symbol.get_or_insert(row.symbol) == row.symbol {
                if row.reset_model {
                    probe.reset();
                }
                probe.push(row.values);
                ticks += 1;
            }
            if ticks < wanted { Ok(()) } else { Err(None) }
        });
    if let Err(Some(error)) = ended {
        return Err(error.into());
    }
    ensure!(
        asked.is_none() || ticks == wanted,
        "expected {wanted} ticks that reach the model, found {ticks}"
    );
    Ok(ticks)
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
