//! The journal with no engine: what goes in comes out, whatever is cut off or damaged.

use std::fs;
use std::path::Path;

use attick_market::{Event, Side, Status};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::Value;

use super::error::{JournalError, Problem};
use super::reader::Reader;
use super::record::{Published, Run};
use super::recorders::Recorders;
use super::step::{Receipt, Step};
use super::timeline::{Follower, Timeline};
use crate::predictions::{Prediction, Quote};

const WORKERS: usize = 2;
const RUN: u64 = 9;

/// What each worker did, as text.
#[derive(Debug, Default, PartialEq)]
struct Story([Vec<String>; WORKERS]);

impl Follower for Story {
    type Error = JournalError;

    fn begin(&mut self, _: &Run) -> Result<(), JournalError> {
        Ok(())
    }

    fn operate(&mut self, number: u64, call: Value) -> Result<(), JournalError> {
        assert_eq!(call, number);
        Ok(())
    }

    fn step(&mut self, worker: usize, step: Step) -> Result<(), JournalError> {
        let line = format!("{step:?}");
        // A batch with nothing in it is no step.
        if !matches!(step, Step::EndOfBatch) || self.0[worker].last().is_some_and(|last| *last != line) {
            self.0[worker].push(line);
        }
        Ok(())
    }

    fn published(&mut self, worker: usize, published: Published) -> Result<(), JournalError> {
        self.0[worker].push(format!("{} {:?}", published.topic, published.prediction()));
        Ok(())
    }
}

impl Story {
    fn record(&mut self, recorders: &mut Recorders, worker: usize, step: Step) {
        recorders.workers[worker].step(step);
        recorders.feed.input(worker, step);
        self.step(worker, step).unwrap();
    }

    /// The inputs alone, since the batches at a cut end are made up.
    fn inputs(&self, worker: usize) -> Vec<&String> {
        self.0[worker].iter().filter(|line| line.contains("Receipt")).collect()
    }
}

/// Waits until a further block has been written.
fn next_block(recorders: &Recorders, before: u64) {
    while recorders.journal.health().written_bytes() == before {
        std::thread::yield_now();
    }
}

fn write_story(path: &Path) -> Story {
    let mut recorders = Recorders::create(path, &"setup", WORKERS, RUN).unwrap();
    let mut story = Story::default();
    for round in 0..6 {
        let written = recorders.journal.health().written_bytes();
        let receipt = Receipt { received_ns: -3, tag: round };
        let event = Event::add(7, -1, round, Side::Ask, -5, 0.25).more();
        let row =
            Step::Row { symbol: 1, time_ns: 2, status: Status::Partial, row: &[1.5, -0.0, 3.0], receipt };
        recorders.journal.operation(round, &round);
        for worker in 0..WORKERS {
            story.record(&mut recorders, worker, Step::Operation(round));
            story.record(&mut recorders, worker, Step::Event(&event, receipt));
            story.record(&mut recorders, worker, row);
            story.record(&mut recorders, worker, Step::EndOfBatch);
            let quote = Quote { bid_price: 1, bid_size: 2.0, ask_price: 3, ask_size: 4.0 };
            let prediction =
                Prediction { sequence: round, quote, outputs: &[0.5; 3], ..Prediction::default() };
            recorders.workers[worker].prediction(1, &prediction);
            story.published(worker, Published::new(1, &prediction)).unwrap();
        }
        next_block(&recorders, written);
    }
    (0..WORKERS).for_each(|worker| story.step(worker, Step::EndOfBatch).unwrap());
    story
}

fn read_story(path: &Path) -> Result<Story, JournalError> {
    let mut story = Story::default();
    Timeline::new(Reader::open(path)?).play(&mut story)?;
    Ok(story)
}

#[test]
fn a_cut_journal_gives_a_start_of_the_story_and_a_flipped_bit_is_refused_or_harmless() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("day.journal");
    let whole = write_story(&path);
    assert_eq!(read_story(&path).unwrap(), whole);
    let clean = fs::read(&path).unwrap();
    let read_bytes = |bytes: &[u8]| {
        fs::remove_file(&path).unwrap();
        fs::write(&path, bytes).unwrap();
        read_story(&path)
    };
    let mut random = Pcg64::seed_from_u64(1);
    let mut lengths_found = std::collections::BTreeSet::new();
    for _ in 0..200 {
        let mut cut = clean[..random.random_range(16..clean.len())].to_vec();
        // A power cut leaves zeros from some sector on.
        if cut.len() > 512 && random.random() {
            cut.truncate(cut.len() / 512 * 512);
            cut.resize(clean.len(), 0);
        }
        let story = read_bytes(&cut).unwrap();
        assert!((0..WORKERS).all(|worker| whole.inputs(worker).starts_with(&story.inputs(worker))));
        lengths_found.insert(story.inputs(0).len());
    }
    assert!(lengths_found.len() >= 4, "{lengths_found:?}");
    for bit in (0..8 * 48).chain((0..600).map(|_| random.random_range(0..8 * clean.len()))) {
        let mut flipped = clean.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        if let Ok(story) = read_bytes(&flipped) {
            assert_eq!(story, whole, "bit {bit}");
        }
    }
}

#[test]
fn a_journal_is_added_to_and_no_other_file_is_touched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("day.journal");
    let refusal = |path: &Path| Recorders::create(path, &(), 1, RUN).err().unwrap().problem;
    fs::write(&path, "notes that somebody needs").unwrap();
    assert!(matches!(refusal(&path), Problem::NotAJournal));
    assert!(matches!(refusal(folder.path()), Problem::NotAJournal));
    assert_eq!(fs::read(&path).unwrap(), b"notes that somebody needs");

    fs::write(&path, "").unwrap();
    let first = write_story(&path);
    let closed = fs::read(&path).unwrap();
    fs::write(&path, &closed[..closed.len() - 1]).unwrap();
    write_story(&path);
    assert!(read_story(&path).unwrap().inputs(0).len() >= 2 * first.inputs(0).len() - 2);

    let _writing = Recorders::create(&path, &(), 1, RUN).unwrap();
    assert!(matches!(refusal(&path), Problem::Busy));
}

#[test]
fn a_hole_is_recorded_and_a_checkpoint_after_it_gets_past() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("day.journal");
    let mut recorders = Recorders::create(&path, &(), WORKERS, RUN).unwrap();
    let event = Event::clear(0, 1);
    let event = Step::Event(&event, Receipt::default());
    let checkpoint = |recorders: &mut Recorders, number| {
        let offset = recorders.journal.checkpoint();
        recorders.journal.operation(number, &number);
        recorders.workers.iter_mut().for_each(|recorder| recorder.step(Step::Operation(number)));
        offset
    };
    let before = checkpoint(&mut recorders, 0);
    // No queue has room for it.
    let row = vec![0.0; 5 << 20];
    let vast =
        Step::Row { symbol: 0, time_ns: 0, status: Status::Ok, row: &row, receipt: Receipt::default() };
    recorders.workers[0].step(vast);
    recorders.feed.input(0, vast);
    assert_eq!(recorders.journal.health().lost_records(), 1);
    let after = checkpoint(&mut recorders, 1);
    let mut story = Story::default();
    story.record(&mut recorders, 1, event);
    drop(recorders);

    let from = |offset, operation| {
        let mut reader = Reader::open(&path).unwrap();
        assert!(reader.start_at(offset));
        let mut story = Story::default();
        Timeline::after_checkpoint(reader, WORKERS, RUN, operation)?.unwrap().play(&mut story)?;
        Ok::<_, JournalError>(story)
    };
    assert!(matches!(read_story(&path).unwrap_err().problem, Problem::Hole { records: 1, .. }));
    assert!(matches!(from(before, 0).unwrap_err().problem, Problem::Hole { records: 1, .. }));
    assert_eq!(from(after, 1).unwrap().inputs(1), story.inputs(1));
}
