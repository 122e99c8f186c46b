//! A table of predictions, as CSV or Parquet: writing one, and knowing one by its content.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use attick::Prediction;
use attick_market::Status;

use super::csv::CsvWriter;
use super::extension::has_extension;
use super::parquet::{self, ParquetWriter};
use crate::quotes::{QUOTE_COLUMNS, sides};
use crate::resets::{RESET_COLUMNS, ResetMark};

const LEADING_COLUMNS: [&str; 4] = ["symbol", "sequence", "time_ns", "status"];
const OTHER_KINDS: [&str; 11] =
    ["gz", "zst", "zip", "bz2", "xz", "xlsx", "json", "jsonl", "htm", "html", "safetensors"];
/// More than any cell that attick writes, a symbol with all its characters spelt out included.
const MAX_CELL_BYTES: usize = 1024;

/// What one file of predictions is to be: Parquet if its name ends in `.parquet` or `.pq`, and CSV otherwise.
#[derive(Clone)]
pub struct PredictionFormat {
    path: PathBuf,
    /// The leading columns, the outputs, and then the quotes and the resets if there are any.
    columns: Vec<String>,
    has_quotes: bool,
}

impl PredictionFormat {
    /// Chooses CSV or Parquet by the name's extension, and refuses a name that promises another kind.
    pub fn new(path: &Path, output_names: &[impl AsRef<str>], has_quotes: bool) -> anyhow::Result<Self> {
        if has_extension(path, &OTHER_KINDS) {
            bail!(
                "{}: predictions are written as plain CSV or Parquet; name a .csv or .parquet file",
                path.display()
            );
        }
        let outputs = output_names.iter().map(AsRef::as_ref);
        let trailing = if has_quotes { [&QUOTE_COLUMNS[..], &RESET_COLUMNS].concat() } else { Vec::new() };
        if let Some(name) =
            outputs.clone().find(|name| LEADING_COLUMNS.contains(name) || trailing.contains(name))
        {
            bail!("{}: the model's output {name:?} has the name of another column", path.display());
        }
        let columns = LEADING_COLUMNS.into_iter().chain(outputs).chain(trailing).map(String::from).collect();
        Ok(Self { path: path.into(), columns, has_quotes })
    }

    /// Whether a file is in every detail what attick would write in this format.
    pub fn fits(&self, path: &Path) -> bool {
        if self.is_parquet() {
            parquet::is_as_written(path, &LEADING_COLUMNS)
        } else {
            // Results with quotes once had no columns for resets.
            [0, self.resets()].into_iter().any(|lacking| self.fits_csv(path, lacking).unwrap_or(false))
        }
    }

    fn is_parquet(&self) -> bool {
        has_extension(&self.path, &["parquet", "pq"])
    }

    fn outputs(&self) -> usize {
        self.columns.len() - LEADING_COLUMNS.len() - self.quotes() - self.resets()
    }

    fn quotes(&self) -> usize {
        if self.has_quotes { QUOTE_COLUMNS.len() } else { 0 }
    }

    fn resets(&self) -> usize {
        if self.has_quotes { RESET_COLUMNS.len() } else { 0 }
    }

    /// A feed can share our first columns, so the header must be this model's, and every row must be ours.
    /// It may be `lacking` that many of the last columns.
    fn fits_csv(&self, path: &Path, lacking: usize) -> io::Result<bool> {
        let columns = &self.columns[..self.columns.len() - lacking];
        let mut header = Vec::new();
        CsvWriter::new(&mut header, columns.iter().cloned())?.flush()?;
        let mut reader = BufReader::new(File::open(path)?);
        let mut found = vec![0; header.len()];
        reader.read_exact(&mut found)?;
        if found != header {
            return Ok(false);
        }
        let mut ticks_by_symbol = HashMap::new();
        let mut line = String::new();
        while (&mut reader).take((self.columns.len() * MAX_CELL_BYTES) as u64).read_line(&mut line)? > 0 {
            let Some((symbol, sequence)) = self.read_csv_row(&line, lacking) else { return Ok(false) };
            let ticks = ticks_by_symbol.entry(symbol.to_owned()).or_insert(0);
            if sequence != *ticks {
                return Ok(false);
            }
            *ticks += 1;
            line.clear();
        }
        Ok(true)
    }

    /// The symbol and the sequence, if the rest of the row is as attick writes it.
    fn read_csv_row<'a>(&self, line: &'a str, lacking: usize) -> Option<(&'a str, u64)> {
        // From the right, since only the symbol can hold a comma.
        let mut cells = line.strip_suffix('\n')?.rsplitn(self.columns.len() - lacking, ',');
        cells.by_ref().take(self.resets() - lacking).all(|cell| cell.parse::<u32>().is_ok()).then_some(())?;
        let is_quote = |cell: &str| cell.is_empty() || cell.parse::<f64>().is_ok();
        cells.by_ref().take(self.quotes()).all(is_quote).then_some(())?;
        let mut digits = zmij::Buffer::new();
        let is_output =
            |cell: &str| cell.is_empty() || cell.parse().is_ok_and(|value: f32| digits.format(value) == cell);
        cells.by_ref().take(self.outputs()).all(is_output).then_some(())?;
        cells.next().filter(|&cell| Status::ALL.iter().any(|status| status.name() == cell))?;
        cells.next()?.parse::<i64>().ok()?;
        let sequence = cells.next()?.parse().ok()?;
        Some((cells.next()?, sequence))
    }
}

struct Destination {
    file: File,
    outlasts_reader: bool,
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.file.write(bytes) {
            Err(error) if self.outlasts_reader && error.kind() == ErrorKind::BrokenPipe => Ok(bytes.len()),
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

enum Encoder {
    Csv(CsvWriter<Destination>),
    Parquet(Box<ParquetWriter<Destination>>),
}

/// Writes predictions to a file as they come, a row for each tick.
pub struct PredictionWriter {
    format: PredictionFormat,
    encoder: Encoder,
    has_failed: bool,
}

impl PredictionWriter {
    /// With `outlasts_reader`, a pipe whose reader has gone swallows the rest, so that the run can go on.
    pub fn new(format: PredictionFormat, file: File, outlasts_reader: bool) -> anyhow::Result<Self> {
        let destination = Destination { file, outlasts_reader };
        let encoder = if format.is_parquet() {
            ParquetWriter::new(destination, &format.columns, format.has_quotes)
                .map(Box::new)
                .map(Encoder::Parquet)
                .map_err(From::from)
        } else {
            CsvWriter::new(destination, format.columns.iter().cloned()).map(Encoder::Csv)
        };
        let encoder = encoder.with_context(|| format!("cannot write {}", format.path.display()))?;
        Ok(Self { format, encoder, has_failed: false })
    }

    /// Whether the rows end in the best bid and ask, and the marks of resets.
    pub fn has_quotes(&self) -> bool {
        self.format.has_quotes
    }

    /// Adds a row. A tick with no answer has empty cells for its outputs. The `mark` is written only beside
    /// quotes.
    pub fn write(&mut self, symbol: &str, prediction: &Prediction, mark: ResetMark) -> anyhow::Result<()> {
        let &Prediction { sequence, time_ns, status, outputs, quote, .. } = prediction;
        let quote = self.format.has_quotes.then_some(quote);
        let empty_cells = self.format.outputs() - outputs.len();
        self.encode(|encoder| match encoder {
            Encoder::Parquet(parquet) => Ok(parquet.write(symbol, prediction, mark)?),
            Encoder::Csv(csv) => {
                csv.text(symbol).integer(sequence).integer(time_ns).text(status.name());
                csv.floats(outputs).empty(empty_cells);
                if let Some(quote) = &quote {
                    let [bid, ask] = sides(quote);
                    csv.level(bid).level(ask).integer(mark.stream).integer(u8::from(mark.is_reset));
                }
                csv.end_row()
            }
        })
    }

    /// Hands on the rows so far. Parquet cannot be read before its end, so it keeps them.
    pub fn flush(&mut self) -> anyhow::Result<()> {
        self.encode(|encoder| if let Encoder::Csv(csv) = encoder { csv.flush() } else { Ok(()) })
    }

    /// Succeeds only if the file is readable, and holds every row that it was given.
    pub fn finish(mut self) -> anyhow::Result<()> {
        self.encode(|encoder| match encoder {
            Encoder::Csv(csv) => csv.flush(),
            Encoder::Parquet(parquet) => Ok(parquet.finish()?),
        })
    }

    fn encode(&mut self, action: impl FnOnce(&mut Encoder) -> io::Result<()>) -> anyhow::Result<()> {
        let path = self.format.path.display();
        ensure!(!self.has_failed, "cannot write {path}: an earlier write failed");
        let done = action(&mut self.encoder);
        self.has_failed = done.is_err();
        done.with_context(|| format!("cannot write {path}"))
    }
}

#[cfg(test)]
mod tests {
    use ::parquet::file::reader::SerializedFileReader;
    use tempfile::NamedTempFile;

    use super::*;

    fn two_rows(suffix: &str) -> (NamedTempFile, PredictionFormat) {
        let file = NamedTempFile::with_suffix(suffix).unwrap();
        let format = PredictionFormat::new(file.path(), &["down", "=up"], false).unwrap();
        let mut writer = PredictionWriter::new(format.clone(), file.reopen().unwrap(), false).unwrap();
        let unanswered = Prediction {
            symbol: 0,
            sequence: 0,
            time_ns: 5,
            published_ns: 0,
            status: Status::OneSided,
            model_version: 0,
            ..Prediction::default()
        };
        let answered = Prediction { time_ns: 6, status: Status::Ok, outputs: &[0.1, 2.0], ..unanswered };
        writer.write("=A,1", &unanswered, ResetMark::default()).unwrap();
        writer.write("B", &answered, ResetMark::default()).unwrap();
        writer.finish().unwrap();
        (file, format)
    }

    #[test]
    fn csv_has_empty_cells_where_there_is_no_answer() {
        let expected =
            "symbol,sequence,time_ns,status,down,\"'=up\"\n\"'=A,1\",0,5,one_sided,,\nB,0,6,ok,0.1,2.0\n";
        assert_eq!(std::fs::read_to_string(two_rows(".csv").0).unwrap(), expected);
    }

    #[test]
    fn parquet_has_nulls_where_there_is_no_answer() {
        let (file, format) = two_rows(".parquet");
        let rows = SerializedFileReader::try_from(file.path()).unwrap().into_iter();
        let rows: Vec<_> = rows.map(|row| row.unwrap().to_string()).collect();
        let expected = [
            r#"{symbol: "=A,1", sequence: 0, time_ns: 5, status: "one_sided", down: null, =up: null}"#,
            r#"{symbol: "B", sequence: 0, time_ns: 6, status: "ok", down: 0.1, =up: 2.0}"#,
        ];
        assert_eq!(rows, expected);
        assert!(format.fits(file.path()));
    }

    #[test]
    fn a_result_with_quotes_fits_with_and_without_its_resets() {
        let file = NamedTempFile::with_suffix(".csv").unwrap();
        let format = PredictionFormat::new(file.path(), &["up"], true).unwrap();
        let header = "symbol,sequence,time_ns,status,up,bid_price,bid_size,ask_price,ask_size";
        for (names, cells, fits) in [(",stream,reset", ",0,1", true), ("", "", true), (",note", ",1", false)]
        {
            std::fs::write(&file, format!("{header}{names}\nA,0,5,ok,0.5,1,2,3,4{cells}\n")).unwrap();
            assert_eq!(format.fits(file.path()), fits, "{names}");
        }
    }

    #[test]
    fn a_table_that_only_resembles_ours_does_not_fit() {
        let (file, format) = two_rows(".csv");
        assert!(format.fits(file.path()));
        let ours = std::fs::read_to_string(&file).unwrap();
        let changes = [
            ("down", "bid"),
            ("B,0", "B,7"),
            (",6,", ",9:30,"),
            ("ok", "open"),
            ("2.0", "2"),
            ("2.0\n", "2.0,note\n"),
        ];
        for (from, to) in changes {
            std::fs::write(&file, ours.replace(from, to)).unwrap();
            assert!(!format.fits(file.path()), "{to}");
        }
    }
}
