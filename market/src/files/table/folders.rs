//! Hive's partitions: a folder named `key=value` stands for a column that has that value in every row.

use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::cursor::{Rows, Table};
use super::heading::{Heading, normalise};
use super::names;
use crate::decode::account::Account;
use crate::files::paths::streams::is_standard_input;

/// The value of a partition of nulls.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

impl Table {
    /// Adds a column for each partition in the path, before any row is read. Some writers also keep the
    /// column in the file, and then that one counts.
    pub fn add_folder_columns(&mut self, path: &Path, account: &mut Account) {
        if self.headings.is_empty() || is_standard_input(path) {
            return;
        }
        for (key, value) in resolved(path).ancestors().skip(1).filter_map(partition) {
            let heading = Heading::new(&percent_decode_str(key).collect::<Vec<_>>());
            if self.headings.iter().any(|own| names::is_same(&own.written, &heading.written)) {
                account
                    .note(format_args!("the folders {key}= are passed over, as the table has that column"));
                continue;
            }
            account.note(format_args!("the folders {key}= are read as a column"));
            let cell: Vec<_> = percent_decode_str(if value == NULL { "" } else { value }).collect();
            match &mut self.rows {
                Rows::Text { .. } => self.folder_cells.push(cell),
                Rows::Chunks(rows) => rows.add_constant(&cell),
            }
            self.names.push(normalise(heading.name()));
            self.headings.push(heading);
        }
    }

    pub fn is_from_folder(&self, column: usize) -> bool {
        column >= self.width
    }
}

/// What is left of a table's path once its partitions have become columns.
pub fn without_partitions(path: &Path) -> PathBuf {
    if is_standard_input(path) {
        return path.into();
    }
    let whole = resolved(path);
    let folders = whole.parent().into_iter().flatten().filter(|name| partition(Path::new(name)).is_none());
    folders.chain(whole.file_name()).collect()
}

/// The key and the value in a folder's name.
fn partition(folder: &Path) -> Option<(&str, &str)> {
    folder.file_name()?.to_str()?.split_once('=').filter(|(key, _)| !key.is_empty())
}

/// The path from the root, without the folders that a `..` leaves again.
fn resolved(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
        }
    }
    resolved
}
