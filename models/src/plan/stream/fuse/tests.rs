use crate::graph::{Binary, Graph, NodeId, Op, Unary};
use crate::plan::{Ahead, Fused, Grid, Kind, Plan, Split};
use crate::testing::{Builder, mamba, random_cells};

fn fused_stages(plan: &Plan) -> impl Iterator<Item = &Fused> {
    plan.stages
        .iter()
        .filter_map(|stage| if let Kind::Fused(fused) = &stage.kind { Some(fused) } else { None })
}

/// A state of 16 numbers, which `next` makes from its old value. The input has 8.
fn cell(next: impl FnOnce(&mut Builder, NodeId) -> NodeId) -> Graph {
    let mut builder = Builder::new(0, 8);
    let state = builder.state(&[16]);
    let next = next(&mut builder, state);
    builder.linear(next, 2);
    builder.keep(state, next);
    builder.graph
}

#[test]
fn a_state_space_layer_passes_over_its_state_once() {
    let plan = Plan::new(&mamba(0), Split::NONE).unwrap();
    let whole_state = Grid { groups: 1, terms: 16, lanes: 256 };
    let passes: Vec<_> =
        fused_stages(&plan).filter(|fused| fused.grid.points() >= whole_state.points()).collect();
    assert_eq!(passes.len(), 4, "{plan}");
    assert!(passes.iter().all(|fused| fused.grid == whole_state && fused.updates_state()), "{plan}");
    assert!(plan.stages.iter().all(|stage| stage.output.len < whole_state.points()), "{plan}");
    assert_eq!(plan.loops(), []);
    assert_eq!(plan.ring_bytes(), 4 * (16 + 3) * 256 * size_of::<f32>());
    assert_eq!(plan.memory(), None);
}

#[test]
fn only_the_product_with_the_state_is_on_the_loop_and_it_runs_ahead() {
    let graph = cell(|b, state| {
        let own = b.linear(state, 16);
        let given = b.linear(0, 16);
        let sum = b.binary(Binary::Add, own, given);
        b.unary(Unary::Tanh, sum)
    });
    let plan = Plan::new(&graph, Split::NONE).unwrap();
    let [stages] = &plan.loops()[..] else { panic!("expected one loop:\n{plan}") };
    let looped = &plan.stages[stages.clone()];
    let aheads: Vec<_> = looped.iter().map(|stage| stage.ahead).collect();
    assert_eq!(aheads, [Ahead::Whole, Ahead::Whole, Ahead::Nothing], "{plan}");
    assert_eq!(looped[1].kind.matrices()[0].rows(), 16);
}

#[test]
fn layers_whose_states_share_a_tensor_get_a_stage_each() {
    let graph = cell(|b, both| {
        let mut x = 0;
        let layers = [0, 8].map(|start| {
            let own = b.columns(both, start, 8);
            let given = b.linear(x, 8);
            x = b.binary(Binary::Max, own, given);
            x
        });
        b.graph.push(Op::Concat { axis: 1 }, &layers)
    });
    let plan = Plan::new(&graph, Split::NONE).unwrap();
    assert_eq!(plan.loops(), [], "{plan}");
    assert_eq!(
        plan.save_slots(1, |slot, numbers| numbers.fill(slot.ring as f32)).rings,
        [[[0.0; 8], [1.0; 8]].concat()]
    );
}

#[test]
fn the_random_cells_have_states_in_place_and_on_loops() {
    let plans: Vec<_> = (0..40).map(|seed| Plan::new(&random_cells(seed), Split::NONE).unwrap()).collect();
    let with_loops = plans.iter().filter(|plan| !plan.loops().is_empty()).count();
    assert!((8..32).contains(&with_loops), "{with_loops}");
}

#[test]
fn a_malformed_state_is_refused() {
    let refusal = |graph: Graph| Plan::new(&graph, Split::NONE).unwrap_err().to_string();
    let mut narrow = cell(|_, state| state);
    narrow.nodes[2].op = Op::State { next: 0 };
    assert!(refusal(narrow).contains("expected a next value of shape [1, 16], found [1, 8]"));
    let through_history = cell(|b, state| {
        let history = b.graph.push(Op::History { taps: 2 }, &[state]);
        let flat = b.flatten(history);
        b.columns(flat, 0, 16)
    });
    assert!(refusal(through_history).contains("cannot lie on a state's loop"));
    let mut missing = cell(|_, state| state);
    missing.nodes[2].op = Op::State { next: usize::MAX };
    assert!(refusal(missing).contains("found none"));
}
