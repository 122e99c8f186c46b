//! Predictions as Parquet, a row group at a time.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use attick::Prediction;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FloatType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::Type;

use crate::quotes::{QUOTE_COLUMNS, quote_cells};
use crate::resets::{RESET_COLUMNS, ResetMark};

/// Bounds the memory held for a row group.
const GROUP_CELLS: usize = 1 << 20;
/// The footer describes each column of each group, and stays in memory until the end. With thousands of
/// columns, smaller groups would make it as large as the data.
const MIN_GROUP_ROWS: usize = 2048;
/// The places of the columns that come before the outputs.
const SYMBOL: usize = 0;
const SEQUENCE: usize = 1;
const TIME: usize = 2;
const STATUS: usize = 3;
const LEADING: usize = 4;

pub struct ParquetWriter<W: Write + Send> {
    /// `None` once the footer is written.
    file: Option<SerializedFileWriter<W>>,
    /// Clones of one array share its bytes.
    texts: HashMap<String, ByteArray>,
    symbols: Vec<ByteArray>,
    sequences: Vec<i64>,
    times_ns: Vec<i64>,
    statuses: Vec<ByteArray>,
    /// 1 where a row has an answer; the others are null in every output.
    answered: Vec<i16>,
    outputs: Vec<Vec<f32>>,
    quotes: Vec<QuoteColumn>,
    /// Written only beside quotes.
    streams: Vec<i64>,
    resets: Vec<bool>,
}

#[derive(Clone, Default)]
struct QuoteColumn {
    values: Vec<f64>,
    /// 1 where a row has a value.
    present: Vec<i16>,
}

impl<W: Write + Send> ParquetWriter<W> {
    /// `names` are those of the symbol, sequence, time and status, of the outputs, and of any quotes and
    /// resets.
    pub fn new(destination: W, names: &[String], has_quotes: bool) -> Result<Self> {
        let quotes = if has_quotes { QUOTE_COLUMNS.len() } else { 0 };
        let resets = if has_quotes { RESET_COLUMNS.len() } else { 0 };
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_column_dictionary_enabled(names[SYMBOL].as_str().into(), true)
            .set_column_dictionary_enabled(names[STATUS].as_str().into(), true);
        Ok(Self {
            file: Some(SerializedFileWriter::new(
                destination,
                Arc::new(schema(names, quotes, resets)?),
                Arc::new(properties.build()),
            )?),
            texts: HashMap::new(),
            symbols: Vec::new(),
            sequences: Vec::new(),
            times_ns: Vec::new(),
            statuses: Vec::new(),
            answered: Vec::new(),
            outputs: vec![Vec::new(); names.len() - LEADING - quotes - resets],
            quotes: vec![QuoteColumn::default(); quotes],
            streams: Vec::new(),
            resets: Vec::new(),
        })
    }

    pub fn write(&mut self, symbol: &str, prediction: &Prediction, mark: ResetMark) -> Result<()> {
        let &Prediction { sequence, time_ns, status, outputs, ref quote, .. } = prediction;
        for (column, text) in [(&mut self.symbols, symbol), (&mut self.statuses, status.name())] {
            column.push(
                match column
                    .last()
                    .filter(|last| last.data() == text.as_bytes())
                    .or_else(|| self.texts.get(text))
                {
                    Some(known) => known.clone(),
                    None => self.texts.entry(text.into()).or_insert(text.into()).clone(),
                },
            );
        }
        self.sequences.push(sequence as i64);
        self.times_ns.push(time_ns);
        self.answered.push((!outputs.is_empty()).into());
        for (column, &value) in self.outputs.iter_mut().zip(outputs) {
            column.push(value);
        }
        for (column, value) in self.quotes.iter_mut().zip(quote_cells(quote)) {
            column.present.push((!value.is_nan()).into());
            column.values.extend((!value.is_nan()).then_some(value));
        }
        if !self.quotes.is_empty() {
            self.streams.push(mark.stream.into());
            self.resets.push(mark.is_reset);
        }
        let group_rows =
            (GROUP_CELLS / (LEADING + self.outputs.len() + self.quotes.len())).max(MIN_GROUP_ROWS);
        if self.answered.len() >= group_rows { self.write_group() } else { Ok(()) }
    }

    pub fn finish(&mut self) -> Result<()> {
        self.write_group()?;
        self.file.take().map_or(Ok(()), |file| file.close().map(drop))
    }

    fn write_group(&mut self) -> Result<()> {
        if self.answered.is_empty() {
            return Ok(());
        }
        // Taken, so that a file that has failed is not written to again.
        let Some(mut file) = self.file.take() else { return Ok(()) };
        let mut group = file.next_row_group()?;
        write_column::<ByteArrayType, W>(&mut group, &mut self.symbols, None)?;
        write_column::<Int64Type, W>(&mut group, &mut self.sequences, None)?;
        write_column::<Int64Type, W>(&mut group, &mut self.times_ns, None)?;
        write_column::<ByteArrayType, W>(&mut group, &mut self.statuses, None)?;
        for values in &mut self.outputs {
            write_column::<FloatType, W>(&mut group, values, Some(&self.answered))?;
        }
        for QuoteColumn { values, present } in &mut self.quotes {
            write_column::<DoubleType, W>(&mut group, values, Some(present))?;
            present.clear();
        }
        if !self.quotes.is_empty() {
            write_column::<Int64Type, W>(&mut group, &mut self.streams, None)?;
            write_column::<BoolType, W>(&mut group, &mut self.resets, None)?;
        }
        group.close()?;
        self.answered.clear();
        self.file = Some(file);
        Ok(())
    }
}

/// The names end in that many columns of `quotes`, and then of `resets`.
fn schema(names: &[String], quotes: usize, resets: usize) -> Result<Type> {
    let first_reset = names.len() - resets;
    let fields = names.iter().enumerate().map(|(column, name)| {
        let (physical, logical, repetition) = match column {
            SYMBOL | STATUS => (Physical::BYTE_ARRAY, Some(LogicalType::String), Repetition::REQUIRED),
            SEQUENCE | TIME => (Physical::INT64, None, Repetition::REQUIRED),
            _ if column == first_reset => (Physical::INT64, None, Repetition::REQUIRED),
            _ if column > first_reset => (Physical::BOOLEAN, None, Repetition::REQUIRED),
            _ if column + quotes >= first_reset => (Physical::DOUBLE, None, Repetition::OPTIONAL),
            _ => (Physical::FLOAT, None, Repetition::OPTIONAL),
        };
        let field = Type::primitive_type_builder(name, physical);
        field.with_logical_type(logical).with_repetition(repetition).build().map(Arc::new)
    });
    Type::group_type_builder("schema").with_fields(fields.collect::<Result<_>>()?).build()
}

/// Whether a file has our columns, whatever its outputs are named, and comes straight from our Parquet
/// library. pandas, Polars and Arrow each leave their own name or metadata in a table that they save again.
pub fn is_as_written(path: &Path, leading_columns: &[&str]) -> bool {
    let Ok(reader) = SerializedFileReader::try_from(path) else { return false };
    let file = reader.metadata().file_metadata();
    let names: Vec<String> = file.schema().get_fields().iter().map(|field| field.name().into()).collect();
    let has_schema = |quotes: &[&str], resets: &[&str]| {
        let last_names = names.iter().rev().take(quotes.len() + resets.len()).rev();
        last_names.eq(quotes.iter().chain(resets))
            && schema(&names, quotes.len(), resets.len()).is_ok_and(|ours| ours == *file.schema())
    };
    // Results with quotes once had no columns for resets.
    let has_quotes = has_schema(&QUOTE_COLUMNS, &RESET_COLUMNS) || has_schema(&QUOTE_COLUMNS, &[]);
    names.iter().take(leading_columns.len()).eq(leading_columns)
        && (has_schema(&[], &[]) || has_quotes)
        && file.created_by().is_some_and(|writer| writer.starts_with("parquet-rs"))
        && file.key_value_metadata().is_none_or(Vec::is_empty)
}

fn write_column<T: DataType, W: Write + Send>(
    group: &mut SerializedRowGroupWriter<'_, W>,
    values: &mut Vec<T::T>,
    present: Option<&[i16]>,
) -> Result<()> {
    let mut column = group.next_column()?.ok_or_else(|| ParquetError::General("too few columns".into()))?;
    column.typed::<T>().write_batch(values, present, None)?;
    values.clear();
    column.close()
}
