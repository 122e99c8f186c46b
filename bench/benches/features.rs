//! From a tick's events to its row: `cargo bench -p attick-bench --bench features [-- TICKS]`.
//!
//! A simulated tick has 1.1 events on average. Each figure covers all of them, the book and the row.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use attick_market::{Event, Features, Limits, Market, Recipe, Simulation, Simulator};

const DEFAULT_TICKS: u64 = 5_000_000;
const RUNS: usize = 3;
const SYMBOL_COUNTS: [u32; 3] = [1, 100, 5000];
/// Every column but the raw levels, the microprice and the time's pieces: 100 values, 48 of them decays.
const HUNDRED: &str = r#""levels": 5, "decays": ["1ms", "10ms", "100ms", "1s"],
    "columns": ["levels", "order_counts", "spread", "imbalance", "order_flow_imbalance",
                "level_flow_imbalance", "mid_return", "trade_flow", "trade_volume", "trade_count", "add_flow",
                "cancel_flow", "last_trade", "event", "time_gap", "time_of_day"]"#;
const BASKET: &str = r#"{"levels": 1, "columns": ["mid_return", "trade_flow", "imbalance"], "decays": ["1s"],
    "basket": ["SIM", "SIM1", "SIM2", "SIM3", "SIM4"]}"#;

fn main() -> Result<()> {
    let ticks = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(DEFAULT_TICKS);
    let ones = [1.0; 100];
    let recipes = [
        ("levels alone", r#"{"levels": 10}"#.into()),
        ("with trades and decays", format!("{{{HUNDRED}}}")),
        (
            "the same, fixed scaling",
            format!(r#"{{{HUNDRED}, "scaling": {{"fixed": {{"mean": {ones:?}, "std": {ones:?}}}}}}}"#),
        ),
        (
            "the same, moving scaling",
            format!(r#"{{{HUNDRED}, "scaling": {{"moving": {{"half_life": 500, "warm_up": 0}}}}}}"#),
        ),
    ];
    for symbols in SYMBOL_COUNTS {
        let simulation = Simulation { seed: 1, symbols, ticks };
        let events: Vec<Event> = Simulator::new(simulation).collect();
        for (name, recipe) in &recipes {
            report(name, &Recipe::from_json(recipe)?, simulation, &events)?;
        }
    }
    let recipe = Recipe::from_json(BASKET)?;
    let simulation = Simulation { seed: 1, symbols: recipe.basket().len() as u32, ticks };
    report("a basket", &recipe, simulation, &Simulator::new(simulation).collect::<Vec<_>>())
}

fn report(name: &str, recipe: &Recipe, simulation: Simulation, events: &[Event]) -> Result<()> {
    let best_ns = |looks_ahead| {
        let mut runs = (0..RUNS).map(|_| tick_ns(recipe, simulation, events, looks_ahead));
        runs.try_fold(f64::INFINITY, |best, run| run.map(|run| best.min(run)))
    };
    println!(
        "{:4} symbols, {:3} values, {name:24} {:6.1} ns a tick, {:6.1} ns looking ahead",
        simulation.symbols,
        recipe.width(),
        best_ns(false)?,
        best_ns(true)?
    );
    Ok(())
}

/// A gateway cannot look ahead; a replay can.
fn tick_ns(recipe: &Recipe, simulation: Simulation, events: &[Event], looks_ahead: bool) -> Result<f64> {
    let mut market = Market::new(Limits::default())?;
    let mut features = Features::new(recipe, simulation.symbols as usize)?;
    for slot in 0..simulation.symbols {
        features.add_symbol(slot, recipe.member(&Simulation::symbol_name(slot)));
    }
    let mut row = vec![0.0; recipe.width()];
    let mut rows = 0;
    let start = Instant::now();
    for (at, event) in events.iter().enumerate() {
        if looks_ahead {
            market.prefetch(&events[at..]);
        }
        let outcome = features.apply(&mut market.update(event)?, &mut row);
        rows += u64::from(outcome.is_some_and(|outcome| outcome.status.reaches_model()));
        black_box(&mut row);
    }
    let elapsed = start.elapsed();
    // A basket has no row until each member has ticked.
    ensure!(rows > simulation.ticks * 99 / 100, "only {rows} of {} ticks became rows", simulation.ticks);
    Ok(elapsed.as_secs_f64() * 1e9 / simulation.ticks as f64)
}
