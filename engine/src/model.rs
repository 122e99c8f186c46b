//! A loaded model.

use crate::definition::Definition;
use crate::error::Error;
use crate::options::{Device, Options};
use crate::runner::Runner;
use crate::stream::Stream;
use attick_models::{Comparison, Metadata, ModelFile, Plan, compare, reference};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

/// Each runner takes multiprocessors of its own, so a few have to do for any number of streams.
const RUNNER_GROWTH: usize = 8;

/// Immutable, and cheap to clone and to share between threads.
#[derive(Clone)]
pub struct Model {
    pub(crate) definition: Arc<Definition>,
    /// Those of [`Model::shared_runner`].
    runners: Arc<Mutex<Vec<(Options, Runner)>>>,
}

impl Model {
    /// Reads and checks a model file. The file may change or vanish afterwards.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        ModelFile::read(path)
            .and_then(Self::new)
            .map_err(|problem| Error::Load { path: path.into(), problem })
    }

    /// As [`load`](Self::load), for a file's content that is already in memory. The bytes are copied.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Ok(ModelFile::from_bytes(bytes).and_then(Self::new)?)
    }

    /// A model that was built in memory, with the checks and the version that it would have from a file.
    pub fn from_file(file: &ModelFile) -> Result<Self, Error> {
        Self::from_bytes(&file.to_bytes())
    }

    fn new((file, version): (ModelFile, u64)) -> Result<Self, attick_models::Error> {
        Ok(Self { definition: Arc::new(Definition::new(file, version)?), runners: Arc::default() })
    }

    /// The numbers in one row of input.
    pub fn inputs(&self) -> usize {
        self.definition.inputs
    }

    /// The name of each number in a row: those given at export, or else the recipe's. `None` without either.
    pub fn input_names(&self) -> Option<&[String]> {
        Some(self.definition.input_names.as_slice()).filter(|names| !names.is_empty())
    }

    /// What was given as `metadata` at export.
    pub fn metadata(&self) -> &Metadata {
        &self.file().metadata
    }

    /// The numbers that are given once for each stream, and not with every tick.
    pub fn statics(&self) -> usize {
        self.file().graph.statics
    }

    /// The ticks that a window model takes for each answer; `None` in stream mode.
    pub fn window(&self) -> Option<usize> {
        self.file().graph.window()
    }

    /// A stream's first ticks, which have no answer because they do not fill the window.
    pub fn unanswered(&self) -> usize {
        self.definition.unanswered
    }

    /// The numbers in one answer.
    pub fn outputs(&self) -> usize {
        self.plan().output.len
    }

    /// One name for each number of an answer, in the same order.
    pub fn output_names(&self) -> &[String] {
        &self.file().output_names
    }

    /// The feature recipe as JSON, or `None` for a model that takes plain vectors.
    pub fn recipe(&self) -> Option<&str> {
        self.file().recipe.as_deref()
    }

    /// The levels on each side that a feed must carry for the recipe, or `None` without a recipe.
    pub fn levels_needed(&self) -> Option<usize> {
        let recipe = attick_market::Recipe::from_json(self.recipe()?).expect("it was checked on loading");
        Some(recipe.levels_needed())
    }

    /// The checksum of everything in the model file.
    pub fn version(&self) -> u64 {
        self.definition.version
    }

    /// The tick of this number, counted from 1, is the first whose answer has all the history that it needs.
    pub fn warm_up(&self) -> u64 {
        self.plan().reach.max(self.file().warm_up.unwrap_or(0))
    }

    /// The ticks on which an answer depends; `None` if recurrent state carries all of them.
    pub fn memory(&self) -> Option<u64> {
        self.plan().memory()
    }

    /// Near enough the memory of one stream to budget by.
    pub fn stream_bytes(&self) -> usize {
        self.plan().stream_bytes() * 11 / 10
    }

    /// All that the file holds: the graph with its weights, the recipe, the names and the metadata.
    pub fn file(&self) -> &ModelFile {
        &self.definition.file
    }

    /// The plan for one worker in full precision.
    pub fn plan(&self) -> &Plan {
        &self.definition.plan
    }

    /// Seeded rows that this model accepts.
    pub fn random_rows(&self, seed: u64, ticks: usize) -> Vec<f32> {
        self.without_statics(&self.plan().random_rows(seed, ticks))
    }

    /// The static inputs with which the model was checked at export.
    pub fn stored_statics(&self) -> &[f32] {
        &self.file().check.input[self.inputs()..][..self.statics()]
    }

    fn without_statics(&self, rows: &[f32]) -> Vec<f32> {
        rows.chunks(self.plan().input.len).flat_map(|row| &row[..self.inputs()]).copied().collect()
    }

    /// The float64 answers to a stream's whole history, from the first tick that has one. Each of `rows` is
    /// followed by the static inputs, if the model has any.
    pub fn reference(&self, rows: &[f32]) -> Result<Vec<f64>, Error> {
        Ok(reference::answers(&self.file().graph, rows)?)
    }

    /// Steps a new stream through the input stored at export, and compares with PyTorch's stored answer.
    pub fn check(&self, runner: &Runner) -> Result<Comparison, Error> {
        let check = &self.file().check;
        let mut stream = runner.stream_with(self.stored_statics())?;
        let answers = stream.step_through(&self.without_statics(&check.input))?;
        Ok(compare(&answers[self.unanswered() * self.outputs()..], &check.answer, self.outputs()))
    }

    /// Packs the weights for a device.
    pub fn runner(&self, options: Options) -> Result<Runner, Error> {
        Runner::new(self.definition.clone(), options, None)
    }

    /// The same runner for the same options, so that all its streams share one copy of the weights. When a
    /// GPU's runners are full, it is a new and larger one.
    pub fn shared_runner(&self, options: Options) -> Result<Runner, Error> {
        // Helper threads spin for as long as their runner lives, so the model must not keep it.
        if options.threads > 1 {
            return self.runner(options);
        }
        let mut runners = self.runners.lock().unwrap_or_else(PoisonError::into_inner);
        let mut max_streams = options.max_streams;
        for (_, runner) in runners.iter().filter(|(known, _)| *known == options) {
            if !runner.is_full() {
                return Ok(runner.clone());
            }
            max_streams *= RUNNER_GROWTH;
        }
        self.runner(Options { max_streams, ..options })
            .inspect(|runner| runners.push((options, runner.clone())))
    }

    /// A new stream of a [shared runner](Self::shared_runner).
    pub fn shared_stream(&self, options: Options) -> Result<Stream, Error> {
        loop {
            let runner = self.shared_runner(options)?;
            match runner.stream() {
                // Another thread has taken its last stream meanwhile.
                Err(_) if runner.is_full() => {}
                outcome => return outcome,
            }
        }
    }

    /// A new stream with default options.
    pub fn stream(&self, device: Device) -> Result<Stream, Error> {
        self.shared_stream(Options { device, ..Options::default() })
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Model({:016x}, {} inputs, {} outputs)", self.version(), self.inputs(), self.outputs())
    }
}
