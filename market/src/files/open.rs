//! From a file to its reader: the recognition of formats, and the check that a file serves its purpose.

use std::path::Path;

use super::format::Format;
use super::lines::Lines;
use super::opening::{Opener, Opening};
use super::options::FeedOptions;
use super::purpose::Purpose;
use super::reader::{Gives, Reader};
use super::sink::Sink;
use super::source::Source;
use super::table::cursor::Table;
use crate::decode::error::{FeedError, Result, shown};

const ARCHIVES: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "a zip archive or a workbook"),
    (b"\xfd7zXZ", "xz"),
    (b"BZh", "bzip2"),
    (b"7z\xbc\xaf", "a 7z archive"),
];
/// Every binary format shows itself within this many bytes.
const MAGIC_BYTES: usize = 4;
/// A file with a zero among this many first bytes is no text.
const TEXT_SAMPLE_BYTES: usize = 32;
/// Enough to get past the time that may start a line.
const LINE_START_BYTES: usize = 64;
const SHOWN_MAGIC_BYTES: usize = 8;

/// Opens one file, and with it the other half of a LOBSTER pair.
pub fn open_file(opening: &mut Opening, options: &FeedOptions, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    if let Some(recipe) = opening.purpose.recipe() {
        recipe.basket().clone_into(&mut sink.shared.basket);
    }
    let mut source = Source::open(opening.path, &sink.control)?;
    let name = source.name.clone();
    let recognised = recognise_binary(&mut source)?;
    let mut table = match options.format.or(recognised).map(Format::opener) {
        Some(Opener::Bytes { open, .. }) => {
            return check_purpose(open(source, opening, sink)?, opening, &name);
        }
        Some(Opener::Storage { open, .. }) => open(source, sink)?,
        chosen => {
            let mut lines = Lines::new(source);
            if let Some(Opener::Lines { open, .. }) = chosen.or_else(|| recognise_lines(&mut lines)) {
                return check_purpose(open(lines, opening, sink)?, opening, &name);
            }
            Table::from_text(lines)?
        }
    };
    table.add_folder_columns(opening.path, &mut sink.output.account);
    open_table(table, opening, options, sink)
}

/// Opens a table by its columns, once they have been renamed.
pub fn open_table(
    mut table: Table,
    opening: &mut Opening,
    options: &FeedOptions,
    sink: &mut Sink,
) -> Result<Box<dyn Reader>> {
    let name = table.name().to_owned();
    table.rename(&options.renames, &mut sink.output.account)?;
    let chosen = options.format.into_iter().map(|format| (format, true));
    let mut candidates = chosen.chain(Format::ALL.map(|format| (format, false)));
    let open = candidates.find_map(|(format, is_chosen)| match format.opener() {
        Opener::Table { recognises, open } if is_chosen || recognises(&table, opening) => Some(open),
        _ => None,
    });
    let open = open.expect("the plain format recognises every table");
    check_purpose(open(table, opening, sink)?, opening, &name)
}

/// Opens a file as a table, whatever its columns are.
pub fn open_any_table(path: &Path, sink: &Sink) -> Result<Table> {
    let mut source = Source::open(path, &sink.control)?;
    match recognise_binary(&mut source)?.map(|format| (format, format.opener())) {
        Some((_, Opener::Storage { open, .. })) => open(source, sink),
        Some((format, _)) => {
            Err(FeedError::new(&source.name, format_args!("expected a table, found {format}")))
        }
        None => Table::from_text(Lines::new(source)),
    }
}

fn check_purpose(reader: Box<dyn Reader>, opening: &Opening, name: &str) -> Result<Box<dyn Reader>> {
    let outcome = match opening.purpose {
        _ if reader.gives() == Gives::Rows => Ok(()),
        Purpose::Vectors { width, .. } => Err(format!(
            "expected a table of {width} input columns, as the model has no feature recipe, found order books"
        )),
        purpose => purpose.needs().check_levels(reader.levels()),
    };
    outcome.map(|()| reader).map_err(|problem| FeedError::new(name, problem))
}

fn recognise_lines(lines: &mut Lines) -> Option<Opener> {
    let start = lines.look_ahead(LINE_START_BYTES);
    let mut openers = Format::ALL.into_iter().map(Format::opener);
    openers.find(|opener| matches!(opener, Opener::Lines { recognises, .. } if recognises(start)))
}

/// `None` for text.
pub fn recognise_binary(source: &mut Source) -> Result<Option<Format>> {
    let name = source.name.clone();
    let refuse = |problem: String| Err(FeedError::new(&name, problem));
    let start = source.peek(MAGIC_BYTES)?;
    if let Some((_, kind)) = ARCHIVES.iter().find(|(magic, _)| start.starts_with(magic)) {
        return refuse(format!("expected a plain, gzip or zstd file, found {kind}; unpack it first"));
    }
    let found = Format::ALL.into_iter().find(|format| match format.opener() {
        Opener::Bytes { recognises, .. } | Opener::Storage { recognises, .. } => recognises(start),
        Opener::Lines { .. } | Opener::Table { .. } => false,
    });
    match start {
        [] => refuse("expected a feed, found an empty file".into()),
        // The byte-order marks of UTF-16.
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Ok(None),
        _ if found.is_none() && start.iter().take(TEXT_SAMPLE_BYTES).any(|&byte| byte == 0) => {
            refuse(format!(
                "expected a known feed format, found binary data that starts {}",
                shown(&start[..start.len().min(SHOWN_MAGIC_BYTES)])
            ))
        }
        _ => Ok(found),
    }
}
