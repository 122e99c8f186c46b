//! NumPy columns as Arrow's C stream. Numbers are lent, not copied.

use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::types::{ArrowPrimitiveType, Float32Type, Float64Type, Int64Type};
use arrow_array::{
    ArrayRef, BooleanArray, LargeStringArray, PrimitiveArray, RecordBatch, RecordBatchIterator,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use numpy::{Element, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::arrow_in::STREAM_CAPSULE;

#[derive(FromPyObject)]
pub enum Column<'py> {
    Integers(PyReadonlyArray1<'py, i64>),
    Singles(PyReadonlyArray1<'py, f32>),
    Doubles(PyReadonlyArray1<'py, f64>),
    Flags(PyReadonlyArray1<'py, bool>),
    /// Each row's place among the names, and the names.
    Names(PyReadonlyArray1<'py, u32>, Vec<String>),
}

/// A stream of one batch. NaN becomes null, as in a file of predictions.
#[pyfunction]
pub fn arrow_stream<'py>(
    py: Python<'py>,
    columns: Vec<(String, Column<'py>)>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let arrays = columns.into_iter().map(|(name, column)| Ok((name, to_arrow(column)?, true)));
    let batch = RecordBatch::try_from_iter_with_nullable(arrays.collect::<PyResult<Vec<_>>>()?)
        .map_err(|error| PyValueError::new_err(error.to_string()))?;
    let schema = batch.schema();
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new([Ok(batch)], schema)));
    PyCapsule::new_with_value(py, stream, STREAM_CAPSULE)
}

fn to_arrow(column: Column<'_>) -> PyResult<ArrayRef> {
    match column {
        Column::Integers(array) => lend::<Int64Type>(&array, |_| true),
        Column::Singles(array) => lend::<Float32Type>(&array, |value| !value.is_nan()),
        Column::Doubles(array) => lend::<Float64Type>(&array, |value| !value.is_nan()),
        Column::Flags(array) => Ok(Arc::new(BooleanArray::new(array.as_slice()?.into(), None))),
        // Plain text and not a dictionary, which polars would refuse to join with the text of another table.
        Column::Names(codes, names) => {
            let texts = codes.as_slice()?.iter().map(|&code| names.get(code as usize));
            Ok(Arc::new(texts.collect::<LargeStringArray>()))
        }
    }
}

fn lend<T: ArrowPrimitiveType<Native: Element>>(
    array: &PyReadonlyArray1<'_, T::Native>,
    is_present: impl Fn(T::Native) -> bool,
) -> PyResult<ArrayRef> {
    let values = array.as_slice()?;
    let present = NullBuffer::new(BooleanBuffer::collect_bool(values.len(), |row| is_present(values[row])));
    let owner = Arc::new(AssertUnwindSafe(Lender(Some(array.as_any().clone().unbind()))));
    // SAFETY: these are the array's bytes. The owner keeps it alive, and NumPy does not resize an array that
    // has another reference.
    let buffer =
        unsafe { Buffer::from_custom_allocation(NonNull::from(values).cast(), size_of_val(values), owner) };
    let nulls = (present.null_count() > 0).then_some(present);
    Ok(Arc::new(PrimitiveArray::<T>::new(buffer.into(), nulls)))
}

/// Keeps an array alive while Arrow reads it.
struct Lender(Option<Py<PyAny>>);

impl Drop for Lender {
    /// Without the interpreter lock, the array would stay until the next call into this module.
    fn drop(&mut self) {
        Python::try_attach(|_| drop(self.0.take()));
    }
}
