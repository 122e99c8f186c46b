//! A checkpoint's file.
//!
//! It starts with the magic and the format, and goes on with records: the outline, and then one for each
//! stream. A record is the length of a JSON description, the count of the float32 numbers that follow it, the
//! description, the numbers, and a checksum. That is XXH3 of the rest of the record, seeded with the checksum
//! before it, so records cannot change places either. All words have 64 bits, and everything is
//! little-endian.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use attick_models::atomic_file::{Access, Target};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::Xxh3;

use crate::control::saved::starts_with;

const MAGIC: [u8; 8] = *b"attickCP";
const FORMAT_VERSION: u64 = 1;

const _: () = assert!(cfg!(target_endian = "little"), "numbers are written as they lie in memory");

/// Where a checkpoint goes. It replaces an earlier checkpoint, and no other file.
pub fn target(path: &Path) -> Target {
    Target::new(path, "checkpoint", |path| starts_with(path, MAGIC)).access(Access::Owner)
}

pub struct RecordWriter<'a> {
    file: BufWriter<&'a File>,
    checksum: u64,
}

impl<'a> RecordWriter<'a> {
    pub fn new(file: &'a File) -> io::Result<Self> {
        let mut file = BufWriter::new(file);
        file.write_all(&MAGIC)?;
        file.write_all(&FORMAT_VERSION.to_le_bytes())?;
        Ok(Self { file, checksum: FORMAT_VERSION })
    }

    pub fn write(&mut self, description: &impl Serialize, rings: &[Vec<f32>]) -> io::Result<()> {
        let description = serde_json::to_vec(description)?;
        let lengths = [description.len() as u64, rings.iter().map(|ring| ring.len() as u64).sum()];
        let numbers = rings.iter().map(|ring| bytemuck::cast_slice(ring));
        let mut hasher = Xxh3::with_seed(self.checksum);
        for part in [bytemuck::cast_slice(&lengths), &description[..]].into_iter().chain(numbers) {
            hasher.update(part);
            self.file.write_all(part)?;
        }
        self.checksum = hasher.digest();
        self.file.write_all(&self.checksum.to_le_bytes())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

/// A place between two records.
#[derive(Clone, Copy)]
pub struct Cursor {
    offset: u64,
    /// No length is believed that would reach past the file's end.
    bytes_left: u64,
    /// Of the record before.
    checksum: u64,
}

/// It does not move the file's own position, so any number may read one file.
pub struct RecordReader<'a> {
    file: &'a File,
    cursor: Cursor,
    hasher: Xxh3,
}

impl<'a> RecordReader<'a> {
    /// Checks the file's start, and stands at its first record.
    pub fn new(file: &'a File) -> io::Result<Self> {
        let start = Cursor { offset: 0, bytes_left: file.metadata()?.len(), checksum: FORMAT_VERSION };
        let mut reader = Self::at(file, start);
        if reader.read_word().ok().map(u64::to_le_bytes) != Some(MAGIC) {
            return Err(invalid("expected an attick checkpoint, found another kind of file"));
        }
        match reader.read_word()? {
            FORMAT_VERSION => Ok(reader),
            format => Err(invalid(format!("expected checkpoint format {FORMAT_VERSION}, found {format}"))),
        }
    }

    pub fn at(file: &'a File, cursor: Cursor) -> Self {
        Self { file, cursor, hasher: Xxh3::new() }
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// Puts `count` items in the place of what `items` holds.
    fn read_into<T: bytemuck::Pod>(&mut self, count: u64, items: &mut Vec<T>) -> io::Result<()> {
        let Cursor { offset, bytes_left, .. } = self.cursor;
        let bytes = count.saturating_mul(size_of::<T>() as u64);
        if bytes > bytes_left {
            return Err(invalid(format!("damaged: expected {bytes} more bytes, found {bytes_left}")));
        }
        items.resize(count as usize, T::zeroed());
        self.file.read_exact_at(bytemuck::cast_slice_mut(items), offset)?;
        self.hasher.update(bytemuck::cast_slice(items));
        self.cursor = Cursor { offset: offset + bytes, bytes_left: bytes_left - bytes, ..self.cursor };
        Ok(())
    }

    fn read<T: bytemuck::Pod>(&mut self, count: u64) -> io::Result<Vec<T>> {
        let mut items = Vec::new();
        self.read_into(count, &mut items)?;
        Ok(items)
    }

    fn read_word(&mut self) -> io::Result<u64> {
        Ok(self.read(1)?[0])
    }

    /// Gives the description, and cuts the numbers into the `rings` that `ring_lengths` finds in it.
    pub fn read_record<T: DeserializeOwned>(
        &mut self,
        ring_lengths: impl Fn(&T) -> &[usize],
        rings: &mut Vec<Vec<f32>>,
    ) -> io::Result<T> {
        self.hasher = Xxh3::with_seed(self.cursor.checksum);
        let description_bytes = self.read_word()?;
        let numbers = self.read_word()?;
        let description = serde_json::from_slice(&self.read(description_bytes)?)
            .map_err(|cause| invalid(format!("damaged: {cause}")))?;
        let lengths = ring_lengths(&description);
        rings.resize_with(lengths.len(), Vec::new);
        for (ring, &length) in rings.iter_mut().zip(lengths) {
            self.read_into(length as u64, ring)?;
        }
        let found = self.hasher.digest();
        let expected = self.read_word()?;
        if found != expected || numbers != rings.iter().map(|ring| ring.len() as u64).sum::<u64>() {
            return Err(invalid(format!("damaged: expected checksum {expected:016x}, found {found:016x}")));
        }
        self.cursor.checksum = found;
        Ok(description)
    }

    pub fn require_end(&self) -> io::Result<()> {
        match self.cursor.bytes_left {
            0 => Ok(()),
            left => Err(invalid(format!("damaged: expected the file's end, found {left} more bytes"))),
        }
    }
}
