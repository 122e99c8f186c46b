//! The loads of `attick bench`. How long they take is not tested, only what is timed and told.

#[path = "common/folder.rs"]
mod folder;

use folder::Folder;
use serde_json::Value;

fn bench(args: &str) -> Value {
    serde_json::from_str(&Folder::new().run(&format!("bench --model model --seconds 0 --json {args}")))
        .unwrap()
}

#[test]
fn every_load_is_timed_unless_some_are_chosen() {
    let all = bench("--device cpu");
    let places = [
        "",
        "/back_to_back",
        "/sparse/warm",
        "/sparse/cold",
        "/sparse/kept_warm",
        "/symbols",
        "/opening/batched",
        "/opening/one_at_a_time",
    ];
    for place in places {
        assert!(all.pointer(place).unwrap()["p50_ns"].as_u64() > Some(0), "{place} in {all}");
    }
    let sparse = &all["sparse"];
    assert!(sparse["kept_warm_from_due"]["p50_ns"].as_u64() >= sparse["kept_warm"]["p50_ns"].as_u64());

    let chosen = bench("--load opening,symbols --symbols 7");
    assert!(chosen.as_object().unwrap().keys().eq(["opening", "symbols"]), "{chosen}");
    assert_eq!([&chosen["opening"]["symbols"], &chosen["symbols"]["count"]], [7, 7]);
}

#[test]
fn the_text_has_a_line_for_each_measurement() {
    let text = Folder::new().run("bench --model model --seconds 0 --symbols 3");
    let names: Vec<_> = text.lines().map(|line| line[..13].trim_end()).collect();
    let warm = ["spaced", "back to back", "after 10 ms", "floor", "run"];
    assert_eq!(names, [&warm[..], &["sparse", "kept warm", "symbols", "opening"]].concat());
}
