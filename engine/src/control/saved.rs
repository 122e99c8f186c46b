//! A stream's state apart from any engine or device, and the file that keeps it.

use std::io::{self, Read};
use std::path::Path;

use attick_market::FeatureState;
use attick_models::State;
use attick_models::atomic_file::{Access, Target};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::error::EngineError;
use crate::model::Model;
use crate::stream::Stream;

const MAGIC: [u8; 8] = *b"attickST";
/// Format 1 is the same, but names no symbol and no time.
const FORMAT_VERSION: u64 = 2;
/// The magic, the format and the checksum.
const HEADER_BYTES: u64 = 24;

/// What a model and its features remember of one symbol. A book is not part of it: that comes from the venue.
///
/// The file holds the magic, then as little-endian words the format version, the checksum of all that follows
/// it and the length of a JSON description; then that description, and the rings as float32.
#[derive(Clone, Debug)]
pub struct SavedState {
    pub(super) symbol: Option<String>,
    /// So that a new day is found across a restart too.
    pub(super) last_tick_ns: Option<i64>,
    pub(super) model_version: u64,
    pub(super) stream: State,
    pub(super) features: Option<FeatureState>,
}

#[derive(Serialize, Deserialize)]
struct Description {
    symbol: Option<String>,
    last_tick_ns: Option<i64>,
    model_version: u64,
    position: u64,
    ring_lengths: Vec<usize>,
    features: Option<FeatureState>,
}

impl SavedState {
    /// The state of a bare stream of `model`.
    pub fn of(model: &Model, stream: &mut Stream) -> Result<Self, EngineError> {
        let stream = stream.state()?;
        Ok(Self { symbol: None, last_tick_ns: None, model_version: model.version(), stream, features: None })
    }

    /// The only symbol to which an engine will give the state. `None`, which fits any, for a bare stream's
    /// state and one from a file of format 1.
    pub fn symbol(&self) -> Option<&str> {
        self.symbol.as_deref()
    }

    /// The same state for another symbol, as when a ticker changes or a future rolls.
    pub fn renamed(self, symbol: &str) -> Self {
        Self { symbol: Some(symbol.into()), ..self }
    }

    /// Puts the state into a bare stream of `model`, on any device.
    pub fn restore(&self, model: &Model, stream: &mut Stream) -> Result<(), EngineError> {
        self.restore_stream(model.version(), stream)
    }

    pub(super) fn restore_stream(&self, model_version: u64, stream: &mut Stream) -> Result<(), EngineError> {
        if model_version != self.model_version {
            return Err(EngineError::OtherModel { expected: model_version, found: self.model_version });
        }
        Ok(stream.restore(&self.stream)?)
    }

    /// Replaces an earlier state at `path`, and no other file. After a failure or a crash it still holds what
    /// it held before.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), EngineError> {
        let path = path.as_ref();
        let target = Target::new(path, "saved state", |path| starts_with(path, MAGIC)).access(Access::Owner);
        target.write(&self.to_bytes()).map_err(|cause| EngineError::File { path: path.into(), cause })
    }

    /// Loads a file that [`write`](Self::write) made. A damaged one is refused.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, EngineError> {
        let path = path.as_ref();
        std::fs::File::open(path)
            .and_then(decode)
            .map_err(|cause| EngineError::File { path: path.into(), cause })
    }

    /// As [`read`](Self::read), for a file's content that is already in memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, EngineError> {
        decode(bytes).map_err(EngineError::State)
    }

    /// What [`write`](Self::write) puts in the file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let State { position, rings } = &self.stream;
        let description = serde_json::to_vec(&Description {
            symbol: self.symbol.clone(),
            last_tick_ns: self.last_tick_ns,
            model_version: self.model_version,
            position: *position,
            ring_lengths: rings.iter().map(Vec::len).collect(),
            features: self.features.clone(),
        })
        .expect("a description is plain data");
        let mut body = [&(description.len() as u64).to_le_bytes()[..], &description].concat();
        body.extend(rings.iter().flatten().flat_map(|value| value.to_le_bytes()));
        [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body].concat()
    }
}

/// Whether a file is of our kind. A damaged one counts too, so that a gateway can always save over its own.
pub fn starts_with(path: &Path, magic: [u8; 8]) -> bool {
    let mut start = [0; MAGIC.len()];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == magic
}

fn decode(mut file: impl Read) -> io::Result<SavedState> {
    let invalid = |message: String| io::Error::new(io::ErrorKind::InvalidData, message);
    let mut header = Vec::new();
    (&mut file).take(HEADER_BYTES).read_to_end(&mut header)?;
    let &[MAGIC, format, checksum] = header.as_chunks().0 else {
        return Err(invalid("expected a saved attick state, found another kind of file".into()));
    };
    let format = u64::from_le_bytes(format);
    let checksum = u64::from_le_bytes(checksum);
    if !(1..=FORMAT_VERSION).contains(&format) {
        return Err(invalid(format!("expected state format 1 to {FORMAT_VERSION}, found {format}")));
    }
    let mut body = Vec::new();
    file.read_to_end(&mut body)?;
    let found = xxh3_64(&body);
    if found != checksum {
        return Err(invalid(format!("damaged: expected checksum {checksum:016x}, found {found:016x}")));
    }
    decode_body(&body).ok_or_else(|| invalid("the state's description does not fit its contents".into()))
}

fn decode_body(body: &[u8]) -> Option<SavedState> {
    let (length, rest) = body.split_first_chunk()?;
    let (description, values) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
    let Description { symbol, last_tick_ns, model_version, position, ring_lengths, features } =
        serde_json::from_slice(description).ok()?;
    let mut values = values.as_chunks().0;
    let ring =
        |length| Some(values.split_off(..length)?.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect());
    let rings = ring_lengths.into_iter().map(ring).collect::<Option<_>>()?;
    values.is_empty().then_some(SavedState {
        symbol,
        last_tick_ns,
        model_version,
        stream: State { position, rings },
        features,
    })
}
