//! The ring between threads and between processes, and the faults that it must survive.

use std::fs::{self, Permissions};
use std::ops::Range;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use attick::predictions::{Publisher, Ring, Shape};
use attick::{Prediction, Quote, Received, Status, Subscriber, Writer};
use rand::{Rng, RngCore, SeedableRng};

use crate::child::{self, Child};

const CAPACITY: u64 = 64;
const RUN: u64 = 77;

fn try_ring(outputs: usize, path: Option<&Path>) -> Result<(Ring, Publisher), String> {
    let shape = Shape { lanes: 1, capacity: CAPACITY as usize, outputs, max_symbols: 3, run: RUN };
    let names: Vec<_> = (0..outputs).map(|index| format!("y{index}")).collect();
    let (ring, mut publishers) = Ring::create(shape, &names, path).map_err(|error| error.to_string())?;
    Ok((ring, publishers.remove(0)))
}

fn numbered(sequence: u64, outputs: &mut [f32]) -> Prediction<'_> {
    outputs.iter_mut().zip(sequence..).for_each(|(output, value)| *output = value as f32);
    let number = sequence as i64;
    let is_answered = sequence % 5 != 4;
    Prediction {
        symbol: 1,
        sequence,
        time_ns: -number,
        received_ns: 2 * number,
        published_ns: 3 * number,
        status: if is_answered { Status::Ok } else { Status::Crossed },
        model_version: !sequence,
        run: RUN,
        tag: 4 * sequence,
        quote: Quote { bid_price: 5 * number, bid_size: 0.5, ask_price: 6 * number, ask_size: number as f64 },
        outputs: if is_answered { outputs } else { &[] },
    }
}

fn publish(publisher: &mut Publisher, outputs: usize, sequences: Range<u64>) {
    let mut outputs = vec![0.0; outputs];
    sequences.for_each(|sequence| publisher.publish(&numbered(sequence, &mut outputs)));
}

/// Polls until the ring is empty, checking each prediction against its place. Returns how many were seen.
fn drain(subscriber: &mut Subscriber, next: &mut u64) -> u64 {
    let mut outputs = vec![0.0; subscriber.output_names().len()];
    let mut seen = 0;
    loop {
        match subscriber.poll() {
            Received::Prediction(prediction) => {
                assert_eq!(prediction, numbered(*next, &mut outputs));
                *next += 1;
                seen += 1;
            }
            Received::Missed(count) => *next += count,
            Received::Empty => return seen,
        }
    }
}

fn open_for_damage(path: &Path) -> fs::File {
    fs::set_permissions(path, Permissions::from_mode(0o600)).unwrap();
    fs::OpenOptions::new().write(true).open(path).unwrap()
}

#[test]
fn every_reader_sees_or_counts_every_prediction() {
    const TOTAL: u64 = 300_000;
    for outputs in [3, 20] {
        let (ring, mut publisher) = try_ring(outputs, None).unwrap();
        let readers = [(); 2].map(|()| {
            let mut subscriber = ring.subscribe();
            std::thread::spawn(move || {
                let mut next = 0;
                while subscriber.writer() == Writer::Running {
                    drain(&mut subscriber, &mut next);
                }
                drain(&mut subscriber, &mut next);
                next
            })
        });
        publish(&mut publisher, outputs, 0..TOTAL);
        drop((ring, publisher));
        assert_eq!(readers.map(|reader| reader.join().unwrap()), [TOTAL; 2]);
    }
}

#[test]
fn a_full_ring_loses_nothing_and_a_paused_reader_learns_what_it_missed() {
    let (ring, mut publisher) = try_ring(3, None).unwrap();
    let mut subscriber = ring.subscribe();
    let mut next = 0;
    publish(&mut publisher, 3, 0..CAPACITY);
    assert_eq!(drain(&mut subscriber, &mut next), CAPACITY);
    publish(&mut publisher, 3, CAPACITY..1000);
    assert_eq!((drain(&mut subscriber, &mut next), next), (CAPACITY / 2, 1000));
}

#[test]
fn a_late_reader_finds_symbols_and_their_newest_predictions() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ring");
    let (mut ring, mut publisher) = try_ring(3, Some(&path)).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o400);
    ring.name_symbol(0, "QUIET", false);
    ring.name_symbol(1, "Zürich", false);
    publish(&mut publisher, 3, 0..11);

    let mut subscriber = Subscriber::open(&path).unwrap();
    assert_eq!(subscriber.poll(), Received::Empty);
    assert_eq!(subscriber.find_symbol("Zürich"), Some(1));
    assert_eq!(subscriber.newest(1), Some(numbered(10, &mut [0.0; 3])));
    for absent in [0, 2, 3, 5, u32::MAX] {
        assert_eq!(subscriber.newest(absent), None);
    }
    subscriber.rewind();
    assert_eq!(drain(&mut subscriber, &mut 0), 11);

    ring.name_symbol(1, "Zürich", true);
    assert_eq!((subscriber.find_symbol("Zürich"), subscriber.symbol_name(1)), (None, Some("Zürich".into())));
    ring.name_symbol(5, "NEXT", false);
    assert_eq!((subscriber.find_symbol("NEXT"), subscriber.symbol_name(1)), (Some(5), Some("Zürich".into())));
}

#[test]
fn only_a_ring_with_no_writer_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ring");
    let text = "notes ".repeat(100);
    fs::write(&path, &text).unwrap();
    assert!(try_ring(3, Some(&path)).err().unwrap().contains("expected a prediction ring"));
    assert_eq!(fs::read_to_string(&path).unwrap(), text);
    fs::remove_file(&path).unwrap();

    let first = try_ring(3, Some(&path)).unwrap();
    let mut subscriber = Subscriber::open(&path).unwrap();
    assert!(try_ring(3, Some(&path)).err().unwrap().contains("another writer"));
    assert_eq!(subscriber.writer(), Writer::Running);
    drop(first);
    assert_eq!(subscriber.writer(), Writer::Closed);
    let _second = try_ring(3, Some(&path)).unwrap();
    assert_eq!(subscriber.writer(), Writer::Restarted);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_damaged_header_is_refused_or_harmless() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ring");
    publish(&mut try_ring(3, Some(&path)).unwrap().1, 3, 0..10);
    let clean = fs::read(&path).unwrap();
    let file = open_for_damage(&path);
    for bit in 0..8 * 72 {
        file.write_all_at(&[clean[bit / 8] ^ 1 << (bit % 8)], bit as u64 / 8).unwrap();
        if let Ok(mut subscriber) = Subscriber::open(&path) {
            subscriber.rewind();
            drain(&mut subscriber, &mut 0);
        }
        file.write_all_at(&clean, 0).unwrap();
    }
    file.set_len(1000).unwrap();
    assert!(Subscriber::open(&path).err().unwrap().to_string().ends_with("bytes, found 1000"));
}

#[test]
fn a_stopped_or_killed_reader_never_stalls_the_writer() {
    if let Some(path) = child::role() {
        let mut subscriber = Subscriber::open(path).unwrap();
        child::announce_ready();
        while subscriber.writer() == Writer::Running {
            (0..1_000_000).for_each(|_| _ = std::hint::black_box(subscriber.poll()));
        }
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ring");
    let (ring, mut publisher) = try_ring(3, Some(&path)).unwrap();
    let mut witness = ring.subscribe();
    let mut next = 0;
    for start in (0..10).map(|round| round * 30_000) {
        let reader = Child::start(&path);
        publish(&mut publisher, 3, start..start + 10_000);
        reader.stop();
        publish(&mut publisher, 3, start + 10_000..start + 20_000);
        drop(reader);
        publish(&mut publisher, 3, start + 20_000..start + 30_000);
    }
    drain(&mut witness, &mut next);
    assert_eq!(next, 300_000);
}

#[test]
fn rubbish_in_the_mapping_is_never_read_as_a_prediction() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ring");
    let (_ring, mut publisher) = try_ring(3, Some(&path)).unwrap();
    let mut subscriber = Subscriber::open(&path).unwrap();
    let mut next = 0;
    let file = open_for_damage(&path);
    let mut random = rand_pcg::Pcg64::seed_from_u64(1);
    // Not the former names and the board at the end, which would take nearly all the rubbish.
    let file_bytes = file.metadata().unwrap().len() - 3 * 1024 * 128;
    for start in (0..2000).map(|round| round * 200) {
        publish(&mut publisher, 3, start..start + 40);
        let mut rubbish = vec![0; [1, 8, 100, file_bytes as usize][random.random_range(0..4)]];
        if random.random_ratio(3, 4) {
            random.fill_bytes(&mut rubbish);
        }
        file.write_all_at(&rubbish, random.random_range(0..=file_bytes - rubbish.len() as u64)).unwrap();
        drain(&mut subscriber, &mut next);
        if let Some(newest) = subscriber.newest(1) {
            assert_eq!(newest, numbered(newest.sequence, &mut [0.0; 3]));
        }
        assert_eq!((subscriber.writer(), subscriber.symbols().count()), (Writer::Running, 0));
        // The writer's next lap repairs the ring, and the reader's count is exact again.
        publish(&mut publisher, 3, start + 40..start + 200);
        drain(&mut subscriber, &mut next);
        assert_eq!(next, start + 200);
    }
}

#[test]
fn a_writer_killed_in_mid_publish_leaves_only_whole_predictions() {
    // So many outputs that the writer spends most of its time inside a slot.
    const OUTPUTS: usize = 4000;
    if let Some(path) = child::role() {
        let (_ring, mut publisher) = try_ring(OUTPUTS, Some(&path)).unwrap();
        publish(&mut publisher, OUTPUTS, 0..100);
        child::announce_ready();
        return publish(&mut publisher, OUTPUTS, 100..10_000_000);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ring");
    let mut earlier: Option<Subscriber> = None;
    for _ in 0..20 {
        let writer = Child::start(&path);
        assert!(earlier.is_none_or(|mut subscriber| subscriber.writer() == Writer::Restarted));
        let mut subscriber = Subscriber::open(&path).unwrap();
        let mut next = 0;
        assert_eq!(subscriber.writer(), Writer::Running);
        drop(writer);
        assert_eq!(subscriber.writer(), Writer::Died);
        subscriber.rewind();
        assert!(drain(&mut subscriber, &mut next) >= CAPACITY / 2);
        let newest = subscriber.newest(1).unwrap();
        assert!(next - newest.sequence <= 2);
        assert_eq!(newest, numbered(newest.sequence, &mut [0.0; OUTPUTS]));
        earlier = Some(subscriber);
    }
}

#[test]
fn a_publisher_that_panics_leaves_no_newest_prediction() {
    let shape = Shape { lanes: 2, capacity: CAPACITY as usize, outputs: 1, max_symbols: 3, run: RUN };
    let (ring, mut publishers) = Ring::create(shape, &["y".into()], None).unwrap();
    for symbol in 0..3 {
        publishers[symbol as usize % 2].publish(&Prediction { symbol, ..numbered(0, &mut [0.0]) });
    }
    let doomed = publishers.remove(0);
    let worker = std::thread::spawn(move || {
        let _held = doomed;
        std::panic::resume_unwind(Box::new("a worker's bug"));
    });
    assert!(worker.join().is_err());
    let mut subscriber = ring.subscribe();
    assert_eq!([0, 1, 2].map(|symbol| subscriber.newest(symbol).is_some()), [false, true, false]);
}
