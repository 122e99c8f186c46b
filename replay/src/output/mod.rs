//! The files that commands write.

mod csv;
mod extension;
mod fingerprint;
mod inputs;
mod last_rows;
mod mark;
mod parquet;
mod place;
mod predictions;
mod recent;

pub use self::csv::CsvWriter;
pub use self::extension::has_extension;
pub use self::fingerprint::fingerprint;
pub use self::inputs::Inputs;
pub(crate) use self::last_rows::LastRows;
pub use self::mark::{Kind, is_unchanged_markup};
pub use self::place::Output;
pub use self::predictions::{PredictionFormat, PredictionWriter};
