//! Recordings as people keep them: each vendor's rules, and feeds of several files.

mod binance;
mod cuts;
mod databento;
mod extra;
mod folders;
mod in_memory;
mod merge;
mod nasdaq;
mod pieces;
mod real_trades;
#[path = "../market/support.rs"]
#[allow(dead_code, reason = "shared with the crate's other tests")]
mod support;
mod trades;

use std::path::{Path, PathBuf};

use attick_market::{Feed, FeedError, FeedOptions, Purpose, Recipe, Status};

fn case(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(path)
}

/// The account of a feed that has been read to its end, a line each.
#[track_caller]
fn account(paths: &[impl AsRef<Path>], options: FeedOptions) -> String {
    let mut feed = Feed::open(paths, options).unwrap();
    while feed.next_batch().unwrap().is_some() {}
    feed.account().lines().join("\n")
}

#[track_caller]
fn assert_accounts_for(paths: &[impl AsRef<Path>], part: &str) {
    let account = account(paths, FeedOptions::default());
    assert!(account.contains(part), "{account}");
}

/// The status of each tick, for a reader of this many levels.
#[track_caller]
fn statuses_at(path: &Path, levels: usize) -> Vec<Status> {
    let mut feed = Feed::open(&[path], FeedOptions::default()).unwrap();
    feed.read_to_depth(levels);
    let mut statuses = Vec::new();
    let visit = |_: &str, tick: &mut attick_market::Tick<'_>| {
        statuses.push(tick.status);
        Ok::<_, FeedError>(())
    };
    feed.for_each_tick(visit).unwrap();
    statuses
}

fn for_ten_levels() -> FeedOptions {
    let purpose = Purpose::Features(Recipe::from_json(r#"{"levels": 10}"#).unwrap());
    FeedOptions { purpose, ..FeedOptions::default() }
}
