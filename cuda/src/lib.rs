//! Runs attick plans on NVIDIA GPUs.

mod error;

use attick_models::{Graph, State};
pub use error::{Error, Fault};

#[derive(Clone)]
enum Absent {}

/// One model on one GPU.
#[derive(Clone)]
pub struct Runner(Absent);

/// One symbol's state on the GPU.
pub struct Stream(Absent);

fn unavailable() -> Error {
    Error::Unavailable("expected an NVIDIA driver (libcuda.so.1), found none".into())
}

impl Runner {
    pub fn new(_graph: &Graph, _half: bool, _max_streams: usize) -> Result<Self, Error> {
        Err(unavailable())
    }

    /// Runs the same kernel source on the CPU.
    #[cfg(feature = "emulation")]
    pub fn emulated(_graph: &Graph, _half: bool, _max_streams: usize) -> Result<Self, Error> {
        Err(unavailable())
    }

    pub fn stream(&self) -> Result<Stream, Error> {
        match self.0 {}
    }
}

impl Stream {
    pub fn step(&mut self, _row: &[f32], _out: &mut [f32]) -> Result<(), Fault> {
        match self.0 {}
    }

    pub fn run(&mut self, _rows: &[f32], _out: &mut [f32]) -> Result<(), Fault> {
        match self.0 {}
    }

    pub fn reset(&mut self) {
        match self.0 {}
    }

    pub fn position(&self) -> u64 {
        match self.0 {}
    }

    pub fn state(&self) -> Result<State, Error> {
        match self.0 {}
    }

    pub fn restore(&mut self, _state: &State) -> Result<(), Error> {
        match self.0 {}
    }
}

/// The CUDA C++ that runs `graph` on an H100.
pub fn source(_graph: &Graph, _half: bool) -> Result<String, Error> {
    Err(unavailable())
}
