//! Memory and work that follow the job. Each command runs under `ulimit -v`, which bounds what it may even
//! reserve.

use attick_market::{Event, Limits, Market, Side};
use attick_models::graph::{Op, Reduce, Unary};
use attick_models::testing::Builder;

use crate::folder::Folder;

/// The exit code and all that was printed, with 400 MB of address space.
fn in_little_memory(folder: &Folder, arguments: &str) -> (Option<i32>, String) {
    folder.outcome(&format!("ulimit -v 400000; attick {arguments} >&2"))
}

#[test]
fn a_short_feed_needs_little_address_space() {
    let folder = Folder::new();
    folder.day("days/1.csv", 10, 1);
    folder.day("days/2.csv", 10, 2);
    for arguments in [
        "replay --ticks 10",
        "replay days/1.csv --out p.parquet --report r.html",
        "replay days --jobs 2 --out out",
        "book days",
        "features days",
        "verify",
    ] {
        let (code, told) = in_little_memory(&folder, arguments);
        assert_eq!(code, Some(0), "{arguments}: {told}");
    }
}

#[test]
fn books_that_grow_equal_those_that_were_reserved() {
    // Several doublings of both pools.
    const ORDERS: u64 = 200_000;
    let limits = Limits::default();
    let books = [Market::new(limits), Market::growing(limits)].map(|market| {
        let mut market = market.unwrap();
        for id in 0..ORDERS {
            market.apply(&Event::add((id % 2) as u32, 0, id, Side::Ask, (id / 3) as i64, 1.0)).unwrap();
        }
        assert_eq!(market.live_orders(), ORDERS as usize);
        [0, 1].map(|symbol| {
            market.book(symbol).asks.iter().map(|level| (level.price, level.size)).collect::<Vec<_>>()
        })
    });
    assert!(books[0] == books[1] && books[0][0].len() > 60_000);
}

#[test]
fn ten_thousand_outputs_need_little_memory_and_lose_no_row() {
    let folder = Folder::new();
    let mut builder = Builder::new(0, 4);
    builder.linear(0, 10_000);
    folder.save_model("wide", builder.graph, Some(r#"{"levels": 1}"#));
    folder.day("day.csv", 10, 0);
    for how in
        ["--out p.parquet --report r.html", "--publish ring", "--device reference", "--jobs 1 --out out"]
    {
        let (code, told) = in_little_memory(&folder, &format!("replay day.csv --model wide {how}"));
        assert_eq!(code, Some(0), "{how}: {told}");
    }
    // More ticks than such a model's ring holds.
    let table = folder.run("replay --ticks 1100 --model wide --batch 7 --out -");
    let sequences = table.lines().skip(1).map(|line| line.split(',').nth(1).unwrap().parse::<u32>().unwrap());
    assert!(sequences.eq(0..1100));
}

#[test]
fn too_many_ticks_to_hold_are_refused_at_once() {
    let folder = Folder::new();
    for command in ["verify --model vectors", "verify --model model", "inspect vectors --heatmap h.svg"] {
        let (code, told) = in_little_memory(&folder, &format!("{command} --ticks 10000000000"));
        assert!(code == Some(1) && told.contains("expected at most") && told.contains("--ticks"), "{told}");
    }
    folder.day("day.csv", 50, 0);
    assert!(folder.run("verify day.csv --model model --ticks 10000000000").contains("50 ticks"));
}

#[test]
fn verify_samples_the_windows_of_a_costly_model_unless_given_ticks() {
    let folder = Folder::new();
    let mut builder = Builder::of_window(0, 1000, 4);
    let embedded = builder.dense(0, 128);
    let bent = builder.unary(Unary::Relu, embedded);
    let hidden = builder.dense(bent, 128);
    builder.graph.push(Op::Reduce { function: Reduce::Max, axis: 0 }, &[hidden]);
    folder.save_model("long", builder.graph, None);
    let told = folder.run("verify --model long");
    assert_eq!(told.matches("windows spread over 2000 ticks").count(), 2, "{told}");
    assert_eq!(folder.run("verify --model long --ticks 1010").matches("reference, 1010 ticks").count(), 2);
}
