//! Weights and other fixed tensors, kept in the precision in which they were stored.

use crate::tensor::Tensor;
use half::{bf16, f16};
use std::sync::Arc;

/// How one stored number is encoded. Arithmetic on a device is always float32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    /// Float64.
    F64,
    /// Float32.
    F32,
    /// Float16, with 11 bits of digits.
    F16,
    /// Bfloat16, with 8 bits of digits and float32's range.
    Bf16,
}

impl Precision {
    /// The size of one number.
    pub const fn bytes(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }
}

/// Whether a number fits the 8 bits of bfloat16, as small whole numbers and their halves do.
pub(crate) fn has_few_digits(number: f64) -> bool {
    f64::from(bf16::from_f64(number)) == number
}

/// Clones share their numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct Constant {
    shape: Vec<usize>,
    precision: Precision,
    bytes: Arc<Vec<u8>>,
}

impl Constant {
    /// Takes row-major, little-endian numbers. `None` if their count does not fit the shape.
    pub fn from_bytes(shape: Vec<usize>, precision: Precision, bytes: Vec<u8>) -> Option<Self> {
        let expected = shape.iter().try_fold(precision.bytes(), |total, &size| total.checked_mul(size));
        (expected == Some(bytes.len())).then(|| Self { shape, precision, bytes: Arc::new(bytes) })
    }

    /// Rounds each value to `precision`.
    pub fn new(values: &Tensor<f64>, precision: Precision) -> Self {
        let numbers = values.data.iter();
        let bytes = match precision {
            Precision::F64 => numbers.flat_map(|x| x.to_le_bytes()).collect(),
            Precision::F32 => numbers.flat_map(|&x| (x as f32).to_le_bytes()).collect(),
            Precision::F16 => numbers.flat_map(|&x| f16::from_f64(x).to_le_bytes()).collect(),
            Precision::Bf16 => numbers.flat_map(|&x| bf16::from_f64(x).to_le_bytes()).collect(),
        };
        Self { shape: values.shape.clone(), precision, bytes: Arc::new(bytes) }
    }

    /// As an imported model stores values that came from a tensor of `precision`: 16 bits stay 16 bits, and
    /// all else is float32.
    pub(crate) fn stored(values: &Tensor<f64>, precision: Precision) -> Self {
        if precision != Precision::F64 {
            return Self::new(values, precision);
        }
        // A module that fills with its dtype's lowest number means a finite one.
        let limit = f64::from(f32::MAX);
        Self::new(&values.map(|&x| if x.is_finite() { x.clamp(-limit, limit) } else { x }), Precision::F32)
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// How its numbers are stored.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// Its numbers, row-major and little-endian.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The element at a row-major position.
    #[inline]
    pub fn get(&self, at: usize) -> f64 {
        let mut element = [0.0];
        self.read(at, &mut element);
        element[0]
    }

    /// The elements from a row-major position on, many times faster than one by one.
    #[inline]
    pub(crate) fn read(&self, at: usize, to: &mut [f64]) {
        fn each<const N: usize>(bytes: &[u8], to: &mut [f64], number: impl Fn([u8; N]) -> f64) {
            bytes[..N * to.len()].as_chunks().0.iter().zip(to).for_each(|(&bytes, to)| *to = number(bytes));
        }
        let bytes = &self.bytes[at * self.precision.bytes()..];
        match self.precision {
            Precision::F64 => each(bytes, to, f64::from_le_bytes),
            Precision::F32 => each(bytes, to, |bytes| f32::from_le_bytes(bytes).into()),
            Precision::F16 => each(bytes, to, |bytes| f16::from_le_bytes(bytes).into()),
            Precision::Bf16 => each(bytes, to, |bytes| bf16::from_le_bytes(bytes).into()),
        }
    }

    /// Whether these are weights that a person wrote, such as the 1 and -1 of a difference, and not trained
    /// ones. A product with them can be exact, and is no longer so once a scale is folded in.
    pub(crate) fn is_handwritten(&self) -> bool {
        (0..self.bytes.len() / self.precision.bytes()).all(|at| has_few_digits(self.get(at)))
    }

    /// Whether the two share their numbers.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.bytes, &other.bytes) && self.shape == other.shape
    }

    /// All its numbers, exactly.
    pub fn values(&self) -> Tensor<f64> {
        let mut values = Tensor::from_fn(self.shape.clone(), |_| 0.0);
        self.read(0, &mut values.data);
        values
    }
}
