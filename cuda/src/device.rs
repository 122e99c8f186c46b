//! The GPU behind the interface that every device has.

use crate::error::{Error, Fault};
use crate::stream::Stream;
use attick_models::State;
use attick_models::device::DeviceStream;

impl DeviceStream for Stream {
    type Fault = Fault;
    type Error = Error;

    #[inline]
    fn position(&self) -> u64 {
        Self::position(self)
    }

    fn reset(&mut self) {
        Self::reset(self);
    }

    #[inline]
    fn step(&mut self, row: &[f32], answer: &mut [f32]) -> Result<(), Fault> {
        Self::step(self, row, answer)
    }

    fn skip(&mut self, row: &[f32]) -> Result<(), Fault> {
        Self::skip(self, row)
    }

    fn run(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), Fault> {
        Self::run(self, rows, answers)
    }

    fn work_ahead(&mut self) -> Result<(), Fault> {
        Self::work_ahead(self)
    }

    fn state(&mut self) -> Result<State, Error> {
        Self::state(self)
    }

    fn restore(&mut self, state: &State) -> Result<(), Error> {
        Self::restore(self, state)
    }
}
