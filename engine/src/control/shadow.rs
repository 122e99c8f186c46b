//! Shadow checking: samples of live ticks, recomputed on the float64 reference by a thread of their own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use attick_models::Comparison;
use attick_process::{Role, Thread};

use super::config::Shadow;
use super::error::EngineError;
use crate::model::Model;
use crate::stream::all_finite;
use crate::tick::counts::Count;
use crate::tick::sampler::{Sample, Sampler, Samples};

/// How many answers of a sample have all the rows that they depend on in it.
const CHECKED_TICKS: usize = 64;
/// The same for a window model, each of whose answers is a whole run of the reference.
const CHECKED_WINDOWS: usize = 8;
const IDLE_PAUSE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Findings {
    pub checked: Count,
    pub disagreements: Count,
}

/// The checker's end of one stream's sampling.
struct Watch {
    model: Model,
    statics: Vec<f32>,
    samples: Samples,
}

/// Makes samplers. Dropping it stops the thread, and waits for that.
pub struct ShadowChecker {
    additions: Sender<Watch>,
    /// Last, so that the channel is closed before the wait.
    _thread: Thread,
}

impl ShadowChecker {
    pub fn start(settings: Shadow, findings: Arc<Findings>) -> Result<Self, EngineError> {
        let (additions, added) = mpsc::channel();
        let role = Role::Background { core: settings.core };
        let thread = Thread::spawn("attick-shadow", role, move || watch(&added, settings, &findings))?;
        Ok(Self { additions, _thread: thread })
    }

    pub fn sampler(&self, model: &Model, statics: &[f32]) -> Sampler {
        let ticks = model.memory().unwrap_or(model.warm_up()) as usize + checked_ticks(model) - 1;
        let rows_of = |width| vec![f32::NAN; ticks * width].into();
        let sample =
            Sample { rows: rows_of(model.inputs()), answers: rows_of(model.outputs()), ..Sample::default() };
        let (sampler, samples) = Sampler::new(sample, model.memory().is_none());
        let _ = self.additions.send(Watch { model: model.clone(), statics: statics.into(), samples });
        sampler
    }
}

fn checked_ticks(model: &Model) -> usize {
    if model.window().is_some() { CHECKED_WINDOWS } else { CHECKED_TICKS }
}

fn watch(added: &Receiver<Watch>, settings: Shadow, findings: &Findings) {
    let mut watches = Vec::<Watch>::new();
    let mut turn = 0;
    let mut scales_by_version = HashMap::new();
    loop {
        watches.retain(|watch| !watch.samples.full.is_abandoned());
        scales_by_version.retain(|&version, _| watches.iter().any(|watch| watch.model.version() == version));
        let count = watches.len();
        let next =
            (0..count).map(|offset| (turn + offset) % count).find(|&at| !watches[at].samples.full.is_empty());
        if let Some(at) = next
            && let Ok(mut sample) = watches[at].samples.full.pop()
        {
            let model = &watches[at].model;
            let scales = scales_by_version.entry(model.version()).or_insert_with(|| Scales::new(model));
            check(&watches[at], &sample, scales, settings.tolerance, findings);
            sample.filled = 0;
            let _ = watches[at].samples.emptied.push(sample);
            turn = at + 1;
        }
        let start = Instant::now();
        let pause = if next.is_some() { settings.pause } else { IDLE_PAUSE };
        loop {
            match added.recv_timeout(pause.saturating_sub(start.elapsed())) {
                Ok(watch) => watches.push(watch),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}

/// The sums from which a model's outputs get their root mean squares. One sample is too short for that: its
/// ticks are alike, and an output that lingers near zero would make rounding look like a fault.
struct Scales {
    ticks: usize,
    squares: Vec<f64>,
}

impl Scales {
    /// A window model's samples are shorter still, so its scales start from the answer stored at export.
    fn new(model: &Model) -> Self {
        let mut scales = Self { ticks: 0, squares: vec![0.0; model.outputs()] };
        scales.add(if model.window().is_some() { &model.file().check.answer } else { &[] });
        scales
    }

    fn add(&mut self, answers: &[f64]) {
        let outputs = self.squares.len();
        self.ticks += answers.len() / outputs;
        for (cell, want) in answers.iter().enumerate().filter(|(_, want)| want.is_finite()) {
            self.squares[cell % outputs] += want * want;
        }
    }
}

fn check(watch: &Watch, sample: &Sample, scales: &mut Scales, tolerance: f64, findings: &Findings) {
    let Watch { model, statics, .. } = watch;
    let outputs = model.outputs();
    let answers = &sample.answers[model.unanswered() * outputs..];
    let rows: Vec<_> =
        sample.rows.chunks(model.inputs()).flat_map(|row| row.iter().chain(statics)).copied().collect();
    let right = model.reference(&rows).expect("a stream has accepted these rows");
    scales.add(&right);
    let ticks = right.len() / outputs;
    let first = if sample.first_position == 0 { 0 } else { ticks - checked_ticks(model) };
    // Ticks that were skipped or overflowed went out with no answer.
    for tick in (first..ticks).filter(|tick| all_finite(&answers[tick * outputs..][..outputs])) {
        let agrees = (0..outputs).all(|output| {
            let cell = tick * outputs + output;
            let scale = (scales.squares[output] / scales.ticks as f64).sqrt();
            let comparison = Comparison { tick, output, got: answers[cell].into(), want: right[cell], scale };
            comparison.tolerance_needed() <= tolerance
        });
        findings.disagreements.add(u64::from(!agrees));
        findings.checked.add(1);
    }
}
