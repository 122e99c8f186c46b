//! From a file to its reader: the recognition of formats, and the check that a file serves its purpose.

use super::format::Format;
use super::formats::{binance, databento_table, dbn_file, itch, lobster, pcap, plain, tardis};
use super::lines::Lines;
use super::opening::Opening;
use super::paths::streams::name_of;
use super::purpose::Purpose;
use super::reader::Reader;
use super::sink::Sink;
use super::source::Source;
use super::table::cursor::Table;
use super::table::parquet::ParquetRows;
use crate::decode::error::{FeedError, Result, shown};
use crate::decode::levels::too_few_levels;

const ARCHIVES: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "a zip archive or a workbook"),
    (b"\xfd7zXZ", "xz"),
    (b"BZh", "bzip2"),
    (b"7z\xbc\xaf", "a 7z archive"),
];

/// Opens one file, and with it the other half of a LOBSTER pair.
pub fn open_file(opening: &mut Opening, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    let &mut Opening { path, options, .. } = opening;
    let reader = open_reader(opening, sink)?;
    let refuse = |problem: String| Err(FeedError::new(name_of(path), problem));
    match (&options.purpose, reader.levels()) {
        _ if reader.gives_rows() => Ok(reader),
        (Purpose::Vectors { width, .. }, _) => refuse(format!(
            "expected a table of {width} input columns, as the model has no feature recipe, found order books"
        )),
        (Purpose::Features(recipe), Some(levels)) if levels < recipe.levels_needed() => {
            refuse(too_few_levels(recipe.levels_needed(), levels))
        }
        _ => Ok(reader),
    }
}

fn open_reader(opening: &mut Opening, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    let &mut Opening { path, options, .. } = opening;
    let mut source = Source::open(path, &sink.progress)?;
    let binary_format = recognise_binary(&mut source)?;
    let table = match options.format.or(binary_format) {
        Some(Format::Dbn) => return dbn_file::open(source, options, sink),
        Some(Format::Itch) => return Ok(itch::open(source, sink)),
        Some(Format::Pcap) => return pcap::open(source, sink),
        Some(Format::Parquet) => Table::from_parquet(ParquetRows::open(source, &sink.progress.done)?),
        format => {
            let mut lines = Lines::new(source);
            if format
                .map_or_else(|| binance::recognises(lines.look_ahead(64)), |format| format == Format::Binance)
            {
                return Ok(binance::open(lines, opening, sink));
            }
            Table::from_text(lines)?
        }
    };
    open_table(table, opening, sink)
}

/// `None` for text.
fn recognise_binary(source: &mut Source) -> Result<Option<Format>> {
    let name = source.name.clone();
    let start = source.peek(4)?;
    if let Some((_, kind)) = ARCHIVES.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(FeedError::new(
            name,
            format_args!("expected a plain, gzip or zstd file, found {kind}; unpack it first"),
        ));
    }
    Ok(Some(match start {
        [] => return Err(FeedError::new(name, "expected a feed, found an empty file")),
        [b'P', b'A', b'R', b'1', ..] => Format::Parquet,
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Ok(None),
        _ if dbn_file::recognises(start) => Format::Dbn,
        _ if pcap::recognises(start) => Format::Pcap,
        _ if itch::recognises(start) => Format::Itch,
        _ if start[..start.len().min(32)].contains(&0) => {
            let problem = format!(
                "expected a known feed format, found binary data that starts {}",
                shown(&start[..start.len().min(8)])
            );
            return Err(FeedError::new(name, problem));
        }
        _ => return Ok(None),
    }))
}

fn open_table(mut table: Table, opening: &mut Opening, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    table.add_folder_columns(opening.path, &mut sink.account);
    table.rename(&opening.options.renames, &mut sink.account)?;
    let recognised = || match () {
        () if tardis::recognises(&table) => Format::Tardis,
        () if databento_table::recognises(&table) => Format::DatabentoCsv,
        () if lobster::recognises(&table, opening) => Format::Lobster,
        () => Format::Csv,
    };
    match opening.options.format.filter(|&format| format != Format::Parquet).unwrap_or_else(recognised) {
        Format::Tardis if table.find(&["side"]).is_some() => tardis::open(table, sink),
        Format::DatabentoCsv => databento_table::open(table, opening.options, sink),
        Format::Lobster => lobster::open(table, opening, sink),
        _ => plain::open(table, opening, sink),
    }
}
