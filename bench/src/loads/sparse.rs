//! Ticks that are far apart, on a core that has other work between them.

use std::hint::black_box;
use std::time::{Duration, Instant};

use attick::{Model, Options};

use super::sampling::{IDLE, ROUNDS, pause_briefly, sample};
use super::subject::Subject;
use crate::latencies::Latencies;

/// What the gateway's other work reads and writes after each tick.
const OTHER_WORK_BYTES: usize = 1 << 20;
/// The warm ticks get one part in this many of the time. They are thousands of times as frequent.
const WARM_SHARE: u32 = 20;

/// Ticks 10 ms apart. After each come the work ahead, 1 MB of other work, and spinning until the next.
#[derive(Default)]
pub struct SparseTimes {
    /// The same call with 3 to 6 µs between ticks, to compare with.
    pub warm: Latencies,
    /// With nothing done about the caches while spinning.
    pub cold: Latencies,
    /// With `keep_warm` called while spinning.
    pub kept_warm: Latencies,
    /// The same ticks from when they were due, so with the rest of the slice of `keep_warm` that they met.
    pub kept_warm_from_due: Latencies,
}

/// Spends about `duration`.
pub fn time_sparse(model: &Model, options: Options, duration: Duration) -> anyhow::Result<SparseTimes> {
    let mut subject = Subject::new(model, options, 1, 1)?;
    let mut other_work = vec![0_u64; OTHER_WORK_BYTES / size_of::<u64>()];
    let mut times = SparseTimes::default();
    let pause = |subject: &mut Subject, turn| subject.work_ahead(0..1).map(|()| pause_briefly(turn));
    let start = Instant::now();
    for round in 1..=ROUNDS {
        let warm_time = duration / ROUNDS / WARM_SHARE;
        sample(warm_time, &mut subject, pause, |subject| subject.tick(0..1), |ns| times.warm.record(ns))?;
        loop {
            let cold = sparse_tick(&mut subject, &mut other_work, |_| std::hint::spin_loop())?;
            times.cold.record(cold.work.as_nanos() as u64);
            let kept_warm = sparse_tick(&mut subject, &mut other_work, Subject::keep_warm)?;
            times.kept_warm.record(kept_warm.work.as_nanos() as u64);
            times.kept_warm_from_due.record((kept_warm.late + kept_warm.work).as_nanos() as u64);
            if start.elapsed() >= duration * round / ROUNDS {
                break;
            }
        }
    }
    Ok(times)
}

struct Tick {
    /// How long after it was due it started.
    late: Duration,
    work: Duration,
}

fn sparse_tick(
    subject: &mut Subject,
    other_work: &mut [u64],
    idle: impl Fn(&mut Subject),
) -> anyhow::Result<Tick> {
    subject.work_ahead(0..1)?;
    let due = Instant::now() + IDLE;
    black_box(&mut *other_work).iter_mut().for_each(|word| *word += 1);
    let mut start = Instant::now();
    while start < due {
        idle(subject);
        start = Instant::now();
    }
    subject.tick(0..1)?;
    Ok(Tick { work: start.elapsed(), late: start - due })
}
