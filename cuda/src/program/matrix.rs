//! How a block's threads share out a matrix, and the order in which they read it. See linear.cuh.

use std::ops::Range;

use attick_models::plan::{Encoding, Matrix, Norm};
use half::{bf16, f16};

use crate::protocol::THREADS;

pub(super) const PACK_BYTES: usize = 16;
/// A thread holds one load in registers, four to a pack.
const MAX_LOAD_PACKS: usize = 24;
const MAX_CREW_COLUMNS: usize = 8;
/// As `I8::STORED_ZERO` in formats.cuh.
const STORED_ZERO: f32 = 128.0;

// Rough cycles for a whole block, which only have to rank the layouts.
/// To load a pack in each thread and multiply it.
const PACK_CYCLES: usize = 32;
/// To wait for a load that could not be fetched ahead.
const LOAD_CYCLES: usize = 300;
/// For a level of shuffles, and for each sum that goes through them.
const LEVEL_CYCLES: usize = 36;
const SUM_CYCLES: usize = 8;
/// To read a quad of the input from shared memory.
pub(super) const QUAD_CYCLES: usize = 16;

/// The name of a storage format in the kernels.
pub(super) const fn format(encoding: Encoding) -> &'static str {
    match encoding {
        Encoding::F32 => "F32",
        Encoding::F16 => "F16",
        Encoding::Bf16 => "Bf16",
        Encoding::I8 { .. } => "I8",
    }
}

/// In 8 bits, the number is a whole one.
pub(super) fn encode(encoding: Encoding, number: f32, to: &mut [u8]) {
    match encoding {
        Encoding::F32 => to[..4].copy_from_slice(&number.to_le_bytes()),
        Encoding::F16 => to[..2].copy_from_slice(&f16::from_f32(number).to_le_bytes()),
        Encoding::Bf16 => to[..2].copy_from_slice(&bf16::from_f32(number).to_le_bytes()),
        Encoding::I8 { .. } => to[0] = (number + STORED_ZERO) as u8,
    }
}

/// Appends `count` packs, in which number `i` of pack `p` is `numbers(p)(i)`.
pub(super) fn append<F: Fn(usize) -> f32>(
    encoding: Encoding,
    count: usize,
    to: &mut Vec<u8>,
    numbers: impl Fn(usize) -> F,
) {
    let start = to.len();
    to.resize(start + count * PACK_BYTES, 0);
    for (pack, bytes) in to[start..].chunks_mut(PACK_BYTES).enumerate() {
        let number = numbers(pack);
        for (index, bytes) in bytes.chunks_mut(encoding.bytes()).enumerate() {
            encode(encoding, number(index), bytes);
        }
    }
}

/// Appends a lookup table row by row, each padded to whole packs.
pub(super) fn pack_table(table: &Matrix, to: &mut Vec<u8>) {
    let pack_len = PACK_BYTES / table.encoding.bytes();
    let packs = table.columns().div_ceil(pack_len);
    append(table.encoding, table.rows() * packs, to, |pack| {
        move |index| table.get(pack / packs, pack % packs * pack_len + index)
    });
}

/// Some rows and columns of a plan's matrix. Columns past its last are zeros.
pub(super) struct Weights {
    matrix: Matrix,
    rows: Range<usize>,
    columns: Vec<Range<usize>>,
}

impl Weights {
    pub fn whole(matrix: &Matrix) -> Self {
        let columns = std::iter::once(0..matrix.columns()).collect();
        Self { matrix: matrix.clone(), rows: 0..matrix.rows(), columns }
    }

    pub fn with_columns(&self, columns: Vec<Range<usize>>) -> Self {
        Self { matrix: self.matrix.clone(), rows: self.rows.clone(), columns }
    }

    pub fn with_rows(&self, rows: Range<usize>) -> Self {
        Self { matrix: self.matrix.clone(), rows, columns: self.columns.clone() }
    }

    pub fn identity(&self) -> usize {
        self.matrix.identity()
    }

    pub const fn encoding(&self) -> Encoding {
        self.matrix.encoding
    }

    pub fn height(&self) -> usize {
        self.rows.len()
    }

    pub fn width(&self) -> usize {
        self.columns.iter().map(Range::len).sum()
    }

    pub fn bytes(&self) -> usize {
        self.rows.len() * self.width() * self.matrix.encoding.bytes()
    }

    /// What each column's stored numbers are multiplied by.
    pub fn scales(&self) -> Vec<f32> {
        let all = self.matrix.scales();
        self.columns.iter().cloned().flatten().map(|column| all.get(column).copied().unwrap_or(1.0)).collect()
    }

    /// Row by row, rounded as the encoding stores them.
    pub fn stored(&self, encoding: Encoding) -> Vec<f32> {
        let width = self.width();
        let scales = self.scales();
        let mut numbers = vec![0.0; self.rows.len() * width];
        let mut start = 0;
        for run in &self.columns {
            let [first, end] = [run.start, run.end].map(|column| column.min(self.matrix.columns()));
            let mut reader = self.matrix.reader(first..end);
            for (row, to) in self.rows.clone().zip(numbers.chunks_mut(width)) {
                for (column, weight) in (start..).zip(reader.row(row)) {
                    to[column] = match encoding {
                        Encoding::F32 => weight,
                        Encoding::F16 => f16::from_f32(weight).to_f32(),
                        Encoding::Bf16 => bf16::from_f32(weight).to_f32(),
                        Encoding::I8 { .. } => (weight / scales[column]).round(),
                    };
                }
            }
            start += run.len();
        }
        numbers
    }
}

/// As `Layout` in linear.cuh.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub encoding: Encoding,
    inputs: usize,
    outputs: usize,
    lanes: usize,
    columns: usize,
    steps: usize,
    loads: usize,
    pub panels: usize,
}

impl Layout {
    /// Every layout for one product's weights, which have one shape but may differ in encoding.
    pub fn all(weights: &[Weights]) -> impl Iterator<Item = Self> {
        let first = &weights[0];
        let is_uniform = weights.iter().all(|own| own.matrix.encoding == first.matrix.encoding);
        let encoding = if is_uniform { first.matrix.encoding } else { Encoding::F32 };
        let inputs = first.rows.len();
        let outputs = first.width();
        let crews = [1, 2, 4, 8, 16, 32]
            .into_iter()
            .flat_map(|lanes| (1..=MAX_CREW_COLUMNS.min(lanes)).map(move |columns| (lanes, columns)));
        crews.map(move |(lanes, columns)| {
            let steps = inputs.div_ceil(lanes * PACK_BYTES / encoding.bytes());
            let loads = steps.div_ceil(MAX_LOAD_PACKS / columns);
            let panels = outputs.div_ceil(THREADS / lanes * columns);
            Self { encoding, inputs, outputs, lanes, columns, steps: steps.div_ceil(loads), loads, panels }
        })
    }

    pub fn quickest(weights: &[Weights]) -> Self {
        Self::all(weights).min_by_key(|layout| layout.cycles(QUAD_CYCLES)).expect("there is always a layout")
    }

    /// A rough time, where a quad of the input takes `quad_cycles` to get.
    pub fn cycles(&self, quad_cycles: usize) -> usize {
        let load = PACK_CYCLES * self.load_packs() + quad_cycles * self.quads() + LOAD_CYCLES;
        let shuffles =
            LEVEL_CYCLES * self.lanes.ilog2() as usize + SUM_CYCLES * self.columns.next_power_of_two();
        self.panels * (self.loads * load + shuffles)
    }

    /// The quads of the input that a thread takes in one load.
    pub const fn quads(&self) -> usize {
        self.steps * size_of::<f32>() / self.encoding.bytes()
    }

    pub const fn is_one_load(&self) -> bool {
        self.panels * self.loads == 1
    }

    /// The outputs that a warp makes at once.
    pub const fn warp_outputs(&self) -> usize {
        32 / self.lanes * self.columns
    }

    /// What a thread holds.
    pub const fn load_packs(&self) -> usize {
        self.steps * self.columns
    }

    pub const fn packs(&self) -> usize {
        self.panels * self.loads * self.load_packs() * THREADS
    }

    /// Appends the packs to `to`, and returns the lists of the norm before the product, if it has one: see
    /// `NormedLinear` in linear.cuh.
    pub fn pack(&self, weights: &Weights, bias: &[f32], norm: Option<&Norm>, to: &mut Vec<u8>) -> Vec<f32> {
        let stored = &weights.stored(self.encoding);
        let quads_a_pack = size_of::<f32>() / self.encoding.bytes();
        let steps = self.loads * self.steps;
        append(self.encoding, self.packs(), to, |pack| {
            let thread = pack % THREADS;
            let step = pack / THREADS / self.columns % steps;
            let panel = pack / THREADS / self.columns / steps;
            let column =
                (panel * THREADS + thread) / self.lanes * self.columns + pack / THREADS % self.columns;
            move |index| {
                let row =
                    4 * ((step * quads_a_pack + index / 4) * self.lanes + thread % self.lanes) + index % 4;
                if row < self.inputs && column < self.outputs {
                    stored[row * self.outputs + column]
                } else {
                    0.0
                }
            }
        });
        let Some(norm) = norm else { return Vec::new() };
        let scales = weights.scales();
        let through = |row: &[f32], added: &[f32]| -> Vec<f32> {
            let mut sums = vec![0.0; self.outputs];
            for (&factor, weights) in row.iter().zip(stored.chunks(self.outputs)) {
                sums.iter_mut()
                    .zip(weights)
                    .for_each(|(sum, &weight)| *sum += f64::from(factor) * f64::from(weight));
            }
            let total = |column: usize| sums[column] * f64::from(scales[column]) + f64::from(added[column]);
            padded((0..self.outputs).map(|column| total(column) as f32), self.list_len())
        };
        let by_input = |list: &[f32]| padded(list.iter().copied(), 4 * self.quads() * self.lanes);
        let gain_sums = through(&norm.gain, &vec![0.0; self.outputs]);
        [through(&norm.shift, bias), gain_sums, by_input(&norm.gain), by_input(&norm.shift)].concat()
    }

    /// The lists that every product has: its bias, and in 8 bits its scales.
    pub fn lists(&self, weights: &Weights, bias: &[f32]) -> Vec<f32> {
        let mut lists = padded(bias.iter().copied(), self.list_len());
        if matches!(self.encoding, Encoding::I8 { .. }) {
            lists.extend(padded(weights.scales().into_iter(), self.list_len()));
        }
        lists
    }

    const fn list_len(&self) -> usize {
        self.panels * THREADS / self.lanes * self.columns
    }
}

pub(super) fn padded(numbers: impl Iterator<Item = f32>, len: usize) -> Vec<f32> {
    numbers.chain(std::iter::repeat(0.0)).take(len).collect()
}

/// Its type in the kernels.
impl std::fmt::Display for Layout {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { inputs, outputs, lanes, columns, steps, .. } = self;
        write!(out, "Layout<{}, {inputs}, {outputs}, {lanes}, {columns}, {steps}>", format(self.encoding))
    }
}
