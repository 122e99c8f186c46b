//! Rows from any streams of one runner, answered together.

use std::ops::Range;
use std::sync::Arc;

use attick_models::device::{DeviceBatch, Run, Streams};
use attick_process::Spans;

use crate::dispatch::{Ticket, dispatch};
use crate::error::Fault;
use crate::stream::Stream;
use crate::supervisor::Supervisor;

/// Each team takes all of its streams' rows as one request, and reads each weight once for them.
pub struct Batch {
    supervisor: Arc<Supervisor>,
    inputs: Box<[f32]>,
    answers: Box<[f32]>,
    tickets: Vec<Ticket>,
}

impl Batch {
    pub(crate) fn new(supervisor: Arc<Supervisor>, capacity: usize) -> Self {
        let plan = &supervisor.session().plan;
        // Not zeros, whose pages the first ticks would have to fault in.
        let [inputs, answers] =
            [plan.input, plan.output].map(|span| vec![f32::NAN; capacity * span.len].into());
        Self { supervisor, inputs, answers, tickets: Vec::with_capacity(capacity) }
    }

    /// Whether the stream is of the same runner.
    pub fn takes(&self, stream: &Stream) -> bool {
        stream.is_of(&self.supervisor)
    }

    /// Adds the host's memory that a run writes, apart from the mailboxes. It never moves.
    pub fn list_memory(&mut self, spans: &mut Spans) {
        spans.add(&self.inputs[..]);
        spans.add(&self.answers[..]);
        spans.add_capacity(&self.tickets);
    }

    fn inputs_of(&self, row: usize) -> Range<usize> {
        let len = self.supervisor.session().plan.input.len;
        row * len..(row + 1) * len
    }

    fn answers_of(&self, rows: Range<usize>) -> Range<usize> {
        let len = self.supervisor.session().plan.output.len;
        rows.start * len..rows.end * len
    }

    fn send(&mut self, runs: &[Run], streams: &mut (impl Streams<Stream> + ?Sized)) -> Result<(), Fault> {
        let session = self.supervisor.session();
        // Read once, so that all runs of a stream go to one team even if another joins meanwhile.
        let teams = session.slots.serving_teams();
        for run in runs {
            let stream = streams.stream(run.stream);
            assert!(self.takes(stream), "expected a stream of the batch's own runner");
            self.tickets.extend(stream.tickets(run, teams)?);
        }
        dispatch(session, &mut self.tickets, &self.inputs, &mut self.answers)
    }
}

impl DeviceBatch for Batch {
    type Stream = Stream;

    #[inline]
    fn input_mut(&mut self, row: usize) -> &mut [f32] {
        let range = self.inputs_of(row);
        &mut self.inputs[range]
    }

    #[inline]
    fn input(&self, row: usize) -> &[f32] {
        &self.inputs[self.inputs_of(row)]
    }

    #[inline]
    fn answer(&self, row: usize) -> &[f32] {
        &self.answers[self.answers_of(row..row + 1)]
    }

    /// After a fault every answer is NaN, and every stream of the runs fails until it is reset or restored.
    fn run(&mut self, runs: &[Run], streams: &mut (impl Streams<Stream> + ?Sized)) -> Result<(), Fault> {
        self.tickets.clear();
        let outcome = self.send(runs, streams);
        for run in runs {
            streams.stream(run.stream).end_run(run, outcome);
        }
        if outcome.is_err() {
            self.tickets.iter().for_each(|ticket| streams.stream(ticket.stream).queue_behind(ticket));
            for run in runs {
                let range = self.answers_of(run.first_row..run.first_row + run.rows);
                self.answers[range].fill(f32::NAN);
            }
        }
        outcome
    }
}
