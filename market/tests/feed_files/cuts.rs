//! However a recording is cut into files or joined to another, it gives the ticks of the whole.

use std::ops::Range;
use std::path::{Path, PathBuf};

use attick_market::{FeedOptions, Format, Simulation, recording};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::pieces::{Pieces, formats};
use crate::support::{Replay, Seen, replay};
use crate::{assert_accounts_for, case};

#[track_caller]
fn ticks_of(paths: &[impl AsRef<Path>], merge: bool) -> Vec<Seen> {
    Replay::of(paths, FeedOptions { merge, ..FeedOptions::default() }, 10).ticks()
}

fn write_parts(pieces: &Pieces, parts: &[Range<usize>], folder: &Path) -> Vec<PathBuf> {
    let write =
        |(part, number): (&Range<usize>, _)| pieces.write(part.clone(), folder, &format!("part{number}"));
    parts.iter().zip(1..).map(write).collect()
}

#[track_caller]
fn assert_parts_give(whole: &[Seen], pieces: &Pieces, parts: &[Range<usize>], format: Format) {
    let folder = tempfile::tempdir().unwrap();
    write_parts(pieces, parts, folder.path());
    assert!(ticks_of(&[folder.path()], false) == whole, "{format} cut into {parts:?}");
}

fn whole_of(pieces: &Pieces) -> Vec<Seen> {
    let folder = tempfile::tempdir().unwrap();
    replay(pieces.write(0..pieces.len(), folder.path(), "whole")).ticks()
}

#[test]
fn a_recording_cut_at_any_records_with_or_without_overlap_gives_the_ticks_of_the_whole() {
    for format in formats() {
        let pieces = Pieces::simulated(format, 2, 150);
        let whole = whole_of(&pieces);
        for seed in 0..24 {
            let random = &mut Pcg64Mcg::seed_from_u64(seed);
            let count = random.random_range(1..=4);
            let mut ends: Vec<_> =
                rand::seq::index::sample(random, pieces.len() - 1, count).iter().map(|at| at + 1).collect();
            ends.sort_unstable();
            let mut parts = Vec::new();
            let mut before = 0..0;
            for end in ends.into_iter().chain([pieces.len()]) {
                // A part may reach back as far as the start of the one before.
                let start =
                    if seed % 2 == 0 { before.end } else { random.random_range(before.start..=before.end) };
                before = start..end;
                parts.push(before.clone());
            }
            assert_parts_give(&whole, &pieces, &parts, format);
        }
    }
}

#[test]
fn each_vendors_odd_records_may_be_cut_anywhere() {
    let databento =
        ["empty_snapshot", "f_mbp", "live_halt", "live_mixed", "snapshot_mid_event", "tob", "cmbp1"];
    let binance = ["beyond_snapshot", "bookticker", "raw_depth5", "rpi", "three"];
    let databento = databento.map(|name| (Format::Dbn, format!("databento/{name}.dbn")));
    let binance = binance.map(|name| (Format::Binance, format!("binance/{name}.jsonl")));
    let others = [
        (Format::DatabentoCsv, "databento/cmbp1.csv".into()),
        (Format::Itch, "itch/absent_from_spin.itch".into()),
        (Format::Pcap, "itch/snap_other_traffic.pcap".into()),
    ];
    for (format, path) in databento.into_iter().chain(binance).chain(others) {
        let pieces = Pieces::of_file(format, &case(&path));
        let whole = replay(case(&path)).ticks();
        for cut in 1..pieces.len() {
            println!("{path}");
            assert_parts_give(&whole, &pieces, &[0..cut, cut..pieces.len()], format);
        }
    }
}

#[test]
fn twelve_parts_in_any_order_are_replayed_in_the_order_of_their_times() {
    for format in formats() {
        let pieces = Pieces::simulated(format, 4, 1500);
        let whole = whole_of(&pieces);
        let edge = |part: usize| pieces.len() * part / 12;
        let parts: Vec<_> = (0..12).map(|part| edge(part).saturating_sub(part % 3)..edge(part + 1)).collect();
        let folder = tempfile::tempdir().unwrap();
        let mut paths = write_parts(&pieces, &parts, folder.path());
        paths.shuffle(&mut Pcg64Mcg::seed_from_u64(1));
        assert!(ticks_of(&paths, false) == whole, "{format}");
        assert_accounts_for(&paths, "in the order of their times");
        assert_accounts_for(&paths, "passed over 12 messages that the file before had too");
        if format != Format::Pcap {
            assert!(ticks_of(&paths, true) == whole, "{format}, merged");
        }
    }
}

#[test]
fn a_part_that_lies_within_another_is_passed_over() {
    for format in formats() {
        let pieces = Pieces::simulated(format, 6, 400);
        let third = pieces.len() / 3;
        let parts = [0..2 * third, third..third + 5, 2 * third - 3..pieces.len()];
        assert_parts_give(&whole_of(&pieces), &pieces, &parts, format);
    }
}

#[test]
fn two_days_joined_in_one_file_are_as_the_two_files_and_as_each_alone() {
    for (format, seed) in formats().flat_map(|format| [(format, 0), (format, 1)]) {
        let mut days = [seed, seed + 2].map(|seed| Pieces::simulated(format, seed, 1500));
        // Both have the same date, where they have one, so the files would be put in this order.
        days.sort_by_cached_key(|day| whole_of(day)[0].time_ns);
        let folder = tempfile::tempdir().unwrap();
        let write = |day: &Pieces, name| day.write(0..day.len(), folder.path(), name);
        let files = [write(&days[0], "day1"), write(&days[1], "day2")];
        let joined = days.each_ref().map(|day| write(day, "joined"));

        let mut expected = days.each_ref().map(whole_of);
        let mut restarted = std::collections::HashSet::new();
        for tick in expected[1].iter_mut().filter(|tick| tick.status.reaches_model()) {
            tick.restarts = restarted.insert(tick.symbol.clone());
        }
        let expected = expected.concat();
        assert!(ticks_of(&files, false) == expected, "{format}, seed {seed}, two files");
        assert!(ticks_of(&joined[..1], false) == expected, "{format}, seed {seed}, one file");
    }
}

#[test]
fn a_parquet_file_that_overlaps_another_is_read_once() {
    let folder = tempfile::tempdir().unwrap();
    let paths = [40, 100].map(|ticks| {
        let own = folder.path().join(format!("part{ticks}"));
        std::fs::create_dir(&own).unwrap();
        recording::record(Format::Parquet, Simulation { seed: 3, symbols: 2, ticks }, &own).unwrap()
    });
    assert!(ticks_of(&paths, false) == replay(&paths[1]).ticks());
}
