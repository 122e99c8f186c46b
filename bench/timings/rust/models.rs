//! A model with no engine: loading it, its first tick, `step` and `run`.

use std::hint::black_box;

use anyhow::Result;
use attick::{Model, Options};
use serde_json::{Value, json};

use crate::stopwatch::timed;

/// Times are the least over this many equal parts of the input.
const PARTS: usize = 16;

/// The least time that `work` takes on one of the parts, given its number.
fn best_part(mut work: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    (0..PARTS).try_fold(f64::INFINITY, |least, part| Ok(least.min(timed(|| work(part))?.0)))
}

pub fn time(path: &str, precision: &str, rows: &str, answers_path: &str) -> Result<Value> {
    let rows: Vec<f32> = bytemuck::pod_collect_to_vec(&std::fs::read(rows)?);
    let options = Options { half: precision == "half", int8: precision == "int8", ..Options::default() };
    let (load, (model, mut stream)) = timed(|| {
        let model = Model::load(path)?;
        Ok((model.clone(), model.runner(options)?.stream()?))
    })?;
    let inputs = model.inputs();
    let outputs = model.outputs();
    let ticks = rows.len() / inputs / PARTS;
    let rows_of = |part: usize| &rows[part * ticks * inputs..][..ticks * inputs];
    let (first, _) = timed(|| Ok(black_box(stream.step(&rows[..inputs])?[0])))?;
    let mut answers = vec![f32::NAN; PARTS * ticks * outputs];
    stream.run(&rows, &mut answers)?;
    let run = best_part(|part| {
        Ok(stream.run(rows_of(part), &mut answers[part * ticks * outputs..][..ticks * outputs])?)
    })?;
    // The first number is left holding the last step's first output.
    let step = best_part(|part| {
        Ok(rows_of(part)
            .chunks(inputs)
            .try_for_each(|row| stream.step(row).map(|answer| answers[0] = answer[0]))?)
    })?;
    std::fs::write(answers_path, bytemuck::cast_slice(&answers))?;
    Ok(json!({"load": load, "first": first, "step": step / ticks as f64, "run": run / ticks as f64}))
}
