//! A gateway as its operator sees it: live is replay, its journal replays, and its status can be read from
//! outside.

#[path = "../common/folder.rs"]
mod folder;
mod late_models;
mod platforms;
mod restarts;
mod support;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use attick::market::recording::record;
use attick::market::{Format, Simulation, WireFormat};
use attick::{Decoder, Engine, Model, Recovered, Subscriber};
use attick_models::ColumnStatistics;
use attick_models::testing::{Transformer, model_file};

use folder::{Folder, rows};
use support::{config, pieces, quote, renew_checksums};

/// A gateway from its start or restart to its end, with a checkpoint on the way.
fn serve(folder: &Folder, format: WireFormat, symbols: &BTreeSet<&str>, pieces: &[Vec<u8>], ends_feed: bool) {
    let checkpoint = folder.path("day.checkpoint");
    let models = [Model::load(folder.path("model")).unwrap()];
    let Recovered { mut engine, mut decoders, .. } =
        Engine::recover(&models, config(folder), Some(&checkpoint)).unwrap();
    let mut decoder = decoders.pop().unwrap_or_else(|| {
        let mut decoder = Decoder::new(engine.control(), format).unwrap();
        decoder.set_patience_ns(i64::MAX);
        symbols.iter().for_each(|name| _ = engine.control().add_symbol(name).unwrap());
        decoder
    });
    for (index, piece) in pieces.iter().enumerate() {
        engine.on_bytes(&mut decoder, piece, 0).unwrap();
        if index == pieces.len() / 2 {
            engine.checkpoint(&checkpoint).unwrap();
        }
    }
    if ends_feed {
        engine.end_bytes(&mut decoder).unwrap();
    }
}

/// The gateway is restarted in the middle of the feed, and so most likely of a message.
fn assert_live_is_replay(feed: &Path, format: WireFormat) {
    let folder = Folder::new();
    let expected = folder.run(&format!("replay {} --model model --out -", feed.display()));
    let symbols = rows(&expected).iter().map(|row| row[0]).collect();
    let pieces = pieces(feed, format);
    let (morning, afternoon) = pieces.split_at(pieces.len() / 2);
    let mut live = String::new();
    for (pieces, ends_feed) in [(morning, false), (afternoon, true)] {
        serve(&folder, format, &symbols, pieces, ends_feed);
        for row in rows(&folder.run("tail ring --from-start")) {
            // `tail` also says when each was published, and by which model.
            live += &([&row[..4], &row[6..]].concat().join(",") + "\n");
        }
    }
    let ticks = expected.lines().count() - 1;
    let first_difference =
        live.lines().zip(expected.lines().skip(1)).find(|(live, expected)| live != expected);
    assert_eq!((first_difference, live.lines().count()), (None, ticks), "{} as {format}", feed.display());
    let replayed = folder.command("replay day.journal --model model --out -").output().unwrap();
    let summary = String::from_utf8(replayed.stderr).unwrap();
    assert!(summary.contains(&format!("{ticks} predictions, each the same to the bit")), "{summary}");
    assert!(replayed.stdout == expected.as_bytes());
}

#[test]
fn a_gateway_predicts_what_a_replay_does_in_each_wire_format() {
    let recordings = tempfile::tempdir().unwrap();
    for (format, wire_format) in [
        (Format::Itch, WireFormat::Itch),
        (Format::Itch, WireFormat::Mold),
        (Format::Tardis, WireFormat::Mold),
        (Format::Dbn, WireFormat::Dbn),
        (Format::Binance, WireFormat::Binance),
    ] {
        let feed = record(format, Simulation { seed: 1, symbols: 2, ticks: 600 }, recordings.path()).unwrap();
        assert_live_is_replay(&feed, wire_format);
    }
}

#[test]
fn and_on_real_feeds() {
    let Some(data) = attick_testing::recordings() else { return };
    for (feed, format) in [
        ("itch/locate-13-10k.bin", WireFormat::Itch),
        ("itch/locate-13-10k.bin", WireFormat::Mold),
        ("databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst", WireFormat::Dbn),
        ("databento/futures_mbp-1_2024-07-01T23-58_2024-07-02T00-02.dbn.zst", WireFormat::Dbn),
        ("binance/spot_btcusdt_20240808.gz", WireFormat::Binance),
        ("binance/usdm_btcusdt_20230404.gz", WireFormat::Binance),
    ] {
        assert_live_is_replay(&data.join(feed), format);
    }
}

#[test]
fn a_journal_names_what_it_needs_and_verify_finds_a_wrong_prediction() {
    let folder = Folder::new();
    let model = Model::load(folder.path("model")).unwrap();
    let mut engine = Engine::new(&model, config(&folder)).unwrap();
    let symbol = engine.control().add_symbol("A").unwrap();
    engine.control().add_model(&Model::embedded(), None).unwrap();
    quote(&mut engine, symbol, 30);
    let last_output = engine.answer().unwrap().prediction.outputs[0];
    drop(engine);

    assert!(
        folder.refusal("verify day.journal").contains(&format!("needs the model {:016x}", model.version()))
    );
    assert!(
        folder.run("verify day.journal --model model").contains("60 predictions, each the same to the bit")
    );
    assert!(folder.run("replay day.journal --model model --out p.csv --served 1").contains("unwritten  30"));
    assert_eq!(rows(&folder.read("p.csv")).len(), 30);
    assert!(folder.refusal("replay day.journal --model model --out q.csv --served 2").contains("found none"));
    assert!(folder.refusal("replay day.journal --model model --out day.journal").contains("would overwrite"));
    let journal = folder.bytes("day.journal");
    assert!(folder.refusal("replay --ticks 10 --out day.journal").contains("--overwrite"));
    assert!(folder.refusal("replay --ticks 10 --publish day.journal").contains("ring"));
    assert!(folder.bytes("day.journal") == journal);
    fs::write(folder.path("cut.journal"), &journal[..12]).unwrap();
    assert!(folder.refusal("verify cut.journal").contains("inside its header"));
    let (code, message) = folder.outcome("attick replay day.journal --half");
    assert!(code == Some(2) && message.contains("--half"), "{message}");

    // One bit of the last output that was published, under checksums that are right.
    let mut bytes = folder.bytes("day.journal");
    let output = bytes.windows(4).rposition(|word| word == last_output.to_le_bytes()).unwrap();
    bytes[output] ^= 1;
    fs::write(folder.path("day.journal"), &bytes).unwrap();
    assert!(folder.refusal("verify day.journal --model model").contains("damaged"));
    renew_checksums(&mut bytes);
    fs::write(folder.path("day.journal"), &bytes).unwrap();
    let verified = folder.command("verify day.journal --model model").output().unwrap();
    let summary = String::from_utf8(verified.stdout).unwrap();
    assert!(
        verified.status.code() == Some(1) && summary.contains("of which 1 differ\nfirst      A 29"),
        "{summary}"
    );
}

#[test]
fn a_model_that_the_journal_does_not_use_is_named_and_is_not_verified() {
    let folder = Folder::new();
    let mut engine = Engine::new(&Model::embedded(), config(&folder)).unwrap();
    let symbol = engine.control().add_symbol("A").unwrap();
    quote(&mut engine, symbol, 30);
    drop(engine);

    let summary = folder.run("replay day.journal --model model");
    assert!(
        summary.contains(&format!("{:016x} (embedded), ticks 30", Model::embedded().version())),
        "{summary}"
    );
    assert!(summary.contains("(model) answered no tick"), "{summary}");
    let (code, message) = folder.outcome("attick verify day.journal --model model");
    assert!(code == Some(1) && message.contains("expected predictions of a --model"), "{message}");
}

fn metric(text: &str, series: &str) -> f64 {
    let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
}

#[test]
fn status_shows_an_engine_from_outside() {
    const ROWS: u64 = 4000;
    const ODD_NAME: &str = "a\"} 1\n\\\x1b[2J";
    let folder = Folder::new();
    let mut file = model_file(Transformer { inputs: 4, ..Transformer::new(2, 1, 1, 2, 2) }.graph(0), None);
    file.input_statistics = vec![ColumnStatistics { mean: 1.0, deviation: 2.0 }; 4];
    let mut engine = Engine::new(&Model::from_file(&file).unwrap(), config(&folder)).unwrap();
    let symbols = ["AAPL", ODD_NAME].map(|name| engine.control().add_symbol(name).unwrap());
    assert_eq!(metric(&folder.run("status ring --prometheus"), r#"attick_ticks_total{status="ok"}"#), 0.0);

    let busy_ns = attick::predictions::now_ns();
    for tick in 0..ROWS {
        let noise = if tick % 2 == 0 { 2.0 } else { -2.0 };
        engine.on_row(symbols[0], 0, &[1.0 + noise, 7.0 + noise, 1.0 + 3.0 * noise, 1.0]).unwrap();
    }
    engine.on_row(symbols[1], 0, &[f32::NAN; 4]).unwrap();
    let reader = Subscriber::open(folder.path("ring")).unwrap();
    let idle_ns = attick::predictions::now_ns();
    let report_after = |time_ns| loop {
        match reader.report().filter(|report| report.posted_ns > time_ns) {
            Some(report) => return report,
            None => std::thread::sleep(std::time::Duration::from_millis(5)),
        }
    };
    // The heartbeat is the tick thread's: it stands still while reports go on, until that thread is back.
    let quiet = report_after(idle_ns);
    let later = report_after(quiet.posted_ns);
    assert!(quiet.workers[0].heartbeat_ns > busy_ns && later.workers == quiet.workers);
    engine.keep_warm();
    assert!(report_after(attick::predictions::now_ns()).workers[0].heartbeat_ns > later.posted_ns);

    let text = folder.run("status ring --prometheus");
    assert_eq!(metric(&text, "attick_up"), 1.0);
    assert_eq!(metric(&text, r#"attick_queue_depth{worker="0"}"#), 0.0);
    assert_eq!(metric(&text, r#"attick_symbol_ticks_total{symbol="AAPL",status="ok"}"#), (ROWS - 1) as f64);
    let odd_series = "attick_symbol_ticks_total{symbol=\"a\\\"} 1\\n\\\\\\\\u{1b}[2J\",status=\"invalid\"}";
    assert_eq!(metric(&text, odd_series), 1.0);
    assert!(text.lines().all(|line| line.starts_with("# ") || line.starts_with("attick_")));
    assert!(metric(&text, r#"attick_recent_latency_seconds{percentile="99"}"#) > 0.0);
    for (input, (shift, spread)) in [(0.0, 1.0), (3.0, 1.0), (0.0, 3.0), (0.0, 0.0)].into_iter().enumerate() {
        let measure = |name| metric(&text, &format!("attick_input_{name}{{input=\"input_{input}\"}}"));
        // About 500 rows are sampled, so a mean is good to a twentieth of the deviation.
        assert!((measure("shift") - shift).abs() <= 0.15 * spread, "{text}");
        assert!((measure("spread") - spread).abs() <= 0.02 * spread, "{text}");
    }
    let page = folder.run("status ring");
    assert!(page.starts_with("engine    running") && !page.contains('\x1b'), "{page}");
    assert!(page.contains(r#"a"} 1\n\\u{1b}[2J "#), "{page}");
    assert!(page.split("spread\n").nth(1).unwrap().starts_with("input_1"), "{page}");

    drop(engine);
    assert_eq!(metric(&folder.run("status ring --prometheus"), "attick_up"), 0.0);
    assert!(folder.refusal("status model").contains("expected a prediction ring"));
}
