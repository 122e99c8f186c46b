//! A model that has no finite answer to random rows, which are negative half of the time.

#[path = "common/folder.rs"]
mod folder;

use attick_models::graph::{Op, Unary};
use attick_models::{Check, Graph, ModelFile, reference};
use folder::Folder;

#[test]
fn verify_checks_a_model_of_log_prices_on_its_stored_rows() {
    let mut graph = Graph::default();
    let prices = graph.push(Op::Input { shape: vec![1, 2], time_axis: 0 }, &[]);
    graph.push(Op::Unary { function: Unary::Log }, &[prices]);
    let input = vec![100.0, 101.0, 99.5, 102.0, 98.0, 103.0];
    let answer = reference::answers(&graph, &input).unwrap();
    let file = ModelFile::new(graph, vec!["bid".into(), "ask".into()], Check { input, answer });
    let folder = Folder::new();
    file.write(&folder.path("logarithms")).unwrap();

    let told = folder.run("verify --model logarithms");
    assert_eq!(told.matches("1001 ticks of the stored rows").count(), 2, "{told}");
    assert!(!folder.run("verify --model vectors").contains("stored rows"));
    folder.write("negative.csv", "a,b\n1,-1\n");
    assert_eq!(folder.outcome("attick verify negative.csv --model logarithms").0, Some(1));
}
