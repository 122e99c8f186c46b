//! What `half` and `int8` cost a model, on the rows that its user gave.

use attick::{Model, Options, Runner, compare};
use attick_models::largest_changes;

/// The worst error over an output's root mean square, and the share of answers whose largest output changes.
pub type Cost = (f64, Option<f64>);

/// Compares with the exact answers, where those are finite. Each of `histories` is one stream's rows, with
/// their static columns. `None` if there is no such answer, or if the weights do not fit the precision.
pub fn cost(model: &Model, options: Options, histories: &[Vec<f32>]) -> Result<Option<Cost>, attick::Error> {
    let exact = model.shared_runner(Options::default())?;
    let Ok(rounded) = model.runner(options) else { return Ok(None) };
    let outputs = model.outputs();
    let mut got = Vec::new();
    let mut want = Vec::new();
    for rows in histories {
        let right = answers(model, &exact, rows)?;
        for (answer, right) in answers(model, &rounded, rows)?.chunks(outputs).zip(right.chunks(outputs)) {
            if right.iter().all(|x| x.is_finite()) {
                got.extend_from_slice(answer);
                want.extend(right.iter().map(|&x| f64::from(x)));
            }
        }
    }
    let cost = || (compare(&got, &want, outputs).relative_error(), largest_changes(&got, &want, outputs));
    Ok((!want.is_empty()).then(cost))
}

/// A new stream's answers to rows that include their static columns. They are NaN while a window fills.
pub fn answers(model: &Model, runner: &Runner, rows: &[f32]) -> Result<Vec<f32>, attick::Error> {
    let inputs = model.inputs();
    let columns = inputs + model.statics();
    let ticks: Vec<f32> = rows.chunks(columns).flat_map(|row| &row[..inputs]).copied().collect();
    Ok(runner.stream_with(&rows[inputs..columns])?.step_through(&ticks)?)
}
