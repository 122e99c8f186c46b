use crate::graph::{Binary, Cell, KernelAxis, Op, Unary};
use crate::plan::{Accuracy, Ahead, Encoding, Kind, Plan, Split};
use crate::testing::{Builder, Transformer};
use crate::{Constant, Graph, Precision, Tensor};
use std::collections::BTreeSet;

const EAGER: Split = Split { workers: 8, min_bytes: 32 << 10 };

fn count(plan: &Plan, is_counted: fn(&Kind) -> bool) -> usize {
    plan.stages.iter().filter(|stage| is_counted(&stage.kind)).count()
}

#[test]
fn a_transformer_layer_is_seven_stages() {
    let plan = Plan::new(&Transformer::MEDIUM.graph(0), Split::NONE).unwrap();
    assert_eq!(plan.stages.len(), 2 + 7 * 4, "{plan}");
    assert_eq!(plan.memory(), Some(4 * 127 + 1));
    assert_eq!(plan.ring_bytes(), 4 * 2 * 128 * 128 * 4);
}

#[test]
fn workers_meet_twice_a_layer_and_share_out_the_cache() {
    let plan = Plan::new(&Transformer::MEDIUM.graph(0), EAGER).unwrap();
    assert_eq!((plan.workers, count(&plan, |kind| matches!(kind, Kind::Exchange(_)))), (8, 2 * 4), "{plan}");
    assert_eq!(plan.stages.len(), 2 + 9 * 4, "{plan}");
    assert_eq!(plan.ring_bytes(), 4 * 2 * 128 * 128 * 4);
}

#[test]
fn a_head_after_a_branch_leaves_the_split_to_the_branch() {
    let shape = Transformer { pre_norm: true, gated: true, ..Transformer::new(192, 6, 1, 384, 32) };
    let plan = Plan::new(&shape.graph(0), EAGER).unwrap();
    let exchanges = plan.stages.iter().filter(|stage| matches!(stage.kind, Kind::Exchange(_)));
    assert_eq!(exchanges.map(|stage| stage.output.len).collect::<Vec<_>>(), [192, 192], "{plan}");
    assert_eq!(count(&plan, |kind| matches!(kind, Kind::General(_))), 0, "{plan}");
}

#[test]
fn half_precision_halves_weights_and_cache() {
    let plan = Plan::new(&Transformer::SMALL.graph(0), Split::NONE).unwrap();
    let half = plan.clone().with_accuracy(Accuracy::Half).unwrap();
    assert_eq!((half.weight_bytes() * 2, half.ring_bytes() * 2), (plan.weight_bytes(), plan.ring_bytes()));
}

/// The weights that are still to be read once the tick has come.
fn urgent_weights(plan: &Plan) -> usize {
    let urgent = plan.stages.iter().filter(|stage| stage.ahead == Ahead::Nothing);
    urgent.flat_map(|stage| stage.kind.matrices()).map(|matrix| matrix.rows() * matrix.columns()).sum()
}

fn encodings(plan: &Plan) -> Vec<Encoding> {
    plan.stages.iter().flat_map(|stage| stage.kind.matrices()).map(|matrix| matrix.encoding).collect()
}

#[test]
fn a_convolution_leaves_only_its_newest_tap_for_the_tick() {
    for groups in [1, 2] {
        let mut builder = Builder::new(0, 32);
        let weights = builder.weights(&[8, 32 / groups, 32]);
        let conv = Op::Conv { axes: vec![KernelAxis::causal(8, 3)], groups };
        let convolved = builder.graph.push(conv, &[0, weights]);
        let active = builder.unary(Unary::Relu, convolved);
        builder.binary(Binary::Add, active, 0);
        let plan = Plan::new(&builder.graph, Split::NONE).unwrap();
        assert_eq!(urgent_weights(&plan), 32 * 32 / groups, "{plan}");
        assert_eq!(plan.kept.iter().map(|span| span.len).sum::<usize>(), 32, "{plan}");
        assert_eq!(plan.memory(), Some(7 * 3 + 1));
    }
}

#[test]
fn a_recurrent_layer_leaves_only_its_input_for_the_tick_and_never_forgets() {
    let mut builder = Builder::new(0, 8);
    let inputs = [builder.linear(0, 64), builder.weights(&[16, 64]), builder.constant(&[64], 0.0, 1.0)];
    builder.graph.push(Op::Rnn { cell: Cell::Lstm }, &inputs);
    let plan = Plan::new(&builder.graph, Split::NONE).unwrap();
    assert_eq!(urgent_weights(&plan), 8 * 64, "{plan}");
    assert_eq!(plan.memory(), None);
}

#[test]
fn two_products_merge_only_where_that_is_less_work() {
    for (between, weights) in [(64, 32 * 32), (4, 2 * 32 * 4)] {
        let mut builder = Builder::new(0, 32);
        let first = builder.linear(0, between);
        builder.linear(first, 32);
        assert_eq!(Plan::new(&builder.graph, Split::NONE).unwrap().weight_bytes(), 4 * weights);
    }
}

#[test]
fn int8_spares_the_raw_input_and_the_head() {
    let plan = Plan::new(&Transformer::MEDIUM.graph(0), Split::NONE).unwrap();
    let found = encodings(&plan.with_accuracy(Accuracy::Int8).unwrap());
    let mut expected = vec![Encoding::I8 { rounds_inputs: true }; found.len()];
    // The first queries, keys and values, the embedding, and the head.
    for spared in [0, 2, found.len() - 1] {
        expected[spared] = Encoding::F16;
    }
    assert_eq!(found, expected);
}

#[test]
fn int8_rounds_a_weight_in_the_same_way_however_the_plan_is_split() {
    // Each weight that a device rounds, with its column's scale.
    let rounded = |graph: &Graph, split: Split| {
        let plan = Plan::new(graph, split).unwrap().with_accuracy(Accuracy::Int8).unwrap();
        let mut found = BTreeSet::new();
        for matrix in plan.stages.iter().flat_map(|stage| stage.kind.matrices()) {
            for (column, scale) in matrix.scales().into_iter().enumerate() {
                let weights = (0..matrix.rows()).map(|row| matrix.get(row, column));
                found.extend(weights.filter(|&x| x != 0.0).map(|x| (x.to_bits(), scale.to_bits())));
            }
        }
        found
    };
    // The second has shares of 5 rows, and a short last share.
    for shape in [Transformer::new(64, 4, 2, 128, 8), Transformer::new(40, 8, 2, 100, 8)] {
        let graph = shape.graph(0);
        let whole = rounded(&graph, Split::NONE);
        assert!(whole.len() > 10_000);
        for workers in [2, 3, 8] {
            let split = Split { workers, min_bytes: 0 };
            assert!(Plan::new(&graph, split).unwrap().workers > 1);
            assert!(rounded(&graph, split) == whole, "{shape:?} on {workers}");
        }
    }
}

#[test]
fn only_weights_on_an_8_bit_grid_are_stored_in_8_bits_by_default() {
    let encoding = |weight: &dyn Fn(usize) -> f64| {
        let mut builder = Builder::new(0, 32);
        let weights = Constant::new(&Tensor::from_fn([32, 32], weight), Precision::F32);
        let weights = builder.graph.push_constant(weights);
        builder.graph.push(Op::Matmul, &[0, weights]);
        encodings(&Plan::new(&builder.graph, Split::NONE).unwrap().with_accuracy(Accuracy::Exact).unwrap())[0]
    };
    let on_grid = |at: usize| ((at * 37 % 251) as f64 - 128.0) * 0.0123;
    assert_eq!(encoding(&on_grid), Encoding::I8 { rounds_inputs: false });
    assert_eq!(encoding(&|at| on_grid(at) + if at == 1000 { 1e-5 } else { 0.0 }), Encoding::F32);
}

#[test]
fn what_cannot_stream_is_refused_by_name() {
    let refusal = |op: Op, inputs: fn(&mut Builder) -> Vec<usize>| {
        let mut builder = Builder::new(0, 4);
        let inputs = inputs(&mut builder);
        builder.graph.push(op, &inputs);
        Plan::new(&builder.graph, Split::NONE).unwrap_err().to_string()
    };
    let heads = |builder: &mut Builder| vec![builder.reshape(0, &[2, 2]); 3];
    assert!(refusal(Op::Attention { scale: 1.0, band: None }, heads).contains("(attention): it has no band"));
    assert!(refusal(Op::Attention { scale: 1.0, band: Some(1 << 40) }, heads).contains("expected up to"));
    let ahead = Op::Conv { axes: vec![KernelAxis { stride: 1, dilation: 1, padding: [1, 1] }], groups: 1 };
    assert!(refusal(ahead, |builder| vec![0, builder.weights(&[3, 4, 4])]).contains("one causal kernel"));
    assert!(refusal(Op::Permute { axes: vec![1, 0] }, |_| vec![0]).contains("ticks on axis 0"));
    assert!(refusal(Op::Softmax, |_| vec![7]).contains("expected earlier inputs"));
}
