//! Simulated recordings taken apart into records, and files made of any run of them.

use std::ops::Range;
use std::path::{Path, PathBuf};

use attick_market::{Format, Simulation, recording};

/// Every format whose files can be cut as bytes.
pub fn formats() -> impl Iterator<Item = Format> {
    Format::ALL.into_iter().filter(|&format| format != Format::Parquet)
}

/// One file, or one half of a LOBSTER pair.
struct Half {
    ending: &'static str,
    header: Vec<u8>,
    records: Vec<Vec<u8>>,
}

pub struct Pieces(Vec<Half>);

impl Pieces {
    pub fn simulated(format: Format, seed: u64, ticks: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let symbols = if format == Format::Lobster { 1 } else { 3 };
        let path = recording::record(format, Simulation { seed, symbols, ticks }, folder.path()).unwrap();
        let half = |ending, path: &Path| split(format, ending, &std::fs::read(path).unwrap());
        Self(match format {
            Format::Lobster => {
                vec![
                    half("_message.csv", &path),
                    half("_orderbook.csv", &path.with_file_name("SIM_orderbook.csv")),
                ]
            }
            _ => vec![half("", &path)],
        })
    }

    pub fn of_file(format: Format, path: &Path) -> Self {
        Self(vec![split(format, "", &std::fs::read(path).unwrap())])
    }

    pub fn len(&self) -> usize {
        self.0[0].records.len()
    }

    /// Adds a header and these records to the file `SIM_name`, as `cat >>` would, and gives its path.
    pub fn write(&self, records: Range<usize>, folder: &Path, name: &str) -> PathBuf {
        let path = |half: &Half| folder.join(format!("SIM_{name}{}", half.ending));
        for half in &self.0 {
            let before = std::fs::read(path(half)).unwrap_or_default();
            let bytes = [before, half.header.clone(), half.records[records.clone()].concat()].concat();
            std::fs::write(path(half), bytes).unwrap();
        }
        path(&self.0[0])
    }
}

fn split(format: Format, ending: &'static str, bytes: &[u8]) -> Half {
    let word = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize;
    let record_length = |at: usize| match format {
        Format::Itch => 2 + usize::from(bytes[at + 1]),
        Format::Dbn => 4 * usize::from(bytes[at]),
        Format::Pcap => 16 + word(at + 8),
        _ => 1 + bytes[at..].iter().take_while(|&&byte| byte != b'\n').count(),
    };
    let mut at = match format {
        Format::Itch | Format::Binance | Format::Lobster => 0,
        Format::Dbn => 8 + word(4),
        Format::Pcap => 24,
        _ => record_length(0),
    };
    let mut half = Half { ending, header: bytes[..at].into(), records: Vec::new() };
    while at < bytes.len() {
        let end = at + record_length(at);
        half.records.push(bytes[at..end].into());
        at = end;
    }
    half
}
