//! The files in `format_1/` were written by attick 0.1.0, and carry no mark. The same commands still replace
//! them.

use crate::folder::Folder;

fn with_released_files() -> Folder {
    let folder = Folder::new();
    let copy = format!("cp -R '{}/tests/outputs/format_1/.' .", env!("CARGO_MANIFEST_DIR"));
    assert_eq!(folder.outcome(&copy).0, Some(0));
    folder
}

#[test]
fn its_results_reports_and_heatmaps_are_known() {
    let folder = with_released_files();
    for (command, file) in [
        ("replay day.csv --out", "p.csv"),
        ("replay day.csv --out", "p.parquet"),
        ("replay day.csv --report", "r.html"),
        ("inspect --heatmap", "h.svg"),
    ] {
        let earlier = folder.bytes(file);
        folder.run(&format!("{command} {file} --ticks 4"));
        assert!(folder.bytes(file) != earlier, "{file}");
    }
}

#[test]
fn its_receipts_are_read() {
    let folder = with_released_files();
    // A result is up to date only for the release that made it.
    let receipt = folder.read("scores/.day.parquet.json");
    let release = concat!("attick ", env!("CARGO_PKG_VERSION"));
    folder.write("scores/.day.parquet.json", &receipt.replace("attick 0.1.0", release));
    let told = folder.run("replay day.csv --model model.safetensors --jobs 1 --out scores");
    assert!(told.contains("1 up to date") && told.contains("warming"), "{told}");

    folder.write("scores/.day.parquet.json", &receipt);
    let told = folder.run("replay day.csv --model model.safetensors --jobs 1 --out scores --ticks 4");
    assert!(told.contains("1 scored") && told.contains("scores/day.parquet"), "{told}");
}
