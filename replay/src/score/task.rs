//! One recording to score, and the rule that no result replaces an input.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use attick_market::recordings;

use crate::output::Inputs;

/// One recording's files, and where its result goes.
#[derive(Clone, Debug)]
pub struct Task {
    /// The files that are read as one feed, or one folder of them.
    pub inputs: Vec<PathBuf>,
    /// The file of predictions. Its receipt is written beside it.
    pub out: PathBuf,
}

impl Task {
    /// Its inputs, with a folder's files in place of the folder.
    fn files(&self) -> Vec<PathBuf> {
        match &self.inputs[..] {
            [folder] if folder.is_dir() => recordings(&self.inputs).unwrap_or_default().concat(),
            files => files.to_vec(),
        }
    }

    /// The size of its files, by which progress is counted.
    pub fn bytes(&self) -> u64 {
        self.files().iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    }
}

/// Fails if any result would replace a recording, or the `model` file.
pub fn keep_inputs(tasks: &[Task], model: Option<&Path>) -> anyhow::Result<()> {
    let inputs = Inputs::new(tasks.iter().flat_map(Task::files).chain(model.map(Path::to_owned)));
    tasks.iter().try_for_each(|task| keep_from_result(&inputs, task))
}

pub(super) fn keep_from_result(inputs: &Inputs, task: &Task) -> anyhow::Result<()> {
    inputs.keep_from("a result", &task.out).map_err(|error| anyhow!("{error}; choose another folder"))
}
