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
    let writes = outputs / groups;
    let mut result = vec![0.0; shape.iter().product()];
    let taps = places(kernel);
    for (stop, sums) in places(&shape[..kernel.len()]).iter().zip(result.chunks_mut(outputs)) {
        for (tap, matrix) in taps.iter().zip(weights.data.chunks(reads * outputs)) {
            let Some(channels) = under(x, axes, stop, tap) else { continue };
            for group in 0..groups {
                let own_sums = &mut sums[group * writes..][..writes];
                let own_channels = &channels[group * reads..][..reads];
                scalar::add_row_times_matrix(own_sums, own_channels, &matrix[group * writes..], outputs);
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
    let mut covered = Vec::new();
    let taps = places(kernel);
    for stop in places(&shape[..kernel.len()]) {
        let rows: Vec<_> = taps.iter().map(|tap| under(x, axes, &stop, tap)).collect();
        for channel in 0..shape[kernel.len()] {
            covered.clear();
            covered.extend(rows.iter().map(|row| row.map_or(padding, |channels| channels[channel])));
            result.push(scalar::reduce(function, &covered));
        }
    }
    result
}

/// The coordinates of each place on axes of these sizes, in row-major order.
fn places(sizes: &[usize]) -> Vec<Vec<usize>> {
    let mut places = vec![Vec::new()];
    for &size in sizes {
        places = places.iter().flat_map(|outer| (0..size).map(|at| [outer, &[at][..]].concat())).collect();
    }
    places
}

/// The channels under one `tap` of the kernel where it makes this `stop`; `None` over padding.
fn under<'a>(x: &'a Tensor<f64>, axes: &[KernelAxis], stop: &[usize], tap: &[usize]) -> Option<&'a [f64]> {
    let mut place = 0;
    for (axis, along) in axes.iter().enumerate() {
        let padded = stop[axis] * along.stride + tap[axis] * along.dilation;
        let at = padded.checked_sub(along.padding[0]).filter(|&at| at < x.shape[axis])?;
        place = place * x.shape[axis] + at;
    }
    let channels = x.shape[axes.len()];
    Some(&x.data[place * channels..][..channels])
}
