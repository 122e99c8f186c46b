//! A file that is being opened, and the ways in which a format opens one.

use std::path::{Path, PathBuf};

use super::lines::Lines;
use super::purpose::Purpose;
use super::reader::Reader;
use super::sink::Sink;
use super::source::Source;
use super::table::cursor::Table;
use crate::decode::error::Result;

/// How a format knows its files and opens them. Each format has one, named `OPENER`.
#[derive(Clone, Copy)]
pub enum Opener {
    /// Binary records, known by the file's first bytes.
    Bytes { recognises: fn(&[u8]) -> bool, open: Open<Source> },
    /// Lines that are no table, known by the start of the text.
    Lines { recognises: fn(&[u8]) -> bool, open: Open<Lines> },
    /// A table of any storage, known by its columns.
    Table { recognises: fn(&Table, &Opening) -> bool, open: Open<Table> },
    /// A way to store a table, known by the file's first bytes. The table's columns then decide.
    Storage { recognises: fn(&[u8]) -> bool, open: fn(Source, &Sink) -> Result<Table> },
}

pub type Open<Input> = fn(Input, &mut Opening, &mut Sink) -> Result<Box<dyn Reader>>;

pub struct Opening<'a> {
    pub path: &'a Path,
    pub purpose: &'a Purpose,
    /// The file that is named as the other half of a LOBSTER pair.
    partner: Option<&'a Path>,
    /// The file that was given after this one.
    next: Option<&'a Path>,
    /// The one of these two that the reader has taken.
    pub taken: Option<&'a Path>,
}

impl<'a> Opening<'a> {
    pub fn new(
        path: &'a Path,
        partner: Option<&'a Path>,
        next: Option<&'a Path>,
        purpose: &'a Purpose,
    ) -> Self {
        Self { path, purpose, partner, next, taken: None }
    }

    /// Whether a file beside it is named as the other half of a LOBSTER pair.
    pub fn has_partner(&self) -> bool {
        self.partner.is_some()
    }

    /// That file, or else the one that was given after this one. It is then not read by itself.
    pub fn take_partner(&mut self) -> Option<PathBuf> {
        self.taken = self.partner.or(self.next);
        self.taken.map(Path::to_owned)
    }
}
