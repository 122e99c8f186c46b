//! Files of Databento Binary Encoding, with their header or cut out of a longer one.

use crate::decode::account::Account;
use crate::decode::databento::dbn::DbnSession;
use crate::decode::databento::header::{MAGIC, PRELUDE_BYTES, header_length};
use crate::decode::databento::instruments::Instruments;
use crate::decode::databento::layout::{received_ns, starts_book_record, stated_length};
use crate::decode::databento::record::SCHEMAS;
use crate::decode::error::{FeedError, Result};
use crate::decode::needs::Contents;
use crate::decode::output::Output;
use crate::decode::protocol::StreamProtocol;
use crate::files::carried::Unfinished;
use crate::files::opening::{Opener, Opening};
use crate::files::reader::{Gives, Reader};
use crate::files::sink::Sink;
use crate::files::source::Source;
use crate::files::stamp::Stamp;

pub const OPENER: Opener = Opener::Bytes { recognises, open };

/// A header may be longer than a source's buffer may grow, so it is copied out in steps.
const HEADER_STEP_BYTES: usize = 1 << 16;

struct DbnFile {
    source: Source,
    session: DbnSession,
}

fn recognises(start: &[u8]) -> bool {
    // Versions that cannot be read yet are recognised, to be refused by name.
    matches!(start, [b'D', b'B', b'N', 0..=8, ..]) || starts_book_record(start)
}

fn open(source: Source, opening: &mut Opening, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    let mut file =
        DbnFile { source, session: DbnSession::continuing(sink.carried.take(), opening.purpose.needs()) };
    match file.start(&mut sink.output.account) {
        Ok(()) => Ok(Box::new(file)),
        Err(error) => {
            // The file before may still owe ticks, which come before the error.
            sink.carried.put(&mut file.session.instruments, &file.source.name);
            Err(error)
        }
    }
}

impl DbnFile {
    fn start(&mut self, account: &mut Account) -> Result<()> {
        if !starts_book_record(self.source.require(PRELUDE_BYTES, "the header")?) {
            return self.read_header();
        }
        account.note(
            "a DBN file has no header: its instruments go by their ids, unless an earlier file names them",
        );
        Ok(())
    }

    #[cold]
    fn read_header(&mut self) -> Result<()> {
        let mut prelude = [0; PRELUDE_BYTES];
        prelude.copy_from_slice(self.source.require(PRELUDE_BYTES, "the header")?);
        let length = header_length(&prelude).map_err(|problem| FeedError::new(&self.source.name, problem))?;
        let mut header = Vec::new();
        while header.len() < length {
            let count = (length - header.len()).min(HEADER_STEP_BYTES);
            header.extend_from_slice(self.source.require(count, "metadata")?);
            self.source.advance(count);
        }
        self.session.take_header(&header).map_err(|problem| FeedError::new(&self.source.name, problem))
    }

    /// The length of the next record, unless the file has ended.
    #[inline(always)]
    fn next_length(&mut self) -> Result<Option<usize>> {
        loop {
            let start = self.source.peek(PRELUDE_BYTES)?;
            if start.starts_with(MAGIC) {
                self.read_header()?;
                continue;
            }
            return match stated_length(start) {
                Ok(Some(length)) => Ok(Some(length)),
                Ok(None) if start.is_empty() => Ok(None),
                Ok(None) => self.source.require(PRELUDE_BYTES, "a record").map(|_| None),
                Err(problem) => Err(self.source.error(problem)),
            };
        }
    }
}

impl Reader for DbnFile {
    #[inline]
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        let Some(length) = self.next_length()? else { return Ok(false) };
        let decoded = self.session.decode_record(self.source.require(length, "a record")?, &mut sink.output);
        decoded.map_err(|problem| self.source.error(problem))?;
        self.source.advance(length);
        Ok(true)
    }

    fn skim(&mut self) -> Result<Option<Stamp>> {
        let Some(length) = self.next_length()? else { return Ok(None) };
        let record = self.source.require(length, "a record")?;
        let stamp = received_ns(record).map(|time_ns| Stamp::of_bytes(time_ns, record));
        let stamp = stamp.map_err(|problem| self.source.error(problem))?;
        self.source.advance(length);
        Ok(Some(stamp))
    }

    fn is_drained(&self) -> bool {
        self.source.buffered().is_empty()
    }

    /// The session checks each header and each type of record itself.
    fn gives(&self) -> Gives {
        Gives::Books(Contents::ALL)
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        let name = &self.source.name;
        if self.session.lacks_books() {
            let problem = format!("expected records of {SCHEMAS}, found none");
            sink.output.account.explain_emptiness(FeedError::new(name, problem));
        }
        self.session.instruments.finish_file(name, &mut sink.output.account);
        sink.carried.put(&mut self.session.instruments, name);
        Ok(())
    }

    fn levels(&self) -> Option<usize> {
        self.session.levels()
    }
}

impl Unfinished for Instruments {
    fn end_recording(&mut self, _file: &str, output: &mut Output) -> Result<()> {
        self.pay_owed_ticks(output);
        Ok(())
    }
}
