//! A file's bytes, decompressed, through a buffer that can be looked into.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, ErrorKind, Read};
use std::path::Path;

use flate2::bufread::GzDecoder;

use super::paths::streams::name_of;
use super::stored::{ReadControl, Stored};
use crate::decode::error::{FeedError, Result};
use crate::decode::protocol::MAX_RECORD_BYTES;

const BUFFER_BYTES: usize = 1 << 16;
/// The most that `zstd --long` can ask for: a window of 2 GiB, of which only what the file fills is touched.
const MAX_ZSTD_WINDOW_LOG: u32 = 31;

/// The members of a gzip file, one after another. Tapes and some downloaders leave zeros after the last.
struct GzipMembers(Option<GzDecoder<Source>>);

impl Read for GzipMembers {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let source = member.get_mut();
            while let zeros @ 1.. = source.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                source.advance(zeros);
            }
            let rest = self.0.take().map(GzDecoder::into_inner);
            self.0 = rest.filter(|source| !source.buffered().is_empty()).map(GzDecoder::new);
        }
        Ok(0)
    }
}

pub struct Source {
    pub name: String,
    /// The file itself, if it is a regular one that is not compressed, for a format that must seek.
    pub seekable: Option<File>,
    reader: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Of `buffer[0]` in the decompressed bytes.
    buffer_offset: u64,

    ended: bool,
    /// Given again whenever more is asked for: a decompressor that has failed may go on to report a clean
    /// end.
    failure: Option<(ErrorKind, String)>,
}

impl Source {
    /// Opens a path, or standard input for `-`.
    pub fn open(path: &Path, control: &ReadControl) -> Result<Self> {
        let stored = Stored::open(path, control).map_err(|error| FeedError::new(name_of(path), error))?;
        // Standard input need not stand at its file's start.
        let seekable = stored.seekable().filter(|_| path != Path::new("-"));
        let mut source = Self { seekable, ..Self::new(name_of(path), stored) };
        let name = source.name.clone();
        match source.peek(4)? {
            [0x1f, 0x8b, ..] => Ok(Self::new(name, GzipMembers(Some(GzDecoder::new(source))))),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let failed = |error| FeedError::new(&name, error);
                let mut decoder = zstd::Decoder::with_buffer(source).map_err(failed)?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG).map_err(failed)?;
                Ok(Self::new(name, decoder))
            }
            _ => Ok(source),
        }
    }

    fn new(name: String, reader: impl Read + Send + 'static) -> Self {
        Self {
            name,
            seekable: None,
            reader: Box::new(reader),
            buffer: vec![0; BUFFER_BYTES],
            start: 0,
            end: 0,
            buffer_offset: 0,
            ended: false,
            failure: None,
        }
    }

    /// The same file as UTF-8, with no byte-order mark.
    pub fn into_text(self) -> Self {
        let name = self.name.clone();
        let mut decoding = encoding_rs_io::DecodeReaderBytesBuilder::new();
        Self::new(name, decoding.utf8_passthru(true).strip_bom(true).build(self))
    }

    /// The bytes not yet consumed: at least `count`, unless the file ends first.
    #[inline]
    pub fn peek(&mut self, count: usize) -> Result<&[u8]> {
        if self.end - self.start < count {
            self.read_ahead(count).map_err(|error| self.read_error(&error))?;
        }
        Ok(self.buffered())
    }

    /// As `peek`, but a failure waits until the bytes before it have been used.
    pub fn look_ahead(&mut self, count: usize) -> &[u8] {
        _ = self.peek(count);
        self.buffered()
    }

    /// The next `count` bytes, which are all or part of `what`.
    #[inline(always)]
    pub fn require(&mut self, count: usize, what: &str) -> Result<&[u8]> {
        if self.end - self.start < count {
            self.require_more(count, what)?;
        }
        Ok(&self.buffered()[..count])
    }

    #[cold]
    fn require_more(&mut self, count: usize, what: &str) -> Result<()> {
        let problem = if count > MAX_RECORD_BYTES {
            format!("expected {what} of at most {MAX_RECORD_BYTES} bytes, found {count}")
        } else {
            match self.peek(count)?.len() {
                found if found < count => {
                    format!("the file is cut short: expected {count} bytes of {what}, found {found}")
                }
                _ => return Ok(()),
            }
        };
        Err(self.error(problem))
    }

    /// The bytes that have been read and not yet consumed.
    #[inline]
    pub fn buffered(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    #[inline]
    pub fn advance(&mut self, count: usize) {
        self.start += count;
    }

    /// An error at the first byte not yet consumed.
    #[cold]
    pub fn error(&self, problem: impl Display) -> FeedError {
        FeedError::new(
            format_args!("{}: byte {}", self.name, self.buffer_offset + self.start as u64),
            problem,
        )
    }

    fn read_error(&self, error: &io::Error) -> FeedError {
        let place = format!("{}: byte {}", self.name, self.buffer_offset + self.end as u64);
        match error.kind() {
            ErrorKind::UnexpectedEof => FeedError::new(place, "the compressed file is cut short"),
            _ => FeedError::new(place, format_args!("cannot read further: {error}")),
        }
    }

    #[cold]
    fn read_ahead(&mut self, count: usize) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.buffer_offset += self.start as u64;
            self.end -= self.start;
            self.start = 0;
        }
        if count > self.buffer.len() {
            self.buffer.resize(count.next_power_of_two(), 0);
        }
        while self.end < count && !self.ended {
            match self.reader.read(&mut self.buffer[self.end..]) {
                Ok(read) => {
                    self.end += read;
                    self.ended = read == 0;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    self.failure = Some((error.kind(), error.to_string()));
                    self.ended = true;
                }
            }
        }
        self.failure.clone().map_or(Ok(()), |(kind, message)| Err(io::Error::new(kind, message)))
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.buffered().is_empty() && !self.ended && buffer.len() >= BUFFER_BYTES / 2 {
            return self.reader.read(buffer);
        }
        self.fill_buf()?.read(buffer).inspect(|&count| self.advance(count))
    }
}

impl BufRead for Source {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.buffered().is_empty() {
            self.read_ahead(1)?;
        }
        Ok(self.buffered())
    }

    fn consume(&mut self, count: usize) {
        self.advance(count);
    }
}
