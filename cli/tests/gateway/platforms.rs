//! A journal that is read elsewhere, or later, than it was written.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use attick::market::WireFormat;
use attick::{Checkpoint, Config, Engine, Model, Options, Recovered, compare, replay_journal};

use crate::folder::{Folder, rows};
use crate::support::{config, quote, renew_checksums};

/// Journals a few ticks, and gives the name of the instruction set.
fn write_journal(folder: &Folder) -> &'static str {
    let model = Model::load(folder.path("model")).unwrap();
    let mut engine = Engine::new(&model, config(folder)).unwrap();
    let symbol = engine.control().add_symbol("A").unwrap();
    quote(&mut engine, symbol, 30);
    model.runner(Options::default()).unwrap().cpu().unwrap().instructions
}

/// Makes the journal seem to have been written with another value of a setting, which is as long.
fn forge(folder: &Folder, setting: &str, old: &str, new: &str) {
    let [old, new] = [old, new].map(|value| format!(r#""{setting}":"{value}""#));
    let mut bytes = folder.bytes("day.journal");
    let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
    bytes[at..][..old.len()].copy_from_slice(new.as_bytes());
    renew_checksums(&mut bytes);
    fs::write(folder.path("day.journal"), bytes).unwrap();
}

#[test]
fn a_journal_is_replayed_with_its_own_instruction_set_or_says_that_this_cpu_lacks_it() {
    let folder = Folder::new();
    let own_set = write_journal(&folder);
    let verify = || {
        let mut command = folder.command("verify day.journal --model model");
        String::from_utf8(command.env("ATTICK_SIMD", "portable").output().unwrap().stdout).unwrap()
    };
    let summary = verify();
    assert!(summary.contains(&format!("written    on cpu with {own_set}, by attick 0.")), "{summary}");
    assert!(summary.contains("each the same to the bit") && !summary.contains("replayed"), "{summary}");

    let unknown_set = "z".repeat(own_set.len());
    forge(&folder, "instructions", own_set, &unknown_set);
    let summary = verify();
    assert!(summary.contains(&format!("written    on cpu with {unknown_set}")), "{summary}");
    assert!(summary.contains("replayed   on cpu with portable"), "{summary}");
    assert_eq!(summary.contains("a CPU that has the journal's"), own_set != "portable", "{summary}");
}

#[test]
fn an_engine_that_was_resumed_with_other_settings_replays_with_those() {
    let folder = Folder::new();
    let models = [Model::load(folder.path("model")).unwrap()];
    let mut engine = Engine::new(&models[0], Config { journal: None, ..config(&folder) }).unwrap();
    let symbol = engine.control().add_symbol("A").unwrap();
    quote(&mut engine, symbol, 30);
    engine.checkpoint(folder.path("checkpoint")).unwrap();
    drop(engine);

    let halved = Config { options: Options { half: true, ..Options::default() }, ..config(&folder) };
    let checkpoint = Checkpoint::read(folder.path("checkpoint")).unwrap();
    quote(&mut Engine::resume(&models, halved, &checkpoint).unwrap(), symbol, 20);
    let summary = folder.run("verify day.journal --model model --checkpoint checkpoint");
    assert!(summary.contains("20 predictions, each the same to the bit"), "{summary}");
}

/// The files were written by the first release that had journals. Each journal stops in the middle of a record,
/// this many bytes before its feed does, and a little after its checkpoint.
const UNREAD_BYTES: usize = 300;

#[test]
fn the_first_journals_and_checkpoints_open_and_their_decoders_go_on() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/gateway/format_1");
    let models = [Model::load(stored.join("model")).unwrap()];
    for format in [WireFormat::Itch, WireFormat::Dbn, WireFormat::Binance] {
        let feed = stored.join(format!("feed.{format}"));
        let bytes = fs::read(&feed).unwrap();
        for checkpoint in [None, Some(stored.join(format!("{format}.checkpoint")))] {
            let folder = Folder::new();
            let journal = folder.path("day.journal");
            fs::copy(stored.join(format!("{format}.journal")), &journal).unwrap();
            let config = Config { max_symbols: None, ..config(&folder) };
            let Recovered { mut engine, mut decoders, .. } =
                Engine::recover(&models, config, checkpoint.as_deref()).unwrap();
            engine.on_bytes(&mut decoders[0], &bytes[bytes.len() - UNREAD_BYTES..], 0).unwrap();
            engine.end_bytes(&mut decoders[0]).unwrap();
            drop(engine);

            let mut live = Vec::<f32>::new();
            let mut releases = Vec::new();
            let end = replay_journal(&journal, &models, None, |tick| {
                live.extend(tick.published.unwrap().outputs);
                releases.push(tick.published_on.release.is_some());
                ControlFlow::Continue(())
            });
            releases.dedup();
            assert_eq!((end.unwrap().unwrap().runs, releases), (2, vec![false, true]), "{format}");
            let model = stored.join("model");
            let replay =
                folder.run(&format!("replay {} --model {} --out -", feed.display(), model.display()));
            let outputs = rows(&replay).into_iter().flat_map(|row| row.into_iter().skip(4));
            let expected: Vec<f64> = outputs.filter_map(|output| output.parse().ok()).collect();
            // They were written on another CPU, perhaps, so the last bits may differ.
            assert!(live.len() == expected.len() && compare(&live, &expected, 3).passed(), "{format}");
        }
    }
}
