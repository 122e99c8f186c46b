//! Shadow checking: samples of live ticks, recomputed on the float64 reference by a thread of their own.
//!
//! Each symbol has one buffer. Its shard fills it with a run of rows and answers, and the checker gives it back.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use attick_models::Comparison;
use attick_process::{Footprint, Role, Spans, Thread};
use rtrb::{Consumer, Producer};

use super::counters::Count;
use super::queue::touched_queue;
use super::{EngineError, Shadow};
use crate::Model;
use crate::stream::all_finite;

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

/// Consecutive ticks of one stream.
#[derive(Default)]
struct Sample {
    first_position: u64,
    filled: usize,
    rows: Box<[f32]>,
    answers: Box<[f32]>,
}

/// The shard's end of one symbol's sampling.
pub struct Tap {
    sample: Option<Sample>,
    full: Producer<Sample>,
    emptied: Consumer<Sample>,
    /// A recurrent model's answers depend on every row, so only a stream's first ticks can be checked.
    from_start_only: bool,
    _footprint: Footprint,
}

impl Tap {
    /// `answer` is NaN for a tick that has none.
    #[inline]
    pub fn record(&mut self, position: u64, row: &[f32], answer: &[f32]) {
        if self.sample.is_none() {
            self.sample = self.emptied.pop().ok();
        }
        let Some(sample) = &mut self.sample else { return };
        if sample.filled == 0 || position != sample.first_position + sample.filled as u64 {
            (sample.first_position, sample.filled) = (position, 0);
            if self.from_start_only && position > 0 {
                return;
            }
        }
        sample.rows[sample.filled * row.len()..][..row.len()].copy_from_slice(row);
        sample.answers[sample.filled * answer.len()..][..answer.len()].copy_from_slice(answer);
        sample.filled += 1;
        if let Some(sample) = self.sample.take_if(|sample| sample.filled * row.len() == sample.rows.len()) {
            assert!(self.full.push(sample).is_ok(), "a symbol has one sample");
        }
    }
}

/// The checker's end of one symbol's sampling.
struct Watch {
    model: Model,
    statics: Vec<f32>,
    full: Consumer<Sample>,
    emptied: Producer<Sample>,
}

/// Makes taps. Dropping it stops the checker, and waits for that.
pub struct Watchlist {
    additions: Sender<Watch>,
    /// Last, so that the channel is closed before the wait.
    _thread: Thread,
}

impl Watchlist {
    pub fn start(settings: Shadow, findings: Arc<Findings>) -> Result<Self, EngineError> {
        let (additions, added) = mpsc::channel();
        let role = Role::Background { core: settings.core };
        let thread = Thread::spawn("attick-shadow", role, move || watch(&added, settings, &findings))?;
        Ok(Self { additions, _thread: thread })
    }

    pub fn tap(&self, model: &Model, statics: &[f32]) -> Tap {
        let ticks = model.memory().unwrap_or(model.warm_up()) as usize + checked_ticks(model) - 1;
        let rows_of = |width| vec![f32::NAN; ticks * width].into();
        let sample =
            Sample { rows: rows_of(model.inputs()), answers: rows_of(model.outputs()), ..Sample::default() };
        let mut spans = Spans::default();
        spans.add(&sample.rows[..]);
        spans.add(&sample.answers[..]);
        let full = touched_queue(1, Sample::default, &mut spans);
        let emptied = touched_queue(1, Sample::default, &mut spans);
        let _ = self.additions.send(Watch {
            model: model.clone(),
            statics: statics.into(),
            full: full.1,
            emptied: emptied.0,
        });
        Tap {
            sample: Some(sample),
            full: full.0,
            emptied: emptied.1,
            from_start_only: model.memory().is_none(),
            _footprint: Footprint::shared_with_children(spans),
        }
    }
}

fn checked_ticks(model: &Model) -> usize {
    if model.window().is_some() { CHECKED_WINDOWS } else { CHECKED_TICKS }
}

fn watch(added: &Receiver<Watch>, settings: Shadow, findings: &Findings) {
    let (mut watches, mut turn) = (Vec::<Watch>::new(), 0);
    let mut scales_by_version = HashMap::new();
    loop {
        watches.retain(|watch| !watch.full.is_abandoned());
        scales_by_version.retain(|&version, _| watches.iter().any(|watch| watch.model.version() == version));
        let count = watches.len();
        let next = (0..count).map(|offset| (turn + offset) % count).find(|&at| !watches[at].full.is_empty());
        if let Some(at) = next
            && let Ok(mut sample) = watches[at].full.pop()
        {
            let model = &watches[at].model;
            let scales = scales_by_version.entry(model.version()).or_insert_with(|| Scales::new(model));
            check(&watches[at], &sample, scales, settings.tolerance, findings);
            sample.filled = 0;
            let _ = watches[at].emptied.push(sample);
            turn = at + 1;
        }
        let (start, pause) = (Instant::now(), if next.is_some() { settings.pause } else { IDLE_PAUSE });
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
    let (outputs, answers) = (model.outputs(), &sample.answers[model.unanswered() * model.outputs()..]);
    let rows: Vec<_> =
        sample.rows.chunks(model.inputs()).flat_map(|row| row.iter().chain(statics)).copied().collect();
    let right = model.reference(&rows).expect("a stream has accepted these rows");
    scales.add(&right);
    let ticks = right.len() / outputs;
    let first = if sample.first_position == 0 { 0 } else { ticks - checked_ticks(model) };
    // Ticks that were skipped or overflowed went out with no answer.
    for tick in (first..ticks).filter(|tick| all_finite(&answers[tick * outputs..][..outputs])) {
        let agrees = (0..outputs).all(|output| {
            let (cell, scale) =
                (tick * outputs + output, (scales.squares[output] / scales.ticks as f64).sqrt());
            let comparison = Comparison { tick, output, got: answers[cell].into(), want: right[cell], scale };
            comparison.tolerance_needed() <= tolerance
        });
        findings.disagreements.add(u64::from(!agrees));
        findings.checked.add(1);
    }
}
