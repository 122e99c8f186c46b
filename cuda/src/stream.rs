//! One symbol's state on the GPU.

use std::sync::Arc;

use attick_models::State;
use attick_models::device::{DeviceStream, Run};
use attick_models::plan::LastTicks;

use crate::board::Cycles;
use crate::dispatch::{Ticket, dispatch};
use crate::error::{Error, Fault};
use crate::mailbox::Slot;
use crate::protocol::Command;
use crate::session::Session;
use crate::state_copy::{Contents, StateCopy};
use crate::supervisor::Supervisor;

/// Fewer rows than this are quicker on the stream's own team than through a burst's launches.
const MIN_BURST_ROWS: usize = 40;

/// The position lives on the host and travels with each tick. Kernels never use a ring's slots from before
/// position 0, so a reset has nothing to clear.
///
/// After a fault all answers are NaN and the position has not moved. A missed deadline lasts until the stream
/// is reset or restored. Rows and answers of the wrong length are a panic.
pub struct Stream {
    supervisor: Arc<Supervisor>,
    slot: Slot,
    window: Option<LastTicks>,
    position: u64,
    fault: Option<Fault>,
}

impl DeviceStream for Stream {
    type Fault = Fault;
    type Error = Error;

    #[inline]
    fn position(&self) -> u64 {
        self.position
    }

    fn reset(&mut self) {
        self.position = 0;
        self.fault = None;
    }

    #[inline]
    fn step(&mut self, row: &[f32], answer: &mut [f32]) -> Result<(), Fault> {
        self.advance(1, row, answer, |this, answer| {
            let command = if this.record(row) { Command::TickRest } else { Command::Tick };
            this.call(command, row, answer)
        })
    }

    /// A window's returns as soon as the card has the row.
    fn skip(&mut self, row: &[f32]) -> Result<(), Fault> {
        assert_eq!(row.len(), self.session().plan.input.len, "the length of the input");
        self.attempt(1, |this| {
            let command = match this.record(row) {
                true => Command::SkipRest,
                false if this.window.is_some() => Command::Skip,
                false => Command::Tick,
            };
            this.call(command, row, &mut [0.0])
        })
    }

    fn run(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), Fault> {
        let inputs = self.session().plan.input.len;
        let outputs = self.session().plan.output.len;
        let count = rows.len() / inputs;
        let first = self.position;
        self.advance(count, rows, answers, |this, answers| {
            if this.window.is_some() {
                let mut ticks = rows.chunks(inputs).zip(answers.chunks_mut(outputs));
                let stepped = ticks.try_for_each(|(row, answer)| this.step(row, answer));
                this.position = first;
                return stepped;
            }
            if count >= MIN_BURST_ROWS && this.session().has_bursts() {
                this.flush()?;
                return this.session().run_bursts(&this.slot, first, rows, answers).map_err(|_| Fault::Lost);
            }
            let run = Run { stream: 0, position: first, first_row: 0, rows: count };
            let mut tickets: Vec<_> = this.tickets(&run, this.session().slots.serving_teams())?.collect();
            let outcome = dispatch(this.session(), &mut tickets, rows, answers);
            tickets.iter().for_each(|ticket| this.queue_behind(ticket));
            outcome
        })
    }

    /// It starts the card on a window's work and returns at once. For a stream model the card needs no
    /// telling.
    fn work_ahead(&mut self) -> Result<(), Fault> {
        self.attempt(0, |this| {
            match this.window.as_mut().is_some_and(|recent| recent.starts_ahead(this.position)) {
                true => this.call(Command::WorkAhead, &[], &mut [0.0]),
                false => Ok(()),
            }
        })
    }

    fn state(&mut self) -> Result<State, Error> {
        self.fault.map_or(Ok(()), Err)?;
        if let Some(recent) = &self.window {
            return Ok(recent.state(self.position));
        }
        self.flush()?;
        self.session().save(&self.slot, self.position)
    }

    fn restore(&mut self, state: &State) -> Result<(), Error> {
        if let Some(recent) = &self.window {
            let rows = recent.replay(state)?;
            self.reset();
            rows.chunks(self.session().plan.input.len).try_for_each(|row| self.skip(row))?;
            self.window.iter_mut().for_each(|recent| recent.adopt(state));
        } else {
            let encoded = self.session().encode(state)?;
            self.flush()?;
            self.session().restore(&self.slot, &encoded)?;
        }
        self.position = state.position;
        self.fault = None;
        Ok(())
    }
}

impl Stream {
    pub(crate) fn new(supervisor: Arc<Supervisor>) -> Result<Self, Error> {
        let Session { plan, watchdog, mailboxes, slots, .. } = supervisor.session();
        watchdog.check()?;
        let slot = slots.take(mailboxes)?;
        Ok(Self { window: LastTicks::new(plan), supervisor, slot, position: 0, fault: None })
    }

    /// Where the runner's first team has spent its cycles. `None` unless
    /// [`Options::counts_cycles`](crate::Options::counts_cycles) is set.
    pub fn cycles(&mut self) -> Result<Option<Cycles>, Error> {
        self.flush()?;
        self.session().cycles()
    }

    /// Copies the stream's state, with no allocation, lock or call to the driver. The copy must be of the same
    /// runner, and keeps any fault for the thread that asks for [its state](StateCopy::state).
    pub fn copy_into(&mut self, copy: &mut StateCopy) {
        assert!(self.is_of(&copy.supervisor), "expected a copy of the same runner");
        copy.position = copy.position.and_then(|_| self.copy_contents(&mut copy.contents));
    }

    fn copy_contents(&mut self, contents: &mut Contents) -> Result<u64, Fault> {
        self.fault.map_or(Ok(()), Err)?;
        match contents {
            Contents::Ticks(ticks) => self.window.iter().for_each(|recent| ticks.copy_from(recent)),
            Contents::Rings(address) => self.call_own_team((Command::Copy, *address), &[], &mut [0.0])?,
        }
        Ok(self.position)
    }

    #[inline]
    fn session(&self) -> &Session {
        self.supervisor.session()
    }

    #[inline]
    pub(crate) fn is_of(&self, supervisor: &Arc<Supervisor>) -> bool {
        Arc::ptr_eq(&self.supervisor, supervisor)
    }

    /// Makes the stream ready for a run's rows, among this many teams, and gives their tickets.
    pub(crate) fn tickets(
        &mut self,
        run: &Run,
        teams: usize,
    ) -> Result<impl Iterator<Item = Ticket> + use<>, Fault> {
        let Run { stream, position, first_row, rows } = *run;
        if position == 0 {
            self.reset();
        }
        self.fault.map_or(Ok(()), Err)?;
        let slot = self.slot.index;
        let team = slot as usize % teams;
        if self.slot.team != team || self.slot.late_box.is_some() {
            self.move_to(team)?;
        }
        Ok((0..rows).map(move |index| {
            let position = position.wrapping_add(index as u64);
            Ticket { team, slot, row: first_row + index, position, stream, late_box: None }
        }))
    }

    pub(crate) fn end_run(&mut self, run: &Run, outcome: Result<(), Fault>) {
        self.fault = outcome.err();
        if outcome.is_ok() {
            self.position = run.position.wrapping_add(run.rows as u64);
        }
    }

    /// If the ticket had no answer, the stream's next request follows it in the same box.
    pub(crate) fn queue_behind(&mut self, ticket: &Ticket) {
        self.slot.late_box = ticket.late_box.or(self.slot.late_box);
    }

    #[inline]
    fn advance(
        &mut self,
        ticks: usize,
        rows: &[f32],
        answers: &mut [f32],
        work: impl FnOnce(&mut Self, &mut [f32]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let plan = &self.session().plan;
        let expected = (ticks * plan.input.len, ticks * plan.output.len);
        assert_eq!((rows.len(), answers.len()), expected, "the lengths of the inputs and the outputs");
        self.attempt(ticks, |this| work(this, answers)).inspect_err(|_| answers.fill(f32::NAN))
    }

    #[inline]
    fn attempt(
        &mut self,
        ticks: usize,
        work: impl FnOnce(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.fault = self.fault.map_or_else(|| work(self), Err).err();
        self.fault.map_or(Ok(()), Err)?;
        self.position = self.position.wrapping_add(ticks as u64);
        Ok(())
    }

    /// Whether the tick is a window's, and the work ahead of it has been done.
    #[inline]
    fn record(&mut self, row: &[f32]) -> bool {
        self.window.as_mut().is_some_and(|recent| recent.record(self.position, row))
    }

    #[inline]
    fn call(&mut self, command: Command, row: &[f32], answer: &mut [f32]) -> Result<(), Fault> {
        let team = self.session().slots.team_of(self.slot.index);
        if self.slot.team != team {
            self.move_to(team)?;
        }
        self.call_own_team((command, self.position), row, answer)
    }

    /// The old team first lets go of the rings, and finishes any late request.
    fn move_to(&mut self, team: usize) -> Result<(), Fault> {
        self.call_own_team((Command::Flush, self.position), &[], &mut [0.0])?;
        self.slot.team = team;
        Ok(())
    }

    #[inline]
    fn call_own_team(
        &mut self,
        request: (Command, u64),
        row: &[f32],
        answer: &mut [f32],
    ) -> Result<(), Fault> {
        let Session { watchdog, mailboxes, .. } = self.supervisor.session();
        watchdog.check()?;
        mailboxes.call(&mut watchdog.tick_wait(), &mut self.slot, request, row, answer)
    }

    fn flush(&mut self) -> Result<(), Fault> {
        self.call(Command::Flush, &[], &mut [0.0])
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let Session { watchdog, mailboxes, slots, .. } = self.session();
        // Once the card is lost, no slot is taken again.
        if watchdog.check().is_ok() {
            slots.give_back(self.slot, mailboxes);
        }
    }
}
