//! The thread that tells other processes how an engine is doing, through a published ring.
//!
//! Ticks only leave counts and samples in this process's memory. All the arithmetic, and every store to the
//! ring's board, is done here.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use attick_market::Status;
use attick_process::{Role, Thread, ThreadError};

use super::counters::Counters;
use super::drift::Drift;
use crate::model::Model;
use crate::predictions::{Board, RecentLatency, Report, WorkerReport, now_ns};

/// The rest between two reports.
const PERIOD: Duration = Duration::from_millis(100);
/// Latency is recent for this long, give or take the time between two copies of the counts.
const RECENT_NS: i64 = 10_000_000_000;
const COPY_EVERY_NS: i64 = RECENT_NS / 10;
/// In a swap, and after one that may be rolled back, rows go to two models.
const MODELS_FOLLOWED: usize = 2;

/// What the monitor reads of the engine for each report.
pub struct Readings {
    pub counters: Counters,
    pub queue_depths: Vec<u64>,
}

/// Dropping it posts a last report, and waits for that.
pub struct Monitor {
    models: Sender<Drift>,
    /// Last, so that the channel is closed before the wait.
    _thread: Thread,
}

impl Monitor {
    /// The first report is on the board when this returns.
    pub fn start(
        board: Board,
        model: &Model,
        read: impl Fn() -> Readings + Send + 'static,
    ) -> Result<Self, ThreadError> {
        let mut reporter = Reporter {
            heartbeats: vec![Heartbeat { beats: 0, seen_ns: now_ns() }; board.gauges.len()],
            board,
            drifts: VecDeque::from([Drift::new(model)]),
            answering_version: model.version(),
            earlier_counters: VecDeque::new(),
        };
        reporter.post(read());
        let (models, added) = mpsc::channel();
        let work = move || reporter.run(&added, read);
        Ok(Self { models, _thread: Thread::spawn("attick-monitor", Role::Background { core: None }, work)? })
    }

    /// Tells of a model that a swap brings.
    pub fn follow(&self, model: &Model) {
        let _ = self.models.send(Drift::new(model));
    }
}

#[derive(Clone, Copy)]
struct Heartbeat {
    beats: u64,
    seen_ns: i64,
}

struct Reporter {
    board: Board,
    heartbeats: Vec<Heartbeat>,
    drifts: VecDeque<Drift>,
    /// The model of the last sample.
    answering_version: u64,
    /// Copies of the counts with their times, oldest first.
    earlier_counters: VecDeque<(i64, Counters)>,
}

impl Reporter {
    fn run(mut self, added: &Receiver<Drift>, read: impl Fn() -> Readings) {
        loop {
            match added.recv_timeout(PERIOD) {
                Ok(drift) => self.follow(drift),
                Err(RecvTimeoutError::Timeout) => self.post(read()),
                Err(RecvTimeoutError::Disconnected) => return self.post(read()),
            }
        }
    }

    fn follow(&mut self, drift: Drift) {
        self.drifts.retain(|known| known.model_version != drift.model_version);
        self.drifts.push_back(drift);
        if self.drifts.len() > MODELS_FOLLOWED {
            let is_idle = |drift: &Drift| drift.model_version != self.answering_version;
            self.drifts.remove(self.drifts.iter().position(is_idle).unwrap_or(0));
        }
    }

    fn post(&mut self, Readings { counters, queue_depths }: Readings) {
        let posted_ns = now_ns();
        self.take_samples();
        let drift = self.drifts.iter().find(|drift| drift.model_version == self.answering_version);
        let report = Report {
            posted_ns,
            model_version: self.answering_version,
            inputs: drift.filter(|drift| drift.has_samples()).map_or_else(Vec::new, Drift::inputs),
            inputs_left_out: 0,
            workers: self.workers(posted_ns, &queue_depths),
            counters: named(&counters),
            ticks: Status::ALL.map(|status| (status.name().into(), counters.ticks(status))).into(),
            latency: self.recent_latency(posted_ns, counters),
        };
        self.board.post(&report.encode());
    }

    fn take_samples(&mut self) {
        for gauges in &mut self.board.gauges {
            gauges.drain_samples(|model_version, row| {
                self.answering_version = model_version;
                let drifts = self.drifts.iter_mut().filter(|drift| drift.model_version == model_version);
                drifts.for_each(|drift| drift.add(row));
            });
        }
    }

    fn workers(&mut self, time_ns: i64, queue_depths: &[u64]) -> Vec<WorkerReport> {
        let mut workers = Vec::new();
        for (worker, heartbeat) in self.heartbeats.iter_mut().enumerate() {
            let beats = self.board.gauges[worker].beats();
            if beats != heartbeat.beats {
                *heartbeat = Heartbeat { beats, seen_ns: time_ns };
            }
            let queue_depth = queue_depths.get(worker).copied().unwrap_or(0);
            workers.push(WorkerReport { heartbeat_ns: heartbeat.seen_ns, queue_depth });
        }
        workers
    }

    fn recent_latency(&mut self, time_ns: i64, counters: Counters) -> RecentLatency {
        let copies = &mut self.earlier_counters;
        while copies.get(1).is_some_and(|(copied_ns, _)| time_ns - copied_ns >= RECENT_NS) {
            copies.pop_front();
        }
        // The system's clock may be set back.
        if copies.back().is_none_or(|(copied_ns, _)| (time_ns - copied_ns).abs() >= COPY_EVERY_NS) {
            copies.push_back((time_ns, counters.clone()));
        }
        let (since_ns, earlier) = &copies[0];
        let recent = counters.latencies_since(earlier);
        let ticks = counters.all_ticks().saturating_sub(earlier.all_ticks());
        let percentile = |share| if ticks == 0 { 0 } else { recent.latency_ns(share) };
        RecentLatency {
            period_ns: time_ns - since_ns,
            ticks,
            p50_ns: percentile(0.5),
            p99_ns: percentile(0.99),
            p999_ns: percentile(0.999),
            max_ns: percentile(1.0),
        }
    }
}

fn named(counters: &Counters) -> Vec<(String, u64)> {
    let own = [
        ("refused_events", counters.refused_events),
        ("queue_full", counters.queue_full),
        ("shadow_checked", counters.shadow_checked),
        ("shadow_disagreements", counters.shadow_disagreements),
        ("journal_lost_records", counters.journal_lost_records),
        ("journal_write_errors", counters.journal_write_errors),
    ];
    own.into_iter().chain(counters.anomalies.named()).map(|(name, count)| (name.into(), count)).collect()
}
