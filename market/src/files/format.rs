//! The one table of the formats that can be read.

use std::fmt;
use std::str::FromStr;

use super::formats;
use super::opening::Opener;

macro_rules! formats {
    ($($variant:ident $name:literal $opener:expr;)*) => {
        /// A feed format. Any of them may be compressed with gzip or zstd.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Format {
            $(#[doc = concat!("`--format ", $name, "`")] $variant,)*
        }

        impl Format {
            /// Every format that a recording can have.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// The name that `--format` takes.
            pub const fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            pub(crate) fn opener(self) -> Opener {
                [$($opener),*][self as usize]
            }
        }
    };
}

// A file is of the first format that recognises it. Any table is a plain one, so `csv` is the last of the
// tables.
formats! {
    Dbn          "dbn"           formats::dbn::OPENER;
    Itch         "itch"          formats::itch::OPENER;
    Pcap         "pcap"          formats::pcap::OPENER;
    Binance      "binance"       formats::binance::OPENER;
    Tardis       "tardis"        formats::tardis::OPENER;
    DatabentoCsv "databento-csv" formats::databento_table::OPENER;
    Lobster      "lobster"       formats::lobster::OPENER;
    Csv          "csv"           formats::plain::OPENER;
    Parquet      "parquet"       formats::parquet::OPENER;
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
