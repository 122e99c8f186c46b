//! The hidden file beside each result, which says what it was made from.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::Counts;
use crate::output::{Draft, hidden_beside};

const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
pub struct Receipt {
    format: u32,
    /// The recording's first file.
    pub source: String,
    /// The model and the settings.
    pub stamp: String,
    /// The fingerprints of the recording and of the result.
    pub input: String,
    output: String,
    pub counts: Counts,
}

impl Receipt {
    pub fn new(
        source: String,
        stamp: String,
        input: String,
        result: &Path,
        counts: Counts,
    ) -> anyhow::Result<Self> {
        Ok(Self { format: FORMAT, source, stamp, input, output: fingerprint(&[result])?, counts })
    }

    /// `None` if there is none that can be read.
    pub fn of(result: &Path) -> Option<Self> {
        let receipt: Self = serde_json::from_slice(&fs::read(hidden_beside(result, "json")).ok()?).ok()?;
        (receipt.format == FORMAT).then_some(receipt)
    }

    /// Whether the result is still as it was written.
    pub fn describes(&self, result: &Path) -> bool {
        fingerprint(&[result]).is_ok_and(|found| found == self.output)
    }

    pub fn write(&self, result: &Path) -> anyhow::Result<()> {
        let draft = Draft::claim(&hidden_beside(result, "json"))?;
        fs::write(draft.path(), serde_json::to_vec_pretty(self)?)
            .with_context(|| format!("cannot write {}", result.display()))?;
        draft.publish()
    }
}

/// The same for every spelling of a path.
pub fn source_name(file: &Path) -> anyhow::Result<String> {
    Ok(file.canonicalize().with_context(|| file.display().to_string())?.display().to_string())
}

/// A checksum of the files' bytes. Dates would not do: a copy changes them, and a download can keep them.
pub fn fingerprint(files: &[impl AsRef<Path>]) -> anyhow::Result<String> {
    let sum = |path: &Path| -> io::Result<String> {
        let mut hasher = Xxh3::new();
        io::copy(&mut BufReader::with_capacity(1 << 18, File::open(path)?), &mut hasher)?;
        Ok(format!("{:032x}", hasher.digest128()))
    };
    let sums =
        files.iter().map(AsRef::as_ref).map(|path| sum(path).with_context(|| path.display().to_string()));
    let mut sums = sums.collect::<anyhow::Result<Vec<_>>>()?;
    sums.sort();
    Ok(sums.join(" "))
}
