//! A ring, and the served model that publishes to it. During a swap there are two.

use std::mem;
use std::sync::Arc;

use attick_market::{Outcome, Status, Update, is_new_day};
use attick_process::{Footprint, Spans};

use super::counts::TickCounts;
use super::ready_row::ReadyRow;
use super::row_maker::RowMaker;
use super::served_model::ServedModel;
use super::stream_place::{Past, StreamPlace};
use super::swap::{Changed, Course, Swap};
use crate::error::StepError;
use crate::predictions::{Prediction, Publisher};

/// A tick's prediction, with the row that the model read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Answer<'a> {
    /// The same that subscribers get for this tick.
    pub prediction: Prediction<'a>,
    /// Empty if the tick did not reach the model.
    pub row: &'a [f32],
}

/// What a waiting tick is to this topic.
#[derive(Clone, Copy)]
struct Entry {
    status: Status,
    /// Its row in the answering model's batch, if it reached the model.
    row: Option<usize>,
    /// The swap's leaving model answers.
    is_leavings: bool,
}

/// The newest prediction, but for the numbers that its served model keeps.
struct Kept {
    prediction: Prediction<'static>,
    serial: u64,
    has_row: bool,
    has_outputs: bool,
}

pub struct Topic {
    /// First, so that it is dropped before the memory that it covers.
    footprint: Option<Footprint>,
    pub id: u32,
    /// The model that answers, or that will once the swap is over. Features that two models share are its.
    pub wanted: Box<ServedModel>,
    pub swap: Option<Swap>,
    pub publisher: Publisher,
    pub counts: Arc<TickCounts>,
    /// One for each of the shard's waiting ticks.
    entries: Vec<Entry>,
    kept: Option<Kept>,
}

impl Topic {
    pub fn new(id: u32, model: Box<ServedModel>, publisher: Publisher, counts: Arc<TickCounts>) -> Box<Self> {
        let entries = Vec::with_capacity(model.batch.capacity());
        let mut topic = Box::new(Self {
            footprint: None,
            id,
            wanted: model,
            swap: None,
            publisher,
            counts,
            entries,
            kept: None,
        });
        let mut spans = Spans::default();
        spans.add(&*topic);
        spans.add(&*topic.counts);
        spans.add_capacity(&topic.entries);
        topic.publisher.list_memory(&mut spans);
        // A forked child may read the counts.
        topic.footprint = Some(Footprint::shared_with_children(spans));
        topic
    }

    #[inline]
    pub fn models(&mut self) -> impl Iterator<Item = &mut ServedModel> {
        let leaving = self.swap.as_mut().map(|swap| &mut *swap.leaving);
        std::iter::once(&mut *self.wanted).chain(leaving)
    }

    pub fn model(&mut self, serial: u64) -> Option<&mut ServedModel> {
        self.models().find(|model| model.profile.serial == serial)
    }

    /// The features that make a served model's rows.
    pub fn row_maker_of(&mut self, serial: u64) -> Option<&mut RowMaker> {
        let leaving = self.swap.as_mut().map(|swap| &mut *swap.leaving);
        let own =
            leaving.filter(|model| model.profile.serial == serial).and_then(|model| model.row_maker.as_mut());
        own.or(self.wanted.row_maker.as_mut()).map(Box::as_mut)
    }

    /// The key of a symbol's stream. `None` for a symbol outside the model's basket.
    #[inline]
    pub fn key_of(&self, slot: usize) -> Option<usize> {
        match &self.wanted.row_maker {
            Some(maker) => maker.features.stream_of(slot as u32).map(|key| key as usize),
            None => Some(slot),
        }
    }

    /// Shows the features an event that is no tick.
    #[inline]
    pub fn observe(&mut self, update: &mut Update) {
        for maker in self.models().filter_map(|model| model.row_maker.as_mut()) {
            maker.apply(update, &mut []);
        }
    }

    /// Makes a tick's row, in its place in the batch.
    #[inline]
    pub fn push_tick(&mut self, update: &mut Update) {
        let outcome = make_row(&mut self.wanted, update).expect("only a model with a recipe is given events");
        let Some(swap) = &mut self.swap else {
            return self.entries.push(offer(&mut self.wanted, outcome, true));
        };
        let leavings_outcome = make_row(&mut swap.leaving, update).unwrap_or_else(|| {
            swap.leaving.batch.next_row().copy_from_slice(self.wanted.batch.next_row());
            outcome
        });
        self.entries.push(offer_to_both(&mut self.wanted, outcome, swap, leavings_outcome));
    }

    /// Takes a ready row of the model's length.
    #[inline]
    pub fn push_ready_row(&mut self, slot: usize, row: ReadyRow) {
        let Some(key) = self.key_of(slot) else { return self.push_unanswered(slot, Status::Skipped) };
        for model in self.models() {
            model.batch.next_row().copy_from_slice(row.values);
            let progress = &mut model.streams.at(key).progress;
            let last_ns = progress.last_ready_row_ns.replace(row.time_ns);
            if last_ns.is_some_and(|last_ns| is_new_day(last_ns, row.time_ns)) {
                progress.restart();
            }
        }
        let outcome = Outcome { stream: key as u32, status: row.status, reset_model: false };
        self.entries.push(match &mut self.swap {
            None => offer(&mut self.wanted, outcome, true),
            Some(swap) => offer_to_both(&mut self.wanted, outcome, swap, outcome),
        });
    }

    /// Takes a tick that has no row.
    pub fn push_unanswered(&mut self, slot: usize, status: Status) {
        let is_leavings =
            self.swap.as_ref().zip(self.key_of(slot)).is_some_and(|(swap, key)| !swap.is_taken_over(key));
        self.entries.push(Entry { status, row: None, is_leavings });
    }

    #[inline]
    fn answering<'a>(
        wanted: &'a mut ServedModel,
        swap: &'a mut Option<Swap>,
        entry: Entry,
    ) -> &'a mut ServedModel {
        match swap {
            Some(swap) if entry.is_leavings => &mut swap.leaving,
            _ => wanted,
        }
    }

    /// Runs the model as far as the waiting tick with this index.
    #[inline]
    pub fn run_through(&mut self, tick: usize) -> Result<(), StepError> {
        let entry = self.entries[tick];
        let Some(row) = entry.row else { return Ok(()) };
        Self::answering(&mut self.wanted, &mut self.swap, entry).run_through(row)
    }

    /// Where a tick of this symbol stands, once it has been run.
    pub fn place(&mut self, tick: usize, symbol: u32) -> StreamPlace {
        let entry = self.entries[tick];
        let model = Self::answering(&mut self.wanted, &mut self.swap, entry);
        let stream = if model.profile.is_basket { 0 } else { symbol };
        StreamPlace { stream, past: entry.row.map_or(Past::Unread, |row| model.past(row)) }
    }

    /// Completes the prediction of a tick that has been run, and hands it and its row to `publish`. With
    /// `keeps` it becomes the topic's [`answer`](Self::answer).
    #[inline]
    pub fn complete(
        &mut self,
        tick: usize,
        base: &Prediction<'static>,
        keeps: bool,
        publish: impl FnOnce(&mut Publisher, &TickCounts, Answer),
    ) {
        let entry = self.entries[tick];
        let model = Self::answering(&mut self.wanted, &mut self.swap, entry);
        let (verdict, outputs) = entry.row.map_or((Status::Ok, &[][..]), |row| model.result(row));
        let bare =
            Prediction { status: entry.status.max(verdict), model_version: model.profile.version, ..*base };
        let row = entry.row.map_or(&[][..], |row| model.batch.row(row));
        publish(
            &mut self.publisher,
            &self.counts,
            Answer { prediction: Prediction { outputs, ..bare }, row },
        );
        if keeps {
            self.kept = Some(Kept {
                prediction: bare,
                serial: model.profile.serial,
                has_row: !row.is_empty(),
                has_outputs: !outputs.is_empty(),
            });
            entry.row.into_iter().for_each(|row| model.keep(row));
        }
    }

    pub fn answer(&self) -> Option<Answer<'_>> {
        let kept = self.kept.as_ref()?;
        let mut models = std::iter::once(&self.wanted).chain(self.swap.as_ref().map(|swap| &swap.leaving));
        let (row, outputs) = models.find(|model| model.profile.serial == kept.serial)?.kept();
        Some(Answer {
            prediction: Prediction {
                outputs: if kept.has_outputs { outputs } else { &[] },
                ..kept.prediction
            },
            row: if kept.has_row { row } else { &[] },
        })
    }

    /// Drops the kept answer if it is this symbol's, since it no longer holds.
    pub fn withdraw_answer(&mut self, symbol: u32) {
        self.kept.take_if(|kept| kept.prediction.symbol == symbol);
    }

    /// Ends a batch whose ticks have all been published.
    #[inline]
    pub fn finish_batch(&mut self) {
        self.entries.clear();
        self.models().for_each(ServedModel::finish_batch);
    }

    pub fn begin_swap(&mut self, model: Box<ServedModel>, course: Course, changed: Changed) {
        let mut leaving = mem::replace(&mut self.wanted, model);
        pass_shared_features(&mut leaving, &mut self.wanted);
        self.swap = Some(Swap { leaving, course, changed });
    }

    pub fn steer_swap(&mut self, course: Course) {
        let swap = self.swap.as_mut().expect("the control steers only a swap that it has begun");
        if mem::replace(&mut swap.course, course).is_cancelled != course.is_cancelled {
            mem::swap(&mut self.wanted, &mut swap.leaving);
            pass_shared_features(&mut swap.leaving, &mut self.wanted);
        }
    }
}

fn pass_shared_features(leaving: &mut ServedModel, wanted: &mut ServedModel) {
    if wanted.row_maker.is_none() {
        wanted.row_maker = leaving.row_maker.take();
    }
}

/// `None` for a model that has no features of its own.
#[inline]
fn make_row(model: &mut ServedModel, update: &mut Update) -> Option<Outcome> {
    model.row_maker.as_mut()?.apply(update, model.batch.next_row())
}

/// Adds the row that has just been written to the model's batch, if its status lets it in.
#[inline]
fn offer(model: &mut ServedModel, outcome: Outcome, is_wanted: bool) -> Entry {
    let mut entry = Entry { status: outcome.status, row: None, is_leavings: false };
    if outcome.status.reaches_model() {
        let key = outcome.stream as usize;
        if outcome.reset_model {
            model.streams.at(key).progress.restart();
        }
        entry.row = model.push(key, is_wanted);
        if entry.row.is_none() {
            entry.status = Status::Invalid;
        }
    }
    entry
}

fn offer_to_both(
    wanted: &mut ServedModel,
    outcome: Outcome,
    swap: &mut Swap,
    leavings_outcome: Outcome,
) -> Entry {
    let key = outcome.stream as usize;
    // A stream that is about to start again is not warm, however many rows it has had.
    if outcome.reset_model {
        wanted.streams.at(key).progress.restart();
    }
    if !swap.take_over_if_ready(key, wanted) {
        offer(wanted, outcome, false);
        // Now, so that the control sees it even if the symbol goes quiet.
        swap.take_over_if_ready(key, wanted);
        return Entry { is_leavings: true, ..offer(&mut swap.leaving, leavings_outcome, true) };
    }
    if swap.course.is_trial {
        offer(&mut swap.leaving, leavings_outcome, false);
    } else if leavings_outcome.status.reaches_model() {
        // It has missed a row, so if the swap is cancelled it must warm up again.
        swap.leaving.streams.at(key).progress.restart();
    }
    offer(wanted, outcome, true)
}
