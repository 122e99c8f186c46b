//! `replay --quotes`.

use attick::market::{Kind, Side};
use attick::{Config, Engine, Event, Model};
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
fn a_journals_rows_mark_each_start_of_a_stream() {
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
    let marks: Vec<_> =
        rows(&folder.read("out.csv")).iter().map(|row| row[row.len() - 2..].join(",")).collect();
    assert_eq!(marks, ["1,0", "1,1", "1,0", "1,1", "1,0"]);
}
