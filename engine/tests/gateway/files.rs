//! Saved states and model files: damaged, replaced, or on a full disk.

use std::fs;

use attick::{EngineError, Model, SavedState};

use crate::child::{self, Child};
use crate::support::*;

fn saved_after(model: &Model, ticks: u64) -> SavedState {
    let (mut engine, _) = start(model, inline(), 1);
    feed(&mut engine, &simulate(1, ticks));
    engine.save(0).unwrap()
}

#[test]
fn a_restored_symbol_goes_on_as_if_it_had_never_stopped() {
    let recipe = r#"{"levels": 1, "columns": ["levels", "mid_return"],
        "scaling": {"moving": {"half_life": 50, "warm_up": 5}}}"#;
    let model = model(1, Some(recipe));
    let events = simulate(1, 300);
    let (morning, afternoon) = events.split_at(events.len() - 100);
    let folder = tempfile::tempdir().unwrap();
    let want = expected(&model, &events, 0);
    let path = folder.path().join("state");
    for config in [inline(), threaded()] {
        let (mut first, _) = start(&model, config.clone(), 1);
        feed(&mut first, morning);
        first.save(0).unwrap().write(&path).unwrap();

        // The second engine has the same book, but no history until the state is restored.
        let (mut second, mut subscriber) = start(&model, config, 1);
        feed(&mut second, morning);
        second.control().reset_symbol(0).unwrap();
        second.control().restore(0, &SavedState::read(&path).unwrap()).unwrap();
        feed(&mut second, afternoon);
        drop(second);
        assert_agree(&published(&mut subscriber)[&0], &want);
    }
    let (other, _) = start(&crate::support::model(2, Some(recipe)), inline(), 1);
    let refusal = other.control().restore(0, &SavedState::read(&path).unwrap());
    assert!(matches!(refusal, Err(EngineError::OtherModel { found, .. }) if found == model.version()));
}

#[test]
fn any_flipped_bit_or_truncation_of_a_state_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    saved_after(&Model::from_bytes(&tiny_model_bytes()).unwrap(), 5).write(&path).unwrap();
    for bytes in damaged(&fs::read(&path).unwrap()) {
        fs::remove_file(&path).unwrap();
        fs::write(&path, bytes).unwrap();
        assert!(SavedState::read(&path).unwrap_err().to_string().starts_with(path.to_str().unwrap()));
    }
}

#[test]
fn a_full_disk_leaves_the_earlier_save_whole() {
    let model = model(1, TOP);
    if let Some(path) = child::role() {
        let saved = saved_after(&model, 30);
        // SAFETY: ignoring a signal installs no code.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        // Writes now fail after 100 bytes, as they do when a disk fills.
        let limit = libc::rlimit { rlim_cur: 100, rlim_max: 100 };
        // SAFETY: the pointer is to a live `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
        assert!(matches!(saved.write(&path), Err(EngineError::File { .. })));
        let ring = attick::Config { publish: Some(path.with_extension("ring")), ..inline() };
        assert!(matches!(attick::Engine::new(&model, ring), Err(EngineError::Ring(_))));
        return child::announce_ready();
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    saved_after(&model, 20).write(&path).unwrap();
    let earlier = fs::read(&path).unwrap();
    assert!(Child::start(&path).wait().success());
    assert_eq!((fs::read(&path).unwrap(), fs::read_dir(&folder).unwrap().count()), (earlier, 1));
}

#[test]
fn any_flipped_bit_or_truncation_of_a_model_is_refused_or_changes_nothing() {
    let clean = tiny_model_bytes();
    let meaning = |model: Model| (model.version(), model.reference(&model.random_rows(0, 5)).unwrap());
    let right = meaning(Model::from_bytes(&clean).unwrap());
    for model in damaged(&clean).filter_map(|bytes| Model::from_bytes(&bytes).ok()) {
        assert_eq!(meaning(model), right);
    }
}

#[test]
fn a_model_file_may_be_truncated_or_replaced_while_live() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, model_bytes(1, None)).unwrap();
    let (mut engine, mut subscriber) = start(&Model::load(file.path()).unwrap(), inline(), 1);
    let same = model(1, None);
    let rows = same.random_rows(0, 60);
    for (contents, rows) in [Vec::new(), model_bytes(2, None)].iter().zip(rows.chunks(4 * 30)) {
        fs::write(&file, contents).unwrap();
        feed_rows(&mut engine, 0, rows);
    }
    let latecomer = engine.control().add_symbol("LATE").unwrap();
    feed_rows(&mut engine, latecomer, &rows);
    published(&mut subscriber).values().for_each(|got| assert_agree(got, &answers(&same, &rows)));
}
