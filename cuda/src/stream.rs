//! One symbol's state on the GPU.

use crate::mailbox::{Command, Slot};
use crate::{Error, Fault, Runner};
use attick_models::State;
use std::cell::Cell;

/// Fewer rows than this are quicker through the mailbox than through a graph of launches.
const MIN_BURST_ROWS: usize = 24;

/// The position lives on the host and travels with each tick. Kernels never use a ring's slots from before
/// position 0, so a reset has nothing to clear.
pub struct Stream {
    runner: Runner,
    slot: Cell<Slot>,
    position: u64,
    fault: Option<Fault>,
}

impl Stream {
    pub(crate) const fn new(runner: Runner, slot: Slot) -> Self {
        Self { runner, slot: Cell::new(slot), position: 0, fault: None }
    }

    /// Takes one tick, with no allocation, lock or system call. After a fault `out` is NaN.
    ///
    /// # Panics
    /// If `row` or `out` is not as long as the model's input or output.
    #[inline]
    pub fn step(&mut self, row: &[f32], out: &mut [f32]) -> Result<(), Fault> {
        self.advance(1, row, out, |this, out| this.call(Command::Tick, row, out))
    }

    /// Takes many ticks, with the answers that steps would give. After a fault all of `out` is NaN.
    ///
    /// # Panics
    /// If `rows` and `out` do not hold the same number of whole rows.
    pub fn run(&mut self, rows: &[f32], out: &mut [f32]) -> Result<(), Fault> {
        let (inputs, outputs) = (self.runner.plan().input.len, self.runner.plan().output.len);
        let (ticks, first) = (rows.len() / inputs, self.position);
        self.advance(ticks, rows, out, |this, out| {
            if ticks < MIN_BURST_ROWS {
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
        self.settle()?;
        self.runner.session().save(&self.slot.get(), self.position)
    }

    /// Goes on from `state`, which also clears a missed deadline. A state that does not fit changes nothing.
    pub fn restore(&mut self, state: &State) -> Result<(), Error> {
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
        let outcome = self.fault.map_or_else(|| work(self, out), Err);
        self.fault = outcome.err();
        match outcome {
            Ok(()) => self.position = self.position.wrapping_add(ticks as u64),
            Err(_) => out.fill(f32::NAN),
        }
        outcome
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
