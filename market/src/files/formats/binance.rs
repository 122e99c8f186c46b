//! Binance's messages as lines of a file.

use memchr::memmem;

use crate::decode::binance::message::{Clocks, Message, speaks_of_depth};
use crate::decode::binance::session::{ANOTHER_VENUE, Decoder, FileSoFar};
use crate::decode::error::{FeedError, Result};
use crate::files::lines::Lines;
use crate::files::opening::Opening;
use crate::files::reader::Reader;
use crate::files::sink::Sink;
use crate::files::stamp::Stamp;

struct Binance {
    lines: Lines,
    decoder: Decoder,
}

pub fn recognises(start: &[u8]) -> bool {
    let first_line = start.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    memmem::find(first_line, b"{\"").is_some() || speaks_of_depth(start)
}

pub fn open(lines: Lines, opening: &Opening, sink: &mut Sink) -> Box<dyn Reader> {
    let mut recording = sink.carried.binance.take().unwrap_or_default();
    if recording.fallback_name.is_empty() {
        recording.fallback_name = sink.symbols.unnamed(opening.path);
    }
    recording.file = lines.name().into();
    let levels_needed = opening.options.purpose.levels_needed();
    let decoder = Decoder { recording, file: FileSoFar::default(), clocks: Clocks::default(), levels_needed };
    Box::new(Binance { lines, decoder })
}

impl Reader for Binance {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        if !self.lines.advance()? {
            return Ok(false);
        }
        self.decoder.decode(self.lines.line(), sink).map_err(|problem| self.lines.error(problem))?;
        Ok(true)
    }

    fn skim(&mut self) -> Result<Option<Stamp>> {
        if !self.lines.advance()? {
            return Ok(None);
        }
        let line = self.lines.line();
        let message = Message::parse(line, false).map_err(|problem| self.lines.error(problem))?;
        let time_ns = message.and_then(|message| message.time_ns(&mut self.decoder.clocks).ok().flatten());
        Ok(Some(Stamp::of_bytes(time_ns, line)))
    }

    fn is_drained(&self) -> bool {
        self.lines.is_drained()
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        let Decoder { recording, file, .. } = &mut self.decoder;
        // One such line may be the answer to a subscription, alone in a part of a recording.
        if !file.is_binance && file.foreign_lines > 0 {
            let refusal = FeedError::new(self.lines.name(), ANOTHER_VENUE);
            if file.foreign_lines > 1 {
                return Err(refusal);
            }
            sink.account.explain_emptiness(refusal);
        }
        if let Some(symbol) = file.symbol.take() {
            recording.fallback_name = symbol;
        }
        sink.carried.binance = Some(std::mem::take(recording));
        Ok(())
    }
}
