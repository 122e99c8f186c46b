//! A checkpoint's file.
//!
//! It starts with the magic and the format, and goes on with records: the outline, and then one for each
//! stream. A record is the length of a JSON description, the count of the float32 numbers that follow it, the
//! description, the numbers, and a checksum. That is XXH3 of the rest of the record, seeded with the checksum
//! before it, so records cannot change places either. All words have 64 bits, and everything is
//! little-endian.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use attick_models::State;
use attick_models::atomic_file::{Access, Target};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::Xxh3;

use super::contents::{Checkpoint, Outline, StreamRecord};
use crate::control::error::EngineError;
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

struct RecordReader {
    file: BufReader<File>,
    /// No length is believed that would reach past the file's end.
    bytes_left: u64,
    hasher: Xxh3,
}

impl RecordReader {
    fn read<T: bytemuck::Pod>(&mut self, count: u64) -> io::Result<Vec<T>> {
        let bytes = count.saturating_mul(size_of::<T>() as u64);
        let cut_short =
            || invalid(format!("damaged: expected {bytes} more bytes, found {}", self.bytes_left));
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(cut_short)?;
        let mut items = vec![T::zeroed(); count as usize];
        self.file.read_exact(bytemuck::cast_slice_mut(&mut items))?;
        self.hasher.update(bytemuck::cast_slice(&items));
        Ok(items)
    }

    fn read_word(&mut self) -> io::Result<u64> {
        Ok(self.read(1)?[0])
    }

    /// Gives the description, and the numbers cut into the rings that `ring_lengths` finds in it.
    fn read_record<T: DeserializeOwned>(
        &mut self,
        ring_lengths: impl Fn(&T) -> &[usize],
    ) -> io::Result<(T, Vec<Vec<f32>>)> {
        let description_bytes = self.read_word()?;
        let numbers = self.read_word()?;
        let description = serde_json::from_slice(&self.read(description_bytes)?)
            .map_err(|cause| invalid(format!("damaged: {cause}")))?;
        let rings = ring_lengths(&description).iter().map(|&length| self.read(length as u64));
        let rings = rings.collect::<io::Result<Vec<Vec<f32>>>>()?;
        let found = self.hasher.digest();
        let expected = self.read_word()?;
        if found != expected || numbers != rings.iter().map(|ring| ring.len() as u64).sum::<u64>() {
            return Err(invalid(format!("damaged: expected checksum {expected:016x}, found {found:016x}")));
        }
        self.hasher = Xxh3::with_seed(found);
        Ok((description, rings))
    }
}

fn read(path: &Path) -> io::Result<Checkpoint> {
    let file = File::open(path)?;
    let bytes_left = file.metadata()?.len();
    let mut reader = RecordReader { file: BufReader::new(file), bytes_left, hasher: Xxh3::new() };
    if reader.read_word().ok().map(u64::to_le_bytes) != Some(MAGIC) {
        return Err(invalid("expected an attick checkpoint, found another kind of file"));
    }
    let format = reader.read_word()?;
    if format != FORMAT_VERSION {
        return Err(invalid(format!("expected checkpoint format {FORMAT_VERSION}, found {format}")));
    }
    reader.hasher = Xxh3::with_seed(format);
    let (outline, _) = reader.read_record::<Outline>(|_| &[])?;
    let mut streams = Vec::new();
    for _ in 0..outline.streams {
        let (record, rings) = reader.read_record::<StreamRecord>(|record| &record.ring_lengths)?;
        let state = State { position: record.position, rings };
        streams.push((record, state));
    }
    match reader.bytes_left {
        0 => Ok(Checkpoint { outline, streams }),
        left => Err(invalid(format!("damaged: expected the file's end, found {left} more bytes"))),
    }
}

impl Checkpoint {
    /// Reads a checkpoint, and checks every byte of it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, EngineError> {
        let path = path.as_ref();
        read(path).map_err(|cause| EngineError::File { path: path.into(), cause })
    }
}
