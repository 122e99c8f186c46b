//! The reading side of a ring.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use attick_process::Process;

use super::board;
use super::error::RingError;
use super::file::RingFile;
use super::gauges::TicksByStatus;
use super::lane::{self, ATTEMPTS, Found, Step, read_settled};
use super::memory::{HeldLane, Memory};
use super::name::{Name, NameRecord};
use super::prediction::Prediction;
use super::report::Report;

/// One empty poll in this many also looks at the writer's count.
const THOROUGH_EVERY: u32 = 1024;

/// The result of a poll.
#[derive(Debug, PartialEq)]
pub enum Received<'a> {
    /// The next prediction. Its outputs are borrowed until the next call on the subscriber.
    Prediction(Prediction<'a>),
    /// This many predictions were overwritten before this reader came to them.
    Missed(u64),
    /// Nothing new yet.
    Empty,
}

/// What has become of a ring's writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// Its process is alive and has the ring open. That does not show that ticks are flowing.
    Running,
    /// It shut down in good order.
    Closed,
    /// Its process ended without closing the ring.
    Died,
    /// It is gone, and a new writer has made a ring at the same path: open that to follow it.
    Restarted,
}

/// One reader of a ring. Polling takes no lock, allocates nothing and makes no system call.
///
/// A clone is another reader, at the same place.
#[derive(Clone)]
pub struct Subscriber {
    memory: Arc<Memory>,
    file: Option<Arc<RingFile>>,
    /// The writer's process, if this reader came from the writer and not from a path.
    origin: Option<Process>,
    /// Each lane, with the next position in it.
    cursors: Box<[(HeldLane, u64)]>,
    next_lane: usize,
    record: Box<[u64]>,
    empty_polls: u32,
    writer_gone: bool,
}

impl Subscriber {
    /// Reads the ring that another process publishes at `path`, starting with the next prediction.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, RingError> {
        let path = path.as_ref();
        let (file, memory) =
            RingFile::attach(path).map_err(|cause| RingError::File { path: path.into(), cause })?;
        Ok(Self::join(Arc::new(memory), Some(Arc::new(file)), None))
    }

    pub(super) fn join(memory: Arc<Memory>, file: Option<Arc<RingFile>>, origin: Option<Process>) -> Self {
        let shape = memory.layout.shape;
        let mut record: Box<[u64]> = vec![0; memory.layout.record_words()].into();
        // From a damaged head a reader starts at 0, and catches up once the writer has repaired it.
        let cursor = |index| {
            let lane = HeldLane::new(&memory, index);
            let head = (0..ATTEMPTS).find_map(|_| lane.get().confirmed_head(&mut record));
            (lane, head.unwrap_or(0))
        };
        let cursors = (0..shape.lanes).map(cursor).collect();
        Self { memory, file, origin, cursors, next_lane: 0, record, empty_polls: 0, writer_gone: false }
    }

    /// Goes back to the ring's first prediction. Those that it no longer holds are reported as missed.
    pub fn rewind(&mut self) {
        self.cursors.iter_mut().for_each(|(_, position)| *position = 0);
    }

    /// The next prediction. Each symbol's come in order.
    #[inline]
    pub fn poll(&mut self) -> Received<'_> {
        let thorough = self.writer_gone || self.empty_polls.is_multiple_of(THOROUGH_EVERY);
        for _ in 0..self.cursors.len() {
            let lane = self.next_lane;
            self.next_lane = if lane + 1 == self.cursors.len() { 0 } else { lane + 1 };
            let (lane, position) = &mut self.cursors[lane];
            match lane.get().follow(position, &mut self.record, thorough) {
                Step::Record => {
                    self.empty_polls = 1;
                    return self.decode().map_or(Received::Missed(1), Received::Prediction);
                }
                Step::Missed(count) => return Received::Missed(count),
                Step::Empty => {}
            }
        }
        self.empty_polls = self.empty_polls.wrapping_add(1);
        Received::Empty
    }

    /// A symbol's newest prediction, however far behind [`poll`](Self::poll) is. `None` if the symbol has
    /// been removed, or has had no tick since it was added, reset or restored.
    pub fn newest(&mut self, symbol: u32) -> Option<Prediction<'_>> {
        let slot = self.slot_of(symbol)?;
        let mut read = || read_settled(self.memory.newest(slot), &mut self.record);
        let found = match self.memory.withdrawals(slot) {
            Some(withdrawals) => withdrawals.allow(read),
            None => read(),
        };
        found.then(|| self.decode())?.filter(|prediction| prediction.symbol == symbol)
    }

    #[inline]
    fn decode(&self) -> Option<Prediction<'_>> {
        let layout = &self.memory.layout;
        Prediction::decode(&self.record, layout.fixed_words, layout.shape.outputs, layout.shape.run)
    }

    fn slot_of(&self, symbol: u32) -> Option<usize> {
        let shape = self.memory.layout.shape;
        Some(shape.slot_of(symbol)).filter(|&slot| slot < shape.max_symbols)
    }

    /// Whether the writer is still there. For a file this makes system calls, so ask when idle. After any
    /// answer but `Running`, poll until `Empty` to have everything that was published.
    pub fn writer(&mut self) -> Writer {
        let is_closed = || self.memory.closed().load(Acquire) == 1;
        let is_beside_writer = self.origin.is_some_and(|process| !process.is_forked());
        let state = match &self.file {
            _ if is_beside_writer && !is_closed() => Writer::Running,
            // The lock is asked first: a writer marks the ring closed before it lets go.
            Some(file) if !is_beside_writer => match file.has_writer() {
                true => Writer::Running,
                false if file.is_replaced() => Writer::Restarted,
                false if is_closed() => Writer::Closed,
                false => Writer::Died,
            },
            // With no file, this is also what a forked child finds: nothing will reach it.
            _ => Writer::Closed,
        };
        self.writer_gone = state != Writer::Running;
        state
    }

    /// One name for each of a prediction's outputs, in the same order. A swap cannot change them.
    pub fn output_names(&self) -> &[String] {
        &self.memory.output_names
    }

    /// The run of the engine that writes the ring; 0 for a ring of format 1 or 2.
    pub fn run(&self) -> u64 {
        self.memory.layout.shape.run
    }

    /// What the writer last said about itself. `None` for a ring with no file, or of format 1 or 2.
    pub fn report(&self) -> Option<Report> {
        serde_json::from_slice(&board::read_report(&self.memory)?).ok()
    }

    /// A symbol's ticks, as the writer's monitor last posted them.
    pub fn symbol_ticks(&self, symbol: u32) -> TicksByStatus {
        self.slot_of(symbol)
            .and_then(|slot| board::read_ticks(&self.memory, slot, symbol))
            .unwrap_or_default()
    }

    /// The name of the symbol that last took a slot.
    fn name_in<'a>(&self, slot: usize, record: &'a mut NameRecord) -> Option<Name<'a>> {
        read_settled([self.memory.name(slot); 2], record).then_some(())?;
        Name::decode(record)
    }

    /// A symbol's name. A removed symbol keeps it for as many later removals as a lane holds predictions, but
    /// for at least 1,024 and at most 65,536.
    pub fn symbol_name(&self, symbol: u32) -> Option<String> {
        let mut record = NameRecord::default();
        let text_of = |name: Option<Name>| Some(name.filter(|name| name.symbol == symbol)?.text.to_owned());
        if let Some(text) = text_of(self.name_in(self.slot_of(symbol)?, &mut record)) {
            return Some(text);
        }
        let former = self.memory.former_names()?;
        let head = former.head.load(Acquire);
        (head.saturating_sub(former.capacity)..head).rev().find_map(|position| {
            let found = lane::read_slot(former.slot(position), position, &mut record);
            text_of((found == Found::Record).then(|| Name::decode(&record))?)
        })
    }

    /// A symbol's name or, if that is gone, its id after a `#`.
    pub fn symbol_label(&self, symbol: u32) -> String {
        self.symbol_name(symbol).unwrap_or_else(|| format!("#{symbol}"))
    }

    /// The ids and names of the symbols that the writer has now.
    pub fn symbols(&self) -> impl Iterator<Item = (u32, String)> {
        (0..self.memory.layout.shape.max_symbols).filter_map(|slot| {
            let mut record = NameRecord::default();
            let name = self.name_in(slot, &mut record).filter(|name| !name.is_removed)?;
            Some((name.symbol, name.text.to_owned()))
        })
    }

    /// The id of the symbol that is now served under this name. It searches them all, so keep the result.
    pub fn find_symbol(&self, name: &str) -> Option<u32> {
        self.symbols().find_map(|(symbol, text)| (text == name).then_some(symbol))
    }
}
