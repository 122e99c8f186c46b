//! What a symbol's state carries through a swap or a restore, and where it must not go.

use std::path::{Path, PathBuf};

use attick::market::{Event, Kind};
use attick::{Device, EngineError, Model, Received, SavedState, Status, Subscriber, Writer, compare};

use crate::support::*;

const MOVING: &str = r#"{"levels": 1, "scaling": {"moving": {"half_life": 200, "warm_up": 10}}}"#;
const SAMPLED: &str =
    r#"{"levels": 1, "columns": ["levels", "order_flow_imbalance"], "sampling": {"every": 7}}"#;

#[test]
fn swapping_a_model_for_itself_changes_no_answer() {
    let events = quotes(0, 0..400);
    for model in [model(1, Some(MOVING)), model(1, Some(SAMPLED)), recurrent_model(MOVING)] {
        for config in [inline(), threaded()] {
            let (mut engine, mut subscriber) = start(&model, config, 1);
            for events in events.chunks(3 * 100) {
                feed(&mut engine, events);
                engine.control().swap(&Model::from_file(model.file()).unwrap()).unwrap();
                engine.control().hurry_swap().unwrap();
                eventually(|| engine.control().swap_remaining().is_none());
            }
            drop(engine);
            assert_agree(&published(&mut subscriber)[&0], &expected(&model, &events, 0));
        }
    }
}

#[test]
fn a_new_model_with_the_same_recipe_answers_as_if_it_had_served_all_day() {
    for recipe in [MOVING, SAMPLED] {
        let [old, new] = [1, 2].map(|seed| model(seed, Some(recipe)));
        for (config, is_hurried) in [(inline(), false), (inline(), true), (threaded(), false)] {
            let (mut engine, mut subscriber) = start(&old, config, 1);
            let mut ticks = 101;
            feed(&mut engine, &quotes(0, 0..ticks));
            engine.control().swap(&new).unwrap();
            if is_hurried {
                engine.control().hurry_swap().unwrap();
            }
            eventually(|| {
                feed(&mut engine, &quotes(0, ticks..ticks + 5));
                ticks += 5;
                engine.control().swap_remaining().is_none()
            });
            eventually(|| engine.control().counters().all_ticks() == ticks as u64);
            feed(&mut engine, &quotes(0, ticks..ticks + 300));
            drop(engine);

            let got = published(&mut subscriber).remove(&0).unwrap();
            let want = expected(&new, &quotes(0, 0..ticks + 300), 0);
            let is_new =
                |(got, _): &(Tick, Tick)| got.model_version == new.version() && got.status != Status::Warming;
            let (got, want): (Vec<_>, Vec<_>) = got.into_iter().zip(want).filter(is_new).unzip();
            assert!(got.iter().filter(|tick| tick.status == Status::Ok).count() > 20);
            assert_agree(&got, &want);
        }
    }
}

#[test]
fn a_state_goes_only_to_the_symbol_that_it_names() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for config in [inline(), threaded()] {
        let (mut engine, mut subscriber) = start(&model(1, Some(MOVING)), config, 2);
        feed(&mut engine, &quotes(0, 0..40));
        engine.save(0).unwrap().write(&file).unwrap();
        let saved = SavedState::read(&file).unwrap();
        assert_eq!(saved.symbol(), Some("S0"));
        let refusal = engine.control().restore(1, &saved).unwrap_err();
        let EngineError::OtherSymbol { expected, found } = refusal else { panic!("{refusal}") };
        assert_eq!([expected, found], ["S1", "S0"]);
        feed(&mut engine, &quotes(1, 39..40));

        engine.control().restore(1, &saved.renamed("S1")).unwrap();
        [0, 1].into_iter().for_each(|symbol| feed(&mut engine, &quotes(symbol, 40..50)));
        drop(engine);
        let got = published(&mut subscriber);
        assert_eq!(got[&1][0].status, Status::Warming);
        assert_agree(&got[&1][1..], &got[&0][40..]);
    }
}

#[test]
fn a_restart_changes_nothing_about_a_gap_or_a_new_day() {
    const MINUTE_NS: i64 = 60_000_000_000;
    let file = tempfile::NamedTempFile::new().unwrap();
    let model = model(1, Some(MOVING));
    let gap = [Event::new(Kind::Gap, 0, MINUTE_NS + 40)];
    let cases = [
        (&[][..], MINUTE_NS + 41, Status::Ok),
        (&gap, MINUTE_NS + 41, Status::Warming),
        (&[], 1, Status::Warming),
    ];
    for (last_events, next_ns, status) in cases {
        for config in [inline, threaded] {
            let (mut engine, _) = start(&model, config(), 1);
            feed(&mut engine, &[&quotes(0, MINUTE_NS..MINUTE_NS + 40), last_events].concat());
            engine.save(0).unwrap().write(&file).unwrap();
            drop(engine);

            let (mut engine, mut subscriber) = start(&model, config(), 1);
            engine.control().restore(0, &SavedState::read(&file).unwrap()).unwrap();
            feed(&mut engine, &quotes(0, next_ns..next_ns + 1));
            drop(engine);
            assert_eq!(published(&mut subscriber)[&0][0].status, status);
        }
    }
}

#[test]
fn a_warm_stream_is_warming_until_the_features_that_it_lacks_are_warm() {
    let with_returns = r#"{"levels": 1, "columns": ["levels", "mid_return"]}"#;
    let events = quotes(0, 0..60);
    for (recipe, warming) in [(MOVING, 24), (with_returns, 14), (TOP.unwrap(), 0)] {
        let model = model(1, Some(recipe));
        let rows = model.random_rows(0, 50);
        let mut stream = model.stream(Device::Cpu).unwrap();
        stream.step_through(&rows).unwrap();
        let (mut given_rows, _) = start(&model, inline(), 1);
        rows.chunks(model.inputs()).for_each(|row| given_rows.on_row(0, 0, row).unwrap());

        let states = [SavedState::of(&model, &mut stream).unwrap(), given_rows.save(0).unwrap()];
        for (saved, config) in states.into_iter().zip([inline(), threaded()]) {
            let (mut engine, mut subscriber) = start(&model, config, 1);
            engine.control().restore(0, &saved).unwrap();
            feed(&mut engine, &events);
            drop(engine);
            let got = published(&mut subscriber).remove(&0).unwrap();
            assert_eq!(got.iter().position(|tick| tick.status != Status::Warming), Some(warming));
            // From then on nothing of the restored history is left in the answers.
            let settled = warming.max(14);
            assert_agree(&got[settled..], &expected(&model, &events, 0)[settled..]);
        }
    }
}

/// A file that release 0.1.0 wrote. Its engine had served `quotes(0, 0..40)` as AAPL.
fn of_format_1(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format_1").join(name)
}

#[test]
fn an_engines_state_of_format_1_goes_on_where_it_stopped() {
    let model = Model::load(of_format_1("model.safetensors")).unwrap();
    let saved = SavedState::read(of_format_1("engine.state")).unwrap();
    assert_eq!(saved.symbol(), None);
    let (mut engine, mut subscriber) = start(&model, inline(), 1);
    engine.control().restore(0, &saved).unwrap();
    feed(&mut engine, &quotes(0, 40..60));
    assert_agree(&published(&mut subscriber)[&0], &expected(&model, &quotes(0, 0..60), 0)[40..]);
}

#[test]
fn a_bare_streams_state_of_format_1_goes_on_where_it_stopped() {
    let model = Model::load(of_format_1("model.safetensors")).unwrap();
    let rows: Vec<_> = (0..100).map(|at| (at % 7) as f32 * 0.25).collect();
    let mut stream = model.stream(Device::Cpu).unwrap();
    SavedState::read(of_format_1("stream.state")).unwrap().restore(&model, &mut stream).unwrap();
    assert_eq!(stream.position(), 10);
    let got = stream.step_through(&rows[50..]).unwrap();
    assert!(compare(&got, &model.reference(&rows).unwrap()[30..], 3).passed());
}

#[test]
fn a_ring_of_format_1_is_read_and_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ring");
    std::fs::copy(of_format_1("ring"), &path).unwrap();
    let mut subscriber = Subscriber::open(&path).unwrap();
    assert_eq!((subscriber.find_symbol("AAPL"), subscriber.symbol_name(1)), (Some(0), None));
    assert_eq!(subscriber.newest(0).unwrap().sequence, 39);
    subscriber.rewind();
    assert_eq!(subscriber.poll(), Received::Missed(36));
    assert!(matches!(subscriber.poll(), Received::Prediction(prediction) if prediction.sequence == 36));

    let _writer = start(&model(1, TOP), attick::Config { publish: Some(path), ..inline() }, 1);
    assert_eq!(subscriber.writer(), Writer::Restarted);
}
