//! What every format's reader does.

use super::sink::Sink;
use super::stamp::Stamp;
use crate::decode::error::Result;
use crate::decode::needs::Contents;

/// What a reader puts in the sink.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gives {
    /// The events of books, with at most these contents.
    Books(Contents),
    /// Only trades, for the books of other files.
    Trades,
    /// A model's ready inputs.
    Rows,
}

pub trait Reader: Send {
    /// Decodes one record into the sink. False at the end of the file.
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool>;

    /// Moves past one record without decoding it, and tells it from others. `None` at the end of the file.
    /// Files are put in order, and their overlaps found, by this alone.
    fn skim(&mut self) -> Result<Option<Stamp>> {
        Ok(None)
    }

    /// For a capture, which `skim` times by the capturing machine's clock: how far that has come.
    fn capture_time_ns(&self) -> Option<i64> {
        None
    }

    /// Whether the next record may have to be waited for.
    fn is_drained(&self) -> bool;

    /// Leaves what the next file needs in the sink's `carried`. What the last records left open may go on
    /// there.
    fn finish(&mut self, _sink: &mut Sink) -> Result<()> {
        Ok(())
    }

    /// The depth recorded, for formats that keep only the top of the book.
    fn levels(&self) -> Option<usize> {
        None
    }

    fn gives(&self) -> Gives;

    /// Reads until the sink is full, or until reading on could hold up the ticks of a live pipe.
    fn read_batch(&mut self, sink: &mut Sink) -> Result<bool> {
        while self.read_record(sink)? {
            if sink.is_full() || self.is_drained() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
