//! What became of a call: its code, and the message of an error.

use std::cell::RefCell;
use std::ffi::c_char;
use std::fmt::Display;
use std::io::Write;

use attick::predictions::RingError;
use attick::{BytesError, EngineError, StepError, TickError};

/// What became of a call. Errors are negative.
/// cbindgen:prefix-with-name=false
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(i32)]
#[allow(clippy::enum_variant_names, reason = "C has no namespaces")]
pub enum AttickCode {
    AttickOk = 0,
    /// There is nothing to give yet.
    AttickEmpty = 1,
    /// Predictions were overwritten before this subscriber came to them.
    AttickMissed = 2,
    /// A pointer is null, a size is wrong, or a value is out of range.
    AttickErrorArgument = -1,
    /// The model cannot be loaded, run as asked, swapped in, or given this state.
    AttickErrorModel = -2,
    /// A ring, a saved state, a checkpoint or a journal cannot be read or written.
    AttickErrorFile = -3,
    /// The symbol is unknown, already there, one too many, or not the one from which a state was saved.
    AttickErrorSymbol = -4,
    /// Nothing was taken: offer the same event again, or follow it with a gap, which is always taken.
    AttickErrorQueueFull = -5,
    /// The book refused the event. It is in a gap until its next snapshot, and a tick has said so.
    AttickErrorBook = -6,
    /// The device missed its deadline or was lost. There is no answer.
    AttickErrorDevice = -7,
    /// An earlier operation is still under way.
    AttickErrorBusy = -8,
    /// The engine has been freed, the handle was made before a fork and needs its parent's threads, or the
    /// system refused a thread or memory.
    AttickErrorStopped = -9,
    /// A bug in attick. An engine or stream that gives this once gives it from then on.
    AttickErrorPanic = -10,
    /// A decoder was given bad bytes. Its books are in a gap or, for a datagram, it is as if that had been
    /// lost.
    AttickErrorDecode = -11,
}

use AttickCode::*;

const MESSAGE_BYTES: usize = 1024;

thread_local! {
    /// Of fixed size, so that an error on the tick path allocates nothing.
    static MESSAGE: RefCell<[u8; MESSAGE_BYTES]> = const { RefCell::new([0; MESSAGE_BYTES]) };
}

/// Why this thread's last failed call failed. The text lasts until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn attick_last_error() -> *const c_char {
    MESSAGE.with(|message| message.as_ptr().cast())
}

/// Ends a call early. If its code is an error, the message has been stored.
pub struct Exit(pub AttickCode);

pub fn fail(code: AttickCode, why: impl Display) -> Exit {
    MESSAGE.with_borrow_mut(|message| {
        message.fill(0);
        // A longer message is cut short.
        let _ = write!(&mut message[..MESSAGE_BYTES - 1], "{why}");
    });
    Exit(code)
}

pub fn wrong(why: impl Display) -> Exit {
    fail(AttickErrorArgument, why)
}

impl From<attick::Error> for Exit {
    fn from(error: attick::Error) -> Self {
        fail(AttickErrorModel, error)
    }
}

impl From<RingError> for Exit {
    fn from(error: RingError) -> Self {
        fail(
            if matches!(error, RingError::Size { .. }) { AttickErrorArgument } else { AttickErrorFile },
            error,
        )
    }
}

impl From<StepError> for Exit {
    fn from(error: StepError) -> Self {
        let code = match error {
            StepError::Device(_) => AttickErrorDevice,
            StepError::Forked => AttickErrorStopped,
            StepError::Panicked => AttickErrorPanic,
            _ => AttickErrorArgument,
        };
        fail(code, error)
    }
}

impl From<TickError> for Exit {
    fn from(error: TickError) -> Self {
        let code = match error {
            TickError::UnknownSymbol(_) => AttickErrorSymbol,
            TickError::QueueFull => AttickErrorQueueFull,
            TickError::Book(_) => AttickErrorBook,
            TickError::Device(error) => return error.into(),
            TickError::Forked => AttickErrorStopped,
            TickError::WorkerStopped => AttickErrorPanic,
            _ => AttickErrorArgument,
        };
        fail(code, error)
    }
}

impl From<BytesError> for Exit {
    fn from(error: BytesError) -> Self {
        match error {
            BytesError::Tick(error) => error.into(),
            BytesError::Decode(_) => fail(AttickErrorDecode, error),
            BytesError::OtherEngine => wrong(error),
        }
    }
}

impl From<EngineError> for Exit {
    fn from(error: EngineError) -> Self {
        use EngineError::*;
        let code = match error {
            Model(attick::Error::Step(error)) => return error.into(),
            Ring(error) => return error.into(),
            Setting { .. } | OtherSetting { .. } | Core(_) | NameLength(_) => AttickErrorArgument,
            NoSwap | NothingToRollBack | FirstModel | ModelRemoved | OtherEngine | NoModel => {
                AttickErrorArgument
            }
            UnknownSymbol(_) | DuplicateSymbol(_) | TooManySymbols { .. } | OtherSymbol { .. } => {
                AttickErrorSymbol
            }
            NoMember(_) => AttickErrorSymbol,
            File { .. } | Journal(_) | Inconsistent(_) => AttickErrorFile,
            SwapUnderWay(_) | CheckpointUnderWay | Busy => AttickErrorBusy,
            Stopped | Forked | Thread(_) | Market(_) => AttickErrorStopped,
            // A missing device is this error wherever a model is prepared. `AttickErrorDevice` is for a tick.
            JournalsDevice { .. } => AttickErrorModel,
            _ => AttickErrorModel,
        };
        fail(code, error)
    }
}
