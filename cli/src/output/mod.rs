//! The files that commands write.

mod csv;
mod draft;
mod parquet;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use attick_market::Status;

pub use self::csv::CsvWriter;
pub use self::draft::{Draft, hidden_beside};
use self::parquet::ParquetWriter;

const LEADING_COLUMNS: [&str; 4] = ["symbol", "sequence", "time_ns", "status"];
const OTHER_KINDS: [&str; 11] =
    ["gz", "zst", "zip", "bz2", "xz", "xlsx", "json", "jsonl", "htm", "html", "safetensors"];

type Destination = Box<dyn Write + Send>;

enum Open {
    Csv(CsvWriter<Destination>),
    Parquet(Box<ParquetWriter<Destination>>),
}

/// Writes predictions as Parquet if the path ends in `.parquet` or `.pq`, and as CSV otherwise. `-` is
/// standard output.
///
/// The file is not touched until the first row or [`finish`](Self::finish). After a failure, drop the
/// writer: the rows so far are kept, and with none an existing file is left as it was.
pub struct PredictionWriter {
    path: PathBuf,
    /// The file that is written, if that is not `path` itself.
    draft: Option<PathBuf>,
    columns: Vec<String>,
    open: Option<Open>,
}

impl PredictionWriter {
    pub fn new(path: &Path, output_names: &[impl AsRef<str>]) -> anyhow::Result<Self> {
        if has_extension(path, &OTHER_KINDS) {
            bail!(
                "{}: predictions are written as plain CSV or Parquet; name a .csv or .parquet file",
                path.display()
            );
        }
        let outputs = output_names.iter().map(AsRef::as_ref);
        if let Some(name) = outputs.clone().find(|name| LEADING_COLUMNS.contains(name)) {
            bail!("{}: the model's output {name:?} has the name of another column", path.display());
        }
        let columns = LEADING_COLUMNS.into_iter().chain(outputs).map(String::from).collect();
        Ok(Self { path: path.into(), draft: None, columns, open: None })
    }

    /// Writes to `draft`, which the caller renames afterwards.
    pub fn by_way_of(self, draft: &Path) -> Self {
        Self { draft: Some(draft.into()), ..self }
    }

    /// `outputs` is `None` for a tick with no answer.
    pub fn write(
        &mut self,
        symbol: &str,
        sequence: u64,
        time_ns: i64,
        status: Status,
        outputs: Option<&[f32]>,
    ) -> anyhow::Result<()> {
        let width = self.columns.len() - LEADING_COLUMNS.len();
        self.with_file(|open| match open {
            Open::Parquet(parquet) => Ok(parquet.write(symbol, sequence, time_ns, status, outputs)?),
            Open::Csv(csv) => {
                csv.text(symbol).integer(sequence).integer(time_ns).text(status.name());
                match outputs {
                    Some(values) => Ok(csv.floats(values).end_row()?),
                    None => Ok(csv.empty(width).end_row()?),
                }
            }
        })
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        self.with_file(|open| match open {
            Open::Csv(csv) => Ok(csv.flush()?),
            Open::Parquet(parquet) => Ok(parquet.finish()?),
        })
    }

    fn with_file(&mut self, action: impl FnOnce(&mut Open) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let done = match &mut self.open {
            Some(open) => action(open),
            None => self.create().and_then(|open| action(self.open.insert(open))),
        };
        done.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn create(&self) -> anyhow::Result<Open> {
        let destination: Destination = if self.path == Path::new("-") {
            Box::new(io::stdout())
        } else {
            Box::new(File::create(self.draft.as_ref().unwrap_or(&self.path))?)
        };
        Ok(match has_extension(&self.path, &["parquet", "pq"]) {
            true => Open::Parquet(Box::new(ParquetWriter::new(destination, &self.columns)?)),
            false => Open::Csv(CsvWriter::new(destination, self.columns.iter().cloned())?),
        })
    }
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

#[cfg(test)]
mod tests {
    use ::parquet::file::reader::SerializedFileReader;

    use super::*;

    fn write_two_rows(path: &Path) -> PredictionWriter {
        let mut writer = PredictionWriter::new(path, &["down", "=up"]).unwrap();
        writer.write("=A,1", 0, 5, Status::OneSided, None).unwrap();
        writer.write("B", 1, 6, Status::Ok, Some(&[0.1, 2.5])).unwrap();
        writer
    }

    #[test]
    fn a_run_that_fails_before_its_first_row_leaves_the_file_alone() {
        let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
        std::fs::write(&file, "precious").unwrap();
        drop(PredictionWriter::new(file.path(), &["up"]).unwrap());
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "precious");
    }

    #[test]
    fn csv_has_empty_cells_where_there_is_no_answer() {
        let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
        write_two_rows(file.path()).finish().unwrap();
        let expected =
            "symbol,sequence,time_ns,status,down,\"'=up\"\n\"'=A,1\",0,5,one_sided,,\nB,1,6,ok,0.1,2.5\n";
        assert_eq!(std::fs::read_to_string(&file).unwrap(), expected);
    }

    #[test]
    fn parquet_is_readable_even_after_a_failed_run() {
        let file = tempfile::NamedTempFile::with_suffix(".parquet").unwrap();
        drop(write_two_rows(file.path()));
        let rows = SerializedFileReader::try_from(file.path()).unwrap().into_iter();
        let rows: Vec<_> = rows.map(|row| row.unwrap().to_string()).collect();
        let expected = [
            r#"{symbol: "=A,1", sequence: 0, time_ns: 5, status: "one_sided", down: null, =up: null}"#,
            r#"{symbol: "B", sequence: 1, time_ns: 6, status: "ok", down: 0.1, =up: 2.5}"#,
        ];
        assert_eq!(rows, expected);
    }
}
