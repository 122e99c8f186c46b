//! A journal's file: the magic and the format's version, then blocks of records.
//!
//! A block starts with three words: its length, the checksum of its records, and a checksum of those two and
//! of the block's place in the file. The second checksum tells a block that a crash cut short, whose length
//! is sound, from one whose length is damaged.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use attick_models::atomic_file::Access;
use attick_process::UnforkedFile;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::error::Problem;

const MAGIC: u64 = u64::from_le_bytes(*b"attickJL");
const FORMAT_VERSION: u64 = 1;
pub const FIRST_BLOCK: u64 = size_of::<[u64; 2]>() as u64;
const HEADER_BYTES: usize = size_of::<[u64; 3]>();
/// After a power cut, a file may end in whole sectors that were never written and that read as zeros.
const SECTOR_BYTES: u64 = 512;
const READ_BUFFER_BYTES: usize = 1 << 20;

fn header_checksum(length: u64, checksum: u64, offset: u64) -> u64 {
    xxh3_64_with_seed(bytemuck::bytes_of(&[length, checksum]), offset)
}

/// Whether `path` is a regular file that starts as a journal does.
pub fn is_journal(path: &Path) -> bool {
    matches!(BlockReader::open(path), Ok(_) | Err(Problem::Format { .. } | Problem::CutHeader))
}

pub struct BlockReader {
    file: BufReader<File>,
    /// The file's length when it was opened. An engine may be adding to it.
    length: u64,
    /// Where the next block starts: in the end, just after the last whole one.
    pub offset: u64,
}

impl BlockReader {
    pub fn open(path: &Path) -> Result<Self, Problem> {
        // Opening a pipe would wait for its other end.
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(Problem::NotAJournal);
        }
        if metadata.len() < FIRST_BLOCK {
            let has_magic = fs::read(path)?.starts_with(&MAGIC.to_le_bytes());
            return Err(if has_magic { Problem::CutHeader } else { Problem::NotAJournal });
        }
        let mut file = BufReader::with_capacity(READ_BUFFER_BYTES, File::open(path)?);
        match read_words(&mut file)? {
            [MAGIC, FORMAT_VERSION] => Ok(Self { file, length: metadata.len(), offset: FIRST_BLOCK }),
            [MAGIC, found] => Err(Problem::Format { expected: FORMAT_VERSION, found }),
            _ => Err(Problem::NotAJournal),
        }
    }

    pub fn seek(&mut self, offset: u64) -> io::Result<()> {
        self.offset = self.file.seek(SeekFrom::Start(offset.min(self.length)))?;
        Ok(())
    }

    /// The bytes after the last whole block, once [`read`](Self::read) has given `false`.
    pub fn unread_bytes(&self) -> u64 {
        self.length - self.offset
    }

    /// Puts the next block's records in `records`. `false` if there is no further whole block.
    pub fn read(&mut self, records: &mut Vec<u8>) -> Result<bool, Problem> {
        let start = self.offset + HEADER_BYTES as u64;
        if start > self.length {
            return Ok(false);
        }
        let [length, checksum, found] = read_words(&mut self.file)?;
        if found != header_checksum(length, checksum, self.offset) {
            return self.unwritten_or_damaged(start, "a block's header does not match its checksum");
        }
        if length > self.length - start {
            return Ok(false);
        }
        records.resize(length as usize, 0);
        self.file.read_exact(records)?;
        if xxh3_64(records) != checksum {
            return self.unwritten_or_damaged(start + length, "a block does not match its checksum");
        }
        self.offset = start + length;
        Ok(true)
    }

    /// For a wrong checksum over bytes that end at `end`: the journal's end if nothing was written from there
    /// on.
    fn unwritten_or_damaged(&mut self, end: u64, what: &'static str) -> Result<bool, Problem> {
        let last_sector = (end - 1) / SECTOR_BYTES * SECTOR_BYTES;
        self.file.seek(SeekFrom::Start(last_sector.max(self.offset)))?;
        for byte in (&mut self.file).bytes() {
            if byte? != 0 {
                return Err(Problem::Damaged { offset: self.offset, what });
            }
        }
        Ok(false)
    }
}

fn read_words<const COUNT: usize>(file: &mut impl Read) -> io::Result<[u64; COUNT]> {
    let mut words = [0; COUNT];
    file.read_exact(bytemuck::cast_slice_mut(&mut words))?;
    Ok(words)
}

/// The one writer of a journal. It holds a lock on the file, which the kernel drops however the process ends.
pub struct BlockWriter {
    file: UnforkedFile,
    /// Just after the last whole block.
    pub offset: u64,
}

impl BlockWriter {
    /// Takes the file at `path`, which is made if there is none, and must otherwise be empty or a journal.
    /// Nothing is written until [`go_to_end`](Self::go_to_end) has found where.
    pub fn lock(path: &Path) -> Result<Self, Problem> {
        match fs::metadata(path) {
            Ok(found) if found.is_file() && found.len() == 0 => {}
            Ok(_) => drop(BlockReader::open(path)?),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        let mut options = File::options();
        options.write(true).create(true).truncate(false).mode(Access::Owner as u32);
        let file = UnforkedFile::open(|| options.open(path))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Problem::Busy),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        if file.metadata()?.len() == 0 {
            file.write_all_at(bytemuck::bytes_of(&[MAGIC, FORMAT_VERSION]), 0)?;
        }
        Ok(Self { file, offset: FIRST_BLOCK })
    }

    /// Checks the blocks from `known_block` on, and cuts off one that a crash left unfinished.
    pub fn go_to_end(&mut self, path: &Path, known_block: u64) -> Result<(), Problem> {
        let mut blocks = BlockReader::open(path)?;
        blocks.seek(known_block)?;
        let mut records = Vec::new();
        while blocks.read(&mut records)? {}
        self.offset = blocks.offset;
        Ok(self.file.set_len(self.offset)?)
    }

    /// After a failure, the same records may be written again.
    pub fn write(&mut self, records: &[u8]) -> io::Result<()> {
        let length = records.len() as u64;
        let checksum = xxh3_64(records);
        let header = [length, checksum, header_checksum(length, checksum, self.offset)];
        self.file.write_all_at(bytemuck::bytes_of(&header), self.offset)?;
        self.file.write_all_at(records, self.offset + HEADER_BYTES as u64)?;
        self.offset += HEADER_BYTES as u64 + length;
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

/// Closing the file is not enough: a child that is being spawned holds a copy of it for a moment.
impl Drop for BlockWriter {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}
