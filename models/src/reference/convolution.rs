//! Convolution and pooling: a kernel that moves along any number of axes.

use super::scalar;
use crate::graph::{KernelAxis, Reduce};
use crate::tensor::Tensor;

pub(super) fn conv(
    x: &Tensor<f64>,
    weights: &Tensor<f64>,
    axes: &[KernelAxis],
    groups: usize,
    shape: &[usize],
) -> Vec<f64> {
    let &[ref kernel @ .., reads, outputs] = &weights.shape[..] else {
        unreachable!("weights have two axes or more")
    };
    let mut result = vec![0.0; shape.iter().product()];
    for (stop, sums) in result.chunks_mut(outputs).enumerate() {
        for (tap, channels) in taps(x, kernel, axes, shape, stop).into_iter().enumerate() {
            for (channel, x) in channels.unwrap_or_default().iter().enumerate() {
                let weights = &weights.data[(tap * reads + channel % reads) * outputs..];
                let group = channel / reads;
                for output in group * outputs / groups..(group + 1) * outputs / groups {
                    sums[output] += x * weights[output];
                }
            }
        }
    }
    result
}

pub(super) fn pool(
    x: &Tensor<f64>,
    function: Reduce,
    kernel: &[usize],
    axes: &[KernelAxis],
    shape: &[usize],
) -> Vec<f64> {
    let padding = match function {
        Reduce::Sum | Reduce::Mean => 0.0,
        Reduce::Max => f64::NEG_INFINITY,
        Reduce::Min => f64::INFINITY,
    };
    let mut result = Vec::new();
    for stop in 0..shape[..kernel.len()].iter().product() {
        let taps = taps(x, kernel, axes, shape, stop);
        for channel in 0..shape[kernel.len()] {
            let covered: Vec<_> =
                taps.iter().map(|tap| tap.map_or(padding, |channels| channels[channel])).collect();
            result.push(scalar::reduce(function, &covered));
        }
    }
    result
}

/// The channels under each tap of the kernel at its `stop`-th position; `None` over padding.
fn taps<'a>(
    x: &'a Tensor<f64>,
    kernel: &[usize],
    axes: &[KernelAxis],
    stops: &[usize],
    stop: usize,
) -> Vec<Option<&'a [f64]>> {
    let coordinate = |at: usize, sizes: &[usize], axis: usize| {
        at / sizes[axis + 1..kernel.len()].iter().product::<usize>() % sizes[axis]
    };
    let under = |tap| {
        let mut place = 0;
        for (axis, along) in axes.iter().enumerate() {
            let padded =
                coordinate(stop, stops, axis) * along.stride + coordinate(tap, kernel, axis) * along.dilation;
            place = place * x.shape[axis]
                + padded.checked_sub(along.padding[0]).filter(|&i| i < x.shape[axis])?;
        }
        x.rows().nth(place)
    };
    (0..kernel.iter().product()).map(under).collect()
}
