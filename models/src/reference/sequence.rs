//! The operations that know about time: attention, rotary positions and recurrence.

use super::scalar::{row_times_matrix, softmax, unary};
use crate::graph::{Cell, Unary};
use crate::tensor::Tensor;
use std::f64::consts::TAU;
use std::ops::Range;

pub(super) fn attention(inputs: &[&Tensor<f64>], scale: f64, band: Option<usize>) -> Vec<f64> {
    let query = inputs[0];
    let value = inputs[2];
    let heads = query.shape[1];
    let group = query.shape[1] / value.shape[1];
    let mut attended = Vec::new();
    for now in 0..query.shape[0] {
        for head in 0..heads {
            let (seen, weights) = attention_weights(inputs, scale, band, now, head);
            let mut sums = vec![0.0; value.shape[2]];
            for (then, weight) in seen.zip(weights) {
                sums.iter_mut().zip(row(value, then, head / group)).for_each(|(sum, v)| *sum += weight * v);
            }
            attended.extend(sums);
        }
    }
    attended
}

/// The keys that one head sees from the query `now`, and its weight on each.
pub(super) fn attention_weights(
    inputs: &[&Tensor<f64>],
    scale: f64,
    band: Option<usize>,
    now: usize,
    head: usize,
) -> (Range<usize>, Vec<f64>) {
    let query = inputs[0];
    let key = inputs[1];
    let bias = inputs.get(3);
    let group = query.shape[1] / key.shape[1];
    let seen = band.map_or(0..key.shape[0], |band| (now + 1).saturating_sub(band)..now + 1);
    let score = |then: usize| {
        let pairs = row(query, now, head).iter().zip(row(key, then, head / group));
        let bias = bias.map_or(0.0, |bias| match band {
            Some(_) => element(bias, &[head, now - then]),
            None => element(bias, &[head, now, then]),
        });
        scale * pairs.map(|(q, k)| q * k).sum::<f64>() + bias
    };
    (seen.clone(), softmax(&seen.map(score).collect::<Vec<_>>()))
}

fn row(x: &Tensor<f64>, tick: usize, head: usize) -> &[f64] {
    &x.data[(tick * x.shape[1] + head) * x.shape[2]..][..x.shape[2]]
}

/// The element at `index` of `x` after broadcasting.
fn element(x: &Tensor<f64>, index: &[usize]) -> f64 {
    let own = &index[index.len() - x.shape.len()..];
    x.data[x.shape.iter().zip(own).fold(0, |at, (size, i)| at * size + i % size)]
}

pub(super) fn history(x: &Tensor<f64>, taps: usize) -> Vec<f64> {
    let channels = x.shape[1];
    let padded = [vec![0.0; (taps - 1) * channels], x.data.clone()].concat();
    padded.windows(taps * channels).step_by(channels).flatten().copied().collect()
}

pub(super) fn rope(x: &Tensor<f64>, rates: &[f64]) -> Vec<f64> {
    turn(x, rates.len(), |tick, pair| tick as f64 * rates[pair])
}

pub(super) fn time_rope(x: &Tensor<f64>, times: &Tensor<f64>, steps: &[u64]) -> Vec<f64> {
    const CIRCLE: u128 = 1 << 64;
    let nanoseconds =
        |row: &[f64]| (row[0] as u128 * (1 << 24) + row[1] as u128) * (1 << 24) + row[2] as u128;
    let in_range = times.map(|piece| piece.clamp(0.0, f64::from(1 << 24)));
    let times: Vec<_> = in_range.rows().map(|row| nanoseconds(row) % CIRCLE).collect();
    turn(x, steps.len(), |tick, pair| {
        (times[tick] * u128::from(steps[pair]) % CIRCLE) as f64 / CIRCLE as f64 * TAU
    })
}

/// Turns the first `pairs` of each head by the `angle` of its tick and pair.
fn turn(x: &Tensor<f64>, pairs: usize, angle: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    let mut turned = x.data.clone();
    for (at, head) in turned.chunks_mut(x.shape[2]).enumerate() {
        for (index, pair) in head.chunks_exact_mut(2).take(pairs).enumerate() {
            let (sin, cos) = angle(at / x.shape[1], index).sin_cos();
            (pair[0], pair[1]) = (pair[0] * cos - pair[1] * sin, pair[0] * sin + pair[1] * cos);
        }
    }
    turned
}

pub(super) fn rnn(cell: Cell, gates: &Tensor<f64>, weights: &Tensor<f64>, bias: &Tensor<f64>) -> Vec<f64> {
    let width = weights.shape[0];
    let sigmoid = |x| unary(Unary::Sigmoid, x);
    let mut hidden = vec![0.0; width];
    let mut memory = vec![0.0; width];
    let mut outputs = Vec::new();
    for input in gates.rows() {
        let recurrent = row_times_matrix(&hidden, &weights.data);
        for i in 0..width {
            let from_input = |gate: usize| input[gate * width + i];
            let from_state = |gate: usize| recurrent[gate * width + i] + bias.data[gate * width + i];
            let both = |gate| from_input(gate) + from_state(gate);
            hidden[i] = match cell {
                Cell::Lstm => {
                    memory[i] = sigmoid(both(1)) * memory[i] + sigmoid(both(0)) * both(2).tanh();
                    sigmoid(both(3)) * memory[i].tanh()
                }
                Cell::Gru => {
                    let candidate = (from_input(2) + sigmoid(both(0)) * from_state(2)).tanh();
                    (1.0 - sigmoid(both(1))) * candidate + sigmoid(both(1)) * hidden[i]
                }
            };
        }
        outputs.extend(&hidden);
    }
    outputs
}
