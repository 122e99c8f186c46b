use crate::graph::{Op, Sweep};
use crate::plan::*;
use crate::testing::{Builder, Transformer};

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
    let half = plan.clone().into_half().unwrap();
    assert_eq!((half.weight_bytes() * 2, half.ring_bytes() * 2), (plan.weight_bytes(), plan.ring_bytes()));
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
    let ahead = Op::Conv { sweeps: vec![Sweep { stride: 1, dilation: 1, padding: [1, 1] }], groups: 1 };
    assert!(refusal(ahead, |builder| vec![0, builder.weights(&[3, 4, 4])]).contains("one causal sweep"));
    assert!(refusal(Op::Permute { axes: vec![1, 0] }, |_| vec![0]).contains("ticks on axis 0"));
    assert!(refusal(Op::Softmax, |_| vec![7]).contains("expected earlier inputs"));
}
