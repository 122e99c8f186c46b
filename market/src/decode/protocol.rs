//! What a format must do to be decoded from the wire.

use super::error::Decoded;
use super::needs::Needs;
use super::output::Output;

/// The longest line or packet. A Binance snapshot of 5,000 levels is a line of 300 kB.
pub const MAX_RECORD_BYTES: usize = 1 << 24;

pub trait Protocol {
    /// Says what the features need from now on, so that a feed that lacks it is refused as in a replay.
    fn set_needs(&mut self, _needs: Needs) {}

    /// Follows a change in the symbols that are served: `name` now has this slot, or none.
    fn serve(&mut self, name: &[u8], slot: Option<u32>, output: &mut Output);

    /// Puts every book in a gap, with a tick that says so: the line may never bring another.
    fn lose_messages(&mut self, output: &mut Output);

    /// Gives the ticks that are still owed when the input has ended.
    fn settle(&mut self, _output: &mut Output) -> Decoded<()> {
        Ok(())
    }
}

/// A format whose records follow one another in a stream of bytes.
pub trait StreamProtocol: Protocol {
    /// The length of the record that `bytes` start with, which may be more than they hold, or `None` if they
    /// are too few to tell. Until it has given a length that they do hold, each call has the same start.
    fn record_length(&mut self, bytes: &[u8]) -> Decoded<Option<usize>>;

    /// The next call to `record_length` has a new start.
    fn forget_half_record(&mut self) {}

    /// The last bytes were bad, so the next may not start a record.
    fn lose_framing(&mut self) {}

    /// Whether these bytes only part two messages or end the stream, and are no message themselves.
    fn is_filler(_record: &[u8]) -> bool {
        false
    }

    /// Adds the events of one whole record.
    fn decode_record(&mut self, record: &[u8], output: &mut Output) -> Decoded<()>;
}
