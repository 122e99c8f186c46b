//! The hidden file beside each result, which says what it was made from.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use attick_models::atomic_file::{Target, hidden_beside};
use serde::{Deserialize, Serialize};

use super::counts::Counts;
use crate::output::fingerprint;

const FORMAT: u32 = 1;

/// What a result is made from.
#[derive(Clone, Deserialize, Serialize)]
pub struct Origin {
    /// The recording's first file.
    pub source: String,
    /// The model and the settings.
    pub stamp: String,
    /// The fingerprints of the recording's files.
    pub input: String,
}

#[derive(Deserialize, Serialize)]
pub struct Receipt {
    format: u32,
    #[serde(flatten)]
    pub origin: Origin,
    /// The fingerprint of the result.
    output: String,
    /// That of the result which this one replaces. It is still in place if the run was killed between writing
    /// the receipt and renaming the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replaces: Option<String>,
    pub counts: Counts,
}

impl Receipt {
    /// For a `draft` that is about to become `result`.
    pub fn new(origin: Origin, draft: &Path, result: &Path, counts: Counts) -> anyhow::Result<Self> {
        let output = fingerprint_of(draft).with_context(|| format!("cannot read {}", draft.display()))?;
        let replaces =
            fingerprint_of(result).filter(|found| Self::of(result).is_some_and(|old| old.knows(found)));
        Ok(Self { format: FORMAT, origin, output, replaces, counts })
    }

    /// `None` if there is none that can be read.
    pub fn of(result: &Path) -> Option<Self> {
        Self::read(&hidden_beside(result, "json"))
    }

    fn read(path: &Path) -> Option<Self> {
        let receipt: Self = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        (receipt.format == FORMAT).then_some(receipt)
    }

    /// Whether the result is still as it was written.
    pub fn describes(&self, result: &Path) -> bool {
        fingerprint_of(result).is_some_and(|found| found == self.output)
    }

    /// Whether the file is attick's own: the result, or the one before it.
    pub fn vouches_for(&self, file: &Path) -> bool {
        fingerprint_of(file).is_some_and(|found| self.knows(&found))
    }

    fn knows(&self, fingerprint: &String) -> bool {
        self.output == *fingerprint || self.replaces.as_ref() == Some(fingerprint)
    }

    pub fn write(&self, result: &Path, overwrite: bool) -> anyhow::Result<()> {
        let path = hidden_beside(result, "json");
        let target = Target::new(&path, "receipt", |earlier| Self::read(earlier).is_some());
        let written = target.overwrite(overwrite).write(&serde_json::to_vec_pretty(self)?);
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}

fn fingerprint_of(file: &Path) -> Option<String> {
    // Opening a pipe would wait for its other end.
    file.is_file().then(|| fingerprint(file, || io::Result::Ok(())).ok())?
}

/// The same for every spelling of a path.
pub fn source_name(file: &Path) -> anyhow::Result<String> {
    Ok(file.canonicalize().with_context(|| file.display().to_string())?.display().to_string())
}

/// The fingerprints of a recording's files, in an order of their own.
pub fn input_fingerprint(
    files: &[PathBuf],
    mut between_chunks: impl FnMut() -> anyhow::Result<()>,
) -> anyhow::Result<String> {
    let sums = files
        .iter()
        .map(|path| fingerprint(path, &mut between_chunks).with_context(|| path.display().to_string()));
    let mut sums = sums.collect::<anyhow::Result<Vec<_>>>()?;
    sums.sort();
    Ok(sums.join(" "))
}
