//! Folders, the order of their files, and the account of what was passed over.

use std::fs;
use std::os::unix::fs::symlink;

use attick_market::{Feed, FeedError, FeedOptions, Purpose, files_passed_over, recordings};

use crate::support::{Replay, files, replay, replay_files};
use crate::{account, assert_accounts_for};

const BOOKS: &str = "time_s,symbol,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n";
const TARDIS: &str = "exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount\n";

fn books(symbol: &str, times_s: &[i64]) -> String {
    let rows = times_s.iter().map(|time_s| format!("{time_s},{symbol},101,1,100,1\n"));
    BOOKS.to_owned() + &rows.collect::<String>()
}

fn symbols(replay: Replay) -> Vec<String> {
    replay.ticks().into_iter().map(|tick| tick.symbol).collect()
}

#[test]
fn each_file_of_a_folder_is_read_or_named() {
    let (folder, _) = files(&[
        ("licensed_feed.csv", books("A", &[1_700_000_002])),
        ("LOBSTER_ReadMe.txt", "Notes".into()),
        ("LICENSE", "Terms".into()),
        ("day.csv.CHECKSUM", "00ff".into()),
        ("_SUCCESS", String::new()),
    ]);
    let root = folder.path();
    fs::create_dir_all(root.join("2023/11")).unwrap();
    fs::write(root.join("2023/11/day.csv"), books("B", &[1_700_000_003])).unwrap();
    fs::write(root.join("z.csv"), books("C", &[1_700_000_001])).unwrap();
    symlink("nowhere", root.join("gone\u{1b}[2J.csv")).unwrap();
    symlink("z.csv", root.join("z_latest.csv")).unwrap();
    symlink(root, root.join("2023/loop")).unwrap();

    assert_eq!(symbols(replay(root)), ["C", "A", "B"]);
    assert_eq!(recordings(&[root]).unwrap().len(), 3);
    for account in [account(&[root], FeedOptions::default()), files_passed_over(&[root]).unwrap().to_string()]
    {
        for part in [
            r#"1 file whose link leads nowhere: "gone\u{1b}[2J.csv""#,
            r#"3 files of notes or checksums: "LICENSE", "LOBSTER_ReadMe.txt", "day.csv.CHECKSUM""#,
            r#"1 file whose name starts with . or _: "_SUCCESS""#,
            r#"2 files that another name leads to: "2023/loop", "z_latest.csv""#,
        ] {
            assert!(account.contains(part), "{account}");
        }
    }
}

#[test]
fn days_on_a_clock_from_midnight_go_by_their_names_or_dates_and_not_by_their_first_times() {
    let named = [("day1.csv", books("A", &[34_205, 34_300])), ("day2.csv", books("B", &[34_200, 34_300]))];
    assert_eq!(symbols(replay_files(&named)), ["A", "A", "B", "B"]);
    let numbered =
        [("day10.csv", books("B", &[34_200, 34_300])), ("day9.csv", books("A", &[34_200, 34_300]))];
    assert_eq!(symbols(replay_files(&numbered)), ["A", "A", "B", "B"]);
    let dated = [("01022020.csv", books("B", &[34_200])), ("12302019.csv", books("A", &[50_000]))];
    assert_eq!(symbols(replay_files(&dated)), ["A", "B"]);
}

#[test]
fn a_small_step_back_between_files_is_only_a_reversal_as_within_one() {
    let first = books("A", &[]) + "1700000000.5,A,101,1,100,1\n1700000001.5,A,101,1,100,2\n";
    let second = books("A", &[]) + "1700000001.25,A,101,1,100,3\n";
    for replay in
        [replay_files(&[("a", &first), ("b", &second)]), replay_files(&[("a", first.clone() + &second)])]
    {
        assert_eq!(replay.end.as_ref().unwrap().time_reversals, 1);
        assert_eq!(replay.ticks().iter().map(|tick| tick.restarts).collect::<Vec<_>>(), [false; 3]);
    }
}

#[test]
fn ready_rows_begin_a_new_day_by_the_same_rule() {
    let day = "time_s,symbol,x\n34200,A,1\n57600,A,2\n";
    for contents in [&[("a", day.to_owned()), ("b", day.replace(",1", ",3"))][..], &[("a", day.repeat(2))]] {
        let (_folder, paths) = files(contents);
        let options = FeedOptions { purpose: Purpose::vectors(1), ..FeedOptions::default() };
        let mut resets = Vec::new();
        let mut feed = Feed::open(&paths, options).unwrap();
        feed.for_each_row(|_, row| {
            resets.push(row.reset_model);
            Ok::<_, FeedError>(())
        })
        .unwrap();
        assert_eq!(resets, [false, false, true, false]);
    }
}

#[test]
fn equal_rows_in_the_files_of_two_symbols_are_no_overlap() {
    let header = "time_s,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n";
    let row = |time_s| format!("{time_s},101,1,100,1\n");
    let first = [header.to_owned(), row(34_200), row(34_201)].concat();
    let second = [header.to_owned(), row(34_201), row(34_202)].concat();
    let replay = replay_files(&[("AAPL.csv", first), ("MSFT.csv", second)]);
    assert_eq!(symbols(replay), ["AAPL", "AAPL", "MSFT", "MSFT"]);
}

#[test]
fn the_second_part_of_a_tardis_recording_needs_no_snapshot_but_a_later_day_does() {
    let row = |time_s: i64, rest| format!("x,BTC,0,{}000000,{rest}\n", 1_700_000_000 + time_s);
    let first = TARDIS.to_owned() + &row(0, "true,bid,100,1") + &row(0, "true,ask,101,1");
    let second = TARDIS.to_owned() + &row(1, "false,bid,100,2");
    let next_month = TARDIS.to_owned() + &row(2_600_000, "false,bid,100,3");
    let (_folder, paths) = files(&[("a", first), ("b", second), ("c", next_month)]);
    let replay = Replay::of(&paths, FeedOptions::default(), 10);
    assert_eq!(replay.briefs(), ["ok 1@100 / 1@101", "ok 2@100 / 1@101"]);
    assert_accounts_for(&paths, "1 message that had no snapshot to start from: \"BTC\"");
}

#[test]
fn a_damaged_file_fails_in_its_turn_after_the_ticks_that_the_one_before_owed() {
    let first = TARDIS.to_owned() + "x,BTC,0,1700000000000000,true,bid,100,1\n";
    let replay = replay_files(&[("a", first), ("b", "PK\x03\x04".into())]);
    replay.assert_fails_with("a zip archive");
    assert_eq!(replay.ticks.len(), 1);
}

#[test]
fn thousands_of_symbols_may_be_chosen_and_the_rest_are_counted_and_named() {
    let rows = (0..12_000).map(|row| format!("34200,S{},101,1,100,1\n", row % 6000));
    let (_folder, paths) = files(&[("day.csv", BOOKS.to_owned() + &rows.collect::<String>())]);
    let options =
        FeedOptions { symbols: (0..5000).map(|at| format!("s{at}")).collect(), ..FeedOptions::default() };
    assert_eq!(Replay::of(&paths, options.clone(), 1).ticks().len(), 10_000);
    let account = account(&paths, options);
    assert!(account.contains("passed over 1000 symbols not asked for: \"S5000\", \"S5001\""), "{account}");
    assert!(account.ends_with("\"S5007\" and others"), "{account}");
}

#[test]
fn lobster_pairs_are_found_among_many_whatever_their_compression_or_case() {
    let mut contents = Vec::new();
    for number in 0..200 {
        let ending = if number % 2 == 0 { "orderbook_1.csv" } else { "ORDERBOOK_1.csv.gz" };
        contents.push((format!("T{number}_2024-01-02_message_1.csv"), "34200.1,1,1,1,1000000,1\n"));
        contents.push((format!("T{number}_2024-01-02_{ending}"), "1010000,1,1000000,1\n"));
    }
    let contents: Vec<_> = contents.iter().map(|(name, text)| (name.as_str(), text)).collect();
    let (folder, _) = files(&contents);
    let expected: Vec<_> = (0..200).map(|number| format!("T{number}")).collect();
    assert_eq!(symbols(replay(folder.path())), expected);
    assert!(recordings(&[folder.path()]).unwrap().iter().map(Vec::len).eq([2; 200]));
}
