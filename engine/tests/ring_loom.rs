//! The ring's protocol under loom, which tries the interleavings and stale reads that the memory model
//! allows.

use std::sync::Arc;

use loom::sync::atomic::{self, AtomicU64};
use loom::thread;

#[path = "../src/predictions/lane.rs"]
#[expect(dead_code, reason = "retrying is no part of the protocol")]
mod lane;

use lane::{Found, Lane, Step, Withdrawals};

const SLOT_WORDS: usize = 3;

fn words(count: usize) -> Arc<[AtomicU64]> {
    (0..count).map(|_| AtomicU64::new(0)).collect()
}

fn record_at(position: u64) -> [u64; 2] {
    [position + 10, position + 20]
}

fn lane_of(words: &[AtomicU64]) -> Lane<'_> {
    Lane { head: &words[0], slots: &words[1..], capacity: 2, slot_words: SLOT_WORDS }
}

fn explore(preemptions: Option<usize>, model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = preemptions;
    builder.check(model);
}

/// A torn read would fail the checksum, so `Damaged` here would mean that the stamps alone do not suffice.
#[test]
fn a_slot_is_never_read_torn() {
    explore(None, || {
        let slot = words(SLOT_WORDS);
        lane::write_slot(&slot, 0, &record_at(0));
        let theirs = slot.clone();
        let reader = thread::spawn(move || {
            for position in 0..2 {
                let mut record = [0; 2];
                match lane::read_slot(&theirs, position, &mut record) {
                    Found::Record => assert_eq!(record, record_at(position)),
                    found => assert_ne!(found, Found::Damaged),
                }
            }
        });
        lane::write_slot(&slot, 1, &record_at(1));
        reader.join().unwrap();
    });
}

#[test]
fn a_reader_sees_or_counts_every_record() {
    const RECORDS: u64 = 3;
    fn follow(words: &[AtomicU64], cursor: &mut u64, accounted: &mut u64) -> bool {
        let mut record = [0; 2];
        match lane_of(words).follow(cursor, &mut record, true) {
            Step::Record => {
                assert_eq!(record, record_at(*accounted));
                *accounted += 1;
            }
            Step::Missed(count) => {
                assert_eq!(*accounted, 0, "only the first record is ever overwritten");
                *accounted += count;
            }
            Step::Empty => return false,
        }
        true
    }
    explore(Some(2), || {
        let words = words(1 + 2 * SLOT_WORDS);
        let theirs = words.clone();
        let writer = thread::spawn(move || {
            (0..RECORDS).for_each(|position| lane_of(&theirs).publish(position, &record_at(position)));
        });
        let mut cursor = 0;
        let mut accounted = 0;
        follow(&words, &mut cursor, &mut accounted);
        follow(&words, &mut cursor, &mut accounted);
        writer.join().unwrap();
        while follow(&words, &mut cursor, &mut accounted) {}
        assert_eq!(accounted, RECORDS);
    });
}

#[test]
fn the_newest_record_never_goes_back() {
    fn write(words: &[AtomicU64], position: u64) {
        let slot = &words[position as usize % 2 * SLOT_WORDS..][..SLOT_WORDS];
        lane::write_slot(slot, position, &record_at(position));
    }
    explore(Some(2), || {
        let words = words(2 * SLOT_WORDS);
        write(&words, 0);
        let theirs = words.clone();
        let writer = thread::spawn(move || (1..4).for_each(|position| write(&theirs, position)));
        let mut newest = 0;
        for _ in 0..2 {
            let mut record = [0; 2];
            match lane::read_newer([&words[..SLOT_WORDS], &words[SLOT_WORDS..]], &mut record) {
                Found::Record => {
                    let position = record[1] - 20;
                    assert_eq!(record, record_at(position));
                    assert!(position >= newest);
                    newest = position;
                }
                found => assert_eq!(found, Found::Overwritten),
            }
        }
        writer.join().unwrap();
    });
}

#[test]
fn a_withdrawn_record_is_never_read_again() {
    fn parts(words: &[AtomicU64]) -> (Withdrawals<'_>, [&[AtomicU64]; 2]) {
        (Withdrawals { asked: &words[0], done: &words[1] }, words[2..].split_at(SLOT_WORDS).into())
    }
    explore(Some(2), || {
        let words = words(2 + 2 * SLOT_WORDS);
        let (withdrawals, pair) = parts(&words);
        lane::write_slot(pair[0], 0, &record_at(0));
        withdrawals.ask(1);
        let theirs = words.clone();
        // Position 1 is a tick that was waiting when the withdrawal was asked for.
        let writer = thread::spawn(move || {
            let (withdrawals, pair) = parts(&theirs);
            lane::write_slot(pair[1], 1, &record_at(1));
            withdrawals.complete(1, pair);
            lane::write_slot(pair[0], 2, &record_at(2));
        });
        let read = || {
            let mut record = [0; 2];
            withdrawals.allow(|| lane::read_newer(pair, &mut record) == Found::Record).then_some(record)
        };
        assert!(read().is_none_or(|record| record == record_at(2)));
        writer.join().unwrap();
        assert_eq!(read(), Some(record_at(2)));
    });
}
