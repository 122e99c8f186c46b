//! One column of a Parquet file, decoded into cells.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{AsBytes, DataType, DoubleType};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescriptor;

use crate::decode::clock::DAY_NS;
use crate::files::table::chunk::{Cells, ColumnType};
use crate::files::table::values::Value;

pub type ParquetResult<T> = Result<T, ParquetError>;

/// What a column holds by Parquet's own types.
pub fn column_type(descriptor: &ColumnDescriptor) -> ColumnType {
    let is_decimal = descriptor.converted_type() == ConvertedType::DECIMAL;
    match descriptor.physical_type() {
        _ if descriptor.max_rep_level() > 0 => ColumnType::Nested,
        Type::FLOAT | Type::DOUBLE => ColumnType::Numbers,
        Type::INT96 => ColumnType::Times { unit_ns: 1 },
        // A decimal or an unsigned 64-bit number may not fit a number's cell.
        _ if is_decimal || descriptor.converted_type() == ConvertedType::UINT_64 => ColumnType::Text,
        Type::INT32 | Type::INT64 => {
            unit_ns(descriptor).map_or(ColumnType::Numbers, |unit_ns| ColumnType::Times { unit_ns })
        }
        Type::FIXED_LEN_BYTE_ARRAY if matches!(descriptor.logical_type_ref(), Some(LogicalType::Float16)) => {
            ColumnType::Numbers
        }
        Type::FIXED_LEN_BYTE_ARRAY => ColumnType::RawBytes,
        // Old writers store text as bytes with no type.
        Type::BYTE_ARRAY | Type::BOOLEAN => ColumnType::Text,
    }
}

fn unit_ns(descriptor: &ColumnDescriptor) -> Option<i64> {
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

/// Fills empty cells with a column's next rows.
pub fn read_column(
    reader: &mut ColumnReader,
    descriptor: &ColumnDescriptor,
    rows: usize,
    cells: &mut Cells,
) -> ParquetResult<()> {
    use ColumnReader::*;
    let is_decimal = descriptor.converted_type() == ConvertedType::DECIMAL;
    let scale = if is_decimal { descriptor.type_scale() } else { 0 };
    let push_digits =
        |value: i128, cells: &mut Cells| cells.push_decimal(itoa::Buffer::new().format(value), scale);
    let push_bytes = |bytes: &[u8], cells: &mut Cells| match bytes.len() <= size_of::<i128>() {
        true => push_digits(signed_big_endian(bytes), cells),
        false => cells.push_decimal(&wide_digits(bytes), scale),
    };
    let is_text = cells.kind == ColumnType::Text;
    let is_half = cells.kind == ColumnType::Numbers;
    let chunk = Chunk { rows, present: descriptor.max_def_level(), cells };
    match (reader, descriptor.converted_type()) {
        (FloatColumnReader(reader), _) => chunk.numbers(reader, |&value| Value::Single(value)),
        (DoubleColumnReader(reader), _) => chunk.doubles(reader),
        (Int32ColumnReader(reader), ConvertedType::UINT_32) => {
            chunk.numbers(reader, |&value| Value::Integer((value as u32).into()))
        }
        (Int32ColumnReader(reader), _) if is_text => {
            chunk.each(reader, |&value, cells| push_digits(value.into(), cells))
        }
        (Int32ColumnReader(reader), _) => chunk.numbers(reader, |&value| Value::Integer(value.into())),
        (Int64ColumnReader(reader), ConvertedType::UINT_64) => {
            chunk.each(reader, |&value, cells| push_digits((value as u64).into(), cells))
        }
        (Int64ColumnReader(reader), _) if is_text => {
            chunk.each(reader, |&value, cells| push_digits(value.into(), cells))
        }
        (Int64ColumnReader(reader), _) => chunk.numbers(reader, |&value| Value::Integer(value)),
        (Int96ColumnReader(reader), _) => chunk.numbers(reader, |value| Value::Integer(value.to_nanos())),
        (BoolColumnReader(reader), _) => {
            chunk.each(reader, |&value, cells| cells.push_text(if value { b"true" } else { b"false" }))
        }
        (ByteArrayColumnReader(reader), ConvertedType::DECIMAL) => {
            chunk.each(reader, |value, cells| push_bytes(value.as_bytes(), cells))
        }
        (ByteArrayColumnReader(reader), _) => {
            chunk.each(reader, |value, cells| cells.push_text(value.as_bytes()))
        }
        (FixedLenByteArrayColumnReader(reader), ConvertedType::DECIMAL) => {
            chunk.each(reader, |value, cells| push_bytes(value.as_bytes(), cells))
        }
        (FixedLenByteArrayColumnReader(reader), _) => {
            chunk.each(reader, |value, cells| match *value.as_bytes() {
                [low, high] if is_half => cells.push_half(u16::from_le_bytes([low, high])),
                ref bytes => cells.push_text(bytes),
            })
        }
    }
}

fn is_negative(big_endian: &[u8]) -> bool {
    big_endian.first().is_some_and(|&byte| byte.cast_signed() < 0)
}

fn signed_big_endian(bytes: &[u8]) -> i128 {
    bytes.iter().fold(-i128::from(is_negative(bytes)), |number, &byte| number << 8 | i128::from(byte))
}

/// The digits of a big-endian integer too wide for an `i128`, as a decimal256 is.
fn wide_digits(bytes: &[u8]) -> String {
    let is_negative = is_negative(bytes);
    // The lowest first.
    let mut digits = vec![0];
    let mut multiply_and_add = |factor: u32, mut carry: u32| {
        for digit in &mut digits {
            carry += *digit * factor;
            *digit = carry % 10;
            carry /= 10;
        }
        while carry > 0 {
            digits.push(carry % 10);
            carry /= 10;
        }
    };
    // A negative number's magnitude is its inverted bits, plus one.
    bytes.iter().for_each(|&byte| multiply_and_add(1 << 8, if is_negative { !byte } else { byte }.into()));
    multiply_and_add(1, is_negative.into());
    let digits = digits.iter().rev().filter_map(|&digit| char::from_digit(digit, 10));
    is_negative.then_some('-').into_iter().chain(digits).collect()
}

struct Chunk<'a> {
    rows: usize,
    /// The definition level of a value that is not null.
    present: i16,
    cells: &'a mut Cells,
}

impl Chunk<'_> {
    /// Most columns of a book are these. They are decoded straight into the cells.
    fn doubles(self, reader: &mut ColumnReaderImpl<DoubleType>) -> ParquetResult<()> {
        let memory = self.cells.values.take_memory();
        let (levels, values) = self.decode(reader, memory)?;
        self.cells.values.put_doubles(values);
        self.insert_nulls(&levels);
        Ok(())
    }

    fn numbers<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        convert: impl Fn(&T::T) -> Value,
    ) -> ParquetResult<()> {
        let (levels, values) = self.decode(reader, Vec::new())?;
        self.cells.values.extend(&values, convert);
        self.insert_nulls(&levels);
        Ok(())
    }

    fn insert_nulls(self, levels: &[i16]) {
        if self.cells.values.len() < self.rows {
            self.cells.values.insert_nulls(levels.iter().map(|&level| level == self.present));
        }
    }

    fn each<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        mut push: impl FnMut(&T::T, &mut Cells),
    ) -> ParquetResult<()> {
        let (levels, values) = self.decode(reader, Vec::new())?;
        let mut values = values.iter();
        for row in 0..self.rows {
            let is_present = levels.get(row).is_none_or(|&level| level == self.present);
            match if is_present { values.next() } else { None } {
                Some(value) => push(value, self.cells),
                None => self.cells.push_null(),
            }
        }
        Ok(())
    }

    /// Each row's definition level, unless the column can have no null, and the values that are not null,
    /// which fill the empty `values`.
    fn decode<T: DataType>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        mut values: Vec<T::T>,
    ) -> ParquetResult<(Vec<i16>, Vec<T::T>)> {
        let mut levels = Vec::with_capacity(self.rows);
        values.reserve(self.rows);
        let (found, ..) = reader.read_records(self.rows, Some(&mut levels), None, &mut values)?;
        if found != self.rows {
            return Err(ParquetError::EOF("a column has fewer rows than its row group".into()));
        }
        Ok((levels, values))
    }
}
