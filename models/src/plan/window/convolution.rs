//! Convolutions and pools in a window, which come down to products and reductions over patches.
//!
//! A tensor here is `[places..., channels]`. A patch is what lies under the kernel at one of its stops.
//!
//! A product with few outputs leaves most of each vector empty, and so do the stages after it. Such products
//! are therefore widened with zeros: neighbouring groups share one block-diagonal matrix, and neighbouring
//! stops share one banded matrix.

use super::elementwise::binary;
use super::layout::Layout;
use super::origin::{Origin, Origins, row_len, runs};
use super::products::product;
use super::reductions::reduce;
use super::tables::{Tables, require_room};
use crate::graph::{Binary, KernelAxis, Reduce};
use crate::plan::program::ALIGN;
use crate::{Constant, Tensor};

/// The numbers in a vector, on the narrowest devices that the costs below are meant for.
const LANES: usize = ALIGN / 2;
/// Copying a patch, finishing its row and passing that on cost about this many multiply-adds of vectors.
const ROW_COST: usize = 16;
/// The most outputs that stops are joined up to.
const JOINED_OUTPUTS: usize = 2 * ALIGN;
/// Copying shorter runs than this goes number by number.
const SHORT_RUN: usize = 4;

/// `weights` are `[kernel..., channels of a group, outputs]`, and `shape` is that of the result.
pub fn convolve(
    tables: &mut Tables,
    x: &Origins,
    weights: &Constant,
    axes: &[KernelAxis],
    groups: usize,
    shape: &[usize],
) -> Result<Vec<Origin>, String> {
    let &[ref kernel @ .., reads, outputs] = weights.shape() else {
        unreachable!("weights have two axes or more")
    };
    let x = &with_channels_together(tables, x, kernel)?;
    if groups > LANES && reads == 1 && outputs == groups {
        return depthwise(tables, &patches(x, kernel, axes, shape, 0.0)?, weights);
    }
    let group_outputs = outputs / groups;
    let joined_groups = ALIGN.div_ceil(group_outputs).min(groups);
    if joined_groups == groups {
        let weights = block_diagonal(weights, groups, 0, groups);
        return ungrouped(tables, x, &weights, axes, shape);
    }
    let patches = patches(x, kernel, axes, shape, 0.0)?;
    let stops = patches.shape[0];
    let mut parts = Vec::new();
    for first in (0..groups).step_by(joined_groups) {
        let count = joined_groups.min(groups - first);
        let own = patches.slice(2, first * reads, (first + count) * reads, 1);
        let own = own.reshape([stops, patches.shape[1] * count * reads]);
        let weights = block_diagonal(weights, groups, first, count);
        let width = count * group_outputs;
        parts.push(Tensor::new([stops, width], product(tables, &own, &weights, 0..width)?));
    }
    Ok(Tensor::concat(&parts.iter().collect::<Vec<_>>(), 1).data)
}

/// Pools along one axis at a time, which reads `a + b` numbers for each `a * b` under the kernel.
pub fn pool(
    tables: &mut Tables,
    function: Reduce,
    x: &Origins,
    kernel: &[usize],
    axes: &[KernelAxis],
    shape: &[usize],
) -> Result<Vec<Origin>, String> {
    let padding = match function {
        Reduce::Sum | Reduce::Mean => 0.0,
        Reduce::Max => f64::NEG_INFINITY,
        Reduce::Min => f64::INFINITY,
    };
    let mut pooled = x.clone();
    for (at, axis) in axes.iter().enumerate().rev() {
        let under = under_kernel(&pooled, at, kernel[at], axis, shape[at], padding)?;
        pooled.shape[at] = shape[at];
        pooled.data = reduce(tables, function, &under, at + 1)?;
    }
    Ok(pooled.data)
}

/// Patches repeat each number, so scattered channels are brought together once, before they are cut.
fn with_channels_together(tables: &mut Tables, x: &Origins, kernel: &[usize]) -> Result<Origins, String> {
    let channels = row_len(x);
    let is_scattered = channels >= SHORT_RUN && SHORT_RUN * x.rows().flat_map(runs).count() > x.data.len();
    if !is_scattered || kernel.iter().all(|&taps| taps == 1) {
        return Ok(x.clone());
    }
    let layout = Layout::by_rows(tables, &x.data, channels);
    Ok(Tensor::new(x.shape.clone(), layout.origins(layout.operand(tables, &x.data)?)))
}

fn depthwise(tables: &mut Tables, patches: &Origins, weights: &Constant) -> Result<Vec<Origin>, String> {
    let patch_len = patches.shape[1] * patches.shape[2];
    let flat = patches.clone().reshape([patches.shape[0], patch_len]);
    let factors = Tensor::from_fn(flat.shape.clone(), |at| Origin::of(weights.get(at % patch_len)));
    let terms = binary(tables, Binary::Mul, &flat, &factors)?;
    reduce(tables, Reduce::Sum, &terms.reshape(patches.shape.clone()), 1)
}

/// The weights of `count` of the `groups`, from `first` on, as those of a convolution with one group.
fn block_diagonal(weights: &Constant, groups: usize, first: usize, count: usize) -> Constant {
    let &[ref kernel @ .., reads, outputs] = weights.shape() else { unreachable!("checked by `convolve`") };
    if groups == 1 {
        return weights.clone();
    }
    let group_outputs = outputs / groups;
    let width = count * group_outputs;
    let weight = |at: usize| {
        let output = at % width;
        let channel = at / width % (count * reads);
        let tap = at / width / (count * reads);
        if channel / reads != output / group_outputs {
            return 0.0;
        }
        weights.get((tap * reads + channel % reads) * outputs + first * group_outputs + output)
    };
    Constant::new(&Tensor::from_fn([kernel, &[count * reads, width]].concat(), weight), weights.precision())
}

fn ungrouped(
    tables: &mut Tables,
    x: &Origins,
    weights: &Constant,
    axes: &[KernelAxis],
    shape: &[usize],
) -> Result<Vec<Origin>, String> {
    let mut weights = weights.clone();
    let mut axes = axes.to_vec();
    let mut shape = shape.to_vec();
    if let Some(last) = axes.len().checked_sub(1).filter(|_| is_one_tick(tables, x)) {
        let count = stops_to_join(weights.shape(), &axes[last], shape[last]);
        if count > 1 {
            weights = banded(&weights, &axes[last], count);
            axes[last] = KernelAxis { stride: count * axes[last].stride, dilation: 1, ..axes[last] };
            shape[last] /= count;
        }
    }
    let &[ref kernel @ .., _, outputs] = weights.shape() else { unreachable!("checked by `convolve`") };
    let patches = patches(x, kernel, &axes, &shape, 0.0)?;
    let flat = [patches.shape[0], patches.shape[1] * patches.shape[2]];
    product(tables, &patches.reshape(flat), &weights, 0..outputs)
}

/// Whether the last axis of places stays within a tick. Stops along time are not joined, since each window
/// would pair them differently, and none could be kept.
fn is_one_tick(tables: &Tables, x: &Origins) -> bool {
    let channels = row_len(x);
    let line = &x.data[..x.shape[x.shape.len() - 2] * channels];
    line.chunks(channels).all(|place| tables.ticks_needed(place) == tables.ticks_needed(&line[..channels]))
}

/// The places under `count` neighbouring stops of a kernel.
const fn reach(taps: usize, axis: &KernelAxis, count: usize) -> usize {
    (count - 1) * axis.stride + (taps - 1) * axis.dilation + 1
}

/// How many of the last axis's `stops` are cheapest to compute as one row.
fn stops_to_join(weights: &[usize], axis: &KernelAxis, stops: usize) -> usize {
    let &[ref others @ .., taps, channels, outputs] = weights else { unreachable!("there is an axis") };
    let inputs_a_place = others.iter().product::<usize>() * channels;
    let cost = |&count: &usize| {
        let places = if count == 1 { taps } else { reach(taps, axis, count) };
        stops / count * (places * inputs_a_place * (count * outputs).div_ceil(LANES) + ROW_COST)
    };
    (1..=JOINED_OUTPUTS / outputs).filter(|&count| stops.is_multiple_of(count)).min_by_key(cost).unwrap_or(1)
}

/// The weights of a convolution whose outputs are those of `count` neighbouring stops, side by side.
fn banded(weights: &Constant, axis: &KernelAxis, count: usize) -> Constant {
    let &[ref others @ .., taps, channels, outputs] = weights.shape() else {
        unreachable!("there is an axis")
    };
    let places = reach(taps, axis, count);
    let width = count * outputs;
    let weight = |at: usize| {
        let stop = at % width / outputs;
        let channel = at / width % channels;
        let place = at / width / channels % places;
        let other_taps = at / width / channels / places;
        let tap = (0..taps).find(|tap| stop * axis.stride + tap * axis.dilation == place);
        tap.map_or(0.0, |tap| {
            weights.get(((other_taps * taps + tap) * channels + channel) * outputs + at % outputs)
        })
    };
    Constant::new(
        &Tensor::from_fn([others, &[places, channels, width]].concat(), weight),
        weights.precision(),
    )
}

/// `[stops, taps, channels]`. `stops` starts with their count along each axis.
fn patches(
    x: &Origins,
    kernel: &[usize],
    axes: &[KernelAxis],
    stops: &[usize],
    padding: f64,
) -> Result<Origins, String> {
    let rank = kernel.len();
    let channels = row_len(x);
    let stops = &stops[..rank];
    require_room(stops.iter().chain(kernel).fold(channels, |count, &size| count.saturating_mul(size)))?;
    let mut patches = x.clone();
    for (at, axis) in axes.iter().enumerate() {
        patches = under_kernel(&patches, 2 * at, kernel[at], axis, stops[at], padding)?;
    }
    let order: Vec<_> = (0..2 * rank).step_by(2).chain((1..2 * rank).step_by(2)).chain([2 * rank]).collect();
    Ok(patches.permute(&order).reshape([stops.iter().product(), kernel.iter().product(), channels]))
}

/// `x` with axis `at` turned into two: the stops, and the taps at each.
fn under_kernel(
    x: &Origins,
    at: usize,
    taps: usize,
    axis: &KernelAxis,
    stops: usize,
    padding: f64,
) -> Result<Origins, String> {
    let places = x.shape[at];
    require_room((x.data.len() / places).saturating_mul(stops).saturating_mul(taps))?;
    // One place past the end holds the padding.
    let outside = x.slice(at, 0, 1, 1).map(|_| Origin::of(padding));
    let place = |index: usize| {
        let padded = index / taps * axis.stride + index % taps * axis.dilation;
        padded.checked_sub(axis.padding[0]).map_or(places, |place| place.min(places))
    };
    Ok(Tensor::concat(&[x, &outside], at).gather(at, &Tensor::from_fn([stops, taps], place)))
}
