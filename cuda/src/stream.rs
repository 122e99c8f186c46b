//! One symbol's state on the GPU.

use crate::board::Cycles;
use crate::error::{Error, Fault};
use crate::mailbox::Slot;
use crate::protocol::Command;
use crate::session::Session;
use crate::supervisor::Supervisor;
use attick_models::State;
use attick_models::plan::LastTicks;
use std::cell::Cell;
use std::sync::Arc;

/// Fewer rows than this are quicker through the mailbox than through a graph of launches.
const MIN_BURST_ROWS: usize = 24;

/// The position lives on the host and travels with each tick. Kernels never use a ring's slots from before
/// position 0, so a reset has nothing to clear.
pub struct Stream {
    supervisor: Arc<Supervisor>,
    slot: Cell<Slot>,
    window: Option<LastTicks>,
    position: u64,
    fault: Option<Fault>,
}

impl Stream {
    pub(crate) fn new(supervisor: Arc<Supervisor>) -> Result<Self, Error> {
        let Session { plan, watchdog, mailboxes, slots, .. } = supervisor.session();
        watchdog.check()?;
        let slot = Cell::new(slots.take(mailboxes)?);
        Ok(Self { window: LastTicks::new(plan), supervisor, slot, position: 0, fault: None })
    }

    /// Takes one tick, with no allocation, lock or system call. After a fault `out` is NaN.
    ///
    /// # Panics
    /// If `row` or `out` is not as long as the model's input or output.
    #[inline]
    pub fn step(&mut self, row: &[f32], out: &mut [f32]) -> Result<(), Fault> {
        self.advance(1, row, out, |this, out| {
            let command = if this.record(row) { Command::TickRest } else { Command::Tick };
            this.call(command, row, out)
        })
    }

    /// Takes a tick and gives no answer. For a window it does only what later answers need, and returns as
    /// soon as the card has the row.
    ///
    /// # Panics
    /// If `row` is not as long as the model's input.
    pub fn skip(&mut self, row: &[f32]) -> Result<(), Fault> {
        assert_eq!(row.len(), self.supervisor.session().plan.input.len, "the length of the input");
        self.attempt(1, |this| {
            let command = if this.record(row) { Command::SkipRest } else { Command::Skip };
            this.call(command, row, &mut [0.0])
        })
    }

    /// Starts the card on whatever does not depend on the next tick, unless that is done, and returns at once.
    pub fn work_ahead(&mut self) -> Result<(), Fault> {
        self.attempt(0, |this| {
            match this.window.as_mut().is_some_and(|recent| recent.starts_ahead(this.position)) {
                true => this.call(Command::WorkAhead, &[], &mut [0.0]),
                false => Ok(()),
            }
        })
    }

    /// Takes many ticks, with the answers that steps would give. After a fault all of `out` is NaN.
    ///
    /// # Panics
    /// If `rows` and `out` do not hold the same number of whole rows.
    pub fn run(&mut self, rows: &[f32], out: &mut [f32]) -> Result<(), Fault> {
        let (inputs, outputs) =
            (self.supervisor.session().plan.input.len, self.supervisor.session().plan.output.len);
        let (ticks, first) = (rows.len() / inputs, self.position);
        self.advance(ticks, rows, out, |this, out| {
            if ticks < MIN_BURST_ROWS || this.window.is_some() {
                let stepped = rows
                    .chunks(inputs)
                    .zip(out.chunks_mut(outputs))
                    .try_for_each(|(row, out)| this.step(row, out));
                this.position = first;
                return stepped;
            }
            this.flush()?;
            this.supervisor.session().run(&this.slot.get(), first, rows, out).map_err(|_| Fault::Lost)
        })
    }

    /// Back to position 0. This also clears a missed deadline.
    pub fn reset(&mut self) {
        (self.position, self.fault) = (0, None);
    }

    /// The ticks taken since the start or the last reset.
    pub const fn position(&self) -> u64 {
        self.position
    }

    pub fn state(&self) -> Result<State, Error> {
        self.fault.map_or(Ok(()), Err)?;
        if let Some(recent) = &self.window {
            return Ok(recent.state(self.position));
        }
        self.flush()?;
        self.supervisor.session().save(&self.slot.get(), self.position)
    }

    /// Goes on from `state`, which also clears a missed deadline. A state that does not fit changes nothing.
    pub fn restore(&mut self, state: &State) -> Result<(), Error> {
        if let Some(recent) = &self.window {
            let rows = recent.replay(state)?;
            self.reset();
            rows.chunks(self.supervisor.session().plan.input.len).try_for_each(|row| self.skip(row))?;
            self.window.iter_mut().for_each(|recent| recent.adopt(state));
            self.position = state.position;
            return Ok(());
        }
        let session = self.supervisor.session();
        let encoded = session.encode(state)?;
        self.flush()?;
        session.restore(&self.slot.get(), &encoded)?;
        (self.position, self.fault) = (state.position, None);
        Ok(())
    }

    /// Where the runner's first team has spent its cycles. `None` without [`Options::counts_cycles`](crate::Options).
    pub fn cycles(&self) -> Result<Option<Cycles>, Error> {
        self.flush()?;
        self.supervisor.session().cycles()
    }

    #[inline]
    fn advance(
        &mut self,
        ticks: usize,
        rows: &[f32],
        out: &mut [f32],
        work: impl FnOnce(&mut Self, &mut [f32]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let plan = &self.supervisor.session().plan;
        let expected = (ticks * plan.input.len, ticks * plan.output.len);
        assert_eq!((rows.len(), out.len()), expected, "the lengths of the inputs and the outputs");
        self.attempt(ticks, |this| work(this, out)).inspect_err(|_| out.fill(f32::NAN))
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
    fn call(&self, command: Command, row: &[f32], out: &mut [f32]) -> Result<(), Fault> {
        let Session { watchdog, mailboxes, slots, .. } = self.supervisor.session();
        watchdog.check()?;
        let mut wait = watchdog.tick_wait();
        let mut slot = self.slot.get();
        let team = slots.team_of(slot.index);
        let mut outcome = Ok(());
        if slot.team != team {
            outcome = mailboxes.call(&mut wait, &mut slot, (Command::Flush, 0), &[], &mut [0.0]);
            outcome = outcome.inspect(|()| slot.team = team);
        }
        outcome =
            outcome.and_then(|()| mailboxes.call(&mut wait, &mut slot, (command, self.position), row, out));
        self.slot.set(slot);
        outcome
    }

    fn flush(&self) -> Result<(), Fault> {
        self.call(Command::Flush, &[], &mut [0.0])
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let Session { watchdog, mailboxes, slots, .. } = self.supervisor.session();
        // Once the card is lost, no slot is taken again.
        if watchdog.check().is_ok() {
            slots.give_back(self.slot.get(), mailboxes);
        }
    }
}
