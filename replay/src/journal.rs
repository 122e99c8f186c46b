//! A gateway's journal through an engine again: to a file of predictions, or against those that were
//! published.

use std::fmt::{self, Display, Formatter};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, anyhow, ensure};
use attick::{
    Checkpoint, Device, EngineError, JournalEnd, Model, Platform, Prediction, ReplayedTick, replay_journal,
};

use crate::output::{Inputs, Kind, Output, PredictionFormat, PredictionWriter};
use crate::printable::printable;
use crate::resets::ResetMarker;

/// What is replayed, and where its rows go.
pub struct JournalReplay {
    /// The file that a gateway's engine wrote. It is only read.
    pub journal: PathBuf,
    /// The files of the models that the journal names. The embedded one needs none.
    pub models: Vec<PathBuf>,
    /// Starts after this checkpoint.
    pub checkpoint: Option<PathBuf>,
    /// With `None`, the predictions are only compared with those that were published.
    pub rows: Option<RowSettings>,
}

/// Where and how the predictions of a journal's replay are written.
pub struct RowSettings {
    /// CSV or Parquet; `-` is standard output.
    pub path: PathBuf,
    /// Which of the engine's models, counted from 0 in the order in which they were added.
    pub served: u32,
    /// Adds the best bid and ask to each row.
    pub quotes: bool,
    /// Replaces a file that attick did not write, though never an input.
    pub overwrite: bool,
}

/// What a replay of a journal found.
#[derive(Default)]
pub struct JournalSummary {
    /// `None` if it was stopped.
    end: Option<JournalEnd>,
    /// How many were replayed, of all the engine's models.
    pub ticks: u64,
    /// Ticks whose published prediction is not in the journal, since the engine was killed first.
    unrecorded: u64,
    /// Ticks whose prediction differs in any bit from the one that was published.
    pub differing: u64,
    first_difference: Option<String>,
    /// What published the ticks and what replayed them, each pair once.
    platforms: Vec<(Platform, Platform)>,
    /// The models that were at hand, the embedded one last.
    models: Vec<ModelUse>,
    /// Ticks of other models than the one whose rows were written.
    unwritten: u64,
    /// The rows went to standard output, so nothing else may.
    pub used_standard_output: bool,
}

/// How many of the ticks one model answered.
struct ModelUse {
    version: u64,
    /// `None` for the embedded model.
    file: Option<PathBuf>,
    ticks: u64,
}

/// The file of rows. It is begun at the first tick, which tells the model's outputs.
struct Rows {
    output: Output,
    writer: PredictionWriter,
    output_names: Vec<String>,
    resets: ResetMarker,
}

impl Rows {
    fn begin(settings: &RowSettings, output_names: &[String]) -> anyhow::Result<Self> {
        let format = PredictionFormat::new(&settings.path, output_names, settings.quotes)?;
        let wanted = format.clone();
        let fits = move |found: &_| wanted.fits(found);
        let mut output = Output::claim(&settings.path, Kind::Predictions, settings.overwrite, fits)?;
        let writer = PredictionWriter::new(format, output.open()?, false)?;
        Ok(Self { output, writer, output_names: output_names.into(), resets: ResetMarker::default() })
    }

    fn write(&mut self, tick: &ReplayedTick) -> anyhow::Result<()> {
        let expected = &self.output_names;
        let found = tick.output_names;
        ensure!(expected == found, "expected the outputs {expected:?} in every run, found {found:?}");
        self.writer.write(tick.symbol, &tick.prediction, self.resets.mark(tick.place))
    }

    /// Gives the file its place or, if the replay did not reach the end, keeps the rows so far beside it.
    fn settle(self, outcome: anyhow::Result<()>) -> anyhow::Result<()> {
        match (outcome, self.writer.finish()) {
            (Ok(()), Ok(())) => self.output.finish(),
            (Err(error), Ok(())) => Err(self.output.salvage_after(error)),
            (Err(error), Err(_)) | (Ok(()), Err(error)) => Err(self.output.keep_after(error)),
        }
    }
}

impl JournalReplay {
    /// Ends early, with an error, once `stop` is set.
    pub fn run(&self, stop: &AtomicBool) -> anyhow::Result<JournalSummary> {
        let inputs = Inputs::new(self.models.iter().chain(&self.checkpoint).chain([&self.journal]));
        self.rows.iter().try_for_each(|rows| inputs.keep_from("--out", &rows.path))?;
        let loaded = self.models.iter().map(Model::load).chain([Ok(Model::embedded())]);
        let models = loaded.collect::<Result<Vec<_>, _>>()?;
        let checkpoint = self.checkpoint.as_ref().map(Checkpoint::read).transpose()?;

        let unused = |(index, model): (usize, &Model)| ModelUse {
            version: model.version(),
            file: self.models.get(index).cloned(),
            ticks: 0,
        };
        let mut summary =
            JournalSummary { models: models.iter().enumerate().map(unused).collect(), ..Default::default() };
        let mut rows = None;
        let mut written = Ok(());
        let end = replay_journal(&self.journal, &models, checkpoint.as_ref(), |tick| {
            summary.count(&tick);
            written = self.write(&tick, &mut rows, &mut summary);
            if written.is_err() || stop.load(Relaxed) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        let outcome = written.and_then(|()| {
            summary.end = end.map_err(|error| self.explain(error))?;
            summary.end.map(drop).context("stopped before the journal's end")
        });
        match (rows, &self.rows) {
            (Some(rows), _) => {
                summary.used_standard_output = rows.output.is_standard_output();
                rows.settle(outcome)?;
            }
            (None, Some(RowSettings { served, .. })) => {
                outcome?;
                return Err(anyhow!(
                    "{}: expected ticks of model {served}, found none",
                    self.journal.display()
                ));
            }
            (None, None) => outcome?,
        }
        Ok(summary)
    }

    fn write(
        &self,
        tick: &ReplayedTick,
        rows: &mut Option<Rows>,
        summary: &mut JournalSummary,
    ) -> anyhow::Result<()> {
        let Some(settings) = &self.rows else { return Ok(()) };
        if tick.served != settings.served {
            summary.unwritten += 1;
            return Ok(());
        }
        match rows {
            Some(rows) => rows.write(tick),
            None => rows.insert(Rows::begin(settings, tick.output_names)?).write(tick),
        }
    }

    fn explain(&self, error: EngineError) -> anyhow::Error {
        let journal = self.journal.display();
        match error {
            EngineError::MissingModel(version) => {
                anyhow!("{journal}: the journal needs the model {version:016x}; give its file with --model")
            }
            EngineError::Journal(error) => error.into(),
            error => anyhow!("{journal}: {error}"),
        }
    }
}

impl JournalSummary {
    fn count(&mut self, tick: &ReplayedTick) {
        self.ticks += 1;
        let model = self.models.iter_mut().find(|model| model.version == tick.prediction.model_version);
        model.into_iter().for_each(|model| model.ticks += 1);
        let is_known = |(published_on, replayed_on): &(Platform, Platform)| {
            published_on == tick.published_on && replayed_on == tick.replayed_on
        };
        if !self.platforms.iter().any(is_known) {
            self.platforms.push((tick.published_on.clone(), tick.replayed_on.clone()));
        }
        self.unrecorded += u64::from(tick.published.is_none());
        if let Some(published) = tick.published.filter(|_| tick.differs()) {
            self.differing += 1;
            self.first_difference.get_or_insert_with(|| {
                let told = |Prediction { status, outputs, model_version, .. }| {
                    format!("{status} {outputs:?} from model {model_version:016x}")
                };
                let symbol = printable(tick.symbol);
                let sequence = published.sequence;
                format!(
                    "{symbol} {sequence}: published {}, replayed {}",
                    told(published),
                    told(tick.prediction)
                )
            });
        }
    }

    /// Whether models were given, and the embedded one answered every tick all the same.
    pub fn used_no_given_model(&self) -> bool {
        let mut given = self.models.iter().filter(|model| model.file.is_some()).peekable();
        given.peek().is_some() && given.all(|model| model.ticks == 0)
    }

    /// The ticks that could be compared with what was published.
    pub fn compared(&self) -> u64 {
        self.ticks - self.unrecorded
    }
}

impl Display for JournalSummary {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if let Some(JournalEnd { runs, is_closed, unfinished_bytes }) = self.end {
            let ending = if is_closed { "closed" } else { "not closed" };
            writeln!(out, "journal    runs {runs}, the last {ending}")?;
            if unfinished_bytes > 0 {
                writeln!(out, "unfinished {unfinished_bytes} bytes at the end were passed over")?;
            }
        }
        for (published_on, replayed_on) in &self.platforms {
            writeln!(out, "written    on {published_on}")?;
            if published_on != replayed_on {
                writeln!(out, "replayed   on {replayed_on}")?;
            }
        }
        writeln!(out, "ticks      {}", self.ticks)?;
        for ModelUse { version, file, ticks } in &self.models {
            let name = file.as_ref().map(|file| printable(&file.to_string_lossy()).to_string());
            match (name, ticks) {
                (Some(name), 0) => writeln!(out, "unused     {version:016x} ({name}) answered no tick")?,
                (Some(name), _) => writeln!(out, "model      {version:016x} ({name}), ticks {ticks}")?,
                (None, 0) => {}
                (None, _) => writeln!(out, "model      {version:016x} (embedded), ticks {ticks}")?,
            }
        }
        if self.unwritten > 0 {
            writeln!(out, "unwritten  {} are of other models; --served chooses one", self.unwritten)?;
        }
        if self.unrecorded > 0 {
            writeln!(
                out,
                "unrecorded {} came too late for their predictions to be in the journal",
                self.unrecorded
            )?;
        }
        let Some(first) = &self.first_difference else {
            return writeln!(out, "published  {} predictions, each the same to the bit", self.compared());
        };
        writeln!(out, "published  {} predictions, of which {} differ", self.compared(), self.differing)?;
        writeln!(out, "first      {first}")?;
        self.platforms.iter().find_map(why_bits_differ).map_or(Ok(()), |reason| writeln!(out, "{reason}"))
    }
}

/// What about two platforms can change an answer's last bits, if anything.
fn why_bits_differ((published_on, replayed_on): &(Platform, Platform)) -> Option<&'static str> {
    if published_on.release.is_none() {
        Some("Another release or instruction set changes the last bits; ATTICK_SIMD chooses the set.")
    } else if published_on.instructions != replayed_on.instructions {
        Some("Another instruction set changes the last bits; replay on a CPU that has the journal's.")
    } else if published_on.release != replayed_on.release {
        Some("Another release may change the last bits; replay with the journal's.")
    } else if published_on.device == Device::Cuda.name() {
        Some("On a GPU the last bits also depend on the card, and on how a batch is spread over it.")
    } else {
        None
    }
}
