//! Binance's messages as the lines of a file.

use memchr::memmem;

use crate::decode::binance::message::speaks_of_depth;
use crate::decode::binance::session::{ANOTHER_VENUE, BinanceSession};
use crate::decode::error::{FeedError, Result};
use crate::decode::needs::Contents;
use crate::decode::output::Output;
use crate::decode::protocol::StreamProtocol;
use crate::files::carried::Unfinished;
use crate::files::lines::Lines;
use crate::files::opening::{Opener, Opening};
use crate::files::reader::{Gives, Reader};
use crate::files::sink::Sink;
use crate::files::stamp::Stamp;

pub const OPENER: Opener = Opener::Lines { recognises, open };

struct BinanceFile {
    lines: Lines,
    session: BinanceSession,
}

fn recognises(start: &[u8]) -> bool {
    let first_line = start.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    memmem::find(first_line, b"{\"").is_some() || speaks_of_depth(start)
}

fn open(lines: Lines, opening: &mut Opening, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    let mut session: BinanceSession = sink.carried.take();
    session.start_file(opening.purpose.needs(), || sink.symbol_of_file(opening.path));
    sink.shared.may_lack_trades = true;
    Ok(Box::new(BinanceFile { lines, session }))
}

impl Reader for BinanceFile {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        if !self.lines.advance()? {
            return Ok(false);
        }
        let decoded = self.session.decode_record(self.lines.line(), &mut sink.output);
        decoded.map(|()| true).map_err(|problem| self.lines.error(problem))
    }

    fn skim(&mut self) -> Result<Option<Stamp>> {
        if !self.lines.advance()? {
            return Ok(None);
        }
        let line = self.lines.line();
        let time_ns = self.session.time_of_line(line).map_err(|problem| self.lines.error(problem))?;
        Ok(Some(Stamp::of_bytes(time_ns, line)))
    }

    fn is_drained(&self) -> bool {
        self.lines.is_drained()
    }

    fn gives(&self) -> Gives {
        Gives::Books(Contents { order_counts: false, ..Contents::ALL })
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        let refusal = || FeedError::new(self.lines.name(), ANOTHER_VENUE);
        match self.session.finish_file() {
            0 => {}
            // One such line may be the answer to a subscription, alone in a part of a recording.
            1 => sink.output.account.explain_emptiness(refusal()),
            _ => return Err(refusal()),
        }
        sink.carried.put(&mut self.session, self.lines.name());
        Ok(())
    }
}

impl Unfinished for BinanceSession {
    fn end_recording(&mut self, file: &str, output: &mut Output) -> Result<()> {
        if self.end(output).map_err(|problem| FeedError::new(file, problem))? {
            let problem =
                "expected a snapshot (a line with lastUpdateId) to start the book from, found only updates";
            output.account.explain_emptiness(FeedError::new(file, problem));
        }
        Ok(())
    }
}
