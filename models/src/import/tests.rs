//! Imports traces that are written by hand, and holds each graph against the reference's run of its trace.

use super::cell::import_cell;
use super::hiding::Hiding;
use super::stream::{ImportedStream, Refusal, import_stream};
use super::window::import_window;
use crate::graph::{Binary, Graph, KernelAxis, Mode, NodeId, Op, Reduce, Unary};
use crate::testing::Builder;
use crate::{Constant, Plan, Precision, Split, Tensor, compare, reference};

const TICKS: usize = 24;
const WIDTH: usize = 6;
const BAND: usize = 5;

/// Writes a module at any length, and returns its output.
type Module<'a> = &'a dyn Fn(&mut Builder, usize) -> NodeId;

fn trace(module: Module, mode: Mode, ticks: usize) -> (Graph, NodeId) {
    let mut b = Builder::of_window(7, ticks, WIDTH);
    b.graph.mode = mode;
    let output = module(&mut b, ticks);
    (b.graph, output)
}

fn as_stream(module: Module, ticks: usize) -> Result<ImportedStream, Refusal> {
    let (graph, output) = trace(module, Mode::Stream, ticks);
    import_stream(&graph, &[output])
}

/// Imports the module, and requires its answers. A stream must give them at a length that was not traced.
fn imported(module: Module, mode: Mode) -> Graph {
    let (graph, ticks) = match mode {
        Mode::Stream => (as_stream(module, TICKS).unwrap().graph, 3 * TICKS),
        Mode::Window => {
            let (graph, output) = trace(module, mode, TICKS);
            (import_window(&graph, &[output], Hiding::MILDEST).unwrap(), TICKS)
        }
    };
    let rows = Plan::new(&graph, Split::NONE).unwrap().random_rows(1, ticks);
    let want = reference::evaluate(&trace(module, mode, ticks).0, &rows).unwrap();
    let got = reference::evaluate(&graph, &rows).unwrap();
    let comparison = compare(&got.data, &want.data, want.data.len() / ticks);
    assert!(comparison.passed(), "{mode:?}: {comparison}");
    graph
}

fn count(graph: &Graph, name: &str) -> usize {
    graph.nodes.iter().filter(|node| node.op.name() == name).count()
}

fn constant(b: &mut Builder, values: Tensor<f64>) -> NodeId {
    b.graph.push_constant(Constant::new(&values, Precision::F64))
}

fn number(b: &mut Builder, number: f64) -> NodeId {
    constant(b, Tensor::new([], vec![number]))
}

fn product(b: &mut Builder, x: NodeId) -> NodeId {
    let weights = b.weights(&[WIDTH, WIDTH]);
    b.graph.push(Op::Matmul, &[x, weights])
}

/// `[ticks, ticks]`, from the tick that looks and the tick that it looks at.
fn table(b: &mut Builder, ticks: usize, entry: impl Fn(usize, usize) -> f64) -> NodeId {
    constant(b, Tensor::from_fn([ticks, ticks], |at| entry(at / ticks, at % ticks)))
}

fn is_in_band(now: usize, then: usize) -> bool {
    then <= now && now - then < BAND
}

/// One head, with `steps` between its scores and its softmax.
fn attention(b: &mut Builder, steps: impl FnOnce(&mut Builder, NodeId) -> NodeId) -> NodeId {
    let [query, key, value] = [(); 3].map(|()| product(b, 0));
    let key = b.graph.push(Op::Permute { axes: vec![1, 0] }, &[key]);
    let scores = b.graph.push(Op::Matmul, &[query, key]);
    let root = number(b, 2.5);
    let scores = b.binary(Binary::Div, scores, root);
    let scores = steps(b, scores);
    let weights = b.graph.push(Op::Softmax, &[scores]);
    b.graph.push(Op::Matmul, &[weights, value])
}

fn filled(
    b: &mut Builder,
    scores: NodeId,
    ticks: usize,
    sees: fn(usize, usize) -> bool,
    fill: f64,
) -> NodeId {
    let is_seen = table(b, ticks, |now, then| sees(now, then).into());
    let fill = number(b, fill);
    b.graph.push(Op::Where, &[is_seen, scores, fill])
}

#[test]
fn constants_fold_and_moved_weights_keep_their_precision() {
    let module = |b: &mut Builder, _| {
        b.precision = Precision::Bf16;
        let stored = b.weights(&[WIDTH, WIDTH]);
        let turned = b.graph.push(Op::Permute { axes: vec![1, 0] }, &[stored]);
        let order = constant(b, Tensor::from_fn([WIDTH], |at| ((at + 1) % WIDTH) as f64));
        let picked = b.graph.push(Op::Gather { axis: 0 }, &[turned, order]);
        let hidden = b.graph.push(Op::Matmul, &[0, picked]);
        let computed = b.unary(Unary::Exp, stored);
        b.graph.push(Op::Matmul, &[hidden, computed])
    };
    for mode in [Mode::Stream, Mode::Window] {
        let graph = imported(&module, mode);
        assert_eq!(["permute", "gather", "unary"].map(|name| count(&graph, name)), [0; 3]);
        let products = graph.nodes.iter().filter(|node| node.op == Op::Matmul);
        let precisions: Vec<_> =
            products.map(|node| graph.constant(node.inputs[1]).unwrap().precision()).collect();
        assert_eq!(precisions, [Precision::Bf16, Precision::F32]);
    }
}

#[test]
fn a_written_out_norm_becomes_one_operation_in_both_modes() {
    for (mode, centered) in [Mode::Stream, Mode::Window].into_iter().flat_map(|m| [(m, true), (m, false)]) {
        let module = |b: &mut Builder, _| {
            let mean =
                |b: &mut Builder, x| b.graph.push(Op::Reduce { function: Reduce::Mean, axis: 1 }, &[x]);
            let mut x = product(b, 0);
            if centered {
                let middle = mean(b, x);
                x = b.binary(Binary::Sub, x, middle);
            }
            let squares = b.binary(Binary::Mul, x, x);
            let variance = mean(b, squares);
            let epsilon = number(b, 0.25);
            let padded = b.binary(Binary::Add, epsilon, variance);
            let inverse = b.unary(Unary::Rsqrt, padded);
            let gain = b.constant(&[WIDTH], 1.0, 0.5);
            let scaled = b.binary(Binary::Mul, gain, x);
            b.binary(Binary::Mul, inverse, scaled)
        };
        let graph = imported(&module, mode);
        assert!(graph.nodes.iter().any(|node| node.op == Op::Norm { centered, epsilon: 0.25 }));
        assert_eq!(count(&graph, "reduce"), 0);
    }
}

#[test]
fn both_modes_hide_the_same_places() {
    let fill_after_bias = |b: &mut Builder, ticks| {
        attention(b, |b, scores| {
            let bias = table(b, ticks, |now, then| -0.5 - 0.25 * (now as f64 - then as f64));
            let scores = b.binary(Binary::Add, scores, bias);
            filled(b, scores, ticks, is_in_band, -1e4)
        })
    };
    let added_mask = |b: &mut Builder, ticks| {
        attention(b, |b, scores| {
            let mask = table(b, ticks, |now, then| if is_in_band(now, then) { -0.5 } else { -1e4 });
            b.binary(Binary::Add, mask, scores)
        })
    };
    for module in [&fill_after_bias as Module, &added_mask] {
        let stream = imported(module, Mode::Stream);
        assert!(stream.nodes.iter().any(|node| matches!(node.op, Op::Attention { band: Some(BAND), .. })));

        let window = imported(module, Mode::Window);
        let layer = window.nodes.iter().find(|node| node.op.name() == "attention").unwrap();
        let bias = window.constant(layer.inputs[3]).unwrap().values().data;
        assert!((0..TICKS * TICKS).all(|at| bias[at].is_finite() == is_in_band(at / TICKS, at % TICKS)));
        assert_eq!(count(&stream, "softmax") + count(&window, "softmax"), 0);
    }
}

#[test]
fn a_row_of_nothing_but_finite_masks_hides_nothing() {
    let module = |b: &mut Builder, ticks| {
        attention(b, |b, scores| filled(b, scores, ticks, |now, then| then < now, -1e9))
    };
    assert_eq!(count(&imported(&module, Mode::Window), "attention"), 1);
    assert!(as_stream(&module, TICKS).unwrap_err().problem.contains("hides tick 0 from itself"));
}

#[test]
fn a_soft_cap_is_kept_in_both_modes() {
    let module = |b: &mut Builder, ticks| {
        attention(b, |b, scores| {
            let capped = b.unary(Unary::Tanh, scores);
            filled(b, capped, ticks, is_in_band, f64::NEG_INFINITY)
        })
    };
    for mode in [Mode::Stream, Mode::Window] {
        assert_eq!(count(&imported(&module, mode), "attention"), 0);
    }
}

#[test]
fn a_convolution_that_is_padded_at_both_ends_and_trimmed_streams() {
    let module = |b: &mut Builder, ticks| {
        let weights = b.weights(&[3, WIDTH, 4]);
        let along_time = KernelAxis { stride: 1, dilation: 2, padding: [4, 4] };
        let convolved = b.graph.push(Op::Conv { axes: vec![along_time], groups: 1 }, &[0, weights]);
        b.graph.push(Op::Slice { axis: 0, start: 0, end: ticks, step: 1 }, &[convolved])
    };
    imported(&module, Mode::Stream);
    assert_eq!(as_stream(&module, TICKS).unwrap().reach, 5);
}

#[test]
fn a_refusal_names_the_operation_of_the_original_trace() {
    let refusal = |sees: fn(usize, usize) -> bool, fill| {
        let module = |b: &mut Builder, ticks| {
            // Nothing needs these, so the simplified trace numbers its nodes otherwise.
            product(b, 0);
            attention(b, |b, scores| filled(b, scores, ticks, sees, fill))
        };
        let refusal = as_stream(&module, TICKS).unwrap_err();
        assert_eq!(trace(&module, Mode::Stream, TICKS).0.nodes[refusal.node].op, Op::Softmax);
        refusal
    };
    assert!(refusal(|now, then| then <= now + 1, -1e9).problem.contains("tick 0 attends to tick 1"));
    assert!(refusal(is_in_band, -100.0).problem.contains("does not hide"));
    let endless = refusal(|now, then| then <= now, -1e9);
    assert!(endless.try_longer && endless.problem.contains("has no band"));
}

#[test]
fn a_second_length_shows_a_number_that_depends_on_it() {
    let divided = |by: fn(usize) -> usize| {
        let module = |b: &mut Builder, ticks| {
            let divisor = number(b, by(ticks) as f64);
            b.binary(Binary::Div, 0, divisor)
        };
        as_stream(&module, TICKS).unwrap().confirm(&as_stream(&module, TICKS + 1).unwrap())
    };
    assert!(divided(|_| 3).is_ok());
    assert!(divided(|ticks| ticks).unwrap_err().problem.contains("changes with the length"));
}

#[test]
fn a_cell_is_its_one_step_in_a_loop() {
    // `total = total / 2 + outer(x, x)`, and the answer is the sums of its rows and a constant.
    let mut b = Builder::of_window(0, 1, 2);
    b.graph.mode = Mode::Stream;
    let first = constant(&mut b, Tensor::new([2, 2], vec![8.0, 0.0, 0.0, 4.0]));
    let total = b.graph.push(Op::State { next: first + 1 }, &[first]);
    let column = b.graph.push(Op::Permute { axes: vec![1, 0] }, &[0]);
    let outer = b.graph.push(Op::Matmul, &[column, 0]);
    let two = number(&mut b, 2.0);
    let halved = b.binary(Binary::Div, total, two);
    let next = b.binary(Binary::Add, halved, outer);
    b.keep(total, next);
    let sums = b.graph.push(Op::Reduce { function: Reduce::Sum, axis: 2 }, &[total]);
    let seven = constant(&mut b, Tensor::new([1, 1, 1], vec![7.0]));
    let answer = b.graph.push(Op::Concat { axis: 1 }, &[sums, seven]);

    let graph = import_cell(&b.graph, &[answer]).unwrap().graph;
    let answers = reference::answers(&graph, &[1.0, 2.0, 3.0, 0.0, 0.0, 0.0]).unwrap();
    assert_eq!(answers, [8.0, 4.0, 7.0, 7.0, 8.0, 7.0, 12.5, 4.0, 7.0]);
    assert_eq!(Plan::new(&graph, Split::NONE).unwrap().memory(), None);
}

#[test]
fn a_malformed_trace_is_an_error_in_both_modes() {
    let misfit = |b: &mut Builder, _| b.graph.push(Op::Matmul, &[0, 0]);
    assert!(as_stream(&misfit, TICKS).unwrap_err().problem.contains("does not fit"));
    let (graph, output) = trace(&misfit, Mode::Window, TICKS);
    assert!(import_window(&graph, &[output], Hiding::MILDEST).is_err());
    let (graph, output) = trace(&|b, _| product(b, 0), Mode::Window, TICKS);
    assert!(import_window(&graph, &[output + 1], Hiding::MILDEST).is_err());
}
