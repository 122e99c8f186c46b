//! A model that comes after a decoder gets the rows that a replay would give it, or none.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use attick::market::recording::record;
use attick::market::{Format, Recipe, Simulation, WireFormat};
use attick::{Config, Decoder, Engine, EngineError, Model, Received, Recovered, Subscriber};
use attick_models::testing::{Builder, model_file};

use crate::folder::{Folder, rows};

const TOP: &str = r#"{"levels": 1}"#;
const DEEP: &str = r#"{"levels": 10}"#;
const TRADES: &str = r#"{"levels": 1, "columns": ["levels", "trade_volume"]}"#;
const COUNTS: &str = r#"{"levels": 1, "columns": ["order_counts"]}"#;
const ADDS: &str = r#"{"levels": 1, "columns": ["levels", "add_flow"]}"#;

/// A model with no memory, whose outputs show any change in its row. It is saved as `model`.
fn model(folder: &Folder, recipe: &str) -> Model {
    let mut builder = Builder::new(1, Recipe::from_json(recipe).unwrap().width());
    builder.linear(0, 3);
    fs::write(folder.path("model"), model_file(builder.graph, Some(recipe)).to_bytes()).unwrap();
    Model::load(folder.path("model")).unwrap()
}

fn case(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../market/tests/cases").join(name)
}

fn small() -> Config {
    Config { max_symbols: Some(4), ring_capacity: 1 << 10, prefault: false, ..Config::default() }
}

/// Twenty seconds of one symbol's best levels, with trades or without.
fn book_tickers(has_trades: bool) -> String {
    let second = |second: u64| {
        let time = format!(r#""s":"ABCUSDT","T":{0},"E":{0}"#, 1_700_000_000_000 + 1000 * second);
        let book = format!(r#"{{"e":"bookTicker","u":{second},"b":"100","B":"1","a":"101","A":"2",{time}}}"#);
        let trade = format!(r#"{{"e":"trade","t":{second},"p":"101","q":"{second}","m":false,{time}}}"#);
        if has_trades { format!("{book}\n{trade}\n") } else { format!("{book}\n") }
    };
    (1..=20).map(second).collect()
}

/// By symbol, the time and the outputs of each tick that reached the model.
type Answers = BTreeMap<String, Vec<(i64, Vec<f32>)>>;

/// Empty if the replay refuses the feed.
fn replayed(folder: &Folder, feed: &Path) -> Answers {
    let replay =
        folder.command(&format!("replay {} --model model --out -", feed.display())).output().unwrap();
    let text =
        if replay.status.success() { String::from_utf8(replay.stdout).unwrap() } else { String::new() };
    let mut answers = Answers::new();
    for row in rows(&text).into_iter().filter(|row| !row[4].is_empty()) {
        let outputs = row[4..].iter().map(|output| output.parse().unwrap()).collect();
        answers.entry(row[0].into()).or_default().push((row[2].parse().unwrap(), outputs));
    }
    answers
}

fn published(subscriber: &mut Subscriber, names: &[&String], model: &Model) -> Answers {
    let mut answers = Answers::new();
    while let Received::Prediction(tick) = subscriber.poll() {
        if tick.model_version == model.version() && !tick.outputs.is_empty() {
            let of_symbol = answers.entry(names[tick.symbol as usize].clone()).or_default();
            of_symbol.push((tick.time_ns, tick.outputs.into()));
        }
    }
    answers
}

/// One day of a gateway, whose second model comes after so many bytes.
struct Day<'a> {
    format: WireFormat,
    bytes: &'a [u8],
    names: &'a [&'a String],
    early_bytes: usize,
    is_swap: bool,
}

impl Day<'_> {
    /// The late model's answers, and whether the decoder found fault with the feed.
    fn trade(&self, first: &Model, late: &Model) -> Result<(Answers, bool), EngineError> {
        let mut engine = Engine::new(first, small()).unwrap();
        let control = engine.control().clone();
        self.names.iter().for_each(|name| _ = control.add_symbol(name).unwrap());
        let mut decoder = Decoder::new(&control, self.format).unwrap();
        let (early, rest) = self.bytes.split_at(self.early_bytes);
        engine.on_bytes(&mut decoder, early, 0).unwrap();
        let handle =
            if self.is_swap { control.swap(late).map(|()| control) } else { control.add_model(late, None) };
        let subscriber = handle.and_then(|handle| handle.subscribe());
        let decoded = engine.on_bytes(&mut decoder, rest, 0).and(engine.end_bytes(&mut decoder));
        assert!(subscriber.is_ok() || decoded.is_ok(), "a refused model has harmed the feed");
        Ok((published(&mut subscriber?, self.names, late), decoded.is_err()))
    }
}

#[test]
fn a_late_model_is_refused_or_predicts_what_its_replay_does() {
    let folder = Folder::new();
    let simulated =
        |format| record(format, Simulation { seed: 1, symbols: 2, ticks: 200 }, &folder.path("")).unwrap();
    let mut feeds =
        vec![(simulated(Format::Dbn), WireFormat::Dbn), (simulated(Format::Binance), WireFormat::Binance)];
    for name in ["f_mbp", "cmbp1", "bbo-1s", "tob"] {
        feeds.push((case(&format!("databento/{name}.dbn")), WireFormat::Dbn));
    }
    for (name, has_trades) in [("books.jsonl", false), ("both.jsonl", true)] {
        folder.write(name, &book_tickers(has_trades));
        feeds.push((folder.path(name), WireFormat::Binance));
    }
    let mut outcomes = BTreeMap::<_, u32>::new();
    for (feed, format) in feeds {
        let bytes = &fs::read(&feed).unwrap();
        let first = model(&folder, TOP);
        let by_first = replayed(&folder, &feed);
        let names = &by_first.keys().collect::<Vec<_>>();
        assert!(!names.is_empty(), "{}", feed.display());
        for recipe in [DEEP, TRADES, COUNTS, ADDS] {
            let late = model(&folder, recipe);
            let expected = replayed(&folder, &feed);
            for (early_bytes, is_swap) in [(0, true), (bytes.len() / 2, true), (bytes.len() * 3 / 4, false)] {
                let what = format!("{} with {recipe} after {early_bytes} bytes", feed.display());
                let outcome = match (Day { format, bytes, names, early_bytes, is_swap }).trade(&first, &late)
                {
                    Err(error) => {
                        assert!(matches!(error, EngineError::PoorFeed { .. }), "{what}: {error}");
                        assert!(expected.is_empty(), "{what}: {error}");
                        "the model is refused"
                    }
                    // Nothing shows that Binance's trades are missing but that they do not come.
                    Ok((_, true))
                        if format == WireFormat::Binance && recipe == TRADES && early_bytes == 0 =>
                    {
                        assert!(expected.is_empty(), "{what}");
                        "the trades are missed at the end"
                    }
                    Ok((live, _)) if expected.is_empty() => {
                        assert_eq!(live, expected, "{what}");
                        "the feed is refused"
                    }
                    Ok((live, has_failed)) => {
                        assert!(!has_failed && (early_bytes > 0 || live == expected), "{what}");
                        // A flow's first row counts from the model's start.
                        let agrees =
                            |(name, ticks): (&String, &Vec<_>)| expected[name].ends_with(&ticks[1..]);
                        assert!(live.iter().all(agrees), "{what}");
                        if live.values().any(|ticks| ticks.len() > 1) {
                            "they agree"
                        } else {
                            "it is too late"
                        }
                    }
                };
                *outcomes.entry((format.name(), outcome)).or_default() += 1;
            }
        }
    }
    for format in ["dbn", "binance"] {
        for outcome in ["the model is refused", "the feed is refused", "they agree"] {
            assert!(outcomes.contains_key(&(format, outcome)), "{outcomes:?}");
        }
    }
}

#[test]
fn a_feed_counts_across_a_restart_and_until_its_decoder_is_freed() {
    let folder = Folder::new();
    let models = [TOP, TRADES, DEEP].map(|recipe| model(&folder, recipe));
    let config = Config { journal: Some(folder.path("journal")), ..small() };
    let mut engine = Engine::new(&models[0], config.clone()).unwrap();
    let mut decoder = Decoder::new(engine.control(), WireFormat::Dbn).unwrap();
    engine.on_bytes(&mut decoder, &fs::read(case("databento/tob.dbn")).unwrap(), 0).unwrap();
    engine.control().add_model(&models[1], None).unwrap();
    engine.on_bytes(&mut decoder, &[], 0).unwrap();
    assert!(decoder.needs().contents.trades);
    drop(engine);

    let Recovered { mut engine, mut decoders, .. } = Engine::recover(&models, config, None).unwrap();
    assert_eq!(decoders[0].needs(), decoder.needs());
    engine.control().models().unwrap()[1].remove_model().unwrap();
    engine.on_bytes(&mut decoders[0], &[], 0).unwrap();
    assert!(!decoders[0].needs().contents.trades);

    let refusal = engine.control().swap(&models[2]).unwrap_err().to_string();
    assert!(refusal.starts_with("expected the 10 levels") && refusal.contains("dbn decoder"), "{refusal}");
    drop(decoders);
    engine.control().swap(&models[2]).unwrap();
}

#[test]
fn binance_has_no_order_counts_for_a_first_model_either() {
    let engine = Engine::new(&model(&Folder::new(), COUNTS), small()).unwrap();
    let refusal = Decoder::new(engine.control(), WireFormat::Binance).err().unwrap().to_string();
    assert!(refusal.starts_with("expected the order counts"), "{refusal}");
}
