//! Ticks that wait for the model. Each symbol's are run as one batch, and all are published in the order they came.

use std::sync::Arc;

use attick_market::{Input, Status};
use attick_process::Spans;

use super::Config;
use super::ahead::Ahead;
use super::clock::{Clock, Moment};
use super::counters::Tally;
use super::desk::{Answering, Desk};
use super::shard::Seat;
use crate::ring::Publisher;
use crate::{Prediction, StepError};

/// The two times of a tick: the feed's, and when the engine was given it.
#[derive(Clone, Copy)]
pub struct Times {
    pub event_ns: i64,
    pub received: Moment,
}

#[derive(Clone, Copy)]
struct Waiting {
    seat: usize,
    times: Times,
    status: Status,
    /// The first of a chain of one symbol's rows, which are run together.
    leads: bool,
    reset_model: bool,
    next_in_chain: Option<usize>,
}

pub struct Backlog {
    ticks: Vec<Waiting>,
    max_batch: usize,
    answering: Answering,
    outputs: usize,
    answers: Box<[f32]>,
    pub clock: Clock,
    pub publisher: Publisher,
    tally: Arc<Tally>,
}

impl Backlog {
    pub fn new(config: &Config, outputs: usize, publisher: Publisher, tally: Arc<Tally>) -> Self {
        let max_batch = config.max_batch;
        let answers = vec![f32::NAN; max_batch * outputs].into();
        Self {
            ticks: Vec::with_capacity(max_batch),
            max_batch,
            answering: if config.newest_only { Answering::Newest } else { Answering::All },
            outputs,
            answers,
            clock: Clock::new(),
            publisher,
            tally,
        }
    }

    pub fn list_memory(&self, spans: &mut Spans) {
        spans.add_capacity(&self.ticks);
        spans.add(&self.answers[..]);
        self.publisher.list_memory(spans);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.ticks.len() == self.max_batch
    }

    /// Adds a tick. `chain_end` is the symbol's last waiting row, if it has one.
    #[inline]
    pub fn push(
        &mut self,
        seat: usize,
        chain_end: &mut Option<usize>,
        desk: &mut Desk,
        input: Input,
        times: Times,
    ) {
        let (index, mut leads) = (self.ticks.len(), false);
        let Input { status, reset_model, values } = input;
        if status.reaches_model() {
            desk.stage(index, values);
            match chain_end.replace(index).filter(|_| !reset_model) {
                Some(previous) => self.ticks[previous].next_in_chain = Some(index),
                None => leads = true,
            }
        }
        self.ticks.push(Waiting { seat, times, status, leads, reset_model, next_in_chain: None });
    }

    /// Runs and publishes every tick, even if the device fails on some.
    #[inline]
    pub fn work_off(
        &mut self,
        seats: &mut [Option<Box<Seat>>],
        desks: &mut [Option<Box<Desk>>; 2],
        ahead: &mut Ahead,
    ) -> Result<(), StepError> {
        let mut outcome = Ok(());
        for index in 0..self.ticks.len() {
            let seat = seats[self.ticks[index].seat].as_mut().expect("orders wait for the backlog");
            if self.ticks[index].leads {
                let desk = desks[seat.scorer.side].as_mut().expect("a desk outlasts its scorers");
                outcome = outcome.and(self.run_chain(index, seat, desk));
                if desk.is_window {
                    ahead.add(self.ticks[index].seat);
                }
            }
            let Waiting { times, status, .. } = self.ticks[index];
            let outputs = &self.answers[index * self.outputs..][..self.outputs];
            let (published, published_ns) = self.clock.now_with_date();
            self.publisher.publish(&Prediction {
                symbol: seat.symbol,
                sequence: seat.sequence,
                time_ns: times.event_ns,
                published_ns,
                status,
                model_version: seat.scorer.model_version,
                outputs: if status.reaches_model() && !outputs[0].is_nan() { outputs } else { &[] },
                ..Prediction::default()
            });
            seat.sequence += 1;
            self.tally.count_tick(status, self.clock.between_ns(times.received, published));
        }
        self.ticks.clear();
        outcome
    }

    #[inline]
    fn run_chain(&mut self, first: usize, seat: &mut Seat, desk: &mut Desk) -> Result<(), StepError> {
        let scorer = &mut *seat.scorer;
        seat.chain_end = None;
        if self.ticks[first].reset_model {
            scorer.stream.reset();
        }
        let chain = std::iter::successors(Some(first), |&tick| self.ticks[tick].next_in_chain);
        let count =
            chain.enumerate().map(|(index, tick)| desk.gather(index, tick)).fold(0, |count, ()| count + 1);
        let outcome = desk.run(&mut scorer.stream, count, self.answering, scorer.tap.as_mut());
        let mut tick = first;
        for index in 0..count {
            let (verdict, answer) = desk.result(index);
            self.answers[tick * self.outputs..][..self.outputs].copy_from_slice(answer);
            let waiting = &mut self.ticks[tick];
            waiting.status = waiting.status.max(verdict);
            tick = waiting.next_in_chain.unwrap_or(tick);
        }
        outcome
    }
}
