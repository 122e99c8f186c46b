//! Opens, recognises and orders recordings, and reads them as one feed.

pub mod basket;
pub mod carried;
pub mod extra;
pub mod feed;
pub mod format;
pub mod formats;
pub mod lines;
pub mod open;
pub mod opening;
pub mod options;
pub mod order;
pub mod paths;
pub mod player;
pub mod purpose;
pub mod reader;
pub mod row;
pub mod sink;
pub mod source;
pub mod stamp;
pub mod stored;
pub mod symbol_column;
pub mod table;
pub mod ticks;
pub mod traded;

pub use extra::ExtraTable;
pub use feed::{Feed, Progress};
pub use format::Format;
pub use formats::plain::books::RESET_MARK;
pub use options::FeedOptions;
pub use paths::recordings::{files_passed_over, recordings};
pub use player::{MoldPacket, play_as_mold};
pub use purpose::Purpose;
pub use row::Row;
pub use sink::Batch;
pub use table::chunk::{Cells, ColumnType};
pub use table::memory::MemoryTable;
