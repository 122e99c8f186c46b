//! The files of one replay: claimed before it starts, and settled when it has ended, well or not.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use attick::Model;

use crate::output::{Inputs, Kind, Output, PredictionFormat, PredictionWriter, has_extension};
use crate::report;

pub struct Files {
    rows: Option<(Output, PredictionFormat)>,
    page: Option<Output>,
}

/// The files that a replay is to write.
#[derive(Clone, Debug, Default)]
pub struct FileSettings {
    /// A row for every tick, as CSV or Parquet. `-` is standard output.
    pub out: Option<PathBuf>,
    /// Adds the best bid and ask to each row, and the model's stream and resets.
    pub quotes: bool,
    /// Where the HTML page of latencies and predictions goes.
    pub report: Option<PathBuf>,
    /// Replaces a file that attick did not write, though never an input.
    pub overwrite: bool,
}

impl FileSettings {
    pub(super) fn keep_from(&self, inputs: &Inputs) -> anyhow::Result<()> {
        self.out.iter().try_for_each(|out| inputs.keep_from("--out", out))?;
        self.report.iter().try_for_each(|report| inputs.keep_from("--report", report))
    }

    pub(super) fn claim(&self, model: &Model) -> anyhow::Result<Files> {
        let rows = self.out.as_deref().map(|path| self.claim_rows(path, model)).transpose()?;
        let page = self.report.as_deref().map(|path| self.claim_page(path)).transpose()?;
        Ok(Files { rows, page })
    }

    fn claim_rows(&self, path: &Path, model: &Model) -> anyhow::Result<(Output, PredictionFormat)> {
        let format = PredictionFormat::new(path, model.output_names(), self.quotes)?;
        let wanted = format.clone();
        let output = Output::claim(path, Kind::Predictions, self.overwrite, move |found| wanted.fits(found))?;
        Ok((output, format))
    }

    fn claim_page(&self, path: &Path) -> anyhow::Result<Output> {
        ensure!(
            has_extension(path, &["html", "htm"]),
            "{}: expected the name of an .html file for --report",
            path.display()
        );
        Output::claim(path, Kind::Report, self.overwrite, report::looks_like_a_report)
    }
}

/// How the ticks of a replay came to an end.
pub enum Ending {
    Whole,
    /// An error or a signal came before the first tick.
    NothingMade(anyhow::Result<()>),
    /// The rows so far are right and readable, but the feed could not be read on.
    CutShort(anyhow::Error),
    /// The rows are unreadable, or may be wrong.
    Failed(anyhow::Error),
}

impl Files {
    pub fn use_standard_output(&self) -> bool {
        self.rows.iter().map(|(output, _)| output).chain(&self.page).any(Output::is_standard_output)
    }

    pub fn writes_rows_directly(&self) -> bool {
        self.rows.as_ref().is_some_and(|(output, _)| output.draft().is_none())
    }

    pub fn writer(&mut self) -> anyhow::Result<Option<PredictionWriter>> {
        let Some((output, format)) = &mut self.rows else { return Ok(None) };
        // `head` must not cost the user the report.
        PredictionWriter::new(format.clone(), output.open()?, self.page.is_some()).map(Some)
    }

    pub fn settle(self, ending: Ending, page: impl FnOnce() -> anyhow::Result<String>) -> anyhow::Result<()> {
        let rows = self.rows.map(|(output, _)| output);
        let error = match (ending, rows) {
            (Ending::Whole, rows) => {
                rows.map_or(Ok(()), Output::finish)?;
                return self.page.map_or(Ok(()), |output| output.write_markup(&page()?));
            }
            (Ending::NothingMade(outcome), _) => return outcome,
            (Ending::CutShort(error), Some(rows)) => rows.salvage_after(error),
            (Ending::Failed(error), Some(rows)) => rows.keep_after(error),
            (Ending::CutShort(error) | Ending::Failed(error), None) => error,
        };
        Err(match self.page {
            Some(page) => page.forgo_after(error),
            None => error,
        })
    }
}
