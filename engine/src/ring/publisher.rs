//! The writing side of a ring.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use memmap2::MmapOptions;

use super::file::RingFile;
use super::layout::{BLOCK_WORDS, HeldLane, Layout, MAX_NAME_BYTES, Memory, Shape};
use super::prediction::{Prediction, record_words};
use super::{RingError, Subscriber, lane};

/// The bit, above the id in a name's first word, of a symbol that was removed. Its length follows.
pub const REMOVED: u64 = 1 << 32;
pub const NAME_LENGTH_SHIFT: u32 = 33;

/// A ring as its owner holds it. Readers see it closed once this and all its [`Publisher`]s are dropped.
pub struct Ring {
    open: Arc<Open>,
    names_written: u64,
}

struct Open {
    memory: Arc<Memory>,
    /// Holds the lock that tells other processes that the writer lives.
    file: Option<RingFile>,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.memory.closed().store(1, Release);
        self.file.iter().for_each(RingFile::unlock);
    }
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
        let bytes = layout.bytes();
        let (file, mapping) = match path {
            Some(path) => RingFile::create(path, &layout, names.as_bytes())
                .map(|(file, mapping)| (Some(file), mapping))
                .map_err(|cause| RingError::File { path: path.into(), cause })?,
            None => {
                let mapping = MmapOptions::new().len(bytes).populate().map_anon();
                (None, mapping.map_err(|cause| RingError::Memory { bytes, cause })?.into())
            }
        };
        let memory = Arc::new(Memory::new(mapping, layout, output_names.to_vec()));
        let lanes: Vec<_> = (0..shape.lanes).map(|index| HeldLane::new(&memory, index)).collect();
        // A file's pages are mapped read-only until their first store, which must not be a tick's.
        let newest = (0..shape.max_symbols).flat_map(|slot| memory.newest(slot));
        let parts = lanes.iter().map(|lane| lane.get().slots).chain(newest);
        parts
            .flat_map(|words| words.iter().step_by(lane::LINE_WORDS))
            .for_each(|word| word.store(0, Relaxed));
        let open = Arc::new(Open { memory, file });
        let publisher = |lane| Publisher {
            open: open.clone(),
            lane,
            position: 0,
            record: vec![0; record_words(shape.outputs)].into(),
        };
        let publishers = lanes.into_iter().map(publisher).collect();
        Ok((Self { open, names_written: 0 }, publishers))
    }

    /// A reader in this process, which starts with the next prediction.
    pub fn subscribe(&self) -> Subscriber {
        Subscriber::join(self.open.memory.clone(), None)
    }

    /// Tells readers a symbol's name, of at most [`MAX_NAME_BYTES`], and whether the symbol has been removed.
    pub fn name_symbol(&mut self, symbol: u32, name: &str, removed: bool) {
        assert!(name.len() <= MAX_NAME_BYTES);
        let mut record = [0; BLOCK_WORDS - 1];
        record[0] =
            u64::from(symbol) | if removed { REMOVED } else { 0 } | (name.len() as u64) << NAME_LENGTH_SHIFT;
        bytemuck::cast_slice_mut(&mut record[1..])[..name.len()].copy_from_slice(name.as_bytes());
        let memory = &self.open.memory;
        lane::write_slot(memory.name(memory.layout.shape.slot_of(symbol)), self.names_written, &record);
        self.names_written += 1;
    }
}

/// The one writer of a lane.
pub struct Publisher {
    open: Arc<Open>,
    lane: HeldLane,
    position: u64,
    record: Box<[u64]>,
}

impl Publisher {
    /// Publishes a prediction, whatever the readers are doing. All the symbols of one slot must go through the
    /// same publisher.
    #[inline]
    pub fn publish(&mut self, prediction: &Prediction) {
        prediction.encode(&mut self.record);
        self.lane.get().publish(self.position, &self.record);
        let memory = &*self.open.memory;
        let pair = memory.newest(memory.layout.shape.slot_of(prediction.symbol));
        lane::write_slot(pair[prediction.sequence as usize % 2], self.position, &self.record);
        self.position += 1;
    }
}
