//! A stage's weights, as a view that a device packs straight from the model's constants.

use crate::{Constant, Precision, Tensor};
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

/// Below this, a weight's products are denormal and slow, and far too small to show in an answer.
const SMALLEST_WEIGHT: f32 = 1e-31;

/// How far a weight on an 8-bit grid may be from a whole multiple of the scale, as a share of itself: float32
/// has rounded both the weight and the one from which the scale is found.
const GRID_TOLERANCE: f64 = 1.0 / (1 << 22) as f64;

/// What the user allows a device to round. Arithmetic between the products is always float32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Accuracy {
    /// Nothing, so answers are within the [tolerance](crate::TOLERANCE).
    #[default]
    Exact,
    /// Matrices, keys and values, to 16 bits.
    Half,
    /// As `Half`, but large matrices and their inputs to 8 bits.
    Int8,
}

impl Accuracy {
    /// `exact`, `half` or `int8`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Half => "half",
            Self::Int8 => "int8",
        }
    }
}

impl std::fmt::Display for Accuracy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

/// How a device stores a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// Float32.
    F32,
    /// Float16.
    F16,
    /// Bfloat16.
    Bf16,
    /// Whole numbers from -128 to 127, each column times its [scale](Matrix::scales).
    I8 {
        /// Whether a device may round the product's inputs to 8 bits too.
        rounds_inputs: bool,
    },
}

impl Encoding {
    /// The size of one weight.
    pub const fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::I8 { .. } => 1,
        }
    }
}

impl std::fmt::Display for Encoding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::I8 { rounds_inputs: false } => "i8",
            Self::I8 { rounds_inputs: true } => "i8 by i8",
        })
    }
}

/// A row for each input and a column for each output.
#[derive(Clone, Debug)]
pub struct Matrix {
    /// The constants' row behind each row; `None` is a row of zeros that evens out the workers' shares.
    pub(super) rows: Arc<[Option<usize>]>,
    pub(super) columns: Arc<[Column]>,
    /// How a device stores it.
    pub encoding: Encoding,
    /// Empty unless the encoding is in 8 bits.
    scales: Arc<[f32]>,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub source: Constant,
    pub index: usize,
    pub scale: f64,
}

impl Matrix {
    pub(super) fn new(rows: Vec<Option<usize>>, columns: Vec<Column>) -> Self {
        let stored = columns[0].source.precision();
        let exact = columns.iter().all(|column| column.source.precision() == stored && column.scale == 1.0);
        let encoding = match stored {
            Precision::F16 if exact => Encoding::F16,
            Precision::Bf16 if exact => Encoding::Bf16,
            _ => Encoding::F32,
        };
        Self { rows: rows.into(), columns: columns.into(), encoding, scales: Arc::default() }
    }

    /// All of a constant, whose last axis gives the columns.
    pub(super) fn whole(source: &Constant) -> Self {
        let width = row_len(source);
        let rows = (0..source.shape().iter().product::<usize>() / width).map(Some).collect();
        Self::new(
            rows,
            (0..width).map(|index| Column { source: source.clone(), index, scale: 1.0 }).collect(),
        )
    }

    /// The matrix of which `shards` each hold some rows. `None` if each has all the rows.
    pub(super) fn stacked(shards: &[Self]) -> Option<Self> {
        let first = &shards[0];
        let rows = shards.iter().flat_map(|shard| shard.rows.iter().copied()).filter(Option::is_some);
        let shares_rows = shards.iter().any(|shard| shard.rows != first.rows);
        shares_rows.then(|| Self { rows: rows.collect(), ..first.clone() })
    }

    /// The columns of all `shards`, counting once each that several hold.
    pub(super) fn distinct_columns(shards: &[Self]) -> usize {
        let columns = shards.iter().flat_map(|shard| shard.columns.iter());
        columns.map(|column| (column.source.bytes().as_ptr(), column.index)).collect::<HashSet<_>>().len()
    }

    /// The same for clones alone, so that the stages that share a matrix can share its packed form.
    pub fn identity(&self) -> usize {
        self.columns.as_ptr().addr()
    }

    /// The matrix of these columns, in this order.
    pub fn with_columns(&self, order: &[usize]) -> Self {
        Self {
            columns: order.iter().map(|&column| self.columns[column].clone()).collect(),
            scales: order.iter().filter_map(|&column| self.scales.get(column).copied()).collect(),
            ..self.clone()
        }
    }

    /// The count of inputs.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// The count of outputs.
    pub fn columns(&self) -> usize {
        self.columns.len()
    }

    /// Its size in its encoding, without a device's padding.
    pub fn bytes(&self) -> usize {
        self.rows() * self.columns() * self.encoding.bytes()
    }

    /// What each column's whole numbers are multiplied by, if the encoding is in 8 bits. None is zero.
    pub fn scales(&self) -> Vec<f32> {
        self.scales.to_vec()
    }

    pub(super) fn store_in_8_bits(&mut self, scales: Vec<f32>, rounds_inputs: bool) {
        self.encoding = Encoding::I8 { rounds_inputs };
        self.scales = scales.into();
    }

    /// For each column, the scale at which its largest weight is `limit`; 1 for a column of zeros.
    pub fn scales_up_to(&self, limit: f32) -> Vec<f32> {
        let mut reader = self.reader(0..self.columns());
        let mut peaks = vec![0.0; self.columns()];
        for row in 0..self.rows() {
            peaks.iter_mut().zip(reader.row(row)).for_each(|(peak, weight)| *peak = weight.abs().max(*peak));
        }
        peaks.into_iter().map(|peak| if peak == 0.0 { 1.0 } else { peak / limit }).collect()
    }

    /// Each column's scale, if all its weights are whole multiples of it from -128 to 127, as training for
    /// 8 bits leaves them. Other weights are found out within a few numbers of the first column.
    pub(super) fn grid_scales(&self) -> Option<Vec<f32>> {
        let scale_of = |column: usize| {
            let weights: Vec<_> = (0..self.rows()).map(|row| f64::from(self.get(row, column))).collect();
            let peak = weights.iter().fold(0.0, |peak, weight| weight.abs().max(peak));
            let fits = |&scale: &f64| {
                weights.iter().all(|&weight| {
                    let multiple = (weight / scale).round().min(i8::MAX.into());
                    (weight - multiple * scale).abs() <= GRID_TOLERANCE * weight.abs()
                })
            };
            let mut candidates =
                (1..=128).map(|multiple| if peak == 0.0 { 1.0 } else { peak / f64::from(multiple) });
            candidates.find(fits).map(|scale| scale as f32)
        };
        (0..self.columns()).map(scale_of).collect()
    }

    /// Whether other numbers may be folded into these: see [`takes_folding`].
    pub(super) fn takes_folding(&self) -> bool {
        self.sources().all(takes_folding)
    }

    /// Whether a person wrote the weights, as with the 1 and -1 of a difference.
    pub(super) fn is_handwritten(&self) -> bool {
        // Every number in 16 bits has few digits, trained or not.
        self.sources().all(|source| source.precision().bytes() > 2 && source.is_handwritten())
    }

    fn sources(&self) -> impl Iterator<Item = &Constant> {
        self.columns.chunk_by(|a, b| a.source.is(&b.source)).map(|run| &run[0].source)
    }

    pub(super) fn values(&self) -> Tensor<f64> {
        let mut reader = self.reader(0..self.columns());
        let mut values = Vec::new();
        (0..self.rows()).for_each(|row| values.extend(reader.row(row).map(f64::from)));
        Tensor::new([self.rows(), self.columns()], values)
    }

    /// A fast way to read these columns, row by row.
    pub fn reader(&self, columns: Range<usize>) -> Reader<'_> {
        let columns = &self.columns[columns];
        Reader {
            rows: &self.rows,
            runs: columns.chunk_by(|a, b| a.source.is(&b.source) && a.index + 1 == b.index).collect(),
            scales: columns.iter().map(|column| column.scale).collect(),
            unscaled: vec![0.0; columns.len()],
        }
    }

    /// Zero outside the matrix, which pads it to any size.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f32 {
        let (Some(Some(row)), Some(column)) = (self.rows.get(row), self.columns.get(column)) else {
            return 0.0;
        };
        flush(column.source.get(row * row_len(&column.source) + column.index) * column.scale)
    }
}

/// Gives some columns of any row, many times faster than [`Matrix::get`] does.
pub struct Reader<'a> {
    rows: &'a [Option<usize>],
    /// Columns that are neighbours in one constant.
    runs: Vec<&'a [Column]>,
    scales: Vec<f64>,
    unscaled: Vec<f64>,
}

impl Reader<'_> {
    /// The weights of one row, in the reader's columns.
    #[inline]
    pub fn row(&mut self, row: usize) -> impl Iterator<Item = f32> {
        let mut start = 0;
        for run in &self.runs {
            let Column { source, index, .. } = &run[0];
            let to = &mut self.unscaled[start..][..run.len()];
            match self.rows[row] {
                Some(row) => source.read(row * row_len(source) + index, to),
                None => to.fill(0.0),
            }
            start += run.len();
        }
        self.unscaled.iter().zip(&self.scales).map(|(weight, scale)| flush(weight * scale))
    }
}

/// Whether other numbers may be folded into these weights. Those in 16 bits would have to be rounded again or
/// doubled in size, and [handwritten](Constant::is_handwritten) ones would lose the digits of prices.
pub(super) fn takes_folding(weights: &Constant) -> bool {
    weights.precision().bytes() > 2 && !weights.is_handwritten()
}

#[inline]
pub(super) fn row_len(constant: &Constant) -> usize {
    constant.shape().last().copied().unwrap_or(1)
}

#[inline]
pub(super) fn flush(weight: f64) -> f32 {
    if (weight as f32).abs() < SMALLEST_WEIGHT { 0.0 } else { weight as f32 }
}
