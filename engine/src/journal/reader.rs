//! A journal's records, one after another, up to the last whole block.

use std::path::{Path, PathBuf};

use super::blocks::BlockReader;
use super::error::{JournalError, Problem};
use super::record::{Header, Record};

pub struct Reader {
    path: PathBuf,
    blocks: BlockReader,
    block: Vec<u8>,
    /// Where the block lies in the file, and how much of it has been read.
    block_offset: u64,
    read_bytes: usize,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, JournalError> {
        let blocks = BlockReader::open(path).map_err(|problem| problem.at(path))?;
        Ok(Self { path: path.into(), block_offset: blocks.offset, blocks, block: Vec::new(), read_bytes: 0 })
    }

    /// Goes on from the block at `offset`, and tells whether a whole one starts there.
    pub fn start_at(&mut self, offset: u64) -> bool {
        self.blocks.seek(offset).is_ok() && self.read_block().unwrap_or(false)
    }

    fn read_block(&mut self) -> Result<bool, Problem> {
        let offset = self.blocks.offset;
        let is_whole = self.blocks.read(&mut self.block)?;
        self.read_bytes = 0;
        match is_whole {
            true => self.block_offset = offset,
            false => self.block.clear(),
        }
        Ok(is_whole)
    }

    /// The next record, or `None` after the last.
    pub(super) fn read(&mut self) -> Result<Option<Record>, JournalError> {
        while self.read_bytes == self.block.len() {
            if !self.read_block().map_err(|problem| self.error(problem))? {
                return Ok(None);
            }
        }
        let mut rest = &self.block[self.read_bytes..];
        let record = Header::split_off(&mut rest).and_then(|(header, body)| Record::decode(header, body));
        self.read_bytes = self.block.len() - rest.len();
        record.map(Some).ok_or_else(|| self.damaged("a block holds something that is no record"))
    }

    /// Where the block of the last record starts.
    pub fn block_offset(&self) -> u64 {
        self.block_offset
    }

    /// Once all is read: the bytes after the last whole block, which a crash leaves.
    pub fn unfinished_bytes(&self) -> u64 {
        self.blocks.unread_bytes()
    }

    pub fn error(&self, problem: Problem) -> JournalError {
        problem.at(&self.path)
    }

    pub fn damaged(&self, what: &'static str) -> JournalError {
        self.error(Problem::Damaged { offset: self.block_offset, what })
    }
}
