//! Following a feed with a probe, and choosing the heads to draw.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use attick::{AttentionProbe, Model};
use attick_models::reference::{self, AttentionWeights};

use super::svg::{self, Panel};
use crate::output::{Inputs, Kind, Output, has_extension};
use crate::sample;
use crate::source::{InputNotes, Source};

/// The ticks of a stream that the map has a row for.
const QUERIES: usize = 64;

/// A picture that is to be drawn.
pub struct Heatmap {
    /// Where the picture goes. The name must end in `.svg`.
    pub path: PathBuf,
    /// The feed whose rows the model attends to.
    pub source: Source,
    /// Where the model came from, so that the picture does not replace it.
    pub model_path: Option<PathBuf>,
    /// Only this attention layer, and only this head, each counted from 0.
    pub layer: Option<usize>,
    /// With `None`, every head is drawn.
    pub head: Option<usize>,
    /// The model's static inputs, if it takes any.
    pub statics: Vec<f32>,
    /// Replaces a file that attick did not write, though never an input.
    pub overwrite: bool,
}

/// What a picture shows. It prints as a table of each head's entropy.
pub struct Drawn {
    title: String,
    panels: Vec<Panel>,
    /// The picture went to standard output, so nothing else may.
    pub used_standard_output: bool,
}

impl Heatmap {
    /// Runs the model on the feed and writes the picture. `on_read` is called once the feed has been read.
    pub fn draw(&self, model: &Model, on_read: impl FnOnce(&InputNotes)) -> anyhow::Result<Drawn> {
        let path = &self.path;
        ensure!(
            has_extension(path, &["svg"]),
            "--heatmap: expected a name that ends in .svg, found {}",
            path.display()
        );
        self.keep_inputs(&self.source.paths)?;
        let output = Output::claim(path, Kind::Heatmap, self.overwrite, svg::looks_like_a_heatmap)?;
        let mut probe = AttentionProbe::new(model, &self.statics, QUERIES)?;
        let ticks = self.follow(model, &mut probe, on_read)?;
        let layers = probe.weights()?;
        ensure!(!layers.is_empty(), "expected a model with attention, found none in it");
        let mut panels = Vec::new();
        for layer in chosen("layer", self.layer, layers.len())? {
            for head in chosen("head", self.head, layers[layer].weights.shape[0])? {
                panels.push(panel(&layers[layer], layer, head, model.window().is_none().then_some(ticks)));
            }
        }
        let title = format!("Attention of model {:016x} after {ticks} ticks", model.version());
        let used_standard_output = output.is_standard_output();
        output.write_markup(&svg::svg(&title, &panels)?)?;
        Ok(Drawn { title, panels, used_standard_output })
    }

    fn keep_inputs(&self, feeds: &[PathBuf]) -> anyhow::Result<()> {
        let inputs = feeds.iter().chain(&self.model_path).map(Path::new);
        Inputs::new(inputs).keep_from("--heatmap", &self.path)
    }

    /// Gives the probe the first symbol's rows, and counts them.
    fn follow(
        &self,
        model: &Model,
        probe: &mut AttentionProbe,
        on_read: impl FnOnce(&InputNotes),
    ) -> anyhow::Result<usize> {
        let wanted = sample::wanted_ticks(model, &self.source);
        if sample::is_random(model, &self.source) {
            probe.push(&sample::random_rows(model, &self.source)?);
            let is_finite =
                |layer: &AttentionWeights| layer.weights.data.iter().all(|weight| weight.is_finite());
            if !probe.weights()?.iter().all(is_finite) {
                probe.reset();
                probe.push(&sample::stored_rows(model, wanted));
            }
            return Ok(wanted);
        }
        let mut feed = sample::open(model, &self.source)?;
        self.keep_inputs(feed.files())?;
        let ticks = sample::for_first_symbol(&mut feed, wanted, on_read, |row| {
            if row.reset_model {
                probe.reset();
            }
            probe.push(row.values);
        })?;
        ensure!(
            self.source.options.max_ticks.is_none() || ticks == wanted,
            "expected {wanted} ticks that reach the model, found {ticks}"
        );
        Ok(ticks)
    }
}

impl fmt::Display for Drawn {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}\nlayer  head  entropy in nats: last row  mean", self.title)?;
        for Panel { layer, head, entropies, .. } in &self.panels {
            let mean = entropies.iter().sum::<f64>() / entropies.len() as f64;
            writeln!(out, "{layer:5} {head:5} {:26.3} {mean:5.3}", entropies[entropies.len() - 1])?;
        }
        Ok(())
    }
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
