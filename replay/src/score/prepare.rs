//! All that is decided before any recording is scored.

use std::path::{Path, PathBuf};

use attick::Model;

use super::naming::plan;
use super::settings::Settings;
use super::task::{Task, keep_inputs};
use crate::source::purpose;

/// Makes `folder`, and gives a task for each recording in `paths`. `extension` is `csv` or `parquet`. No
/// result will replace a recording, or the model's file at `model_path`.
pub fn prepare(
    model: &Model,
    model_path: Option<&Path>,
    paths: &[PathBuf],
    folder: &Path,
    extension: &str,
    settings: &mut Settings,
) -> anyhow::Result<Vec<Task>> {
    settings.engine.check(model)?;
    let tasks = plan(paths, folder, extension, settings.feed.merge)?;
    if settings.overwrite {
        keep_inputs(&tasks, model_path)?;
    }
    if model.input_names().is_none() {
        let purpose = purpose(model)?;
        // A recording that cannot be opened fails in its own turn.
        let first = tasks.iter().find_map(|task| settings.source(task).open(purpose.clone()).ok());
        settings.input_names = first.map(|feed| feed.input_names().to_vec()).unwrap_or_default();
    }
    Ok(tasks)
}
