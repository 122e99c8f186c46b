//! The symbols and the models of the soak.

use anyhow::Result;
use attick::Model;
use attick::market::{Recipe, Simulation};
use attick_models::graph::{Cell, Op};
use attick_models::testing::{Builder, Transformer, model_file};
use serde_json::json;

pub const SYMBOLS: u32 = 500;
/// The oracle follows one symbol in so many. Those are never reset or restored.
const WATCHED_SHARE: u32 = 25;
pub const EXTRA: &str = "position";

pub fn is_watched(symbol: u32) -> bool {
    symbol.is_multiple_of(WATCHED_SHARE)
}

pub struct Models {
    /// These take turns as the first model. Their features and streams forget, so once they are warm their
    /// answers do not depend on the tick at which a swap began.
    pub swapped: Vec<Model>,
    /// These are served all day, and never forget: a recurrent model of single symbols, and one of a basket.
    pub steady: Vec<Model>,
}

fn width(recipe: &str) -> Result<usize> {
    Ok(Recipe::from_json(recipe)?.width())
}

/// Scaled, as a trained model's inputs are: on inputs in the hundreds, float32 itself can miss the tolerance.
fn transformer(seed: u64, levels: usize) -> Result<Model> {
    let mean = [0.0, 5.0].repeat(2 * levels);
    let std = [10.0, 2.0].repeat(2 * levels);
    let recipe = json!({"levels": levels, "scaling": {"fixed": {"mean": mean, "std": std}}}).to_string();
    let shape = Transformer { inputs: width(&recipe)?, ..Transformer::SMALL };
    Ok(Model::from_file(&model_file(shape.graph(seed), Some(&recipe)))?)
}

fn recurrent(basket: &[String]) -> Result<Model> {
    const WIDTH: usize = 8;
    const GATES: usize = 3;
    let recipe = json!({
        "levels": 2,
        "columns": ["levels", "mid_return", "trade_flow"],
        "decays": ["10ms"],
        "extra": [EXTRA],
        "basket": basket,
        "scaling": {"moving": {"half_life": 500, "warm_up": 50}},
    })
    .to_string();
    let mut builder = Builder::new(1, width(&recipe)?);
    let gates = GATES * WIDTH;
    let inputs =
        [builder.linear(0, gates), builder.weights(&[WIDTH, gates]), builder.constant(&[gates], 0.0, 0.5)];
    builder.graph.push(Op::Rnn { cell: Cell::Gru }, &inputs);
    Ok(Model::from_file(&model_file(builder.graph, Some(&recipe)))?)
}

impl Models {
    pub fn new() -> Result<Self> {
        let members = [0, WATCHED_SHARE].map(Simulation::symbol_name);
        Ok(Self {
            swapped: vec![transformer(0, 10)?, transformer(1, 10)?, transformer(2, 5)?],
            steady: vec![recurrent(&[])?, recurrent(&members)?],
        })
    }

    pub fn all(&self) -> Vec<Model> {
        [&self.swapped[..], &self.steady].concat()
    }
}
