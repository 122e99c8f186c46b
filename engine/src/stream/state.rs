//! Saving, restoring and copying all that a stream remembers.

use super::backend::{Backend, on_device};
use super::ticks::Stream;
use crate::error::{Error, StepError};
use attick_models::State;
use attick_models::device::DeviceStream;
use std::ops::Range;

/// A GPU stream's state, which stays on the card until it is asked for.
pub struct CardCopy {
    rings: attick_cuda::StateCopy,
    statics: Vec<f32>,
}

impl CardCopy {
    pub fn new(rings: attick_cuda::StateCopy, statics: &[f32]) -> Self {
        Self { rings, statics: statics.into() }
    }

    pub fn state(&self) -> Result<State, Error> {
        Ok(with_statics(self.rings.state()?, &self.statics))
    }
}

/// The rings hold values that were worked out from the static inputs, so those go with them.
fn with_statics(mut state: State, statics: &[f32]) -> State {
    state.rings.extend((!statics.is_empty()).then(|| statics.to_vec()));
    state
}

impl Stream {
    /// A copy of all that the stream remembers, which any CPU or GPU stream of the same model can restore.
    pub fn state(&mut self) -> Result<State, Error> {
        self.accept(&[], 0)?;
        if let Backend::Cpu(stream) = &self.backend {
            stream.check_team().map_err(StepError::from)?;
        }
        let state = on_device!(&mut self.backend, |stream| DeviceStream::state(stream)?);
        Ok(with_statics(state, self.statics()))
    }

    /// A state that does not fit, or has other static inputs than were given, is refused, and the stream
    /// stays as it was.
    pub fn restore(&mut self, state: &State) -> Result<(), Error> {
        if self.model.file.graph.statics == 0 {
            return self.restore_rings(state);
        }
        let mut state = state.clone();
        let given = self.statics();
        let saved = state.rings.pop().unwrap_or_default();
        self.model.accept_statics(&saved)?;
        if !given.is_empty() && given != saved {
            let problem = format!("expected a state saved with the static inputs {given:?}, found {saved:?}");
            return Err(Error::Unsupported(problem));
        }
        self.restore_rings(&state)?;
        self.keep_statics(&saved);
        Ok(())
    }

    fn restore_rings(&mut self, state: &State) -> Result<(), Error> {
        on_device!(&mut self.backend, |stream| DeviceStream::restore(stream, state)?);
        Ok(())
    }

    /// The copy must be of this stream's runner.
    pub(crate) fn copy_on_card(&mut self, copy: &mut CardCopy) {
        let Backend::Cuda(stream) = &mut self.backend else {
            unreachable!("only a GPU's runner has such copies")
        };
        stream.copy_into(&mut copy.rings);
    }

    /// The size of what [`Self::copy_part_from`] copies, which may be 0. `None` unless the stream is on the
    /// CPU.
    pub(crate) fn copy_bytes(&self) -> Option<usize> {
        if let Backend::Cpu(stream) = &self.backend { Some(stream.copy_bytes()) } else { None }
    }

    /// Copies some bytes of the state of another CPU stream of the same runner, so that [`Self::state`] can
    /// be called later and elsewhere. The position and a window's ticks go with the last byte. Between the
    /// parts `source` may work ahead, but takes no tick.
    pub(crate) fn copy_part_from(&mut self, source: &Self, part: Range<usize>) {
        let (Backend::Cpu(to), Backend::Cpu(from)) = (&mut self.backend, &source.backend) else {
            unreachable!("only streams on the CPU have bytes to copy");
        };
        to.copy_part_from(from, part);
        self.wide_row.copy_from_slice(&source.wide_row);
        self.lacks_statics = source.lacks_statics;
    }
}
