//! The names that headers, and a live session's mapping records, give to instruments.

use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::header::{Mapping, Metadata};
use super::record::Header;
use crate::decode::clock::SECOND_NS;

/// A file that starts this long after the end of the one before is not the rest of its recording.
const MISSED_NS: u64 = 60 * SECOND_NS as u64;

#[derive(Serialize, Deserialize)]
struct DatedName {
    span_ns: Range<i64>,
    name: Vec<u8>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct InstrumentNames {
    dated: HashMap<u32, Vec<DatedName>>,
    pub live: HashMap<u32, Vec<u8>>,
    /// Where the time that the last file covers ends, if it says.
    end_ns: Option<u64>,
}

impl InstrumentNames {
    /// Takes a file's names, and tells whether time has been missed since the file before.
    pub fn take_header(&mut self, metadata: Metadata) -> bool {
        self.dated.clear();
        if !metadata.mappings.is_empty() {
            self.live.clear();
        }
        for Mapping { instrument, span_ns, name } in metadata.mappings {
            self.dated.entry(instrument).or_default().push(DatedName { span_ns, name });
        }
        let end_ns = std::mem::replace(&mut self.end_ns, metadata.end_ns);
        end_ns.is_some_and(|end_ns| metadata.start_ns.saturating_sub(end_ns) >= MISSED_NS)
    }

    pub fn of(&self, header: Header) -> Option<Vec<u8>> {
        let dated = || {
            let names = self.dated.get(&header.instrument)?;
            Some(&names.iter().rfind(|dated| dated.span_ns.contains(&header.time_ns))?.name)
        };
        self.live.get(&header.instrument).or_else(dated).cloned()
    }
}
