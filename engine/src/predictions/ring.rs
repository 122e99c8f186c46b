//! A ring as its owner holds it: making one, and all that is written to it besides predictions.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use attick_process::Process;
use memmap2::{Advice, MmapMut, MmapRaw};

use super::board::Board;
use super::error::RingError;
use super::file::RingFile;
use super::gauges;
use super::lane;
use super::layout::{Layout, Shape};
use super::memory::{HeldLane, Memory};
use super::name::Name;
use super::publisher::{OpenRing, Publisher, Withdrawal};
use super::subscriber::Subscriber;

/// A ring as its owner holds it. Readers see it closed once this and all its [`Publisher`]s are dropped,
/// which in a forked child has no effect.
pub struct Ring {
    open: Arc<OpenRing>,
    names_written: u64,
    names_removed: u64,
    withdrawals: u64,
    board: Option<Board>,
}

/// Memory for a ring that stays in this process. Refused advice only costs page faults.
fn map_private(layout: &Layout) -> Result<MmapRaw, RingError> {
    let bytes = layout.bytes();
    let mapping = MmapMut::map_anon(bytes).map_err(|cause| RingError::Memory { bytes, cause })?;
    let _ = mapping.advise_range(Advice::PopulateWrite, 0, layout.tick_bytes());
    // A forked child then finds an empty ring, and not a copy that looks live; and the parent's pages stay
    // its own. SAFETY: the range is the whole mapping, and the advice changes nothing in this process.
    unsafe { libc::madvise(mapping.as_ptr().cast_mut().cast(), bytes, libc::MADV_WIPEONFORK) };
    Ok(mapping.into())
}

impl Ring {
    /// Makes a ring, in the file at `path` if there is one, and a publisher for each of its lanes.
    pub fn create(
        shape: Shape,
        output_names: &[String],
        path: Option<&Path>,
    ) -> Result<(Self, Vec<Publisher>), RingError> {
        assert_eq!(output_names.len(), shape.outputs, "every output has a name");
        let names = serde_json::Value::from(output_names).to_string();
        let layout = Layout::new(shape, names.len())?;
        let (file, lock, mapping) = match path {
            Some(path) => RingFile::create(path, &layout, names.as_bytes())
                .map(|(file, lock, mapping)| (Some(Arc::new(file)), Some(lock), mapping))
                .map_err(|cause| RingError::File { path: path.into(), cause })?,
            None => (None, None, map_private(&layout)?),
        };
        let memory = Arc::new(Memory::new(mapping, layout, output_names.to_vec()));
        let lanes: Vec<_> = (0..shape.lanes).map(|index| HeldLane::new(&memory, index)).collect();
        // A file's pages are mapped read-only until their first store, which must not be a tick's.
        let newest = (0..shape.max_symbols).flat_map(|slot| memory.newest(slot));
        for part in lanes.iter().map(|lane| lane.get().slots).chain(newest) {
            part.iter().step_by(lane::LINE_WORDS).for_each(|word| word.store(0, Relaxed));
        }
        let open = Arc::new(OpenRing { memory, file, lock, process: Process::current() });
        let mut publishers = Vec::new();
        let mut readers = Vec::new();
        for (index, lane) in lanes.into_iter().enumerate() {
            let (gauges, reader) =
                path.map(|_| gauges::connect(shape.max_symbols.div_ceil(shape.lanes))).unzip();
            publishers.push(Publisher::new(open.clone(), index, lane, gauges));
            readers.extend(reader);
        }
        let board = path.map(|_| Board::new(open.memory.clone(), readers));
        Ok((Self { open, names_written: 0, names_removed: 0, withdrawals: 0, board }, publishers))
    }

    /// The end at which a monitor posts. Only a ring in a file has one.
    pub(crate) fn take_board(&mut self) -> Option<Board> {
        self.board.take()
    }

    /// A reader in this process, which starts with the next prediction.
    pub fn subscribe(&self) -> Subscriber {
        let OpenRing { memory, file, process, .. } = &*self.open;
        Subscriber::join(memory.clone(), file.clone(), Some(*process))
    }

    /// Tells readers a symbol's name, of at most [`MAX_NAME_BYTES`](super::layout::MAX_NAME_BYTES), and
    /// whether the symbol has been removed.
    pub fn name_symbol(&mut self, symbol: u32, name: &str, is_removed: bool) {
        let record = Name { symbol, text: name, is_removed }.encode();
        let memory = &self.open.memory;
        // The next symbol takes over the slot, while readers may still have this one's predictions before
        // them.
        if is_removed && let Some(former_names) = memory.former_names() {
            former_names.publish(self.names_removed, &record);
            self.names_removed += 1;
        }
        lane::write_slot(memory.name(memory.layout.shape.slot_of(symbol)), self.names_written, &record);
        self.names_written += 1;
    }

    /// Hides a symbol's newest prediction at once, and those that follow until its publisher has
    /// [completed](Publisher::complete) the withdrawal. Polls are not affected.
    pub fn withdraw_newest(&mut self, symbol: u32) -> Withdrawal {
        let memory = &self.open.memory;
        let slot = memory.layout.shape.slot_of(symbol);
        self.withdrawals += 1;
        memory.withdrawals(slot).inspect(|words| words.ask(self.withdrawals));
        Withdrawal { slot, number: self.withdrawals }
    }
}
