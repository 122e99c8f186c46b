//! Which result belongs to which recording.
//!
//! A result is named after its input. Inputs that would share a name, in one run or over several into one
//! folder, get as many of their folders' names in front as tell them apart.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use attick_market::{Feed, FeedOptions, recordings};

use super::receipt::{Receipt, input_fingerprint, source_name};
use super::task::Task;

const COMPRESSIONS: [&str; 3] = [".gz", ".zst", ".zstd"];

/// Makes `folder`, and gives a task for each recording in `paths`. With `merge`, each path is a folder whose
/// files are one recording.
pub fn plan(paths: &[PathBuf], folder: &Path, extension: &str, merge: bool) -> anyhow::Result<Vec<Task>> {
    let is_result = |file: &Path| {
        let namesake = folder.join(file.file_name().unwrap_or_default());
        source_name(&namesake).ok() == source_name(file).ok()
            && Receipt::of(&namesake).is_some_and(|receipt| receipt.vouches_for(file))
    };
    let mut recordings = if merge { whole_folders(paths)? } else { recordings(paths)? };
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    recordings.retain(|files| !is_result(&files[0]));

    let choices = recordings.iter().map(|files| names_for(&files[0])).collect::<anyhow::Result<Vec<_>>>()?;
    let mut claims = HashMap::<&str, usize>::new();
    choices.iter().flatten().for_each(|name| *claims.entry(name).or_default() += 1);
    let mut taken = HashSet::new();
    let task = |(inputs, names): (Vec<PathBuf>, &Vec<String>)| {
        let path = |name: &String| folder.join(format!("{name}.{extension}"));
        let source = source_name(&inputs[0])?;
        let is_its_own = |out: &PathBuf| {
            Receipt::of(out).is_some_and(|old| old.origin.source == source || has_moved(&old, &inputs))
        };
        let is_free = |out: &PathBuf| !out.exists() || Receipt::of(out).is_none();
        let unshared = names.iter().filter(|name| claims[name.as_str()] == 1).map(path);
        let out = names.iter().map(path).filter(is_its_own).chain(unshared.filter(is_free));
        let out = { out }.find(|out| taken.insert(out.clone())).with_context(|| {
            format!("{}: every name for its result is taken; choose another folder", inputs[0].display())
        })?;
        Ok(Task { inputs, out })
    };
    recordings.into_iter().zip(&choices).map(task).collect()
}

fn whole_folders(paths: &[PathBuf]) -> anyhow::Result<Vec<Vec<PathBuf>>> {
    let whole = |path: &PathBuf| {
        ensure!(
            path.is_dir(),
            "{}: expected a folder, since with --merge the files of each folder are scored as one recording",
            path.display()
        );
        Ok(vec![path.canonicalize()?])
    };
    paths.iter().map(whole).collect()
}

/// Whether a result's source is gone, and these files have its bytes.
fn has_moved(old: &Receipt, inputs: &[PathBuf]) -> bool {
    !Path::new(&old.origin.source).exists()
        && Feed::open(inputs, FeedOptions::default()).is_ok_and(|feed| {
            input_fingerprint(feed.files(), || Ok(())).is_ok_and(|found| found == old.origin.input)
        })
}

/// For `/a/b/day.csv.gz`: `day`, `b_day` and `a_b_day`, then the same with `day.csv.gz`.
fn names_for(file: &Path) -> anyhow::Result<Vec<String>> {
    let whole = file.file_name().unwrap_or_default().to_string_lossy();
    let unpacked = COMPRESSIONS.iter().find_map(|ending| whole.strip_suffix(ending)).unwrap_or(&whole);
    // The end of `feed.2024.01.02` or `BRK.B` is no extension.
    let is_extension = |ending: &str| ending.len() > 1 && ending.starts_with(char::is_alphabetic);
    let stem = unpacked.rsplit_once('.').filter(|(stem, ending)| !stem.is_empty() && is_extension(ending));
    let mut bases = vec![stem.map_or(unpacked, |(stem, _)| stem), &whole];
    bases.dedup();
    let absolute = std::path::absolute(file)?;
    let folders: Vec<_> = absolute.ancestors().skip(1).filter_map(Path::file_name).collect();
    let mut names = Vec::new();
    for base in bases {
        names.push(base.to_owned());
        for folder in &folders {
            // A leading dot or underscore would hide the result.
            let folder = folder.to_string_lossy();
            names.push(format!("{}_{}", folder.trim_start_matches(['.', '_']), names[names.len() - 1]));
        }
    }
    Ok(names)
}
