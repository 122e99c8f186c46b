//! What one file leaves for the next, where a recording has been split.

use std::any::Any;

use crate::decode::error::Result;
use crate::decode::output::Output;

/// A format's state, which runs on from one file to the next.
pub trait Unfinished: Any + Send {
    /// Ends the recording, with the ticks that it still owes. `file` is the name of its last file.
    fn end_recording(&mut self, _file: &str, _output: &mut Output) -> Result<()> {
        Ok(())
    }
}

/// At most one state of each type, with its file's name. A reader takes its own when it is opened, and puts
/// it back when it finishes.
#[derive(Default)]
pub struct Carried(Vec<(Box<dyn Unfinished>, String)>);

impl Carried {
    /// A new state if no file has left one.
    pub fn take<T: Unfinished + Default>(&mut self) -> T {
        let place = self.0.iter().position(|(state, _)| (&**state as &dyn Any).is::<T>());
        let state = place.and_then(|place| (self.0.remove(place).0 as Box<dyn Any>).downcast().ok());
        state.map_or_else(T::default, |state| *state)
    }

    /// Takes the state out of a reader that has finished.
    pub fn put<T: Unfinished + Default>(&mut self, state: &mut T, file: &str) {
        self.0.push((Box::new(std::mem::take(state)), file.into()));
    }

    /// Ends the recordings that no reader has taken over.
    pub fn settle(&mut self, output: &mut Output) -> Result<()> {
        self.0.iter_mut().try_for_each(|(state, file)| state.end_recording(file, output))
    }
}
