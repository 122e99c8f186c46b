//! Numbers from Python, copied so that nothing can change them once they have been checked.

use numpy::{Element, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// A copy in row-major order, whatever the strides and alignment that it came with.
#[derive(Default)]
pub struct Numbers {
    pub values: Vec<f32>,
    shape: Vec<usize>,
}

impl Numbers {
    /// A table's columns are matched to `names`; see `attick/_rows.py`.
    pub fn of(value: &Bound<'_, PyAny>, names: Option<&[String]>) -> PyResult<Self> {
        let mut numbers = Self::default();
        numbers.copy(value, names)?;
        Ok(numbers)
    }

    /// A model's static inputs, of which there may be none.
    pub fn statics(given: Option<&Bound<'_, PyAny>>) -> PyResult<Vec<f32>> {
        given.map_or(Ok(Vec::new()), |given| Ok(Self::of(given, None)?.values))
    }

    /// The same into buffers that are there already.
    pub fn copy(&mut self, value: &Bound<'_, PyAny>, names: Option<&[String]>) -> PyResult<()> {
        static AS_ROWS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if self.copy_plain(value, |number: f32| number) || self.copy_plain(value, |number: f64| number as f32)
        {
            return Ok(());
        }
        let converted = AS_ROWS.import(value.py(), "attick._rows", "as_rows")?.call1((value, names))?;
        let is_copied = self.copy_plain(&converted, |number: f32| number);
        assert!(is_copied, "as_rows gives a plain array");
        Ok(())
    }

    /// False unless `value` is an aligned array of `T` in row-major order. A subclass does not count, since
    /// it may mean more than its buffer holds, as a masked array does.
    fn copy_plain<T: Element + Copy>(
        &mut self,
        value: &Bound<'_, PyAny>,
        convert: impl Fn(T) -> f32,
    ) -> bool {
        let Ok(array) = value.cast::<PyArrayDyn<T>>() else { return false };
        if !array.get_type().is(value.py().get_type::<PyArrayDyn<T>>()) || !array.is_c_contiguous() {
            return false;
        }
        // SAFETY: the interpreter lock is held, and no Python code runs, while the slice is copied.
        let Ok(numbers) = (unsafe { array.as_slice() }) else { return false };
        self.values.clear();
        self.values.extend(numbers.iter().copied().map(convert));
        self.shape.clear();
        self.shape.extend_from_slice(array.shape());
        true
    }

    /// The length of the first axis, if the others make rows of `inputs` numbers.
    pub fn count_ticks(&self, inputs: usize) -> PyResult<usize> {
        match &self.shape[..] {
            [ticks, row @ ..] if !row.is_empty() && row.iter().product::<usize>() == inputs => Ok(*ticks),
            shape => Err(PyValueError::new_err(format!("expected shape [ticks, {inputs}], found {shape:?}"))),
        }
    }
}
