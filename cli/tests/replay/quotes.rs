//! `replay --quotes`.

use attick::market::{Kind, Side};
use attick::{Config, Engine, Event, Model};
use attick_market::{Feed, FeedOptions};
use attick_models::testing::Transformer;
use parquet::file::reader::SerializedFileReader;

use crate::folder::{Folder, rows};

const BOOKS: &str = "time_ns,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n\
                     1,150000.01,0.5,150000,2\n2,,,-0.25,3\n";

#[test]
fn the_quotes_follow_the_outputs_and_an_empty_side_is_empty() {
    let folder = Folder::new();
    folder.write("day.csv", BOOKS);
    let csv = folder.run("replay day.csv --model model --quotes --out -");
    assert!(
        csv.lines().next().unwrap().ends_with("output_2,bid_price,bid_size,ask_price,ask_size,stream,reset")
    );
    let quotes: Vec<_> = rows(&csv).iter().map(|row| row[7..].join(",")).collect();
    assert_eq!(quotes, ["150000,2,150000.01,0.5,0,0", "-0.25,3,,,0,0"]);

    folder.run("replay day.csv --model model --quotes --out out.parquet");
    let table = SerializedFileReader::try_from(folder.path("out.parquet").as_path()).unwrap();
    let table: Vec<_> = table.into_iter().map(|row| row.unwrap().to_string()).collect();
    let two_sided = "bid_size: 2.0, ask_price: 150000.01, ask_size: 0.5, stream: 0, reset: false}";
    assert!(table[0].ends_with(two_sided), "{table:?}");
    // The crate prints a negative number with an exponent.
    let one_sided =
        "bid_price: -2.5E-1, bid_size: 3.0, ask_price: null, ask_size: null, stream: 0, reset: false}";
    assert!(table[1].ends_with(one_sided), "{table:?}");
}

#[test]
fn a_copy_of_a_result_with_quotes_is_still_known_as_our_own() {
    let folder = Folder::new();
    folder.write("day.csv", BOOKS);
    for kind in ["csv", "parquet"] {
        folder.run(&format!("replay day.csv --model model --quotes --out out.{kind}"));
        std::fs::write(folder.path(&format!("copy.{kind}")), folder.bytes(&format!("out.{kind}"))).unwrap();
        folder.run(&format!("replay day.csv --model model --quotes --out copy.{kind}"));
    }
}

#[test]
fn a_result_without_quotes_is_not_up_to_date_for_them() {
    let folder = Folder::new();
    folder.write("day.csv", BOOKS);
    let jobs = "replay day.csv --model model --jobs 1 --out scores --out-format csv";
    folder.run(jobs);
    assert!(folder.run(&format!("{jobs} --quotes")).contains("1 scored"));
    assert!(folder.read("scores/day.csv").contains("150000.01"));
}

#[test]
fn a_journals_rows_mark_each_reset_of_a_stream() {
    let folder = Folder::new();
    let journal = Some(folder.path("day.journal"));
    let config = Config { max_symbols: Some(2), journal, ..Config::default() };
    let mut engine = Engine::new(&Model::embedded(), config).unwrap();
    engine.control().add_symbol("A").unwrap();
    let symbol = engine.control().add_symbol("B").unwrap();
    engine.on_event(&Event::level(symbol, 1, Side::Bid, 99, 1.0)).unwrap();
    for time_ns in 2..6 {
        if time_ns == 4 {
            engine.on_event(&Event::new(Kind::Gap, symbol, time_ns).more()).unwrap();
            engine.on_event(&Event::clear(symbol, time_ns).more()).unwrap();
            engine.on_event(&Event::level(symbol, time_ns, Side::Bid, 99, 1.0).more()).unwrap();
        }
        engine.on_event(&Event::level(symbol, time_ns, Side::Ask, 101, 1.0)).unwrap();
    }
    drop(engine);
    folder.run("replay day.journal --quotes --out out.csv");
    assert_eq!(marks(&folder.read("out.csv")), ["1,0", "1,0", "1,0", "1,1", "1,0"]);
}

/// Each row's `stream` and `reset`.
fn marks(csv: &str) -> Vec<String> {
    rows(csv).iter().map(|row| row[row.len() - 2..].join(",")).collect()
}

/// The marks in a table's replay, which must equal that of the journal of a gateway that got the same ticks.
fn marks_of_feed_and_journal(folder: &Folder, model_name: &str, table: &str) -> Vec<String> {
    folder.write("day.csv", table);
    let model = Model::load(folder.path(model_name)).unwrap();
    let journal = Some(folder.path("day.journal"));
    let mut engine =
        Engine::new(&model, Config { max_symbols: Some(2), journal, ..Config::default() }).unwrap();
    let options = FeedOptions { purpose: attick_replay::purpose(&model).unwrap(), ..FeedOptions::default() };
    let mut feed = Feed::open(&[folder.path("day.csv")], options).unwrap();
    let mut symbols = 0;
    while let Some(batch) = feed.next_batch().unwrap() {
        for name in &batch.symbols[symbols..] {
            engine.control().add_symbol(name).unwrap();
        }
        symbols = batch.symbols.len();
        batch.events.iter().for_each(|event| engine.on_event(event).unwrap());
        batch.rows().for_each(|row| engine.on_row(row.symbol, row.time_ns, row.values).unwrap());
    }
    drop(engine);
    let replay = |input| {
        folder.run(&format!("replay {input} --model {model_name} --quotes --out {input}.csv"));
        marks(&folder.read(&format!("{input}.csv")))
    };
    let of_feed = replay("day.csv");
    assert_eq!(of_feed, replay("day.journal"));
    of_feed
}

#[test]
fn a_feed_and_its_journal_mark_the_same_resets_of_books() {
    let table = "time_s,symbol,status,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n\
                 10,A,ok,101,1,99,1\n11,B,ok,101,1,99,1\n12,A,gap,,,,\n13,A,ok,101,1,99,1\n\
                 14,B,ok,101,1,99,1\n1,A,ok,101,1,99,1\n2,B,ok,101,1,99,1\n";
    let found = marks_of_feed_and_journal(&Folder::new(), "model", table);
    assert_eq!(found, ["0,0", "1,0", "0,0", "0,1", "1,0", "0,1", "1,1"]);

    let folder = Folder::new();
    let graph = Transformer { inputs: 4, ..Transformer::new(8, 2, 2, 16, 8) }.graph(0);
    folder.save_model("pair", graph, Some(r#"{"levels": 1, "columns": ["spread"], "basket": ["A", "B"]}"#));
    let found = marks_of_feed_and_journal(&folder, "pair", table);
    assert_eq!(found, ["0,0", "0,0", "0,0", "0,1", "0,0", "0,0", "0,1"]);
}

#[test]
fn a_feed_and_its_journal_mark_the_restart_after_an_overflow() {
    let table = "time_s,a,b,c,d\n10,1,2,3,4\n11,3e38,-3e38,3e38,3e38\n12,1,2,3,4\n13,1,2,3,4\n1,1,2,3,4\n";
    let folder = Folder::new();
    assert_eq!(marks_of_feed_and_journal(&folder, "vectors", table), ["0,0", "0,0", "0,1", "0,0", "0,1"]);
    assert_eq!(rows(&folder.read("day.csv.csv"))[1][3], "overflow");
}
