use super::description::Work;
use crate::graph::{Binary, KernelAxis, NodeId, Op, Unary};
use crate::testing::Builder;
use crate::{Constant, Plan, Precision, Split, Tensor};

const TICKS: usize = 20;

fn work(builder: &Builder) -> [u64; 4] {
    let Work { whole, live, computed, urgent } =
        Plan::new(&builder.graph, Split::NONE).unwrap().window.unwrap().work;
    [whole, live, computed, urgent]
}

fn with_positions(builder: &mut Builder, width: usize) -> NodeId {
    let positions = builder.constant(&[TICKS, width], 0.0, 1.0);
    builder.binary(Binary::Add, 0, positions)
}

#[test]
fn rows_that_nothing_reads_are_not_computed() {
    let mut builder = Builder::of_window(0, TICKS, 4);
    let x = with_positions(&mut builder, 4);
    let y = builder.dense(x, 5);
    builder.rows(y, TICKS - 3, 1);
    assert_eq!(work(&builder), [20 * 20, 3 * 20, 3 * 20, 20]);
}

#[test]
fn a_convolution_computes_only_its_new_row_and_its_padded_edges() {
    for (padding, computed, urgent) in [([0, 0], 1, 1), ([2, 0], 3, 1), ([1, 1], 3, 2)] {
        let mut builder = Builder::of_window(0, TICKS, 4);
        let weights = builder.weights(&[3, 4, 5]);
        let axis = KernelAxis { stride: 1, dilation: 1, padding };
        builder.graph.push(Op::Conv { axes: vec![axis], groups: 1 }, &[0, weights]);
        let rows = (TICKS - 2 + padding[0] + padding[1]) as u64;
        assert_eq!(work(&builder), [rows, rows, computed, urgent].map(|rows| rows * 60), "{padding:?}");
    }
}

#[test]
fn rows_are_kept_though_the_graph_holds_time_last() {
    let mut builder = Builder::of_window(0, TICKS, 4);
    let weights = builder.weights(&[3, 4, 5]);
    let axis = KernelAxis { stride: 1, dilation: 2, padding: [4, 4] };
    let convolved = builder.graph.push(Op::Conv { axes: vec![axis], groups: 1 }, &[0, weights]);
    let cropped = builder.graph.push(Op::Slice { axis: 0, start: 0, end: TICKS, step: 1 }, &[convolved]);
    let both = builder.graph.push(Op::Concat { axis: 1 }, &[cropped, 0]);
    let time_last = builder.permuted(both, &[1, 0]);
    let activated = builder.unary(Unary::Relu, time_last);
    let time_first = builder.permuted(activated, &[1, 0]);
    let weights = builder.weights(&[2, 9, 2]);
    builder.graph.push(Op::Conv { axes: vec![KernelAxis::causal(2, 3)], groups: 1 }, &[time_first, weights]);
    // The new row and, at the padded edge, rows 1 and 3 and then rows 1, 2, 3, 4 and 6.
    assert_eq!(work(&builder)[2], 3 * 60 + 6 * 36);
}

#[test]
fn a_causal_model_with_absolute_positions_waits_for_one_row() {
    for is_causal in [true, false] {
        let mut builder = Builder::of_window(0, TICKS, 8);
        let x = with_positions(&mut builder, 8);
        let heads = builder.shaped(x, &[TICKS, 2, 4]);
        let mask = |at: usize| if is_causal && at % TICKS > at / TICKS { f64::NEG_INFINITY } else { 0.0 };
        let mask =
            builder.graph.push_constant(Constant::new(&Tensor::from_fn([TICKS; 2], mask), Precision::F32));
        let attended =
            builder.graph.push(Op::Attention { scale: 1.0, band: None }, &[heads, heads, heads, mask]);
        let attended = builder.shaped(attended, &[TICKS, 8]);
        builder.dense(attended, 3);
        let last_row = 20 * 16 + 24;
        assert_eq!(work(&builder)[3], if is_causal { last_row } else { 20 * last_row });
    }
}

#[test]
fn a_product_after_positions_is_still_computed_once_a_tick() {
    let mut builder = Builder::of_window(0, TICKS, 32);
    let x = with_positions(&mut builder, 32);
    builder.dense(x, 5);
    assert_eq!(work(&builder)[2], 32 * 5);
}

#[test]
fn products_in_a_row_become_one_only_where_that_is_less_work() {
    for (between, activation, expected) in [(6, None, 36), (2, None, 24), (6, Some(Unary::Relu), 72)] {
        let mut builder = Builder::of_window(0, TICKS, 6);
        let x = builder.dense(0, between);
        let x = activation.map_or(x, |function| builder.unary(function, x));
        builder.dense(x, 6);
        assert_eq!(work(&builder)[2], expected);
    }
}

#[test]
fn what_cannot_be_planned_is_refused_by_name() {
    let refusal = |builder: &Builder| Plan::new(&builder.graph, Split::NONE).unwrap_err().to_string();
    let mut builder = Builder::of_window(0, TICKS, 2);
    builder.graph.push(Op::Gather { axis: 0 }, &[0, 0]);
    assert_eq!(
        refusal(&builder),
        "operation 1 (gather): expected the table to be constant, but the input changes it"
    );

    let mut builder = Builder::of_window(0, 1 << 13, 1);
    let row = builder.shaped(0, &[1, 1 << 13]);
    builder.binary(Binary::Mul, 0, row);
    assert_eq!(
        refusal(&builder),
        "operation 2 (binary): expected up to 33554432 numbers in a result, found 67108864"
    );
}

#[test]
fn rows_are_kept_though_some_columns_are_picked_twice() {
    let mut builder = Builder::of_window(0, TICKS, 6);
    let pairs = [0.0, 1.0, 4.0, 5.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0];
    let pairs =
        builder.graph.push_constant(Constant::new(&Tensor::new([10], pairs.to_vec()), Precision::F32));
    let picked = builder.graph.push(Op::Gather { axis: 1 }, &[0, pairs]);
    let tokens = builder.shaped(picked, &[5 * TICKS, 2]);
    builder.dense(tokens, 32);
    assert_eq!(work(&builder)[2], 5 * 2 * 32);
}

#[test]
fn a_product_within_each_tick_is_computed_once() {
    let mut builder = Builder::of_window(0, TICKS, 12);
    let left = builder.shaped(0, &[TICKS, 4, 3]);
    let right = builder.shaped(0, &[TICKS, 3, 4]);
    builder.graph.push(Op::Matmul, &[left, right]);
    assert_eq!(work(&builder)[2], 4 * 3 * 4);
}

#[test]
fn only_a_large_window_takes_threads() {
    for (width, threads) in [(16, 1), (256, 1), (512, 3)] {
        let mut builder = Builder::of_window(0, TICKS, width);
        let x = with_positions(&mut builder, width);
        let x = builder.unary(Unary::Tanh, x);
        builder.dense(x, width);
        let plan = Plan::new(&builder.graph, Split::NONE).unwrap().on_threads(3);
        assert_eq!(plan.window.unwrap().thread_count(), threads);
    }
}
