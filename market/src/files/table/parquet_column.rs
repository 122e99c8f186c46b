//! A chunk of one Parquet column. Each cell means what its text would mean in CSV, so one set of rules reads
//! both.
//!
//! A float's text is its shortest, which is also the right price: 585.33 in float32 is read as 585.33. Most
//! numbers get there without the text being written.

use std::cell::OnceCell;
use std::io::Write;

use half::f16;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{AsBytes, DataType};
use parquet::errors::ParquetError;
use parquet::file::reader::RowGroupReader;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, Type as Field};

use super::record::Record;
use crate::decode::clock::DAY_NS;
use crate::decode::number::Number;

pub type ParquetResult<T> = Result<T, ParquetError>;

/// A cell of a column of numbers.
#[derive(Clone, Copy)]
pub enum Value {
    Null,
    Integer(i64),
    Half(f16),
    Single(f32),
    Double(f64),
}

impl Value {
    /// `None` if it is null or not finite.
    #[inline(always)]
    pub fn number(self) -> Option<Number> {
        match self {
            Self::Null => None,
            Self::Integer(value) => Some(value.into()),
            Self::Half(value) => Number::of_half(value),
            Self::Single(value) => Number::of_single(value),
            Self::Double(value) => Number::of_double(value),
        }
    }

    /// NaN if it is null.
    #[inline(always)]
    pub fn single(self) -> f32 {
        match self {
            Self::Null => f32::NAN,
            Self::Integer(value) => value as f64 as f32,
            Self::Half(value) => value.to_f32(),
            Self::Single(value) => value,
            Self::Double(value) => value as f32,
        }
    }

    fn write(self, unit_ns: Option<i64>, cells: &mut Record) {
        match self {
            Self::Null => cells.push(b""),
            Self::Integer(count) if let Some(unit_ns) = unit_ns => {
                cells.push(format!("{}ns", i128::from(count) * i128::from(unit_ns)).as_bytes())
            }
            Self::Integer(value) => cells.push(itoa::Buffer::new().format(value).as_bytes()),
            Self::Half(value) => Self::Single(value.to_f32()).write(unit_ns, cells),
            Self::Single(value) => cells.push(zmij::Buffer::new().format(value).as_bytes()),
            Self::Double(value) => cells.push(zmij::Buffer::new().format(value).as_bytes()),
        }
    }
}

pub struct Column {
    /// Its place in the file, unless it is a constant.
    index: Option<usize>,
    descriptor: ColumnDescPtr,
    reader: Option<ColumnReader>,
    /// Empty unless the column holds numbers.
    pub values: Vec<Value>,
    /// The nanoseconds in one of those numbers, if the column holds times.
    pub unit_ns: Option<i64>,
    /// Of numbers, written only once asked for.
    texts: OnceCell<Record>,
}

impl Column {
    pub fn new(index: usize, descriptor: ColumnDescPtr) -> Self {
        let unit_ns = unit_ns(&descriptor);
        Self {
            index: Some(index),
            descriptor,
            reader: None,
            values: Vec::new(),
            unit_ns,
            texts: OnceCell::new(),
        }
    }

    /// A column of text that is not in the file, for chunks of up to this many rows.
    pub fn constant(cell: &[u8], rows: usize) -> Self {
        let field = Field::primitive_type_builder("", Type::BYTE_ARRAY)
            .build()
            .expect("plain bytes are a valid type");
        let descriptor = ColumnDescriptor::new(field.into(), 0, 0, "".into());
        let mut cells = Record::default();
        (0..rows).for_each(|_| cells.push(cell));
        Self { index: None, texts: cells.into(), ..Self::new(0, descriptor.into()) }
    }

    pub fn name(&self) -> String {
        self.descriptor.path().string()
    }

    pub fn is_nested(&self) -> bool {
        self.descriptor.max_rep_level() > 0
    }

    /// Whether it has a time of day, which a column of dates does not.
    pub fn is_time(&self) -> bool {
        self.unit_ns.is_some_and(|unit_ns| unit_ns < DAY_NS) || self.descriptor.physical_type() == Type::INT96
    }

    /// Bytes of any length are not counted, as old writers store text that way.
    pub fn is_raw_bytes(&self) -> bool {
        self.descriptor.physical_type() == Type::FIXED_LEN_BYTE_ARRAY
            && self.descriptor.converted_type() != ConvertedType::DECIMAL
            && !is_half(&self.descriptor)
    }

    pub fn enter(&mut self, group: &dyn RowGroupReader) -> ParquetResult<()> {
        self.reader = self.index.map(|index| group.get_column_reader(index)).transpose()?;
        Ok(())
    }

    /// A cell for each row of the chunk.
    pub fn texts(&self) -> &Record {
        self.texts.get_or_init(|| {
            let mut cells = Record::default();
            self.values.iter().for_each(|value| value.write(self.unit_ns, &mut cells));
            cells
        })
    }

    /// Moves to the next chunk, of this many rows.
    pub fn read(&mut self, rows: usize) -> ParquetResult<()> {
        use ColumnReader::*;
        let Self { descriptor, reader: Some(reader), values, texts, .. } = self else { return Ok(()) };
        let is_decimal = descriptor.converted_type() == ConvertedType::DECIMAL;
        let suffix = if is_decimal { format!("e-{}", descriptor.type_scale()) } else { String::new() };
        let integer = |value: i128, text: &mut Vec<u8>| {
            text.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
            text.extend_from_slice(suffix.as_bytes());
        };
        let bytes = |value: &[u8], text: &mut Vec<u8>| match descriptor.converted_type() {
            ConvertedType::DECIMAL => {
                let sign = -i128::from(value.first().is_some_and(|&byte| byte >= 0x80));
                integer(value.iter().fold(sign, |number, &byte| number << 8 | i128::from(byte)), text);
            }
            _ => text.extend_from_slice(value),
        };
        let chunk = Chunk { values, texts, rows, present: descriptor.max_def_level() };
        match (reader, descriptor.converted_type()) {
            (FloatColumnReader(reader), _) => chunk.numbers(reader, |&value| Value::Single(value)),
            (DoubleColumnReader(reader), _) => chunk.numbers(reader, |&value| Value::Double(value)),
            (Int32ColumnReader(reader), ConvertedType::UINT_32) => {
                chunk.numbers(reader, |&value| Value::Integer((value as u32).into()))
            }
            (Int32ColumnReader(reader), _) if !is_decimal => {
                chunk.numbers(reader, |&value| Value::Integer(value.into()))
            }
            (Int32ColumnReader(reader), _) => chunk.texts(reader, |&value, text| integer(value.into(), text)),
            (Int64ColumnReader(reader), ConvertedType::UINT_64) => {
                chunk.texts(reader, |&value, text| integer((value as u64).into(), text))
            }
            (Int64ColumnReader(reader), _) if !is_decimal => {
                chunk.numbers(reader, |&value| Value::Integer(value))
            }
            (Int64ColumnReader(reader), _) => chunk.texts(reader, |&value, text| integer(value.into(), text)),
            (Int96ColumnReader(reader), _) => {
                chunk.texts(reader, |value, text| _ = write!(text, "{}ns", value.to_nanos()))
            }
            (BoolColumnReader(reader), _) => chunk.texts(reader, |value, text| _ = write!(text, "{value}")),
            (ByteArrayColumnReader(reader), _) => {
                chunk.texts(reader, |value, text| bytes(value.as_bytes(), text))
            }
            (FixedLenByteArrayColumnReader(reader), _) if is_half(descriptor) => {
                chunk.numbers(reader, |value| {
                    value
                        .as_bytes()
                        .try_into()
                        .map_or(Value::Null, |bytes| Value::Half(f16::from_le_bytes(bytes)))
                })
            }
            (FixedLenByteArrayColumnReader(reader), _) => {
                chunk.texts(reader, |value, text| bytes(value.as_bytes(), text))
            }
        }
    }
}

fn is_half(descriptor: &ColumnDescPtr) -> bool {
    matches!(descriptor.logical_type_ref(), Some(LogicalType::Float16))
}

fn unit_ns(descriptor: &ColumnDescPtr) -> Option<i64> {
    let unit = match (descriptor.converted_type(), descriptor.logical_type_ref()) {
        (ConvertedType::DATE, _) => return Some(DAY_NS),
        (ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIME_MILLIS, _) => &TimeUnit::MILLIS,
        (ConvertedType::TIMESTAMP_MICROS | ConvertedType::TIME_MICROS, _) => &TimeUnit::MICROS,
        (_, Some(LogicalType::Timestamp(time))) => &time.unit,
        (_, Some(LogicalType::Time(time))) => &time.unit,
        _ => return None,
    };
    Some(match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1_000,
        TimeUnit::NANOS => 1,
    })
}

struct Chunk<'a> {
    values: &'a mut Vec<Value>,
    texts: &'a mut OnceCell<Record>,
    rows: usize,
    /// The definition level of a value that is not null.
    present: i16,
}

impl Chunk<'_> {
    fn numbers<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        convert: impl Fn(&T::T) -> Value,
    ) -> ParquetResult<()> {
        self.values.clear();
        self.texts.take();
        decode(reader, self.rows, self.present, |value| self.values.push(value.map_or(Value::Null, &convert)))
    }

    fn texts<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        write: impl Fn(&T::T, &mut Vec<u8>),
    ) -> ParquetResult<()> {
        let (mut cells, mut text) = (self.texts.take().unwrap_or_default(), Vec::new());
        cells.clear();
        decode(reader, self.rows, self.present, |value| {
            text.clear();
            value.inspect(|value| write(value, &mut text));
            cells.push(&text);
        })?;
        *self.texts = cells.into();
        Ok(())
    }
}

/// Gives `take` each row's value, or `None` for a null.
#[inline]
fn decode<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    present: i16,
    mut take: impl FnMut(Option<&T::T>),
) -> ParquetResult<()> {
    let (mut levels, mut values) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
    let (found, ..) = reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    if found != rows {
        return Err(ParquetError::EOF("a column has fewer rows than its row group".into()));
    }
    let mut values = values.iter();
    for row in 0..rows {
        take(if levels.get(row).is_none_or(|&level| level == present) { values.next() } else { None });
    }
    Ok(())
}
