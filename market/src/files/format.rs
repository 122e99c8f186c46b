//! The formats that can be read, and their names.

use std::fmt;
use std::str::FromStr;

/// A feed format. Any of them may be compressed with gzip or zstd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Lobster,
    Dbn,
    DatabentoCsv,
    Itch,
    Pcap,
    Tardis,
    Binance,
    Csv,
    Parquet,
}

impl Format {
    pub const ALL: [Self; 9] = {
        use Format::*;
        [Lobster, Dbn, DatabentoCsv, Itch, Pcap, Tardis, Binance, Csv, Parquet]
    };

    /// The name that `--format` takes.
    pub const fn name(self) -> &'static str {
        ["lobster", "dbn", "databento-csv", "itch", "pcap", "tardis", "binance", "csv", "parquet"]
            [self as usize]
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            format!("expected a feed format ({}), found {name:?}", Self::ALL.map(Self::name).join(", "))
        })
    }
}
