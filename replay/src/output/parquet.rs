//! Predictions as Parquet, a row group at a time.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use attick_market::Status;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, FloatType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::Type;

/// Bounds the memory held for a row group.
const GROUP_CELLS: usize = 1 << 20;
/// The footer describes each column of each group, and stays in memory until the end. With thousands of
/// columns, smaller groups would make it as large as the data.
const MIN_GROUP_ROWS: usize = 2048;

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
}

impl<W: Write + Send> ParquetWriter<W> {
    /// `names` are those of the symbol, sequence, time and status, and then of the outputs.
    pub fn new(destination: W, names: &[String]) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_column_dictionary_enabled(names[0].as_str().into(), true)
            .set_column_dictionary_enabled(names[3].as_str().into(), true);
        Ok(Self {
            file: Some(SerializedFileWriter::new(
                destination,
                Arc::new(schema(names)?),
                Arc::new(properties.build()),
            )?),
            texts: HashMap::new(),
            symbols: Vec::new(),
            sequences: Vec::new(),
            times_ns: Vec::new(),
            statuses: Vec::new(),
            answered: Vec::new(),
            outputs: vec![Vec::new(); names.len() - 4],
        })
    }

    pub fn write(
        &mut self,
        symbol: &str,
        sequence: u64,
        time_ns: i64,
        status: Status,
        outputs: Option<&[f32]>,
    ) -> Result<()> {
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
        self.answered.push(outputs.is_some().into());
        for (column, &value) in self.outputs.iter_mut().zip(outputs.unwrap_or_default()) {
            column.push(value);
        }
        let group_rows = (GROUP_CELLS / (4 + self.outputs.len())).max(MIN_GROUP_ROWS);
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
        group.close()?;
        self.answered.clear();
        self.file = Some(file);
        Ok(())
    }
}

fn schema(names: &[String]) -> Result<Type> {
    let fields = names.iter().enumerate().map(|(column, name)| {
        let (physical, logical, repetition) = match column {
            0 | 3 => (Physical::BYTE_ARRAY, Some(LogicalType::String), Repetition::REQUIRED),
            1 | 2 => (Physical::INT64, None, Repetition::REQUIRED),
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
    names.iter().take(leading_columns.len()).eq(leading_columns)
        && schema(&names).is_ok_and(|ours| ours == *file.schema())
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
