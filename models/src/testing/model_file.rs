//! A graph as a whole model.

use crate::{Check, Graph, ModelFile, Plan, Split, reference};

/// Wraps a graph as a model. Its stored answer is the reference's, and covers only a few ticks.
pub fn model_file(graph: Graph, recipe: Option<&str>) -> ModelFile {
    let plan = Plan::new(&graph, Split::NONE).expect("a valid graph");
    let input = plan.random_rows(0, graph.unanswered() + 4);
    let answer = reference::answers(&graph, &input).expect("whole rows");
    let output_names = (0..plan.output.len).map(|output| format!("output_{output}")).collect();
    ModelFile {
        recipe: recipe.map(str::to_owned),
        warm_up: plan.memory().is_none().then_some(plan.reach),
        ..ModelFile::new(graph, output_names, Check { input, answer })
    }
}
