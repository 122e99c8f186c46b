//! Models, engines and right answers for the tests.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use attick::market::{Features, Limits, Market, PRICE_SCALE, Recipe, Side, Simulation, Simulator};
use attick::{Config, Engine, Event, Model, Received, Status, Subscriber, TickError, compare};
use attick_models::graph::{Binary, Cell, Op, Unary};
use attick_models::testing::{Builder, Transformer, model_file};
use attick_models::{Constant, Mode, Precision, Tensor};

pub const TOP: Option<&str> = Some(r#"{"levels": 1}"#);
pub const DEEPER: Option<&str> = Some(r#"{"levels": 2}"#);

/// A transformer that is warm after 15 ticks, and takes four plain inputs if it has no recipe.
pub fn model_bytes(seed: u64, recipe: Option<&str>) -> Vec<u8> {
    let inputs = recipe.map_or(4, |recipe| Recipe::from_json(recipe).unwrap().width());
    model_file(Transformer { inputs, ..Transformer::new(8, 2, 2, 16, 8) }.graph(seed), recipe).to_bytes()
}

pub fn model(seed: u64, recipe: Option<&str>) -> Model {
    Model::from_bytes(&model_bytes(seed, recipe)).unwrap()
}

/// A GRU that forgets slowly, and claims to be warm at once.
pub fn recurrent_model(recipe: &str) -> Model {
    let mut builder = Builder::new(1, Recipe::from_json(recipe).unwrap().width());
    let inputs = [builder.linear(0, 9), builder.weights(&[3, 9]), builder.constant(&[9], 2.0, 0.5)];
    builder.graph.push(Op::Rnn { cell: Cell::Gru }, &inputs);
    Model::from_file(&model_file(builder.graph, Some(recipe))).unwrap()
}

pub const WINDOW: usize = 6;

/// Causal attention over a window with absolute positions, so that it has work to reuse and to do ahead.
pub fn window_model(seed: u64, recipe: Option<&str>, statics: usize) -> Model {
    let columns = statics + recipe.map_or(4, |recipe| Recipe::from_json(recipe).unwrap().width());
    let mut builder = Builder::new(seed, columns);
    builder.graph.nodes[0].op = Op::Input { shape: vec![WINDOW, columns], time_axis: 0 };
    builder.graph.mode = Mode::Window;
    builder.graph.statics = statics;
    let [embed, head, positions] = [[columns, 8], [8, 3], [WINDOW, 8]].map(|shape| builder.weights(&shape));
    let mask =
        Tensor::from_fn([WINDOW; 2], |at| if at % WINDOW > at / WINDOW { f64::NEG_INFINITY } else { 0.0 });
    let mask = builder.graph.push_constant(Constant::new(&mask, Precision::F32));
    let mut x = builder.graph.push(Op::Matmul, &[0, embed]);
    x = builder.binary(Binary::Add, x, positions);
    x = builder.reshape(x, &[2, 4]);
    for _ in 0..2 {
        x = builder.graph.push(Op::Attention { scale: 0.5, band: None }, &[x, x, x, mask]);
        x = builder.unary(Unary::Elu, x);
    }
    x = builder.graph.push(Op::Slice { axis: 0, start: WINDOW - 1, end: WINDOW, step: 1 }, &[x]);
    x = builder.reshape(x, &[8]);
    x = builder.graph.push(Op::Matmul, &[x, head]);
    builder.unary(Unary::Silu, x);
    Model::from_file(&model_file(builder.graph, recipe)).unwrap()
}

pub fn inline() -> Config {
    Config { max_symbols: Some(5), max_orders: Some(5000), max_levels: Some(20_000), ..Config::default() }
}

pub fn threaded() -> Config {
    let cores = attick_process::allowed_cores();
    Config { worker_cores: vec![cores[0], cores[cores.len() - 1]], ..inline() }
}

/// An engine with the symbols `0..symbols`, and a subscriber.
pub fn start(model: &Model, config: Config, symbols: u32) -> (Engine, Subscriber) {
    let engine = Engine::new(model, config).unwrap();
    for symbol in 0..symbols {
        assert_eq!(engine.control().add_symbol(&format!("S{symbol}")).unwrap(), symbol);
    }
    let subscriber = engine.control().subscribe().unwrap();
    (engine, subscriber)
}

pub fn simulate(symbols: u32, ticks: u64) -> Vec<Event> {
    Simulator::new(Simulation { seed: 3, symbols, ticks }).collect()
}

/// A whole book of one level for each of `ticks`, in three events whose time is the tick's number.
pub fn quotes(symbol: u32, ticks: std::ops::Range<i64>) -> Vec<Event> {
    let quote = |tick: i64| {
        let bid = (100 + tick % 7) * PRICE_SCALE;
        [
            Event::clear(symbol, tick).more(),
            Event::level(symbol, tick, Side::Bid, bid, (1 + tick % 5) as f64).more(),
            Event::level(symbol, tick, Side::Ask, bid + PRICE_SCALE, (2 + tick % 3) as f64),
        ]
    };
    ticks.flat_map(quote).collect()
}

/// Hands in events as one backlog, waiting whenever a worker's queue is full.
pub fn feed(engine: &mut Engine, events: &[Event]) {
    for event in events {
        while let Err(error) = engine.push_event(event) {
            assert!(matches!(error, TickError::QueueFull), "{error}");
            std::thread::yield_now();
        }
    }
    engine.flush().unwrap();
}

pub fn feed_rows(engine: &mut Engine, symbol: u32, rows: &[f32]) {
    rows.chunks(4).for_each(|row| engine.push_row(symbol, 0, row).unwrap());
    engine.flush().unwrap();
}

/// Repeats `step` until it gives true. The limit only turns a hang into a failure.
pub fn eventually(mut step: impl FnMut() -> bool) {
    let start = Instant::now();
    while !step() {
        assert!(start.elapsed() < Duration::from_secs(300));
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tick {
    pub status: Status,
    pub model_version: u64,
    pub outputs: Vec<f64>,
}

pub type BySymbol = BTreeMap<u32, Vec<Tick>>;

/// Everything published so far, which must be every tick of each symbol from its first.
pub fn published(subscriber: &mut Subscriber) -> BySymbol {
    published_after(BySymbol::new(), subscriber)
}

/// Adds what has been published to `symbols`, whose sequences it must continue.
pub fn published_after(mut symbols: BySymbol, subscriber: &mut Subscriber) -> BySymbol {
    loop {
        match subscriber.poll() {
            Received::Prediction(prediction) => {
                let ticks = symbols.entry(prediction.symbol).or_default();
                assert_eq!(prediction.sequence, ticks.len() as u64);
                let outputs = prediction.outputs.iter().map(|&output| output.into()).collect();
                ticks.push(Tick {
                    status: prediction.status,
                    model_version: prediction.model_version,
                    outputs,
                });
            }
            Received::Missed(count) => panic!("missed {count}"),
            Received::Empty => return symbols,
        }
    }
}

pub fn unanswered(model: &Model, status: Status) -> Tick {
    Tick { status, model_version: model.version(), outputs: Vec::new() }
}

/// The reference's ticks for rows that a fresh stream gets.
pub fn answers(model: &Model, rows: &[f32]) -> Vec<Tick> {
    let recipe = model.recipe().map(|recipe| Recipe::from_json(recipe).unwrap());
    let warm_up = model.warm_up() + recipe.map_or(0, |recipe| recipe.warm_up());
    let tick = |(outputs, number): (&[f64], u64)| {
        let status = if number < warm_up { Status::Warming } else { Status::Ok };
        Tick { outputs: outputs.to_vec(), ..unanswered(model, status) }
    };
    let right = model.reference(rows).unwrap();
    let filling = std::iter::repeat_n(&[][..], model.unanswered());
    filling.chain(right.chunks(model.outputs())).zip(1..).map(tick).collect()
}

/// What one symbol's events should give, worked out with no engine.
pub fn expected(model: &Model, events: &[Event], symbol: u32) -> Vec<Tick> {
    let mut market = Market::new(Limits::for_symbols(5)).unwrap();
    let recipe = Recipe::from_json(model.recipe().unwrap()).unwrap();
    let mut features = Features::new(&recipe, 5).unwrap();
    (0..5).for_each(|symbol| features.add_symbol(symbol, recipe.member(&format!("S{symbol}"))));
    let mut row = vec![0.0; recipe.width()];
    let mut ticks = Vec::new();
    let mut runs = vec![Vec::new()];
    // A basket has one stream, which takes the rows of all its members.
    for event in events.iter().filter(|event| event.symbol == symbol || !recipe.basket().is_empty()) {
        let Some(outcome) = features.apply(&mut market.update(event).unwrap(), &mut row) else { continue };
        runs.extend(outcome.reset_model.then(Vec::new));
        if outcome.status.reaches_model() {
            runs.last_mut().unwrap().extend(&row);
        }
        ticks.push((event.symbol, outcome.status));
    }
    let mut answers = runs.iter().filter(|rows| !rows.is_empty()).flat_map(|rows| answers(model, rows));
    let mut tick = |status: Status| match status.reaches_model() {
        true => answers.next().map(|tick| Tick { status: tick.status.max(status), ..tick }).unwrap(),
        false => unanswered(model, status),
    };
    let all = ticks.into_iter().map(|(symbol, status)| (symbol, tick(status)));
    all.filter(|(other, _)| *other == symbol).map(|(_, tick)| tick).collect()
}

/// Every copy of `clean` with one bit flipped, and every shorter one.
pub fn damaged(clean: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let flipped = (0..8 * clean.len()).map(|bit| {
        let mut bytes = clean.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    });
    flipped.chain((0..clean.len()).map(|length| clean[..length].to_vec()))
}

pub fn tiny_model_bytes() -> Vec<u8> {
    model_file(Transformer { inputs: 4, ..Transformer::new(2, 1, 1, 2, 2) }.graph(0), TOP).to_bytes()
}

#[track_caller]
pub fn assert_agree(got: &[Tick], want: &[Tick]) {
    assert_eq!(got.len(), want.len());
    let label = |tick: &Tick| (tick.status, tick.model_version, tick.outputs.len());
    for (sequence, (got, want)) in got.iter().zip(want).enumerate() {
        assert_eq!(label(got), label(want), "tick {sequence}");
    }
    let [got, want] =
        [got, want].map(|ticks| ticks.iter().flat_map(|tick| tick.outputs.clone()).collect::<Vec<_>>());
    let worst = compare(&got, &want, 3);
    assert!(worst.passed(), "{worst}");
}
