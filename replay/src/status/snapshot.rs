//! All that a ring says about its engine at one moment.

use std::path::Path;

use anyhow::Context;
use attick::predictions::{Report, TicksByStatus, now_ns};
use attick::{Status, Subscriber, Writer};

const NS_PER_SECOND: f64 = 1e9;

/// What a ring says of its engine at one moment. It prints as `attick status` shows it.
pub struct Snapshot {
    pub(super) read_ns: i64,
    pub(super) writer: Writer,
    pub(super) run: u64,
    pub(super) report: Report,
    pub(super) symbols: Vec<SymbolStatus>,
}

pub(super) struct SymbolStatus {
    pub name: String,
    pub ticks: TicksByStatus,
    /// The status of its newest prediction, and when that was published.
    pub newest: Option<(Status, i64)>,
}

impl Snapshot {
    /// Opens a published ring, and takes its newest report and each symbol's counts.
    pub fn read(ring: &Path) -> anyhow::Result<Self> {
        let mut subscriber = Subscriber::open(ring)?;
        let report = subscriber.report().with_context(|| {
            format!("{}: expected a ring with a status, found one whose writer posts none", ring.display())
        })?;
        let mut symbols = Vec::new();
        for (symbol, name) in subscriber.symbols().collect::<Vec<_>>() {
            let newest = subscriber.newest(symbol).map(|newest| (newest.status, newest.published_ns));
            symbols.push(SymbolStatus { name, ticks: subscriber.symbol_ticks(symbol), newest });
        }
        symbols.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(Self { read_ns: now_ns(), writer: subscriber.writer(), run: subscriber.run(), report, symbols })
    }

    /// Whether the engine was alive, and had not closed the ring, when it was read.
    pub fn is_running(&self) -> bool {
        self.writer == Writer::Running
    }

    /// Whether its process ended without closing the ring.
    pub fn has_died(&self) -> bool {
        self.writer == Writer::Died
    }

    /// The seconds from a time of the engine's to this snapshot.
    pub(super) fn age(&self, time_ns: i64) -> f64 {
        seconds(self.read_ns.saturating_sub(time_ns).max(0))
    }
}

pub(super) fn seconds(time_ns: i64) -> f64 {
    time_ns as f64 / NS_PER_SECOND
}
