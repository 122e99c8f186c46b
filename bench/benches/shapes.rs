//! One tick of transformers of many shapes against the floor, as a Markdown table.
//!
//! `cargo bench -p attick-bench --bench shapes -- [half] [two-threads] [NAME...]`

use attick::{Model, Options};
use attick_bench::time_steps;
use attick_models::graph::Unary;
use attick_models::testing::{Positions, Transformer, model_file};
use std::time::Duration;

fn shapes() -> Vec<(&'static str, Transformer)> {
    let new = Transformer::new;
    let gated = |shape| Transformer { pre_norm: true, gated: true, activation: Unary::Silu, ..shape };
    vec![
        ("small", Transformer::SMALL),
        ("medium", Transformer::MEDIUM),
        ("large", Transformer::LARGE),
        ("tiny", new(16, 2, 1, 32, 16)),
        ("head-5", new(35, 7, 2, 70, 48)),
        ("head-15", new(45, 3, 3, 100, 100)),
        ("odd", new(77, 7, 2, 201, 77)),
        ("window-1000", new(64, 4, 2, 128, 1000)),
        ("grouped", Transformer { key_heads: 2, ..gated(new(96, 8, 3, 260, 200)) }),
        (
            "bias",
            Transformer { positions: Positions::Bias, activation: Unary::Gelu, ..new(100, 5, 4, 400, 60) },
        ),
        ("deep", new(48, 4, 12, 96, 32)),
        ("wide", gated(new(384, 6, 1, 1000, 20))),
        ("one-head", Transformer { positions: Positions::Rope(8), ..new(150, 1, 3, 300, 300) }),
    ]
}

fn main() -> anyhow::Result<()> {
    let has = |word: &str| std::env::args().any(|arg| arg == word);
    let options =
        Options { half: has("half"), threads: 1 + usize::from(has("two-threads")), ..Options::default() };
    let takes_all = !shapes().iter().any(|(name, _)| has(name));
    println!(
        "| Shape | Width, heads, layers, hidden, window | kB | p50 µs | Floor µs | \
         Over the floor | `run` µs | Of peak |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    for (name, shape) in shapes().into_iter().filter(|(name, _)| takes_all || has(name)) {
        let model = Model::from_file(&model_file(shape.graph(0), None))?;
        let times = time_steps(&model, options, Duration::from_secs(1))?;
        let Transformer { width, heads, layers, hidden, band, .. } = shape;
        let [p50, floor] = [times.spaced.p50_ns(), times.floor_ns].map(|ns| ns as f64 / 1e3);
        let bulk = times.bulk_ns / 1e3;
        let peak = 100.0 * times.bulk_share_of_peak.unwrap_or(f64::NAN);
        println!(
            "| {name} | {width}, {heads}, {layers}, {hidden}, {band} | {} | {p50:.2} | {floor:.2} | \
             {:.2} | {bulk:.2} | {peak:.0}% |",
            times.bytes / 1000,
            p50 / floor,
        );
    }
    Ok(())
}
