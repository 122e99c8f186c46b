//! `replay --jobs`.

use std::fs;

use attick::compare;

use crate::folder::{Folder, rows};
use crate::numbers;

/// A folder with simulated days under these names.
fn with_days(names: &[&str], ticks: u32) -> Folder {
    let folder = Folder::new();
    for (seed, name) in names.iter().enumerate() {
        folder.day(name, ticks, seed);
    }
    folder
}

fn listing(folder: &Folder, name: &str) -> Vec<String> {
    let names = fs::read_dir(folder.path(name)).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn each_result_is_that_of_its_file_alone_and_namesakes_stay_apart() {
    let folder = with_days(&["a/day.csv", "b/day.csv", "b/other.csv"], 3000);
    let told = folder.run("replay a b --model model --jobs 2 --out out --out-format csv");
    assert!(told.contains("3 scored, 0 up to date, 0 failed; 9000 ticks"), "{told}");
    for (day, result) in [("a/day", "a_day"), ("b/day", "b_day"), ("b/other", "other")] {
        let alone = folder.run(&format!("replay {day}.csv --model model --out -"));
        let scored = folder.read(&format!("out/{result}.csv"));
        let labels = |csv| rows(csv).iter().map(|row| row[..4].join(",")).collect::<Vec<_>>();
        assert_eq!(labels(&scored), labels(&alone));
        let right: Vec<_> = numbers(&alone, "SIM", 4).into_iter().map(f64::from).collect();
        assert!(compare(&numbers(&scored, "SIM", 4), &right, 3).passed(), "{day}");
    }
}

#[test]
fn a_rerun_does_only_what_has_changed() {
    let folder = with_days(&["days/1.csv", "days/2.csv"], 100);
    let scored = |more: &str| {
        let told = folder.run(&format!("replay days --jobs all --out out{more}"));
        told.lines().filter(|line| line.starts_with("scored")).count()
    };
    assert_eq!([scored(""), scored("")], [2, 0]);
    folder.write("days/1.csv", &folder.run("book --levels 1 --ticks 100 --seed 9"));
    assert_eq!(scored(""), 1, "another input");
    fs::remove_file(folder.path("out/2.parquet")).unwrap();
    assert_eq!(scored(""), 1, "a lost result");
    assert_eq!([scored(" --model model"), scored(" --model model")], [2, 0], "another model");
    assert_eq!(scored(" --model model --ticks 5"), 2, "other settings");
}

#[test]
fn renames_reach_each_file_and_its_receipt() {
    let folder = with_days(&["day.csv"], 20);
    folder.write("day.csv", &folder.read("day.csv").replacen("symbol", "whatnot", 1));
    let run = |more: &str| folder.run(&format!("replay day.csv --jobs 1 --out out --out-format csv {more}"));
    let told = run("--rename whatnot=symbol");
    assert!(told.contains("1 scored") && told.contains("whatnot"), "{told}");
    assert_eq!(rows(&folder.read("out/day.csv"))[0][0], "SIM");
    let told = run("--rename whatnot=symbol");
    assert!(told.contains("1 up to date") && told.contains("whatnot"), "{told}");
    assert!(run("--rename whatnot=").contains("1 scored"));
    assert_eq!(rows(&folder.read("out/day.csv"))[0][0], "day");
}

#[test]
fn a_damaged_file_leaves_no_result_and_stops_no_other() {
    let folder = with_days(&["days/good.csv"], 100);
    folder.write("days/bad.csv", &format!("{}SIM,1,ok,oops,1,1,1\n", folder.read("days/good.csv")));
    let output = folder.command("replay days --jobs 1 --out out").output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && errors.contains("bad.csv: line 102"), "{errors}");
    assert_eq!(listing(&folder, "out"), [".good.parquet.json", "good.parquet"]);
}

#[test]
fn a_file_that_is_no_result_is_never_replaced() {
    let folder = with_days(&["days/1.csv"], 100);
    let day = folder.read("days/1.csv");
    let output = folder.command("replay days --jobs 1 --out days --out-format csv").output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("choose another folder"));
    assert_eq!(folder.read("days/1.csv"), day);
    assert!(folder.refusal("replay days --jobs 1 --out all.parquet").contains("expected a folder"));
}

#[test]
fn a_killed_run_shows_no_part_of_a_result_and_the_next_finishes_it() {
    let folder = with_days(&["day.csv"], 50_000);
    let command = "replay day.csv --model model --jobs 1 --out out --out-format csv";
    let mut killed = folder.command(command).spawn().unwrap();
    let draft = folder.path("out/.day.csv.part");
    while !draft.metadata().is_ok_and(|draft| draft.len() > 0) && killed.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    killed.kill().unwrap();
    killed.wait().unwrap();
    let is_whole = || rows(&folder.read("out/day.csv")).len() == 50_000;
    assert!(!folder.path("out/day.csv").exists() || is_whole());
    folder.run(command);
    assert!(is_whole());
    assert_eq!(listing(&folder, "out"), [".day.csv.json", "day.csv"]);
}

#[test]
fn with_merge_each_folder_is_one_recording() {
    let folder = Folder::new();
    let header = "symbol,time_ns,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n";
    folder.write("monday/a.csv", &format!("{header}A,1,101,1,100,2\nA,3,102,1,100,2\n"));
    folder.write("monday/b.csv", &format!("{header}B,2,11,1,10,2\n"));
    let jobs = "--model model --merge --jobs 1 --out scores --out-format csv";
    folder.run(&format!("replay monday {jobs}"));
    let table = folder.read("scores/monday.csv");
    assert_eq!(table.lines().skip(1).map(|line| &line[..1]).collect::<String>(), "ABA");
    assert!(folder.run(&format!("replay monday {jobs}")).contains("1 up to date"));
    assert!(folder.refusal(&format!("replay monday/a.csv {jobs}")).contains("expected a folder"));
}

#[test]
fn the_inputs_of_an_unnamed_model_are_matched_by_the_first_files_names() {
    let folder = Folder::new();
    folder.write("days/1.csv", "symbol,a,b,c,d\nX,1,2,3,4\n");
    folder.write("days/2.csv", "symbol,d,c,b,a\nX,4,3,2,1\n");
    let jobs = "--model vectors --jobs 1 --out scores --out-format csv";
    folder.run(&format!("replay days/2.csv {jobs}"));
    let by_position = folder.read("scores/2.csv");
    assert!(folder.run(&format!("replay days {jobs}")).contains("2 scored"));
    assert!(
        folder.read("scores/2.csv") == folder.read("scores/1.csv")
            && folder.read("scores/1.csv") != by_position
    );
    folder.write("days/3.csv", "symbol,a,b,c,e\nX,1,2,3,4\n");
    assert!(folder.outcome(&format!("attick replay days {jobs}")).1.contains("input \"d\""));
}
