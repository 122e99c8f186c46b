//! A checksum of a file's bytes. Dates would not do: a copy changes them, and a download can keep them.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

const CHUNK_BYTES: usize = 1 << 18;

/// XXH3-128, in hexadecimal. A failure of `between_chunks` ends the reading of a large file.
pub fn fingerprint<E: From<io::Error>>(
    path: &Path,
    mut between_chunks: impl FnMut() -> Result<(), E>,
) -> Result<String, E> {
    let mut reader = BufReader::with_capacity(CHUNK_BYTES, File::open(path)?);
    let mut hasher = Xxh3::new();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
        between_chunks()?;
    }
    Ok(format!("{:032x}", hasher.digest128()))
}
