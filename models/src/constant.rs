//! Weights and other fixed tensors, kept in the precision in which they were stored.

use crate::Tensor;
use half::{bf16, f16};
use std::sync::Arc;

/// How one stored number is encoded. Arithmetic on a device is always float32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    F64,
    F32,
    F16,
    Bf16,
}

impl Precision {
    pub const fn bytes(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }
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

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The element at a row-major position.
    #[inline]
    pub fn get(&self, at: usize) -> f64 {
        match self.precision {
            Precision::F64 => f64::from_le_bytes(self.bytes.as_chunks().0[at]),
            Precision::F32 => f32::from_le_bytes(self.bytes.as_chunks().0[at]).into(),
            Precision::F16 => f16::from_le_bytes(self.bytes.as_chunks().0[at]).into(),
            Precision::Bf16 => bf16::from_le_bytes(self.bytes.as_chunks().0[at]).into(),
        }
    }

    pub fn values(&self) -> Tensor<f64> {
        Tensor::from_fn(self.shape.clone(), |at| self.get(at))
    }
}
