//! A restart from a checkpoint alone: a decoder that it holds goes on exactly, and a new one starts in a gap.

use attick::market::recording::record;
use attick::market::{Format, Simulation, WireFormat};
use attick::{
    Checkpoint, Config, Decoder, Engine, EngineError, Model, Received, Recovered, Status, Subscriber,
};

use crate::folder::{Folder, rows};
use crate::support::{config, pieces};

/// A simulated day on the wire.
struct Day {
    folder: Folder,
    format: WireFormat,
    symbols: Vec<String>,
    pieces: Vec<Vec<u8>>,
    models: [Model; 1],
}

/// A prediction's symbol, sequence number, status and outputs.
type Tick = (u32, u64, Status, Vec<f32>);

impl Day {
    fn new(recorded_as: Format, format: WireFormat) -> Self {
        let folder = Folder::new();
        let feed =
            record(recorded_as, Simulation { seed: 1, symbols: 2, ticks: 600 }, &folder.path("")).unwrap();
        let replayed = folder.run(&format!("replay {} --model model --out -", feed.display()));
        let mut symbols: Vec<_> = rows(&replayed).iter().map(|row| row[0].to_owned()).collect();
        symbols.sort();
        symbols.dedup();
        let models = [Model::load(folder.path("model")).unwrap()];
        Self { pieces: pieces(&feed, format), folder, format, symbols, models }
    }

    fn unjournalled(&self) -> Config {
        Config { journal: None, publish: None, ..config(&self.folder) }
    }

    fn start(&self) -> (Engine, Decoder) {
        let engine = Engine::new(&self.models[0], self.unjournalled()).unwrap();
        self.symbols.iter().for_each(|name| _ = engine.control().add_symbol(name).unwrap());
        let decoder = Decoder::new(engine.control(), self.format).unwrap();
        (engine, decoder)
    }

    fn recover(&self, config: Config) -> Recovered {
        Engine::recover(&self.models, config, Some(&self.folder.path("checkpoint"))).unwrap()
    }
}

fn take_ticks(subscriber: &mut Subscriber) -> Vec<Tick> {
    let mut ticks = Vec::new();
    while let Received::Prediction(tick) = subscriber.poll() {
        ticks.push((tick.symbol, tick.sequence, tick.status, tick.outputs.to_vec()));
    }
    ticks
}

fn play(engine: &mut Engine, decoder: &mut Decoder, pieces: &[Vec<u8>]) -> Vec<Tick> {
    let mut subscriber = engine.control().subscribe().unwrap();
    pieces.iter().for_each(|piece| engine.on_bytes(decoder, piece, 0).unwrap());
    take_ticks(&mut subscriber)
}

fn count_ok(ticks: &[Tick]) -> usize {
    ticks.iter().filter(|tick| tick.2 == Status::Ok).count()
}

const FORMATS: [(Format, WireFormat); 4] = [
    (Format::Itch, WireFormat::Itch),
    (Format::Itch, WireFormat::Mold),
    (Format::Dbn, WireFormat::Dbn),
    (Format::Binance, WireFormat::Binance),
];

#[test]
fn a_decoder_in_a_checkpoint_goes_on_exactly() {
    for (recorded_as, format) in FORMATS {
        let day = Day::new(recorded_as, format);
        let (morning, afternoon) = day.pieces.split_at(day.pieces.len() / 2);
        let (mut engine, mut decoder) = day.start();
        play(&mut engine, &mut decoder, morning);
        engine.checkpoint_with_decoders(day.folder.path("checkpoint"), &[&decoder]).unwrap();
        let unbroken = play(&mut engine, &mut decoder, afternoon);
        assert!(count_ok(&unbroken) > 100, "{format}");

        // The second start finds the decoder in the journal that the first has begun.
        drop(day.recover(config(&day.folder)));
        for config in [config(&day.folder), day.unjournalled()] {
            let Recovered { mut engine, mut decoders, .. } = day.recover(config);
            let resumed = play(&mut engine, &mut decoders[0], afternoon);
            // Debug text, since an unanswered tick may hold NaN.
            assert!(format!("{resumed:?}") == format!("{unbroken:?}"), "{format}");
        }
        let refusal = day.start().0.checkpoint_with_decoders(day.folder.path("other"), &[&decoder]);
        assert!(matches!(refusal, Err(EngineError::OtherEngine)));
    }
}

#[test]
fn a_new_decoder_gives_no_ok_tick_from_a_book_that_has_missed_messages() {
    let day = Day::new(Format::Itch, WireFormat::Mold);
    let third = day.pieces.len() / 3;
    let (mut engine, mut decoder) = day.start();
    play(&mut engine, &mut decoder, &day.pieces[..third]);
    engine.checkpoint(day.folder.path("checkpoint")).unwrap();

    let Recovered { mut engine, decoders, .. } = day.recover(day.unjournalled());
    assert!(decoders.is_empty());
    engine.set_extra(0, 0, "position", 1.0).unwrap();
    let mut decoder = Decoder::new(engine.control(), day.format).unwrap();
    let late = play(&mut engine, &mut decoder, &day.pieces[2 * third..]);
    assert!(late.len() > 50 && late.iter().all(|tick| tick.2 == Status::Gap));
}

#[test]
fn the_venues_next_snapshot_ends_that_gap() {
    for (recorded_as, format) in FORMATS {
        let day = Day::new(recorded_as, format);
        let (mut engine, mut decoder) = day.start();
        let first = play(&mut engine, &mut decoder, &day.pieces);
        engine.checkpoint(day.folder.path("checkpoint")).unwrap();

        let checkpoint = Checkpoint::read(day.folder.path("checkpoint")).unwrap();
        let mut engine = Engine::resume(&day.models, day.unjournalled(), &checkpoint).unwrap();
        let mut decoder = Decoder::new(engine.control(), format).unwrap();
        let again = play(&mut engine, &mut decoder, &day.pieces);
        assert_eq!((again.len(), count_ok(&again)), (first.len(), count_ok(&first)), "{format}");
    }
}
