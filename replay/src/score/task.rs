//! One recording to score, and the rule that no result replaces an input.

use std::path::{Path, PathBuf};

use anyhow::anyhow;

use crate::output::Inputs;

/// One recording's files, and where its result goes.
#[derive(Clone, Debug)]
pub struct Task {
    pub inputs: Vec<PathBuf>,
    pub out: PathBuf,
}

impl Task {
    /// The size of its files, by which progress is counted.
    pub fn bytes(&self) -> u64 {
        self.inputs.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    }
}

/// Fails if any result would replace a recording, or the `model` file.
pub fn keep_inputs(tasks: &[Task], model: Option<&Path>) -> anyhow::Result<()> {
    let recordings = tasks.iter().flat_map(|task| &task.inputs).map(PathBuf::as_path);
    let inputs = Inputs::new(recordings.chain(model));
    tasks.iter().try_for_each(|task| keep_from_result(&inputs, task))
}

pub(super) fn keep_from_result(inputs: &Inputs, task: &Task) -> anyhow::Result<()> {
    inputs.keep_from("a result", &task.out).map_err(|error| anyhow!("{error}; choose another folder"))
}
