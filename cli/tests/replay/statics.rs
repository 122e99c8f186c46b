//! `--static`.

use attick_models::testing::Builder;

use crate::folder::{Folder, rows};

/// With `statics`, a window model of the top of the book and one static input, and a day each of AAPL and
/// MSFT.
fn with_two_symbols() -> Folder {
    let folder = Folder::new();
    let mut builder = Builder::of_window(0, 2, 5);
    builder.graph.statics = 1;
    let newest = builder.rows(0, 1, 1);
    builder.dense(newest, 1);
    folder.save_model("statics", builder.graph, Some(r#"{"levels": 1}"#));
    for symbol in ["AAPL", "MSFT"] {
        folder.write(
            &format!("days/{symbol}.csv"),
            &folder.run("book --levels 1 --ticks 9").replace("SIM", symbol),
        );
    }
    folder
}

#[test]
fn a_name_that_no_symbol_has_is_an_error_and_gives_no_result() {
    let folder = with_two_symbols();
    for more in ["--static 0", "--static 0 --symbol AAPL", "--static AAPL=1 --static MSFT=2"] {
        let told = folder.refusal(&format!("replay days --model statics --static APPL=1 {more} --out p.csv"));
        assert!(told.contains("\"APPL\"") && !folder.path("p.csv").exists(), "{told}");
    }
    for command in
        ["verify days/AAPL.csv", "replay days --jobs 1 --out out", "replay days --jobs 1 --out out"]
    {
        let (code, told) =
            folder.outcome(&format!("attick {command} --model statics --static 0 --static APPL=1"));
        assert!(code == Some(1) && told.contains("\"APPL\""), "{told}");
    }
}

#[test]
fn names_may_be_of_symbols_in_other_files_or_left_out() {
    let folder = with_two_symbols();
    let both = "--model statics --static aapl=1 --static MSFT=2";
    folder.run(&format!("replay days --jobs 1 --out out {both}"));
    assert!(folder.run(&format!("replay days --jobs 1 --out out {both}")).contains("2 up to date"));
    folder.run(&format!("verify days {both}"));
    let named = folder.run(&format!("replay days --symbol AAPL --out - {both}"));
    let general =
        |value| folder.run(&format!("replay days/AAPL.csv --out - --model statics --static {value}"));
    assert!(rows(&named) == rows(&general(1)) && rows(&named) != rows(&general(2)));
}
