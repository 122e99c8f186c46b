//! Files cut short or with bytes changed. `ATTICK_FUZZ_SECONDS=120` gives each format that long.

use std::path::Path;
use std::time::{Duration, Instant};

use attick_market::{Feed, FeedError, FeedOptions, Format, Purpose, Recipe, Simulation, recording};
use rand::{Rng, SeedableRng};

use crate::support::{Replay, gzip, replay, replay_bytes};

fn record(format: Format, seed: u64, folder: &Path) -> (std::path::PathBuf, Vec<u8>) {
    let path = recording::record(format, Simulation { seed, symbols: 1, ticks: 12 }, folder).unwrap();
    let bytes = std::fs::read(&path).unwrap();
    (path, bytes)
}

/// The lengths at which a file ends between two records.
fn record_ends(format: Format, bytes: &[u8]) -> Vec<usize> {
    let word = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize;
    let walk = |first, length: &dyn Fn(usize) -> usize| {
        std::iter::successors(Some(first), |&at| (at < bytes.len()).then(|| at + length(at))).collect()
    };
    match format {
        Format::Itch => walk(0, &|at| 2 + usize::from(bytes[at + 1])),
        Format::Dbn => walk(8 + word(4), &|_| 56),
        Format::Pcap => walk(24, &|at| 16 + word(at + 8)),
        Format::Parquet => Vec::new(),
        Format::Binance => {
            (1..bytes.len()).filter(|&at| bytes[at] == b'\n' || bytes[at - 1] == b'\n').collect()
        }
        // Text cut inside a row's last cell is a sound file with no final line break: nothing can tell.
        _ => (1..bytes.len())
            .filter(|&at| {
                bytes[at - 1] == b'\n'
                    || bytes[at..].iter().find(|byte| b",\n".contains(byte)) == Some(&b'\n')
            })
            .collect(),
    }
}

#[test]
fn a_file_cut_inside_a_record_is_an_error_after_the_ticks_before_it() {
    for format in Format::ALL {
        let folder = tempfile::tempdir().unwrap();
        let (path, bytes) = record(format, 1, folder.path());
        let whole = replay(&path).ticks();
        let ends = record_ends(format, &bytes);
        let near_an_end = |&length: &usize| length < 500 || length + 500 > bytes.len();
        for length in (0..bytes.len()).filter(near_an_end).filter(|length| !ends.contains(length)) {
            std::fs::write(&path, &bytes[..length]).unwrap();
            let cut = replay(&path);
            assert!(cut.end.is_err(), "{format} cut to {length} bytes");
            assert!(whole.starts_with(&cut.ticks), "{format} cut to {length} bytes");
            if length + 10 > bytes.len() && format != Format::Parquet {
                assert!(cut.ticks.len() + 8 > whole.len(), "{format} cut to {length} bytes");
            }
        }
    }
}

#[test]
fn a_compressed_file_cut_anywhere_is_an_error() {
    for format in [Format::Itch, Format::Dbn, Format::Tardis] {
        let (_, bytes) = record(format, 1, tempfile::tempdir().unwrap().path());
        for packed in [gzip(&bytes), zstd::encode_all(&bytes[..], 1).unwrap()] {
            for length in (4..packed.len()).filter(|length| length % 37 == 0 || length + 30 > packed.len()) {
                replay_bytes(&packed[..length]).assert_fails_with("cut short");
            }
        }
    }
}

/// Texts that sit at the edges of what the parsers accept.
const TOKENS: &[&str] = &[
    ",",
    ";",
    "\"",
    "\n",
    "\r",
    "-",
    ".",
    "e",
    "E+99",
    "e-32768",
    "0",
    " ",
    ":",
    "{",
    "[]",
    "null",
    "nan",
    "\u{feff}",
    "\0",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "9223372036.854775807",
    "2262-04-11T23:59:59-99:99",
    "1e308",
    "true",
    "ask_size_0",
];

fn fuzzing_time() -> Duration {
    Duration::from_secs(std::env::var("ATTICK_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap()))
}

pub fn mutate(bytes: &mut Vec<u8>, random: &mut impl Rng) {
    for _ in 0..1 << random.random_range(0..4) {
        // Headers are short but hold the most logic.
        let reach = if random.random_bool(0.3) { bytes.len().min(400) } else { bytes.len() };
        let at = random.random_range(0..reach.max(1));
        let end = bytes.len().min(at + (1 << random.random_range(0..5)));
        match random.random_range(0..7) {
            _ if bytes.is_empty() => return,
            0 => bytes[at] = random.random(),
            1 => bytes[at] ^= 1 << random.random_range(0..8),
            2 => bytes[at..end].fill([0, 0x7f, 0x80, 0xff][random.random_range(0..4)]),
            3 => drop(bytes.drain(at..end)),
            4 => drop(bytes.splice(at..at, TOKENS[random.random_range(0..TOKENS.len())].bytes())),
            5 => {
                let end = at
                    + bytes[at..]
                        .iter()
                        .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'.')
                        .count();
                drop(bytes.splice(at..end, TOKENS[random.random_range(0..TOKENS.len())].bytes()));
            }
            _ => {
                let from = random.random_range(0..=bytes.len() - (end - at));
                bytes.copy_within(from..from + (end - at), at);
            }
        }
    }
}

#[test]
fn changed_bytes_give_rows_or_one_line_and_never_a_panic() {
    let columns =
        r#"["levels", "imbalance", "microprice", "order_flow_imbalance", "mid_return", "time_gap"]"#;
    let recipe = Recipe::from_json(&format!(r#"{{"levels": 2, "columns": {columns}}}"#)).unwrap();
    for format in Format::ALL {
        let folder = tempfile::tempdir().unwrap();
        let mut originals = [record(format, 0, folder.path()), record(format, 1, folder.path())];
        match format {
            Format::Lobster => {
                originals[0] = (
                    folder.path().join("SIM_orderbook.csv"),
                    std::fs::read(folder.path().join("SIM_orderbook.csv")).unwrap(),
                )
            }
            Format::Pcap => originals[0].1 = crate::itch::as_pcapng(&originals[0].1),
            _ => {}
        }
        let deadline = Instant::now() + fuzzing_time();
        let mut refused = 0;
        let mut case = 0;
        while case < 400 || Instant::now() < deadline {
            let (path, original) = &originals[case % 2];
            let mut bytes = original.clone();
            mutate(&mut bytes, &mut rand_pcg::Pcg64Mcg::seed_from_u64(case as u64));
            std::fs::write(path, bytes).unwrap();
            let options =
                FeedOptions { purpose: Purpose::Features(recipe.clone()), ..FeedOptions::default() };
            let end = Feed::open(&[path], options).and_then(|mut feed| {
                feed.for_each_row(|_, row| {
                    assert!(row.values.iter().all(|value| value.is_finite()), "{format}, case {case}");
                    Ok::<_, FeedError>(())
                })
            });
            if let Err(message) = end.map_err(|error| error.to_string()) {
                assert!(
                    message.contains(folder.path().to_str().unwrap()) && !message.contains('\n'),
                    "{format}, case {case}: {message}"
                );
                refused += 1;
            }
            std::fs::write(path, original).unwrap();
            case += 1;
        }
        println!("{format}: {case} cases, {refused} refused");
        assert!(refused > 0 && refused < case, "{format}: {refused} of {case} refused");
    }
}

#[test]
fn changed_bytes_in_each_vendors_odd_files_never_panic_alone_or_beside_the_original() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    for vendor in ["binance", "databento", "itch"] {
        let files = attick_market::recordings(&[cases.join(vendor)]).unwrap().concat();
        let files = files.iter().filter(|file| file.extension().is_some_and(|ending| ending != "parquet"));
        let mut originals: Vec<_> = files.map(|file| std::fs::read(file).unwrap()).collect();
        if vendor == "itch" {
            originals.push(crate::itch::as_pcapng(&std::fs::read(cases.join("itch/whole.pcap")).unwrap()));
        }
        let folder = tempfile::tempdir().unwrap();
        let paths = ["part1", "part2"].map(|name| folder.path().join(name));
        let deadline = Instant::now() + fuzzing_time();
        let mut refused = 0;
        let mut case = 0;
        while case < 400 || Instant::now() < deadline {
            let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(case as u64);
            let original = &originals[case % originals.len()];
            let mut changed = original.clone();
            mutate(&mut changed, random);
            std::fs::write(&paths[0], changed).unwrap();
            std::fs::write(&paths[1], original).unwrap();
            let orders = [&[&paths[0]][..], &[&paths[0], &paths[1]], &[&paths[1], &paths[0]]];
            let options = FeedOptions { merge: random.random(), ..FeedOptions::default() };
            let end = Replay::of(orders[random.random_range(0..orders.len())], options, 1).end;
            assert!(
                end.as_ref().err().is_none_or(|error| !error.to_string().contains('\n')),
                "{vendor}, case {case}"
            );
            refused += usize::from(end.is_err());
            case += 1;
        }
        println!("{vendor}: {case} cases, {refused} refused");
        assert!(refused > 0 && refused < case, "{vendor}: {refused} of {case} refused");
    }
}
