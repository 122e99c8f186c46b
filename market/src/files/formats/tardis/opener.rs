//! Which of Tardis's kinds of file a table is.

use super::levels::open_levels;
use super::trades::open_trades;
use crate::decode::error::Result;
use crate::files::formats::plain::reader::open_plain;
use crate::files::opening::{Opener, Opening};
use crate::files::reader::Reader;
use crate::files::sink::Sink;
use crate::files::table::cursor::Table;

pub const OPENER: Opener = Opener::Table { recognises, open };

fn has_all(table: &Table, names: &[&str]) -> bool {
    names.iter().all(|name| table.find(&[name]).is_some())
}

fn is_of_trades(table: &Table) -> bool {
    has_all(table, &["exchange", "symbol", "local_timestamp", "id", "side", "price", "amount"])
        && table.find(&["is_snapshot"]).is_none()
}

fn recognises(table: &Table, _: &Opening) -> bool {
    has_all(table, &["local_timestamp", "is_snapshot", "side", "amount"]) || is_of_trades(table)
}

/// Snapshots and quotes have no side, and are plain tables of books.
fn open(table: Table, opening: &mut Opening, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    match table.find(&["side"]) {
        None => open_plain(table, opening, sink),
        Some(_) if is_of_trades(&table) => open_trades(table),
        Some(_) => open_levels(table, sink),
    }
}
