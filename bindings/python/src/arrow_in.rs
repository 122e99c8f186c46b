//! Any table that offers Arrow's C stream, as a feed. Its memory is read where it lies.

use std::ffi::CStr;
use std::fmt::Display;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::types::*;
use arrow_array::{Array, ArrayAccessor, RecordBatch, RecordBatchReader, downcast_dictionary_array};
use arrow_schema::{ArrowError, DataType, Field, SchemaRef, TimeUnit};
use attick_market::{Cells, ColumnType, MemoryTable};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// The name that Arrow gives a stream's capsule.
pub const STREAM_CAPSULE: &CStr = c"arrow_array_stream";
const DAY_NS: i64 = 86_400_000_000_000;

pub struct ArrowTable {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    /// For each batch, the rows up to its end.
    ends: Vec<usize>,
}

impl ArrowTable {
    pub fn of(table: &Bound<'_, PyAny>) -> PyResult<Self> {
        let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(STREAM_CAPSULE))?;
        // SAFETY: a capsule of this name holds an ArrowArrayStream. It is moved out and marked as released,
        // so the capsule does not free it again.
        let reader =
            unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr().cast()) }.map_err(unreadable)?;
        let schema = reader.schema();
        // Whoever makes the batches may need the interpreter lock on another thread.
        let batches = table.py().detach(|| reader.collect::<Result<Vec<_>, _>>()).map_err(unreadable)?;
        let ends = batches.iter().scan(0, |rows, batch| {
            *rows += batch.num_rows();
            Some(*rows)
        });
        Ok(Self { schema, ends: ends.collect(), batches })
    }
}

fn unreadable(error: ArrowError) -> PyErr {
    PyValueError::new_err(format!("expected a table of named columns, found another Arrow stream: {error}"))
}

impl MemoryTable for ArrowTable {
    fn name(&self) -> &str {
        "table"
    }

    fn columns(&self) -> Vec<(String, ColumnType)> {
        self.schema.fields().iter().map(|field| (field.name().clone(), field_type(field))).collect()
    }

    fn rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    fn read(&self, column: usize, mut rows: Range<usize>, cells: &mut Cells) {
        while !rows.is_empty() {
            let at = self.ends.partition_point(|&end| end <= rows.start);
            let batch_start = self.ends[at] - self.batches[at].num_rows();
            let end = rows.end.min(self.ends[at]);
            push_cells(self.batches[at].column(column), rows.start - batch_start..end - batch_start, cells);
            rows.start = end;
        }
    }
}

fn field_type(field: &Field) -> ColumnType {
    let extension =
        field.metadata().iter().find_map(|(key, value)| ColumnType::of_arrow_metadata(key, value));
    extension.unwrap_or_else(|| column_type(field.data_type()))
}

fn column_type(data_type: &DataType) -> ColumnType {
    use DataType::*;
    match data_type {
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | Float16 | Float32 | Float64 => {
            ColumnType::Numbers
        }
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => {
            ColumnType::Times { unit_ns: nanoseconds(*unit) }
        }
        Date32 => ColumnType::Times { unit_ns: DAY_NS },
        Date64 => ColumnType::Times { unit_ns: nanoseconds(TimeUnit::Millisecond) },
        Null | Boolean | UInt64 | Utf8 | LargeUtf8 | Utf8View => ColumnType::Text,
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => ColumnType::Text,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => ColumnType::RawBytes,
        Dictionary(_, values) => column_type(values),
        _ => ColumnType::Nested,
    }
}

fn nanoseconds(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// Gives a cell for each of the `rows`, in the form that the array's [`column_type`] promises.
fn push_cells(array: &dyn Array, rows: Range<usize>, cells: &mut Cells) {
    use DataType::*;
    use TimeUnit::*;
    let mut rows = Rows { array, rows, cells };
    match *array.data_type() {
        Int8 => rows.integers::<Int8Type>(),
        Int16 => rows.integers::<Int16Type>(),
        Int32 => rows.integers::<Int32Type>(),
        Int64 => rows.integers::<Int64Type>(),
        UInt8 => rows.integers::<UInt8Type>(),
        UInt16 => rows.integers::<UInt16Type>(),
        UInt32 => rows.integers::<UInt32Type>(),
        Date32 => rows.integers::<Date32Type>(),
        Date64 => rows.integers::<Date64Type>(),
        Time32(Second) => rows.integers::<Time32SecondType>(),
        Time32(_) => rows.integers::<Time32MillisecondType>(),
        Time64(Microsecond) => rows.integers::<Time64MicrosecondType>(),
        Time64(_) => rows.integers::<Time64NanosecondType>(),
        Timestamp(Second, _) => rows.integers::<TimestampSecondType>(),
        Timestamp(Millisecond, _) => rows.integers::<TimestampMillisecondType>(),
        Timestamp(Microsecond, _) => rows.integers::<TimestampMicrosecondType>(),
        Timestamp(Nanosecond, _) => rows.integers::<TimestampNanosecondType>(),
        Duration(Second) => rows.integers::<DurationSecondType>(),
        Duration(Millisecond) => rows.integers::<DurationMillisecondType>(),
        Duration(Microsecond) => rows.integers::<DurationMicrosecondType>(),
        Duration(Nanosecond) => rows.integers::<DurationNanosecondType>(),
        Float16 => {
            rows.each(array.as_primitive::<Float16Type>(), |cells, half| cells.push_half(half.to_bits()))
        }
        Float32 => rows.each(array.as_primitive::<Float32Type>(), Cells::push_single),
        Float64 if array.null_count() == 0 => {
            rows.cells.push_doubles(&array.as_primitive::<Float64Type>().values()[rows.rows])
        }
        Float64 => rows.each(array.as_primitive::<Float64Type>(), Cells::push_double),
        UInt64 => rows.each(array.as_primitive::<UInt64Type>(), push_written),
        Boolean => rows.each(array.as_boolean(), push_written),
        Decimal32(_, scale) => rows.decimals::<Decimal32Type>(scale),
        Decimal64(_, scale) => rows.decimals::<Decimal64Type>(scale),
        Decimal128(_, scale) => rows.decimals::<Decimal128Type>(scale),
        Decimal256(_, scale) => rows.decimals::<Decimal256Type>(scale),
        Utf8 => rows.texts(array.as_string::<i32>()),
        LargeUtf8 => rows.texts(array.as_string::<i64>()),
        Utf8View => rows.texts(array.as_string_view()),
        Binary => rows.texts(array.as_binary::<i32>()),
        LargeBinary => rows.texts(array.as_binary::<i64>()),
        BinaryView => rows.texts(array.as_binary_view()),
        FixedSizeBinary(_) => rows.texts(array.as_fixed_size_binary()),
        _ => downcast_dictionary_array!(
            array => rows.each(array.keys(), |cells, key| {
                push_cells(array.values(), key as usize..key as usize + 1, cells)
            }),
            // A column of nothing but nulls. Nested ones are never read.
            _ => rows.rows.for_each(|_| rows.cells.push_null())
        ),
    }
}

fn push_written(cells: &mut Cells, value: impl Display) {
    cells.push_text(value.to_string().as_bytes());
}

/// Some rows of an array, and where their cells go.
struct Rows<'a> {
    array: &'a dyn Array,
    rows: Range<usize>,
    cells: &'a mut Cells,
}

impl Rows<'_> {
    fn each<A: ArrayAccessor>(&mut self, values: A, push: impl Fn(&mut Cells, A::Item)) {
        for row in self.rows.clone() {
            if values.is_null(row) { self.cells.push_null() } else { push(self.cells, values.value(row)) }
        }
    }

    fn integers<T: ArrowPrimitiveType<Native: Into<i64>>>(&mut self) {
        let values = self.array.as_primitive::<T>();
        if values.null_count() == 0 {
            self.cells.push_integers(&values.values()[self.rows.clone()]);
        } else {
            self.each(values, |cells, value| cells.push_integer(value.into()));
        }
    }

    fn decimals<T: ArrowPrimitiveType<Native: Display>>(&mut self, scale: i8) {
        self.each(self.array.as_primitive::<T>(), |cells, digits| {
            cells.push_decimal(&digits.to_string(), scale.into())
        });
    }

    fn texts(&mut self, values: impl ArrayAccessor<Item: AsRef<[u8]>>) {
        self.each(values, |cells, text| cells.push_text(text.as_ref()));
    }
}
