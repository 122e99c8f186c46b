//! An engine on the stand-in GPU, which stalls, recovers and is lost.

use std::time::Duration;

use attick_cuda::Fault;
use attick_models::testing::{Transformer, model_file};
use attick_stand_in::{Condition, Setup};

use attick::{
    Checkpoint, Config, Device, Engine, Model, Options, Received, Status, StepError, Subscriber, TickError,
    compare,
};

use crate::tick_path::allocator_calls_in;

const ROWS: usize = 8;

/// Warm after four ticks.
fn model(seed: u64) -> Model {
    let shape = Transformer { inputs: 4, ..Transformer::new(8, 2, 1, 8, 4) };
    Model::from_file(&model_file(shape.graph(seed), None)).unwrap()
}

fn config(device: Device) -> Config {
    Config { options: Options { device, ..Options::default() }, max_symbols: Some(1), ..Config::default() }
}

struct Rig {
    engine: Engine,
    subscriber: Subscriber,
}

impl Rig {
    fn new(model: &Model) -> Self {
        let engine = Engine::new(model, config(Device::Cuda)).unwrap();
        engine.control().add_symbol("A").unwrap();
        Self::of(engine)
    }

    fn of(engine: Engine) -> Self {
        Self { subscriber: engine.control().subscribe().unwrap(), engine }
    }

    /// A tick's status and outputs, and the fault that the caller was told of.
    fn tick(&mut self, row: &[f32]) -> (Status, Vec<f32>, Option<Fault>) {
        let fault = self.engine.on_row(0, 0, row).err().map(|error| match error {
            TickError::Device(StepError::Device(fault)) => fault,
            other => panic!("{other}"),
        });
        let Received::Prediction(prediction) = self.subscriber.poll() else {
            panic!("every tick is published")
        };
        (prediction.status, prediction.outputs.to_vec(), fault)
    }

    /// Gives the rows from number `first` on, which must be answered as on a stream that had all of them.
    fn assert_answers(&mut self, model: &Model, rows: &[f32], first: usize) {
        let ticks: Vec<_> = rows.chunks(4).skip(first).map(|row| self.tick(row)).collect();
        for (tick, index) in ticks.iter().zip(first..) {
            assert_eq!((tick.0, tick.2), (if index < 3 { Status::Warming } else { Status::Ok }, None));
        }
        let got: Vec<_> = ticks.into_iter().flat_map(|tick| tick.1).collect();
        let worst = compare(&got, &model.reference(rows).unwrap()[3 * first..], 3);
        assert!(worst.passed(), "{worst}");
    }
}

#[test]
fn a_stalled_or_lost_card_gives_faults_and_never_a_stale_answer() {
    Setup::default().run(|card| {
        let model = model(1);
        let mut rig = Rig::new(&model);
        let rows = model.random_rows(0, ROWS);
        rig.assert_answers(&model, &rows, 0);

        // An engine rests between tries. If each tick waited for its deadline, this would take a day.
        card.set(Condition::Stalled);
        for _ in 0..100_000 {
            assert_eq!(rig.tick(&rows[..4]), (Status::Fault, Vec::new(), Some(Fault::Deadline)));
        }

        card.set(Condition::Working);
        let rows = model.random_rows(1, ROWS);
        while rig.tick(&rows[..4]).0 == Status::Fault {
            std::thread::sleep(Duration::from_millis(1));
        }
        rig.assert_answers(&model, &rows, 1);

        card.set(Condition::Lost);
        for _ in 0..3 {
            assert_eq!(rig.tick(&rows[..4]), (Status::Fault, Vec::new(), Some(Fault::Lost)));
        }
    });
}

#[test]
fn a_second_model_takes_over_on_the_card() {
    Setup::default().run(|card| {
        let [old, new] = [1, 2].map(model);
        let mut rig = Rig::new(&old);
        let rows = old.random_rows(0, ROWS);
        rig.engine.control().swap(&new).unwrap();
        rig.assert_answers(&old, &rows[..4 * 3], 0);
        while rig.engine.control().swap_remaining().is_some() {
            std::thread::sleep(Duration::from_millis(1));
        }
        rig.assert_answers(&new, &rows, 3);
        drop(rig);
        assert_eq!(card.tally().live_handles, 0);
    });
}

#[test]
fn a_checkpoint_takes_nothing_from_the_allocator_and_resumes_on_either_device() {
    Setup::default().run(|card| {
        let models = [model(1)];
        let model = &models[0];
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("day.checkpoint");
        let mut rig = Rig::new(model);
        let rows = model.random_rows(0, ROWS);
        let (before, after) = rows.split_at(4 * 5);
        rig.assert_answers(model, before, 0);

        let pending = rig.engine.control().checkpoint(&path).unwrap();
        let go_on = || after.chunks(4).for_each(|row| rig.engine.on_row(0, 0, row).unwrap());
        assert_eq!(allocator_calls_in(go_on), 0);
        pending.wait().unwrap();
        drop(rig);

        for device in [Device::Cuda, Device::Cpu] {
            let resumed = Engine::resume(&models, config(device), &Checkpoint::read(&path).unwrap()).unwrap();
            Rig::of(resumed).assert_answers(model, &rows, 5);
        }
        assert_eq!(card.tally().live_handles, 0);
    });
}
