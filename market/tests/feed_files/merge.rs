//! Files interleaved by time.

use std::path::Path;

use attick_market::{Feed, FeedError, FeedOptions, Format, Purpose, Simulation, recording};

use crate::case;
use crate::support::{Replay, Seen, files, replay};

fn merged(paths: &[impl AsRef<Path>]) -> Replay {
    Replay::of(paths, FeedOptions { merge: true, ..FeedOptions::default() }, 10)
}

fn books(symbol: &str, times_s: &[i64]) -> String {
    let rows = times_s.iter().map(|time_s| format!("{time_s},{symbol},101,1,100,1\n"));
    "time_s,symbol,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n".to_owned() + &rows.collect::<String>()
}

#[test]
fn a_recording_split_by_symbol_and_then_by_time_merges_into_the_whole() {
    for format in [Format::DatabentoCsv, Format::Tardis, Format::Binance, Format::Csv] {
        let folder = tempfile::tempdir().unwrap();
        let whole =
            recording::record(format, Simulation { seed: 5, symbols: 3, ticks: 900 }, folder.path()).unwrap();
        let text = std::fs::read_to_string(&whole).unwrap();
        let mut lines = text.split_inclusive('\n');
        let header = if format == Format::Binance { "" } else { lines.next().unwrap() };
        let mut by_symbol = [const { Vec::new() }; 3];
        for line in lines {
            by_symbol[usize::from(line.contains("SIM1")) + 2 * usize::from(line.contains("SIM2"))].push(line);
        }
        let mut paths = Vec::new();
        // The names of two families differ only in a digit, and the third has none of its own.
        for (lines, names) in by_symbol.iter().zip([["xa", "xb"], ["one_1", "one_2"], ["two_1", "two_2"]]) {
            for (half, name) in lines.chunks(lines.len().div_ceil(2)).zip(names) {
                paths.push(folder.path().join(name));
                std::fs::write(&paths[paths.len() - 1], header.to_owned() + &half.concat()).unwrap();
            }
        }
        assert!(merged(&paths).ticks() == replay(&whole).ticks(), "{format}");
    }
}

#[test]
fn days_on_a_clock_from_midnight_are_merged_one_after_another() {
    let (folder, _) = files(&[
        ("A_2024-01-02.csv", books("A", &[34_200, 34_202])),
        ("A_2024-01-03.csv", books("A", &[34_201, 34_203])),
        ("B_2024-01-02.csv", books("B", &[34_201])),
        ("B_2024-01-03.csv", books("B", &[34_200, 34_202])),
    ]);
    let brief = |tick: &Seen| format!("{}{}", tick.symbol, tick.time_ns / 1_000_000_000 - 34_200);
    let ticks: Vec<_> = merged(&[folder.path()]).ticks().iter().map(brief).collect();
    assert_eq!(ticks, ["A0", "B1", "A2", "B0", "A1", "B2", "A3"]);
}

#[test]
fn ready_rows_are_merged_too() {
    let (_folder, paths) = files(&[
        ("a.csv", "time_s,symbol,x,y\n1,A,1,2\n3,A,5,6\n"),
        ("b.csv", "time_s,symbol,x,y\n2,B,3,4\n4,B,7,8\n"),
    ]);
    let options = FeedOptions { merge: true, purpose: Purpose::vectors(2), ..FeedOptions::default() };
    let mut values = Vec::new();
    let mut feed = Feed::open(&paths, options).unwrap();
    feed.for_each_row(|_, row| {
        values.extend_from_slice(row.values);
        Ok::<_, FeedError>(())
    })
    .unwrap();
    assert_eq!(values, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
}

#[test]
fn what_cannot_be_interleaved_is_refused() {
    let twice = files(&[("a.csv", books("A", &[10, 12])), ("b.csv", books("A", &[11, 13]))]);
    merged(&twice.1).assert_fails_with("expected each symbol in one file at a time, found \"A\" also in");
    let clocks = files(&[("a.csv", books("A", &[34_200])), ("b.csv", books("B", &[1_700_000_000]))]);
    merged(&clocks.1).assert_fails_with("a.csv: expected times with dates");
    merged(&[case("itch/rotate")]).assert_fails_with("found a capture");
}

#[test]
fn damage_in_one_file_comes_after_all_earlier_ticks_of_all() {
    let damaged = books("A", &[10, 12]) + "14,A,x,1,100,1\n";
    let (_folder, paths) = files(&[("a.csv", damaged), ("b.csv", books("B", &[11, 20]))]);
    let replay = merged(&paths);
    replay.assert_fails_with("a.csv: line 4");
    assert_eq!(replay.ticks.len(), 3);
}
