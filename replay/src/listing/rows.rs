//! Exactly the rows that a model would get.

use std::io::Write;

use attick_market::Purpose;

use crate::output::{CsvWriter, LastRows};
use crate::source::{InputNotes, Source};

const NO_RECIPE: &str = "plain";

/// Writes the model's inputs as CSV, with a row for each tick that reaches it: `attick features`.
pub fn write_rows(source: &Source, purpose: Purpose, out: impl Write) -> anyhow::Result<InputNotes> {
    let (columns, fingerprint) = match &purpose {
        Purpose::Features(recipe) => (recipe.column_names(), recipe.fingerprint()),
        Purpose::Vectors { width, names } if names.is_empty() => {
            ((1..=*width).map(|column| format!("input_{column}")).collect(), NO_RECIPE.into())
        }
        Purpose::Vectors { names, .. } => (names.clone(), NO_RECIPE.into()),
        Purpose::Books => anyhow::bail!("expected a recipe or a model to make rows for, found neither"),
    };
    let mut feed = source.open(purpose)?;
    let before = ["symbol", "time_ns"].map(String::from);
    // With these, the rows give the same predictions when they are read back.
    let after = ["status", "reset", "recipe"].map(String::from);
    let mut csv = CsvWriter::new(out, before.into_iter().chain(columns).chain(after))?;
    let mut last_rows = LastRows::new();
    let anomalies = feed.for_each_row(|symbol, row| {
        csv.text(symbol).integer(row.time_ns);
        // By their bits, since 0 and -0 are equal and are written differently.
        let values = row.values.iter().map(|value| value.to_bits());
        last_rows
            .write(row.stream, values, &mut csv, |csv, bits| _ = csv.recurring_float(f32::from_bits(bits)));
        csv.text(row.status.name()).integer(u8::from(row.reset_model)).text(&fingerprint);
        anyhow::Ok(csv.end_row()?)
    })?;
    csv.flush()?;
    Ok(InputNotes::new(&feed, anomalies))
}
