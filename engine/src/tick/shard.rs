//! One thread's share of an engine. Every event, row and command of its symbols passes through here.

use std::collections::VecDeque;
use std::sync::Arc;

use attick_market::{Event, MarketError, Quote, Status};
use attick_process::{Footprint, Spans};

use super::clock::{Clock, Moment};
use super::command::{Command, Envelope, Inbox};
use super::counts::ShardCounts;
use super::error::TickError;
use super::ready_row::ReadyRow;
use super::served_model::ServedModel;
use super::stream_place::StreamPlace;
use super::tables::{Symbol, Tables};
use super::topic::Answer;
use crate::error::StepError;
use crate::journal::{Receipt, Recorder, Step};
use crate::predictions::Prediction;

/// What a checkpoint copies in one idle slice, of about a microsecond.
const IDLE_COPY_BYTES: usize = 8 << 10;

/// When and how an event or a row came.
#[derive(Clone, Copy, Default)]
pub struct Arrival {
    pub receipt: Receipt,
    /// When it was handed to the engine. Only a tick is timed.
    pub moment: Moment,
}

/// A tick that has not been published yet.
struct WaitingTick {
    symbol: u32,
    sequence: u64,
    time_ns: i64,
    quote: Quote,
    arrival: Arrival,
}

/// What of [`Config`](crate::Config) a shard needs.
#[derive(Clone, Copy)]
pub struct Settings {
    pub max_batch: usize,
    /// The books' memory is touched at the start, and no fork takes it away again.
    pub prefault: bool,
    /// The newest answers are kept for the caller, on whose thread the shard runs.
    pub keeps_answers: bool,
    pub run: u64,
}

pub struct Shard {
    /// First, so that it is dropped before the memory that it covers.
    footprint: Option<Footprint>,
    pub tables: Tables,
    pub inbox: Inbox,
    pub counts: Arc<ShardCounts>,
    /// Notes each step for the journal, if there is one.
    pub recorder: Option<Recorder>,
    /// Of the published predictions, if the caller has asked for them. It never grows.
    pub places: Option<VecDeque<StreamPlace>>,
    settings: Settings,
    clock: Clock,
    waiting: Vec<WaitingTick>,
    /// A batch has been published, and the second model of a swap has yet to take its rows.
    is_batch_unfinished: bool,
    may_have_work_ahead: bool,
    /// A batch has filled since the last flush.
    is_backlog_deep: bool,
    /// A device fault that no caller has been told of yet.
    fault: Option<StepError>,
    /// The command of a checkpoint that is being copied.
    checkpoint: Option<Box<Envelope>>,
    /// Which served model is being kept warm.
    warming: usize,
}

impl Shard {
    pub fn new(mut tables: Tables, inbox: Inbox, counts: Arc<ShardCounts>, settings: Settings) -> Box<Self> {
        let mut spans = Spans::default();
        if settings.prefault {
            tables.market.prefault();
            spans.extend(tables.market.memory());
        }
        let mut shard = Box::new(Self {
            footprint: None,
            tables,
            inbox,
            counts,
            recorder: None,
            places: None,
            settings,
            clock: Clock::new(),
            waiting: Vec::with_capacity(settings.max_batch),
            is_batch_unfinished: false,
            may_have_work_ahead: false,
            is_backlog_deep: false,
            fault: None,
            checkpoint: None,
            warming: 0,
        });
        spans.add(&*shard);
        spans.add(&shard.tables.symbols[..]);
        spans.add_capacity(&shard.tables.topics);
        spans.add_capacity(&shard.waiting);
        // SAFETY: the shard owns all of it and replaces none, and no forked child uses or drops an engine.
        shard.footprint = Some(unsafe { Footprint::new(spans) });
        shard
    }

    #[inline]
    pub fn is_batch_full(&self) -> bool {
        self.waiting.len() == self.settings.max_batch
    }

    #[inline]
    pub fn has_waiting_ticks(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Applies an event to the book in `slot`. Its tick waits for the end of the batch.
    #[inline]
    pub fn push_event(&mut self, slot: usize, event: &Event, arrival: Arrival) -> Result<(), TickError> {
        let outcome = self.take_event(slot, event, arrival);
        // Readers hear of a refused event at once, even in the middle of a venue event: the rest may never
        // come.
        if self.is_batch_full() || outcome.is_err() {
            self.publish_batch();
        }
        outcome
    }

    /// Takes a ready row of the models' length. It waits for the end of the batch.
    #[inline]
    pub fn push_row(&mut self, slot: usize, row: ReadyRow, arrival: Arrival) -> Result<(), TickError> {
        self.take_row(slot, row, arrival)?;
        if self.is_batch_full() {
            self.publish_batch();
        }
        Ok(())
    }

    /// Like `push_event`, but never ends the batch, which must have room.
    #[inline]
    pub fn take_event(&mut self, slot: usize, event: &Event, arrival: Arrival) -> Result<(), TickError> {
        self.admit(slot, event.symbol, Step::Event(event, arrival.receipt))?;
        let in_slot = Event { symbol: slot as u32, ..*event };
        if let Some(checkpoint) = &mut self.checkpoint {
            checkpoint.snapshot().before_event(&mut self.tables, &in_slot);
        }
        self.symbol(slot).last_tag = Some(arrival.receipt.tag);
        let Tables { market, topics, .. } = &mut self.tables;
        match market.update(&in_slot) {
            Ok(mut update) if update.is_tick() => {
                topics.iter_mut().for_each(|topic| topic.push_tick(&mut update));
                let quote = update.book().quote();
                self.wait(slot, event.time_ns, quote, arrival);
            }
            Ok(mut update) => topics.iter_mut().for_each(|topic| topic.observe(&mut update)),
            Err(refusal) => return Err(self.take_refusal(slot, event, arrival, refusal)),
        }
        self.counts.book_items[slot].set(self.tables.market.book_items(slot as u32) as u64);
        Ok(())
    }

    #[cold]
    fn take_refusal(
        &mut self,
        slot: usize,
        event: &Event,
        arrival: Arrival,
        refusal: MarketError,
    ) -> TickError {
        self.tables.topics.iter_mut().for_each(|topic| topic.push_unanswered(slot, Status::Gap));
        let moment = if event.last { arrival.moment } else { self.clock.now() };
        self.wait(slot, event.time_ns, Quote::default(), Arrival { moment, ..arrival });
        self.counts.refused.add(1);
        self.counts.set_anomalies(self.tables.market.anomalies());
        refusal.into()
    }

    /// Like `push_row`, but never ends the batch, which must have room.
    #[inline]
    pub fn take_row(&mut self, slot: usize, row: ReadyRow, arrival: Arrival) -> Result<(), TickError> {
        self.admit(slot, row.symbol, row.as_step(arrival.receipt))?;
        if let Some(checkpoint) = &mut self.checkpoint {
            checkpoint.snapshot().before_row(&mut self.tables, slot);
        }
        self.symbol(slot).last_tag = Some(arrival.receipt.tag);
        self.tables.topics.iter_mut().for_each(|topic| topic.push_ready_row(slot, row));
        self.wait(slot, row.time_ns, Quote::default(), arrival);
        Ok(())
    }

    /// Comes before each event or row.
    #[inline]
    fn admit(&mut self, slot: usize, id: u32, step: Step) -> Result<(), TickError> {
        self.record(step);
        self.finish_published_batch();
        // Another thread may have removed the symbol since its event was accepted.
        if self.tables.symbols[slot].is_some_and(|symbol| symbol.id == id) {
            return Ok(());
        }
        self.counts.refused.add(1);
        Err(TickError::UnknownSymbol(id))
    }

    #[inline]
    fn record(&mut self, step: Step) {
        if let Some(recorder) = &mut self.recorder {
            recorder.step(step);
        }
    }

    #[inline]
    fn symbol(&mut self, slot: usize) -> &mut Symbol {
        self.tables.symbols[slot].as_mut().expect("the symbol has been admitted")
    }

    #[inline]
    fn wait(&mut self, slot: usize, time_ns: i64, quote: Quote, arrival: Arrival) {
        let symbol = self.symbol(slot);
        let tick = WaitingTick { symbol: symbol.id, sequence: symbol.sequence, time_ns, quote, arrival };
        symbol.sequence += 1;
        self.waiting.push(tick);
    }

    #[inline]
    fn publish_batch(&mut self) {
        self.run_batch::<true>(|_, _, _| {});
    }

    /// Runs the waiting ticks, and hands each topic's prediction of each to `on_prediction`, in the order of
    /// the ticks. When `IS_LIVE` they are published and counted instead.
    #[inline]
    pub fn run_batch<const IS_LIVE: bool>(
        &mut self,
        mut on_prediction: impl FnMut(u32, &Prediction, StreamPlace),
    ) {
        let Some(last) = self.waiting.len().checked_sub(1) else { return };
        self.record(Step::EndOfBatch);
        if self.is_backlog_deep {
            self.tables.models().for_each(ServedModel::lengthen_pass);
        }
        self.is_backlog_deep |= self.is_batch_full();
        for (index, tick) in self.waiting.iter().enumerate() {
            for topic in &mut self.tables.topics {
                if let Err(fault) = topic.run_through(index) {
                    self.fault = Some(fault);
                }
                let (moment, published_ns) = self.clock.now_with_date();
                let latency_ns = self.clock.between_ns(tick.arrival.moment, moment);
                let Receipt { received_ns, tag } = tick.arrival.receipt;
                let base = Prediction {
                    symbol: tick.symbol,
                    sequence: tick.sequence,
                    time_ns: tick.time_ns,
                    received_ns: if received_ns == 0 {
                        published_ns - latency_ns as i64
                    } else {
                        received_ns
                    },
                    published_ns,
                    tag,
                    run: self.settings.run,
                    quote: tick.quote,
                    ..Prediction::default()
                };
                let id = topic.id;
                let keeps = self.settings.keeps_answers && index == last;
                if let Some(places) = self.places.as_mut().filter(|places| places.len() < places.capacity()) {
                    places.push_back(topic.place(index, tick.symbol));
                }
                let place = (!IS_LIVE).then(|| topic.place(index, tick.symbol));
                topic.complete(index, &base, keeps, |publisher, counts, Answer { prediction, row }| {
                    if IS_LIVE {
                        publisher.publish(&prediction);
                        counts.count(prediction.status, latency_ns);
                        if !row.is_empty() {
                            publisher.sample_inputs(prediction.model_version, row);
                        }
                    }
                    if let Some(recorder) = &mut self.recorder {
                        recorder.prediction(id, &prediction);
                    }
                    if let Some(place) = place {
                        on_prediction(id, &prediction, place);
                    }
                });
            }
        }
        self.waiting.clear();
        self.may_have_work_ahead = true;
        self.is_batch_unfinished = true;
        // A swap's second model costs a tick of its own, which a caller who reads the answer should not wait
        // for.
        if self.tables.topics.iter().all(|topic| topic.swap.is_none()) {
            self.finish_batch();
        }
    }

    /// Does what is left of a batch that has been published, and tells whether anything was.
    #[inline]
    pub fn finish_published_batch(&mut self) -> bool {
        let is_unfinished = self.is_batch_unfinished;
        if is_unfinished {
            self.finish_batch();
        }
        is_unfinished
    }

    fn finish_batch(&mut self) {
        self.is_batch_unfinished = false;
        self.tables.topics.iter_mut().for_each(|topic| topic.finish_batch());
        if let Some(checkpoint) = &mut self.checkpoint {
            checkpoint.snapshot().after_batch(&mut self.tables);
            self.copy_for_checkpoint(0);
        }
    }

    /// Publishes every waiting tick, and reports any device fault since the last call.
    #[inline]
    pub fn flush(&mut self) -> Result<(), TickError> {
        self.publish_batch();
        self.is_backlog_deep = false;
        self.counts.set_anomalies(self.tables.market.anomalies());
        self.beat();
        self.fault.take().map_or(Ok(()), |fault| Err(TickError::Device(fault)))
    }

    /// Tells monitors that the thread is alive.
    #[inline]
    fn beat(&mut self) {
        self.tables.topics.iter_mut().for_each(|topic| topic.publisher.beat());
    }

    /// Does one piece of the work that no answer has waited for, and tells whether there was any.
    #[inline]
    pub fn work_ahead(&mut self) -> bool {
        if self.finish_published_batch() {
            return true;
        }
        let mut models = self.tables.models();
        self.may_have_work_ahead = self.may_have_work_ahead && models.any(|model| model.work_ahead());
        self.may_have_work_ahead
    }

    /// Spends about a microsecond on a checkpoint, or else on keeping the models in the caches.
    #[inline]
    pub fn keep_warm(&mut self) {
        self.beat();
        if self.is_copying() {
            return self.copy_for_checkpoint(IDLE_COPY_BYTES);
        }
        match self.tables.models().nth(self.warming) {
            Some(model) => self.warming += usize::from(model.keep_warm()),
            None => self.warming = 0,
        }
    }

    /// Brings every model into the caches of the calling thread's core.
    pub fn warm_up(&mut self) {
        for model in self.tables.models() {
            while !model.keep_warm() {}
        }
    }

    /// Whether a checkpoint is being copied.
    #[inline]
    pub fn is_copying(&self) -> bool {
        self.checkpoint.is_some()
    }

    /// Copies all that is left of the checkpoint that is under way, if any.
    pub fn finish_checkpoint(&mut self) {
        while self.is_copying() {
            self.copy_for_checkpoint(usize::MAX);
        }
    }

    /// Copies about `max_bytes` more, and hands the checkpoint back once it is done.
    fn copy_for_checkpoint(&mut self, max_bytes: usize) {
        let Some(checkpoint) = &mut self.checkpoint else {
            return;
        };
        let snapshot = checkpoint.snapshot();
        snapshot.advance(&mut self.tables, max_bytes);
        if snapshot.is_done()
            && let Some(envelope) = self.checkpoint.take()
        {
            self.inbox.send_back(envelope);
        }
    }

    /// Carries out the commands that are due, and gives the count of events at which the next one will be.
    #[inline]
    pub fn obey(&mut self, events_handled: u64) -> u64 {
        loop {
            match self.inbox.next_due() {
                Some(due) if due <= events_handled => self.obey_next(),
                later => return later.unwrap_or(u64::MAX),
            }
        }
    }

    #[cold]
    fn obey_next(&mut self) {
        let Ok(envelope) = self.inbox.commands.pop() else { return };
        self.carry_out(envelope);
    }

    /// Publishes the waiting ticks, carries out a command, and sends it back.
    pub fn carry_out(&mut self, mut envelope: Box<Envelope>) {
        self.publish_batch();
        self.finish_published_batch();
        if let Some(number) = envelope.operation {
            self.record(Step::Operation(number));
        }
        if let Some(checkpoint) = &mut self.checkpoint
            && let Some(slot) = envelope.command.changed_slot()
        {
            checkpoint.snapshot().before_command(&mut self.tables, slot);
        }
        for (topic, symbol, withdrawal) in envelope.withdrawals.drain(..) {
            let topic = self.tables.topic(topic);
            topic.publisher.complete(withdrawal);
            topic.withdraw_answer(symbol);
        }
        envelope.command.carry_out(&mut self.tables);
        match envelope.command {
            Command::Checkpoint(_) => self.checkpoint = Some(envelope),
            _ => self.inbox.send_back(envelope),
        }
    }
}
