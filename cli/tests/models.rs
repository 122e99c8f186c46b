//! `verify`, `inspect` and `bench`, through the real binary.

use assert_cmd::Command;
use attick_models::ModelFile;
use attick_models::testing::{Transformer, model_file};
use tempfile::NamedTempFile;

fn small() -> ModelFile {
    model_file(Transformer::SMALL.graph(0), Some(r#"{"levels": 10}"#))
}

fn saved(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

/// The exit code, and standard output followed by standard error.
fn attick(args: &str, model: &[u8]) -> (i32, String) {
    let file = saved(model);
    let mut command = Command::new(env!("CARGO_BIN_EXE_attick"));
    let output = command.args(args.split(' ')).arg(file.path()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn verify_passes_a_right_device_over_the_warm_up_and_1000_ticks() {
    let (code, text) = attick("verify --model", &small().to_bytes());
    assert_eq!((code, text.matches("ok ").count(), text.matches("1127 ticks").count()), (0, 3, 2), "{text}");
}

#[test]
fn verify_fails_on_a_wrong_stored_answer_and_bench_does_not_time_it() {
    let mut file = small();
    file.check.answer[5] += 0.01;
    let (code, text) = attick("verify --device reference --model", &file.to_bytes());
    assert!(code == 1 && text.contains("tick 1, output 2"), "{text}");
    let (code, text) = attick("bench --model", &file.to_bytes());
    assert!(code == 1 && text.contains("not timed"), "{text}");
}

#[test]
fn verify_reports_the_error_of_half_precision() {
    let (code, text) = attick("verify --half --model", &small().to_bytes());
    assert!(code == 1 && text.contains("worst error"), "{text}");
    assert!(text.contains("FAILED cpu steps") && text.contains("FAILED cpu bursts"), "{text}");
    assert_eq!(attick("verify --half --tolerance 0.05 --model", &small().to_bytes()).0, 0);
}

#[test]
fn verify_says_how_often_int8_changes_the_largest_output() {
    // Among many outputs, the two largest are often close.
    let model =
        model_file(Transformer { outputs: 64, ..Transformer::SMALL }.graph(0), Some(r#"{"levels": 10}"#));
    let (_, text) = attick("verify --int8 --model", &model.to_bytes());
    let percent = text.split("largest output changes in ").nth(1).and_then(|rest| rest.split('%').next());
    let percent: f64 = percent.expect(&text).parse().unwrap();
    assert!(percent > 0.0 && percent < 5.0, "{text}");
    assert_eq!(attick("verify --int8 --tolerance 0.5 --model", &small().to_bytes()).0, 0);
    assert_eq!(attick("verify --int8 --model", &small().to_bytes()).0, 1);
}

#[test]
fn verify_refuses_to_check_nothing() {
    let (code, text) = attick("verify --ticks 0 --model", &small().to_bytes());
    assert!(code == 1 && text.contains("found none to check"), "{text}");
}

#[test]
fn inspect_shows_the_warm_up_and_the_plan() {
    let (code, text) = attick("inspect", &small().to_bytes());
    assert_eq!(code, 0, "{text}");
    for expected in
        ["warm-up   127 ticks", "the cache is 32.8 kB", "attention, 4 heads of 8, 4 key heads, band 64, rope"]
    {
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
}

#[test]
fn inspect_shows_input_names_and_metadata_as_text() {
    let input_names = (0..40).map(|input| format!("x{input}")).collect();
    let metadata = serde_json::from_str(r#"{"trained": "\u001b[2J\u009b", "epochs": 3}"#).unwrap();
    let (code, text) = attick("inspect", &ModelFile { input_names, metadata, ..small() }.to_bytes());
    assert!(
        code == 0 && text.contains(r#"names     ["x0", "x1","#) && text.contains(r#""epochs":3"#),
        "{text}"
    );
    assert!(!text.contains(['\u{1b}', '\u{9b}']), "{text}");
}

#[test]
fn input_names_must_be_distinct_and_agree_with_the_recipe() {
    let recipe_names = attick::Model::from_file(&small()).unwrap().input_names().unwrap().to_vec();
    let refusal = |change: fn(&mut Vec<String>)| {
        let mut file = ModelFile { input_names: recipe_names.clone(), ..small() };
        change(&mut file.input_names);
        attick::Model::from_file(&file).unwrap_err().to_string()
    };
    assert!(refusal(|names| names.truncate(3)).contains("expected 40 input names, found 3"));
    assert!(refusal(|names| names[1].clear()).contains("found none for input 1"));
    assert!(refusal(|names| names[1] = names[0].clone()).contains("\"ask_bps_1\" twice"));
    assert!(refusal(|names| names.swap(0, 2)).contains("found \"ask_bps_1\" as input 2"));
}

#[test]
fn bench_gives_ordered_percentiles_and_a_floor() {
    let (code, text) = attick("bench --seconds 0 --json --model", &small().to_bytes());
    assert_eq!(code, 0, "{text}");
    let json: serde_json::Value = serde_json::from_str(&text).unwrap();
    let times = ["p50_ns", "p99_ns", "p999_ns", "max_ns"].map(|key| json[key].as_u64().unwrap());
    assert!(times[0] > 0 && times.is_sorted() && json["floor_ns"].as_u64() > Some(0), "{text}");
}

#[test]
fn a_bad_model_gets_one_line_that_names_the_file_and_the_cause() {
    let whole = small().to_bytes();
    let mut damaged = whole.clone();
    *damaged.last_mut().unwrap() ^= 1;
    let wrong_recipe = ModelFile { recipe: Some(r#"{"levels": 2}"#.into()), ..small() }.to_bytes();
    let cases: [(&[u8], _); 4] = [
        (&[], "expected a whole safetensors file, found 0 bytes"),
        (&whole[..whole.len() / 2], "expected a whole safetensors file"),
        (&damaged, "damaged: expected checksum"),
        (&wrong_recipe, "expected 40 columns from the feature recipe, found 8"),
    ];
    for (bytes, cause) in cases {
        let (code, text) = attick("inspect", bytes);
        assert!(
            code == 1 && text.lines().count() == 1 && text.contains(".tmp") && text.contains(cause),
            "{text}"
        );
    }
}
