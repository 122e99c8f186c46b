//! Chooses the kind of product for a matrix, and lays its weights out in panels.

use super::multiply::{Form, Product};
use super::panel::{Kernels, PANEL, Panel, STRIPES, parts};
use super::rounding;
use super::weight::{Paired, Quad, Weight};
use crate::frame::even_runs;
use crate::memory::{LINE_BYTES, PREFETCH_BYTES, Packer};
use crate::simd::Target;
use attick_models::Plan;
use attick_models::plan::{Encoding, Matrix};
use half::{bf16, f16};
use std::collections::HashMap;
use std::io;
use std::ops::Range;

/// The ticks, by the bytes that they read, that outgrow a core's own cache but can count on the shared one.
const SHARED_CACHE_BYTES: Range<usize> = 1 << 20..12 << 20;

/// The shared cache delivers panels more evenly if their lines are no longer than this.
const SHARED_CACHE_LINE_BYTES: usize = 256;

/// Whole numbers of 16 bits round by a fixed amount, and float16 by a share of the weight. The two are about
/// equal for a row whose largest whole number is this.
const MIN_ROW_PEAK: f32 = 2048.0;

/// In a smaller matrix, listing the inputs that are not zero takes as long as it saves.
const MIN_SPARSE_BYTES: usize = 128 << 10;

/// What is known of a product's inputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Inputs {
    Any,
    /// They come from a ReLU.
    OftenZero,
    /// They are a recurrent layer's last output, so a burst goes back and forth over the matrix. The
    /// columns are packed as a vector of each of the `gates` in turn, and no panel parts those.
    LastOutput {
        gates: usize,
    },
}

impl Inputs {
    const fn gates(self) -> Option<usize> {
        if let Self::LastOutput { gates } = self { Some(gates) } else { None }
    }
}

/// A recurrent layer's columns, a vector of units at a time. The last unit fills out the last vector.
fn by_unit<T: Target>(gates: usize, width: usize) -> Vec<usize> {
    let column = |at: usize| {
        let unit = at / (gates * T::LANES) * T::LANES + at % T::LANES;
        at / T::LANES % gates * width + unit.min(width - 1)
    };
    (0..gates * width.next_multiple_of(T::LANES)).map(column).collect()
}

/// Packs one worker's matrices.
pub struct Matrices<T: Target> {
    target: T,
    /// By [`Matrix::identity`]. Stages that share a matrix also share its bias.
    packed: HashMap<usize, Product<T>>,
    /// Empty for a model that fits the caches, whose weights lie among its other constants.
    pub stripes: Vec<Packer>,
    max_line_bytes: usize,
    is_stream: bool,
}

/// A matrix with its bias, and a scale for each column: 1 unless it is stored as whole numbers.
struct Source<'a> {
    matrix: &'a Matrix,
    bias: &'a [f32],
    scales: Vec<f32>,
}

impl<T: Target> Matrices<T> {
    /// Also gives the packer for all other constants.
    pub fn new(target: T, plan: &Plan) -> (Self, Packer) {
        let weight_bytes = plan.weight_bytes() / plan.workers;
        let tick_bytes = plan.weight_bytes() + plan.ring_bytes();
        let stripes = if tick_bytes >= SHARED_CACHE_BYTES.end { STRIPES } else { 0 };
        let matrices = Self {
            target,
            packed: HashMap::new(),
            stripes: (0..stripes).map(|_| Packer::new(weight_bytes / STRIPES)).collect(),
            max_line_bytes: if SHARED_CACHE_BYTES.contains(&tick_bytes) {
                SHARED_CACHE_LINE_BYTES
            } else {
                usize::MAX
            },
            is_stream: plan.window.is_none(),
        };
        (matrices, Packer::new(if stripes == 0 { weight_bytes } else { 0 }))
    }

    pub fn pack(
        &mut self,
        packer: &mut Packer,
        matrix: &Matrix,
        bias: &[f32],
        inputs: Inputs,
    ) -> io::Result<Product<T>> {
        if let Some(known) = self.packed.get(&matrix.identity()) {
            return Ok(known.clone());
        }
        let identity = matrix.identity();
        let by_unit = inputs.gates().map(|gates| {
            let order = by_unit::<T>(gates, bias.len() / gates);
            (matrix.with_columns(&order), order.iter().map(|&column| bias[column]).collect::<Vec<_>>())
        });
        let (matrix, bias) = by_unit.as_ref().map_or((matrix, bias), |(matrix, bias)| (matrix, bias));
        let plain = || Source { matrix, bias, scales: vec![1.0; bias.len()] };
        let scaled = |scales| Source { matrix, bias, scales };
        let product = match matrix.encoding {
            Encoding::F32 => self.product::<f32>(packer, &plain(), inputs),
            Encoding::F16 => match scales_in_16_bits(matrix) {
                Some(scales) => self.product::<Paired>(packer, &scaled(scales), inputs),
                None => self.product::<f16>(packer, &plain(), inputs),
            },
            Encoding::Bf16 => self.product::<bf16>(packer, &plain(), inputs),
            Encoding::I8 { rounds_inputs: true } if matrix.rows() <= rounding::MAX_INPUTS => {
                if self.target.has_dot() {
                    self.product::<Quad<true>>(packer, &scaled(matrix.scales()), inputs)
                } else {
                    self.product::<Quad<false>>(packer, &scaled(matrix.scales()), inputs)
                }
            }
            Encoding::I8 { .. } => self.product::<i8>(packer, &scaled(matrix.scales()), inputs),
        }?;
        self.packed.insert(identity, product.clone());
        Ok(product)
    }

    fn product<W: Weight>(
        &mut self,
        packer: &mut Packer,
        source: &Source,
        inputs: Inputs,
    ) -> io::Result<Product<T>> {
        let columns = source.bias.len();
        let vectors = columns.div_ceil(T::LANES);
        let skips_zeros = inputs == Inputs::OftenZero
            && self.is_stream
            && source.matrix.bytes() >= MIN_SPARSE_BYTES
            && parts(vectors.min(PANEL)) == 1;
        let form = match (W::TAKES_BYTES, skips_zeros) {
            (true, _) => Form::Rounded,
            (false, true) => Form::Sparse,
            (false, false) => Form::Dense,
        };
        let widest = match form {
            // A window's tiles are no wider.
            _ if !self.is_stream => PANEL / 2,
            Form::Dense => PANEL.min(self.max_line_bytes / (T::LANES * size_of::<W>())),
            Form::Sparse | Form::Rounded => PANEL,
        };
        // Fetching ahead by hand gets in the way of main memory, and of going backwards.
        let prefetch_bytes =
            if self.stripes.is_empty() && inputs.gates().is_none() { PREFETCH_BYTES } else { 0 };
        let together = inputs.gates().unwrap_or(1);
        let panels = even_runs(vectors / together, (widest / together).max(1)).map(|run| {
            let run = run.start * together..run.end * together;
            self.panel::<W>(
                packer,
                source,
                run.start * T::LANES..columns.min(run.end * T::LANES),
                prefetch_bytes,
            )
        });
        Ok(Product { panels: panels.collect::<io::Result<_>>()?, inputs: source.matrix.rows(), form })
    }

    fn panel<W: Weight>(
        &mut self,
        packer: &mut Packer,
        source: &Source,
        columns: Range<usize>,
        prefetch_bytes: usize,
    ) -> io::Result<Panel<T>> {
        let len = columns.len().next_multiple_of(T::LANES);
        let line_len = W::line_len::<T>(len / T::LANES);
        let lines = source.matrix.rows().div_ceil(W::INPUTS);
        let runs = self.stripes.len().max(1);
        let stride = line_len * STRIPES / runs;
        let scales = &source.scales[columns.clone()];
        let mut reader = source.matrix.reader(columns.clone());
        let mut totals = vec![0.0; len];
        let mut weights = vec![0.0; line_len];
        let mut fill_line = |line: &mut [W], index: usize| {
            for input in index * W::INPUTS..source.matrix.rows().min((index + 1) * W::INPUTS) {
                for ((to, weight), scale) in weights.iter_mut().zip(reader.row(input)).zip(scales) {
                    *to = if W::IS_SCALED { weight / scale } else { weight };
                }
                W::fill::<T>(line, input % W::INPUTS, &weights);
                if W::TAKES_BYTES {
                    totals.iter_mut().zip(&weights).for_each(|(total, weight)| *total += weight.round());
                }
            }
        };
        // A whole cache line for the lead, so that the lines stay aligned.
        let margin = W::LEAD.next_multiple_of(LINE_BYTES / size_of::<W>());
        let mut packed = Vec::new();
        for run in 0..runs {
            let packer = self.stripes.get_mut(run).unwrap_or(packer);
            packed.push(packer.pack_with(
                margin + stride * lines.div_ceil(STRIPES),
                |weights: &mut [W]| {
                    weights[margin..]
                        .chunks_mut(line_len)
                        .zip((run..lines).step_by(runs))
                        .for_each(|(line, at)| fill_line(line, at));
                },
            )?);
        }
        let read_scales: Vec<_> = scales.iter().map(|scale| scale / W::READ_AS).collect();
        let lists = [&source.bias[columns.clone()], &read_scales, &totals];
        let used = 1 + usize::from(W::IS_SCALED) + usize::from(W::TAKES_BYTES);
        let terms = packer.pack_with(used * len, |terms: &mut [f32]| {
            terms.chunks_mut(len).zip(lists).for_each(|(to, list)| to[..list.len()].copy_from_slice(list));
        })?;
        Ok(Panel {
            // SAFETY: each line has just been packed as that many vectors of this type.
            kernels: unsafe { Kernels::new::<W>(len / T::LANES) },
            lines,
            column: columns.start,
            vectors: len / T::LANES,
            terms,
            stripes: std::array::from_fn(|stripe| {
                packed[stripe % runs].skip(margin - W::LEAD + stripe / runs * line_len).into_bytes()
            }),
            is_woven: runs == 1,
            stride_bytes: stride * size_of::<W>(),
            prefetch_bytes,
            matches_rows: self.is_stream,
        })
    }
}

/// Each column's scale, if whole numbers of 16 bits hold the matrix better than float16 does. They are about
/// ten times as exact, unless some input has far smaller weights than the rest, or the weights came as
/// float16. They are also never exactly zero, as a pruned weight has to be.
fn scales_in_16_bits(matrix: &Matrix) -> Option<Vec<f32>> {
    let scales = matrix.scales_up_to(i16::MAX.into());
    let mut reader = matrix.reader(0..matrix.columns());
    let mut is_float16 = true;
    for row in 0..matrix.rows() {
        let mut peak: f32 = 0.0;
        for (weight, scale) in reader.row(row).zip(&scales) {
            if weight == 0.0 {
                return None;
            }
            peak = peak.max(weight.abs() / scale);
            is_float16 = is_float16 && f16::from_f32(weight).to_f32() == weight;
        }
        if peak < MIN_ROW_PEAK {
            return None;
        }
    }
    (!is_float16).then_some(scales)
}
