//! Turns each Rust block in the docs into a test, which `docs.rs` includes.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../README.md\ncargo::rerun-if-changed=../docs");
    let mut pages: Vec<_> =
        fs::read_dir("../docs")?.map(|entry| entry.map(|entry| entry.path())).collect::<Result<_, _>>()?;
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.push("../README.md".into());
    let mut tests = String::new();
    for page in pages {
        let text = fs::read_to_string(&page)?;
        let name = page.file_stem().unwrap_or_default().to_string_lossy();
        for (at, fence) in text.match_indices("```rust\n") {
            let before = &text[..at];
            let after = &text[at + fence.len()..];
            if before.lines().next_back().is_some_and(|line| line.starts_with("<!-- not run:")) {
                continue;
            }
            let (block, _) = after.split_once("```").ok_or("a block does not end")?;
            let name = name.to_lowercase().replace('-', "_");
            let line = before.lines().count() + 1;
            writeln!(tests, "#[test] fn {name}_line_{line}() -> Outcome {{")?;
            writeln!(tests, "let (_turn, event) = (enter_folder(), EVENT); {{ {block} }} Ok(()) }}")?;
        }
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("blocks.rs"), tests)?)
}
