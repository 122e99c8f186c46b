//! `replay` and `tail`, through the real binary.

#[path = "../common/folder.rs"]
mod folder;
mod growth;
mod jobs;
mod quotes;
mod report;
mod statics;

use std::io::{BufRead, BufReader};

use attick::{Model, compare};
use folder::{Folder, rows};

/// The numbers in a symbol's rows, from column `first` on.
fn numbers(csv: &str, symbol: &str, first: usize) -> Vec<f32> {
    let rows = rows(csv).into_iter().filter(|row| row[0] == symbol);
    rows.flat_map(|row| row.into_iter().skip(first)).map(|cell| cell.parse().unwrap()).collect()
}

#[test]
fn at_any_pace_and_on_any_device_the_rows_are_the_references() {
    let folder = Folder::new();
    let feed = "--ticks 3000 --simulated-symbols 2";
    let model = Model::load(folder.path("model")).unwrap();
    let features = folder.run(&format!("features {feed} --model model"));
    // Each row ends with its status, reset and recipe.
    let features: String =
        features.lines().map(|line| format!("{}\n", line.rsplitn(4, ',').last().unwrap())).collect();
    for how in ["--pace max", "--batch 50", "--pace 1000x", "--device reference"] {
        let summary = folder.run(&format!("replay {feed} --model model --out out.csv {how}"));
        assert!(summary.contains("ok 2972, warming 28") && summary.contains("p99.9"), "{summary}");
        let csv = folder.read("out.csv");
        assert!(csv.starts_with("symbol,sequence,time_ns,status,output_0,output_1,output_2\n"));
        for symbol in ["SIM", "SIM1"] {
            let right = model.reference(&numbers(&features, symbol, 2)).unwrap();
            let worst = compare(&numbers(&csv, symbol, 4), &right, 3);
            assert!(worst.passed(), "{how}: {worst}");
        }
    }
}

#[test]
fn a_paced_replay_shortens_a_long_silence_and_says_so() {
    let folder = Folder::new();
    let week = "time_ns,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n\
                1700000000000000000,101,1,100,2\n1700604800000000000,102,1,100,2\n";
    folder.write("week.csv", week);
    let summary = folder.run("replay week.csv --model model --pace recorded --max-silence 0.01");
    assert!(summary.contains("pace       shortened 1 silence to 10.0 ms, which saved 7 days"), "{summary}");
    assert!(!folder.run("replay week.csv --model model --pace 1e9x").contains("shortened"));
}

#[test]
fn one_core_gives_the_same_rows() {
    let folder = Folder::new();
    for how in ["--pace max", "--batch 50"] {
        let arguments = format!("replay --model model --ticks 9000 --out - {how}");
        let pinned = std::thread::scope(|scope| {
            let on_one_core = || {
                assert!(core_affinity::set_for_current(core_affinity::get_core_ids().unwrap()[0]));
                folder.run(&arguments)
            };
            scope.spawn(on_one_core).join().unwrap()
        });
        assert!(pinned == folder.run(&arguments), "{how}");
    }
}

#[test]
fn a_slow_reader_of_the_output_loses_nothing_and_a_closed_pipe_is_quiet() {
    let folder = Folder::new();
    let start =
        || folder.command("replay --model vectors --ticks 200000 --batch 64 --out -").spawn().unwrap();
    let slow = start();
    std::thread::sleep(std::time::Duration::from_secs(1));
    let csv = String::from_utf8(slow.wait_with_output().unwrap().stdout).unwrap();
    assert!(rows(&csv).iter().map(|row| row[1].parse::<u32>().unwrap()).eq(0..200_000));

    let mut cut = start();
    drop(cut.stdout.take());
    let output = cut.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn a_failed_run_keeps_the_old_file_or_the_ticks_before_the_error() {
    let folder = Folder::new();
    let book = "ask_price_1,ask_size_1,bid_price_1,bid_size_1\n101,1,100,2\n100,1,100,2\n";
    folder.write("book.csv", &format!("{book}101,oops,100,2\n"));
    folder.run("replay --ticks 5 --out out.csv");
    let earlier = folder.read("out.csv");
    for (args, words) in [
        ("absent.csv --model model", "absent.csv"),
        ("--model book.csv", "book.csv"),
        ("--model model --publish book.csv", "expected a prediction ring"),
        ("--model model --simulated-symbols 3 --max-symbols 1", "--symbol"),
    ] {
        assert!(folder.refusal(&format!("replay --out out.csv {args}")).contains(words), "{args}");
        assert_eq!(folder.read("out.csv"), earlier);
    }
    for out in ["./book.csv", "./model"] {
        assert!(
            folder.refusal(&format!("replay book.csv --model model --out {out}")).contains("would overwrite")
        );
    }
    let told = folder.refusal("replay book.csv --model model --out new.csv");
    assert!(told.contains("oops") && told.contains("new.csv has the ticks before this"), "{told}");
    let csv = folder.read("new.csv");
    let labels: Vec<_> = rows(&csv).iter().map(|row| (row[3], row[4].is_empty())).collect();
    assert_eq!(labels, [("warming", false), ("crossed", true)]);
}

#[test]
fn tail_prints_what_replay_published() {
    let folder = Folder::new();
    assert!(folder.refusal("tail ring").contains("ring"));
    let follower = folder.command("tail ring --follow --from-start --count 500").spawn().unwrap();
    let written = folder.run("replay --model model --ticks 500 --simulated-symbols 2 --publish ring --out -");
    let tailed = String::from_utf8(follower.wait_with_output().unwrap().stdout).unwrap();
    let without_ring_columns =
        |csv| rows(csv).iter().map(|row| [&row[..4], &row[6..]].concat()).collect::<Vec<_>>();
    assert_eq!(without_ring_columns(&tailed), rows(&written));

    let newest = folder.run("tail ring --newest --symbol SIM1");
    assert_eq!(
        without_ring_columns(&newest),
        [rows(&written).into_iter().rfind(|row| row[0] == "SIM1").unwrap()]
    );
    assert_eq!(rows(&folder.run("tail ring")).len(), 0);
}

#[test]
fn tail_tells_a_dead_writer_and_follows_the_next() {
    let folder = Folder::new();
    let mut writer = folder.command("replay --model model --pace recorded --publish ring").spawn().unwrap();
    let mut follower = folder.command("tail ring --follow").spawn().unwrap();
    let mut printed = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(printed.nth(1).unwrap().starts_with("SIM,"));
    writer.kill().unwrap();
    writer.wait().unwrap();
    assert!(folder.refusal("tail ring").contains("the writer died"));

    folder.write("book.csv", "symbol,ask_price_1,ask_size_1,bid_price_1,bid_size_1\nNEXT,101,1,100,2\n");
    folder.run("replay book.csv --model model --publish ring");
    assert!(printed.any(|line| line.starts_with("NEXT,0,")));
    follower.kill().unwrap();
    assert!(String::from_utf8(follower.wait_with_output().unwrap().stderr).unwrap().contains("a new writer"));
}
