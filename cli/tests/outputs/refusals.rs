//! An output replaces attick's own earlier work, other files only with `--overwrite`, and never an input.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use crate::folder::{Folder, rows, wait_for};

/// Runs a line of `sh` that must fail with `words`, and leave `file` as it was.
fn assert_spared(folder: &Folder, file: &str, line: &str, words: &str) {
    let before = folder.bytes(file);
    let (code, told) = folder.outcome(line);
    assert!(code == Some(1) && told.contains(words), "{line}: {code:?} {told}");
    assert!(folder.bytes(file) == before, "{line}");
}

#[test]
fn a_hurried_command_destroys_no_feed_checkpoint_or_model() {
    let folder = Folder::new();
    folder.day("days/1.csv", 20, 1);
    folder.day("days/2.csv", 20, 2);
    folder.write("model.pt", "PK\u{3}\u{4} a week of training");
    for (file, line) in [
        ("days/1.csv", "attick replay --out days/*.csv"),
        ("days/1.csv", "cat days/1.csv | attick replay - --out days/1.csv"),
        ("model.pt", "attick replay days --out model.pt"),
        ("vectors", "attick replay days --out vectors"),
    ] {
        assert_spared(&folder, file, line, "--overwrite");
    }
    assert_eq!(fs::read_dir(folder.path("days")).unwrap().count(), 2, "no draft is left");
}

#[test]
fn each_output_replaces_its_own_kind_and_other_files_only_when_told() {
    let folder = Folder::new();
    for (file, command) in [
        ("p.csv", "replay --out"),
        ("p.parquet", "replay --out"),
        ("r.html", "replay --report"),
        ("h.svg", "inspect --heatmap"),
    ] {
        let run = |more: &str| folder.run(&format!("{command} {file} --ticks {more}"));
        run("5");
        let first = folder.bytes(file);
        run("6");
        assert!(folder.bytes(file) != first, "{file}");

        fs::remove_file(folder.path(file)).unwrap();
        folder.write(file, "<svg>the user's own</svg>");
        assert_spared(&folder, file, &format!("attick {command} {file} --ticks 5"), "--overwrite");
        run("5 --overwrite");
        assert!(!folder.bytes(file).ends_with(b"own</svg>"), "{file}");
    }
    assert_spared(&folder, "h.svg", "attick replay --ticks 5 --out h.svg", "--overwrite");
}

#[test]
fn a_table_that_looks_like_a_result_is_spared() {
    let folder = Folder::new();
    let ours = folder.run("replay --ticks 5 --out -");
    let labelled: String = ours.lines().map(|line| format!("{line},1.0\n")).collect();
    let feed = "symbol,sequence,time_ns,status,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n\
                A,0,1,ok,2.5,1.0,2.0,1.0\n";
    for table in [labelled.as_str(), feed, &format!("{ours}# looks wrong to me\n")] {
        folder.write("p.csv", table);
        assert_spared(&folder, "p.csv", "attick replay --ticks 5 --out p.csv", "--overwrite");
    }
    // A copy has no mark, and is known by its content.
    folder.write("p.csv", &ours);
    folder.run("replay --ticks 7 --out p.csv");
    assert_eq!(rows(&folder.read("p.csv")).len(), 7);
}

#[test]
fn the_mark_tells_another_models_result_from_one_that_was_edited() {
    let folder = Folder::new();
    if rustix::fs::setxattr(folder.path("model"), "user.test", b"", rustix::fs::XattrFlags::empty()).is_err()
    {
        return attick_testing::skip("the temporary folder has no extended attributes");
    }
    folder.run("replay --ticks 5 --out p.csv");
    fs::rename(folder.path("p.csv"), folder.path("q.csv")).unwrap();
    folder.run("replay --ticks 5 --out q.csv --model model");
    folder.write("q.csv", &folder.read("q.csv").replace("warming", "ok"));
    assert_spared(&folder, "q.csv", "attick replay --ticks 5 --out q.csv --model model", "has been changed");
}

#[test]
fn a_page_that_has_lost_its_mark_is_replaced_only_if_it_is_unchanged() {
    let folder = Folder::new();
    for (name, command) in [("r.html", "replay --ticks 5 --report"), ("h.svg", "inspect --ticks 5 --heatmap")]
    {
        let save_by_renaming = |text: &str| {
            folder.write("saved", text);
            fs::rename(folder.path("saved"), folder.path(name)).unwrap();
        };
        folder.run(&format!("{command} {name}"));
        save_by_renaming(&folder.read(name));
        folder.run(&format!("{command} {name}"));
        save_by_renaming(&folder.read(name).replace("</svg>", "<text>my notes</text></svg>"));
        assert_spared(&folder, name, &format!("attick {command} {name}"), "--overwrite");
    }
}

#[test]
fn an_input_is_never_replaced_under_any_name() {
    let folder = Folder::new();
    folder.day("days/day.csv", 20, 0);
    for ending in ["csv", "html", "svg"] {
        symlink("days/day.csv", folder.path(&format!("soft.{ending}"))).unwrap();
        fs::hard_link(folder.path("days/day.csv"), folder.path(&format!("hard.{ending}"))).unwrap();
        symlink("model", folder.path(&format!("model.{ending}"))).unwrap();
    }
    fs::hard_link(folder.path("days/day.csv"), folder.path(".p.csv.part")).unwrap();
    let spared = |file: &str, line: &str| {
        assert_spared(&folder, file, &format!("attick {line} --overwrite"), "would overwrite a file that");
    };
    for (command, ending) in
        [("replay --out", "csv"), ("replay --report", "html"), ("inspect --heatmap", "svg")]
    {
        let (feed, model) = if ending == "svg" { ("--feed ", "") } else { ("", "--model ") };
        for link in ["soft", "hard"] {
            for input in ["days", "days/day.csv", "- < days/day.csv", &format!("{link}.{ending}")] {
                spared(&format!("{link}.{ending}"), &format!("{command} {link}.{ending} {feed}{input}"));
            }
        }
        spared("model", &format!("{command} model.{ending} {model}model"));
    }
    spared("days/day.csv", "replay days --out - >> days/day.csv");
    spared(".p.csv.part", "replay .p.csv.part --out p.csv");
    spared("days/day.csv", "replay days --jobs 1 --out days --out-format csv");
}

#[test]
fn jobs_spare_a_file_that_the_user_put_in_a_results_place() {
    let folder = Folder::new();
    folder.day("days/1.csv", 20, 1);
    let jobs = "replay days --jobs 1 --out out";
    folder.run(jobs);
    folder.write("out/1.parquet", "the user's own");
    for more in ["", "--model model"] {
        assert_spared(&folder, "out/1.parquet", &format!("attick {jobs} {more}"), "--overwrite");
    }
    assert!(folder.run(&format!("{jobs} --overwrite")).contains("1 scored"));
    assert!(folder.run(jobs).contains("1 up to date"));
}

#[test]
fn a_result_of_jobs_never_replaces_another_of_their_inputs() {
    let folder = Folder::new();
    folder.day("days/1.csv", 20, 1);
    folder.day("days/2.csv", 20, 2);
    fs::create_dir(folder.path("out")).unwrap();
    symlink("../days/2.csv", folder.path("out/1.parquet")).unwrap();
    assert_spared(
        &folder,
        "days/2.csv",
        "attick replay days --jobs 1 --out out --overwrite",
        "would overwrite",
    );
}

#[test]
fn of_two_runs_with_one_output_the_second_is_refused() {
    let folder = Folder::new();
    folder.day("day.csv", 20, 0);
    for (option, file) in [("--out", "p.csv"), ("--report", "r.html")] {
        let mut first =
            folder.command(&format!("replay - {option} {file}")).stdin(Stdio::piped()).spawn().unwrap();
        std::io::Write::write_all(first.stdin.as_mut().unwrap(), &folder.bytes("day.csv")).unwrap();
        let holds_a_lock = |first: &mut std::process::Child| {
            fs::read_to_string("/proc/locks").unwrap().contains(&format!(" WRITE {} ", first.id()))
        };
        wait_for(&mut first, "the lock", holds_a_lock);
        let told = folder.refusal(&format!("replay --ticks 5 {option} {file} --overwrite"));
        assert!(told.contains("another run is writing"), "{told}");
        assert!(first.wait().unwrap().success());
    }
    assert_eq!(rows(&folder.read("p.csv")).len(), 20);
}
