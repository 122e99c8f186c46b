use super::contents::{ColumnStatistics, ModelFile};
use crate::graph::{Mode, Op};
use crate::testing::{Builder, model_file, random_cells, random_graph};

/// Two layers that share one matrix.
fn tied() -> ModelFile {
    let mut builder = Builder::new(0, 2);
    let weights = builder.weights(&[2, 2]);
    let first = builder.graph.push(Op::Matmul, &[0, weights]);
    builder.graph.push(Op::Matmul, &[first, weights]);
    model_file(builder.graph, Some("{}"))
}

fn with_header(bytes: &[u8], change: impl Fn(&str) -> String) -> Vec<u8> {
    let (len, rest) = bytes.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*len) as usize);
    let header = change(str::from_utf8(header).unwrap());
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn every_model_comes_back_as_it_was() {
    for file in (0..30).map(|seed| model_file(random_graph(seed), None)).chain([tied()]) {
        assert_eq!(ModelFile::from_bytes(&file.to_bytes()).unwrap().0, file);
    }
}

#[test]
fn only_a_model_with_a_state_has_format_3() {
    let file = model_file(random_cells(3), None);
    assert_eq!(ModelFile::from_bytes(&file.to_bytes()).unwrap().0, file);
    assert!(String::from_utf8_lossy(&file.to_bytes()).contains(r#""attick.format":"3""#));
    assert!(String::from_utf8_lossy(&tied().to_bytes()).contains(r#""attick.format":"1""#));
}

#[test]
fn a_window_keeps_its_mode_and_its_static_inputs() {
    let mut file = tied();
    file.graph.mode = Mode::Window;
    file.graph.statics = 1;
    assert_eq!(ModelFile::from_bytes(&file.to_bytes()).unwrap().0, file);
}

#[test]
fn input_names_and_metadata_are_kept_and_are_part_of_the_version() {
    let (_, plain_version) = ModelFile::from_bytes(&tied().to_bytes()).unwrap();
    let metadata = serde_json::from_str(r#"{"rate": 0.1, "days": ["a\"b", null], "seed": 7}"#).unwrap();
    let named = ModelFile { input_names: vec!["spread".into(), "größe".into()], ..tied() };
    for file in [named, ModelFile { metadata, ..tied() }] {
        let (read, version) = ModelFile::from_bytes(&file.to_bytes()).unwrap();
        assert_eq!(read, file);
        assert_ne!(version, plain_version);
    }
}

#[test]
fn a_file_of_format_1_opens_whole_and_keeps_its_version_when_written_again() {
    let (file, version) =
        ModelFile::from_bytes(include_bytes!("released/named_outputs.safetensors")).unwrap();
    assert_eq!(version, 0x759e_0945_d4ad_457c, "the version that attick 0.1.0 gave when it wrote the file");
    assert_eq!(file.output_names, ["up", "down"]);
    assert!(file.input_names.is_empty() && file.metadata.is_empty());
    let answers = crate::reference::answers(&file.graph, &file.check.input).unwrap();
    assert!(crate::compare(&answers, &file.check.answer, 2).passed());
    assert_eq!(ModelFile::from_bytes(&file.to_bytes()).unwrap(), (file, version));
}

#[test]
fn models_that_the_released_product_exported_give_pytorchs_answers() {
    let released: [(&str, &[u8]); 4] = [
        ("attention", include_bytes!("released/transformer.safetensors")),
        ("rnn", include_bytes!("released/lstm.safetensors")),
        ("conv", include_bytes!("released/convolution.safetensors")),
        ("attention", include_bytes!("released/window.safetensors")),
    ];
    for (operation, bytes) in released {
        let (file, version) = ModelFile::from_bytes(bytes).unwrap();
        assert!(file.graph.nodes.iter().any(|node| node.op.name() == operation));
        let answers = crate::reference::answers(&file.graph, &file.check.input).unwrap();
        assert!(crate::compare(&answers, &file.check.answer, file.output_names.len()).passed());
        assert_eq!(ModelFile::from_bytes(&file.to_bytes()).unwrap(), (file, version));
    }
}

#[test]
fn input_statistics_are_kept_without_a_new_format() {
    let column = ColumnStatistics { mean: 50_000.25, deviation: 0.0 };
    let file = ModelFile { input_statistics: vec![column; 2], ..tied() };
    assert_eq!(ModelFile::from_bytes(&file.to_bytes()).unwrap().0, file);
    assert!(String::from_utf8_lossy(&file.to_bytes()).contains(r#""attick.format":"1""#));

    let too_few = ModelFile { input_statistics: vec![column], ..tied() };
    let refusal = ModelFile::from_bytes(&too_few.to_bytes()).unwrap_err().to_string();
    assert_eq!(refusal, "expected attick.input_statistics of shape [2, 2], found [1, 2]");
}

#[test]
fn a_flipped_bit_is_refused_or_changes_nothing_and_a_cut_is_refused() {
    let bytes = tied().to_bytes();
    let original = ModelFile::from_bytes(&bytes).unwrap();
    for bit in 0..8 * bytes.len() {
        let mut flipped = bytes.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert!(ModelFile::from_bytes(&flipped).map_or(true, |read| read == original), "bit {bit}");
    }
    assert!((0..bytes.len()).all(|len| ModelFile::from_bytes(&bytes[..len]).is_err()));
}

#[test]
fn tensors_need_not_be_aligned() {
    for spaces in 0..8 {
        let bytes =
            with_header(&tied().to_bytes(), |header| header.trim_end().to_owned() + &" ".repeat(spaces));
        assert_eq!(ModelFile::from_bytes(&bytes).unwrap().0, tied());
    }
}

#[test]
fn refusals_name_their_cause() {
    let refusal = |from: &str, to: &str| {
        ModelFile::from_bytes(&with_header(&tied().to_bytes(), |header| header.replace(from, to)))
            .unwrap_err()
            .to_string()
    };
    assert_eq!(refusal("attick.check.input", "constant.1"), "two tensors are named \"constant.1\"");
    assert!(
        refusal(r#"format":"1""#, r#"format":"4""#).contains("expected model format 1 to 3, found \"4\"")
    );
    assert!(refusal("attick.format", "other").contains("expected a model written by attick.export"));
    assert!(refusal("F32", "I32").contains("expected floats, found I32"));
}

#[test]
fn a_file_may_be_cut_after_it_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    tied().write(&path).unwrap();
    let (read, _) = ModelFile::read(&path).unwrap();
    std::fs::write(&path, b"").unwrap();
    assert_eq!(read, tied());
}
