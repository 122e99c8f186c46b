//! `book` and `features`, through the real binary.

use assert_cmd::Command;
use attick::market::Format;

const BOOKS: &str = "symbol,time_ns,status,ask_price_1,ask_size_1,bid_price_1,bid_size_1
\"'=A,\"\"1\"\"\",10,ok,101,7,99,0.00000001
B,20,one_sided,,,150000.01,3
B,30,halted,0.29,1,-0.5,2
B,40,gap,0.29,1,0.28,2
";

fn attick(args: &[&str], input: &str) -> assert_cmd::assert::Assert {
    Command::new(env!("CARGO_BIN_EXE_attick")).args(args).write_stdin(input).assert()
}

#[test]
fn book_reads_its_own_output_back_unchanged() {
    let output = attick(&["book", "-"], BOOKS).success().stdout(BOOKS);
    assert!(String::from_utf8_lossy(&output.get_output().stderr).ends_with("anomalies: gaps 1\n"));
}

#[test]
fn features_has_only_the_rows_that_reach_the_model() {
    let recipe = r#"{"levels": 1, "columns": ["spread"]}"#;
    // Files keep the recipe's fingerprint, so it must never change.
    let expected =
        "symbol,time_ns,spread,status,reset,recipe\n\"'=A,\"\"1\"\"\",10,200.0,ok,0,r3d341f7e1d622252\n";
    attick(&["features", "-", "--recipe", recipe], BOOKS).success().stdout(expected);
    attick(&["features", "-", "--recipe", recipe], expected).success().stdout(expected);
}

#[test]
fn features_counts_the_ticks_that_have_no_row() {
    let recipe = r#"{"levels": 1, "columns": ["spread"]}"#;
    let output = attick(&["features", "-", "--recipe", recipe], "spread\n1\nnan\ninf\n").success();
    let summary = String::from_utf8_lossy(&output.get_output().stderr);
    assert!(summary.contains("input: passed over 2 ticks with the status invalid"), "{summary}");
}

#[test]
fn damage_is_one_line_after_the_ticks_before_it() {
    let message = "attick: standard input: line 6, column 4 (ask_price_1): expected a number, found \"x\"\n";
    attick(&["book", "-"], &format!("{BOOKS}B,50,ok,x,1,1,1\n")).code(1).stdout(BOOKS).stderr(message);
}

#[test]
fn the_simulator_gives_the_ticks_asked_for() {
    for command in ["book", "features"] {
        let output =
            attick(&[command, "--ticks", "25", "--simulated-symbols", "3", "--symbol", "SIM2"], "").success();
        let text = String::from_utf8_lossy(&output.get_output().stdout);
        assert_eq!(text.lines().skip(1).map(|row| row.starts_with("SIM2,")).collect::<Vec<_>>(), [true; 25]);
    }
}

#[test]
fn the_help_lists_every_format() {
    let help = attick(&["book", "-h"], "").success().get_output().stdout.clone();
    let words = String::from_utf8(help).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains(&Format::ALL.map(Format::name).join(", ")), "{words}");
    attick(&["book", "-", "--format", "CSV"], BOOKS).success();
}
