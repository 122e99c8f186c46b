//! Files and folders as recordings that can each be read alone.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use super::listing::list_files;
use super::pairs::Partners;
use super::streams::name_of;
use crate::decode::account::Account;
use crate::decode::error::{FeedError, Result};

/// Files and folders as recordings that can each be read alone: a file, or the halves of a LOBSTER pair. A
/// file that is named twice counts once.
pub fn recordings(paths: &[impl AsRef<Path>]) -> Result<Vec<Vec<PathBuf>>> {
    let mut recordings: Vec<Vec<PathBuf>> = Vec::new();
    let mut places = HashMap::new();
    let mut partners = Partners::default();
    for file in list_files(paths, &mut Account::default())? {
        let real = file.canonicalize().ok().filter(|real| real.is_file());
        let real =
            real.ok_or_else(|| FeedError::new(name_of(&file), "expected a file, found a pipe or a device"))?;
        let partner = partners.of(&file).and_then(|partner| partner.canonicalize().ok());
        let place = partner.and_then(|partner| places.get(&partner).copied()).unwrap_or(recordings.len());
        if let Entry::Vacant(unseen) = places.entry(real) {
            recordings.resize(recordings.len().max(place + 1), Vec::new());
            recordings[*unseen.insert(place)].push(file);
            recordings[place].sort();
        }
    }
    Ok(recordings)
}

/// The account of the files in these folders that [`recordings`] leaves out.
pub fn files_passed_over(paths: &[impl AsRef<Path>]) -> Result<Account> {
    let mut account = Account::default();
    list_files(paths, &mut account)?;
    Ok(account)
}
