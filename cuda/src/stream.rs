//! One symbol's state on the GPU.

use crate::mailbox::{Command, Slot};
use crate::{Error, Fault, Runner};
use attick_models::State;
use attick_models::plan::Recent;
use std::cell::Cell;

/// Fewer rows than this are quicker through the mailbox than through a graph of launches.
const MIN_BURST_ROWS: usize = 24;

/// The position lives on the host and travels with each tick. Kernels never use a ring's slots from before
/// position 0, so a reset has nothing to clear.
pub struct Stream {
    runner: Runner,
    slot: Cell<Slot>,
    window: Option<Recent>,
    position: u64,
    fault: Option<Fault>,
}

impl Stream {
    pub(crate) fn new(runner: Runner, slot: Slot) -> Self {
        Self { window: Recent::new(runner.plan()), runner, slot: Cell::new(slot), position: 0, fault: None }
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
        assert_eq!(row.len(), self.runner.plan().input.len, "the length of the input");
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
        let (inputs, outputs) = (self.runner.plan().input.len, self.runner.plan().output.len);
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
            this.settle()?;
            this.runner.session().run(&this.slot.get(), first, rows, out).map_err(|_| Fault::Lost)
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
        self.settle()?;
        self.runner.session().save(&self.slot.get(), self.position)
    }

    /// Goes on from `state`, which also clears a missed deadline. A state that does not fit changes nothing.
    pub fn restore(&mut self, state: &State) -> Result<(), Error> {
        if let Some(recent) = &self.window {
            let rows = recent.replay(state)?;
            self.reset();
            rows.chunks(self.runner.plan().input.len).try_for_each(|row| self.skip(row))?;
            self.window.iter_mut().for_each(|recent| recent.adopt(state));
            self.position = state.position;
            return Ok(());
        }
        let session = self.runner.session();
        let encoded = session.encode(state)?;
        self.settle()?;
        session.restore(&self.slot.get(), &encoded)?;
        (self.position, self.fault) = (state.position, None);
        Ok(())
    }

    #[inline]
    fn advance(
        &mut self,
        ticks: usize,
        rows: &[f32],
        out: &mut [f32],
        work: impl FnOnce(&mut Self, &mut [f32]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let plan = self.runner.plan();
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
        let (session, mut slot) = (self.runner.session(), self.slot.get());
        session.watch.check()?;
        let outcome = session.mailboxes.call(
            &mut session.watch.tick_wait(),
            &mut slot,
            (command, self.position),
            row,
            out,
        );
        self.slot.set(slot);
        outcome
    }

    fn settle(&self) -> Result<(), Fault> {
        self.call(Command::Settle, &[], &mut [0.0])
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.runner.give_back(self.slot.get());
    }
}
