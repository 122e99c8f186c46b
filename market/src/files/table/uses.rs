//! What each of a table's columns is read as, so that none is used twice or passed over in silence.

use super::cursor::Table;
use crate::decode::account::Account;
use crate::decode::error::{FeedError, Result};

/// Of the columns that are passed over, a note names this many.
const NAMES_SHOWN: usize = 24;

#[derive(Clone, PartialEq)]
enum Use {
    Free,
    As(String),
    /// One of many that the note on an earlier column speaks for.
    Likewise,
}

pub struct Uses(Vec<Use>);

impl Uses {
    pub fn new(table: &Table) -> Self {
        Self(vec![Use::Free; table.names.len()])
    }

    pub fn is_free(&self, column: usize) -> bool {
        self.0[column] == Use::Free
    }

    pub fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&column| self.is_free(column))
    }

    /// `meaning` completes "this column as ...".
    pub fn take(&mut self, column: usize, meaning: impl Into<String>) {
        self.0[column] = Use::As(meaning.into());
    }

    /// Takes the first columns as the meanings say, and the rest as more of the same.
    pub fn take_series(
        &mut self,
        columns: impl Iterator<Item = usize>,
        meanings: impl Iterator<Item = String>,
    ) {
        let uses = meanings.map(Use::As).chain(std::iter::repeat(Use::Likewise));
        columns.zip(uses).for_each(|(column, each)| self.0[column] = each);
    }

    /// Takes the free column that has the best of these names, as the first of them.
    pub fn take_known(&mut self, table: &Table, names: &[&str]) -> Option<usize> {
        let column = table.find_known(names, |column| self.is_free(column))?;
        self.take(column, names[0].replace('_', " "));
        Some(column)
    }

    /// Notes how the table is read. `rows` says what a row is.
    pub fn explain(&self, table: &Table, rows: &str, account: &mut Account) -> Result<()> {
        let is_renamed =
            |&column: &usize| table.headings[column].renamed.as_ref().is_some_and(|name| !name.is_empty());
        if let Some(column) = self.free().find(is_renamed) {
            let problem = format!(
                "expected --rename to give a name that is read in a table of {rows}, found {} renamed to {}",
                table.title(column),
                table.headings[column].name()
            );
            return Err(FeedError::new(table.name(), problem));
        }
        let meanings = self.0.iter().enumerate().filter_map(|(column, each)| match each {
            Use::As(meaning) => Some(format!("{} as {meaning}", table.title(column))),
            _ => None,
        });
        let more = match self.0.iter().filter(|each| **each == Use::Likewise).count() {
            0 => String::new(),
            count => format!(", and {count} more columns likewise"),
        };
        account.note(format_args!("a table of {rows}: {}{more}", meanings.collect::<Vec<_>>().join(", ")));

        let mut unused: Vec<_> = self.free().map(|column| table.title(column)).collect();
        unused.extend(table.nested_names().iter().map(|name| format!("{name:?}")));
        if !unused.is_empty() {
            let more = match unused.len().saturating_sub(NAMES_SHOWN) {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            unused.truncate(NAMES_SHOWN);
            account.note(format_args!("columns passed over: {}{more}", unused.join(", ")));
        }
        Ok(())
    }
}
