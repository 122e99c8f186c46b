//! Whole records out of a stream that comes in pieces of any size.
//!
//! Records are decoded where they lie. Only one that a piece ends in the middle of is copied, and then no
//! more of the next piece than it takes to complete it. So the events do not depend on where the stream was
//! cut.

use serde::{Deserialize, Serialize};

use super::error::Decoded;
use super::output::{Deliver, Output};
use super::protocol::StreamProtocol;

/// How much of a piece is copied at a time behind a half record.
const STEP_BYTES: usize = 1024;
/// Room for a Binance snapshot of 5,000 levels a side.
const RESERVED_BYTES: usize = 1 << 19;

#[derive(Default, Serialize, Deserialize)]
pub struct Reassembly {
    /// The start of a record whose rest has not come yet.
    half_record: Vec<u8>,
    position: Position,
}

#[derive(Default, Serialize, Deserialize)]
struct Position {
    bytes: u64,
    messages: u64,
    /// The last bytes were bad, so the books are in a gap already.
    is_lost: bool,
    /// The first problem of the current call.
    #[serde(skip)]
    problem: Option<String>,
}

impl Reassembly {
    pub fn reserve(&mut self) {
        self.half_record.reserve(RESERVED_BYTES);
    }

    /// How many messages have been decoded.
    pub fn messages(&self) -> u64 {
        self.position.messages
    }

    /// Decodes every record that the piece completes. After bad bytes it goes on, and gives their error last.
    #[inline]
    pub fn decode(
        &mut self,
        protocol: &mut impl StreamProtocol,
        piece: &[u8],
        output: &mut Output,
        deliver: &mut impl Deliver,
    ) -> Decoded<()> {
        let mut taken = 0;
        while !self.half_record.is_empty() && taken < piece.len() {
            let step = &piece[taken..piece.len().min(taken + STEP_BYTES)];
            self.half_record.extend_from_slice(step);
            taken += step.len();
            let used = self.position.decode(protocol, &self.half_record, output, deliver);
            match taken.checked_sub(self.half_record.len() - used) {
                // What is left lies wholly in this piece, so it need not be kept.
                Some(start) => {
                    taken = start;
                    self.half_record.clear();
                }
                None => _ = self.half_record.drain(..used),
            }
        }
        let rest = &piece[taken..];
        let used = self.position.decode(protocol, rest, output, deliver);
        self.half_record.extend_from_slice(&rest[used..]);
        self.position.problem.take().map_or(Ok(()), Err)
    }

    /// Drops a half record at the end of a stream. It is an error that there was one.
    pub fn end<P: StreamProtocol>(&mut self, protocol: &mut P, output: &mut Output) -> Decoded<()> {
        let count = self.half_record.len();
        let is_clean = count == 0 || P::is_filler(&self.half_record);
        let start = self.position.bytes;
        self.position.bytes += count as u64;
        self.half_record.clear();
        protocol.forget_half_record();
        if is_clean {
            return Ok(());
        }
        protocol.lose_messages(output);
        Err(format!("byte {start}: the stream is cut short: expected a whole record, found {count} bytes"))
    }
}

impl Position {
    /// Decodes the whole records that `bytes` start with, and gives the count of bytes used.
    #[inline]
    fn decode<P: StreamProtocol>(
        &mut self,
        protocol: &mut P,
        bytes: &[u8],
        output: &mut Output,
        deliver: &mut impl Deliver,
    ) -> usize {
        let mut rest = bytes;
        while !rest.is_empty() {
            let (length, outcome) = match protocol.record_length(rest) {
                Ok(Some(length)) if length <= rest.len() && P::is_filler(&rest[..length]) => (length, Ok(())),
                Ok(Some(length)) if length <= rest.len() => {
                    self.messages += 1;
                    let outcome = protocol.decode_record(&rest[..length], output);
                    self.is_lost &= outcome.is_err();
                    (length, outcome)
                }
                Ok(_) => break,
                // Nothing marks where the next record starts, so each byte is tried in turn.
                Err(problem) => (1, Err(problem)),
            };
            if let Err(problem) = outcome {
                self.fail(&problem, protocol, output);
            }
            deliver(output, self.messages);
            self.bytes += length as u64;
            rest = &rest[length..];
        }
        bytes.len() - rest.len()
    }

    #[cold]
    fn fail(&mut self, problem: &str, protocol: &mut impl StreamProtocol, output: &mut Output) {
        protocol.lose_framing();
        self.problem.get_or_insert_with(|| format!("byte {}: {problem}", self.bytes));
        if !std::mem::replace(&mut self.is_lost, true) {
            protocol.lose_messages(output);
        }
    }
}
