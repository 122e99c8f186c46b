//! The header of a DBN file, and the names that it gives to instruments.

use dbn::decode::dbn::MetadataDecoder;
use dbn::{Metadata, PitSymbolMap, TsSymbolMap, VersionUpgradePolicy};

use super::record::Header;
use crate::decode::error::{FeedError, Result, shown};
use crate::files::source::Source;

pub const MAGIC: &[u8] = b"DBN";
pub const PRELUDE_BYTES: usize = 8;
const MAX_METADATA_BYTES: usize = 1 << 30;
/// A file that starts this long after the end of the one before is not the rest of its recording.
const MISSED_NS: u64 = 60 * 1_000_000_000;

/// What headers and a live session's mapping records have said.
#[derive(Default)]
pub struct InstrumentNames {
    dated: TsSymbolMap,
    pub live: PitSymbolMap,
    /// Where the time that the last file covers ends, if it says.
    end_ns: Option<u64>,
}

impl InstrumentNames {
    /// Takes a file's names, and tells whether time has been missed since the file before.
    pub fn take_header(&mut self, metadata: &Metadata) -> std::result::Result<bool, String> {
        self.dated = TsSymbolMap::new();
        if !metadata.mappings.is_empty() {
            self.dated = metadata.symbol_map().map_err(unsound_metadata)?;
            self.live = PitSymbolMap::new();
        }
        let end_ns = std::mem::replace(&mut self.end_ns, metadata.end.map(u64::from));
        Ok(end_ns.is_some_and(|end_ns| metadata.start.saturating_sub(end_ns) >= MISSED_NS))
    }

    pub fn of(&self, header: Header) -> Option<Vec<u8>> {
        let dated = || self.dated.get_for_ts(header.time_ns as u64, header.instrument);
        self.live.get(header.instrument).or_else(dated).map(|name| name.clone().into())
    }
}

pub fn read_metadata(source: &mut Source) -> Result<Metadata> {
    let name = source.name.clone();
    let refuse = |problem: String| FeedError::new(&name, problem);
    let length = match *source.require(PRELUDE_BYTES, "the header")? {
        [b'D', b'B', b'N', 1..=3, a, b, c, d] => PRELUDE_BYTES + u32::from_le_bytes([a, b, c, d]) as usize,
        ref other => {
            return Err(refuse(format!("expected DBN version 1, 2 or 3, found {}", shown(&other[..4]))));
        }
    };
    if length > MAX_METADATA_BYTES {
        return Err(refuse(format!(
            "expected at most {MAX_METADATA_BYTES} bytes of metadata, found {length}"
        )));
    }
    let mut bytes = Vec::new();
    while bytes.len() < length {
        let count = (length - bytes.len()).min(1 << 16);
        bytes.extend_from_slice(source.require(count, "metadata")?);
        source.advance(count);
    }
    let mut decoder = MetadataDecoder::with_upgrade_policy(&bytes[..], VersionUpgradePolicy::AsIs);
    decoder.decode().map_err(|error| refuse(unsound_metadata(error)))
}

fn unsound_metadata(error: dbn::Error) -> String {
    format!("expected sound metadata, found: {error}")
}
