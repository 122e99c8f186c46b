//! What every function does at the boundary: check pointers, turn errors into codes, and stop panics.

use std::cell::RefCell;
use std::ffi::{CStr, OsStr, c_char};
use std::fmt::Display;
use std::io::Write;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use attick::predictions::RingError;
use attick::{EngineError, StepError, TickError};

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
    /// A ring or a saved state cannot be read or written.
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

impl From<EngineError> for Exit {
    fn from(error: EngineError) -> Self {
        use EngineError::*;
        let code = match error {
            Model(attick::Error::Step(error)) => return error.into(),
            Ring(error) => return error.into(),
            Setting { .. } | Core(_) | NameLength(_) => AttickErrorArgument,
            UnknownSymbol(_) | DuplicateSymbol(_) | TooManySymbols { .. } | OtherSymbol { .. } => {
                AttickErrorSymbol
            }
            File { .. } => AttickErrorFile,
            SwapUnderWay(_) | Busy => AttickErrorBusy,
            Stopped | Forked | Thread(_) | Market(_) => AttickErrorStopped,
            _ => AttickErrorModel,
        };
        fail(code, error)
    }
}

/// Runs the body of a C function.
#[inline]
pub fn call(body: impl FnOnce() -> Result<(), Exit>) -> AttickCode {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(fail(AttickErrorPanic, format_args!("a bug in attick: {}", text.unwrap_or("no message"))))
    });
    outcome.map_or_else(|exit| exit.0, |()| AttickOk)
}

pub fn free<T>(handle: Option<Box<T>>) {
    call(|| {
        drop(handle);
        Ok(())
    });
}

/// State that a panic may leave half changed, and that must then give no more answers.
pub struct Fragile<T> {
    value: T,
    broken: bool,
}

impl<T> Fragile<T> {
    pub fn new(value: T) -> Self {
        Self { value, broken: false }
    }

    #[inline]
    pub fn with<R, E: Into<Exit>>(&mut self, action: impl FnOnce(&mut T) -> Result<R, E>) -> Result<R, Exit> {
        if std::mem::replace(&mut self.broken, true) {
            return Err(fail(AttickErrorPanic, "this handle was broken by an earlier bug; free it"));
        }
        let result = action(&mut self.value);
        self.broken = false;
        result.map_err(Into::into)
    }
}

pub fn given<T>(pointer: Option<T>, name: &str) -> Result<T, Exit> {
    pointer.ok_or_else(|| wrong(format_args!("{name} is null")))
}

/// Stores what `make` gives, once `out` is known not to be null.
pub fn give<T>(out: Option<&mut MaybeUninit<T>>, make: impl FnOnce() -> Result<T, Exit>) -> AttickCode {
    call(|| {
        given(out, "the pointer for the result")?.write(make()?);
        Ok(())
    })
}

/// Stores a new handle, or null after a failure, so that freeing it is always right.
pub fn give_handle<T>(
    out: Option<&mut MaybeUninit<*mut T>>,
    make: impl FnOnce() -> Result<T, Exit>,
) -> AttickCode {
    call(|| {
        let out = given(out, "the pointer for the result")?.write(std::ptr::null_mut());
        *out = Box::into_raw(Box::new(make()?));
        Ok(())
    })
}

fn check_array<T>(start: *const T, length: usize, name: &str) -> Result<(), Exit> {
    given((!start.is_null()).then_some(()), name)?;
    if !start.is_aligned() || length > isize::MAX as usize / size_of::<T>() {
        return Err(wrong(format_args!("{name} is misaligned, or its length of {length} is impossible")));
    }
    Ok(())
}

/// # Safety
/// `start` is null, or points to `length` values that last and do not change during the call.
pub unsafe fn array<'a, T>(start: *const T, length: usize, name: &str) -> Result<&'a [T], Exit> {
    check_array(start, length, name)?;
    // SAFETY: the pointer is aligned and not null, and the caller vouches for the rest.
    Ok(unsafe { std::slice::from_raw_parts(start, length) })
}

/// # Safety
/// `start` is null, or points to room for `length` values that nothing else uses during the call. All zeros is a `T`.
pub unsafe fn room<'a, T>(
    start: *mut T,
    length: usize,
    needed: usize,
    name: &str,
) -> Result<&'a mut [T], Exit> {
    check_array(start, length, name)?;
    if length < needed {
        return Err(wrong(format_args!("expected room for {needed} values in {name}, found {length}")));
    }
    // SAFETY: the pointer is aligned and not null, and the caller vouches for the room.
    unsafe { start.write_bytes(0, needed) };
    // SAFETY: the same room, now initialised.
    Ok(unsafe { std::slice::from_raw_parts_mut(start, needed) })
}

/// # Safety
/// `start` is null, or points to text that ends with a zero byte.
pub unsafe fn path<'a>(start: *const c_char, name: &str) -> Result<&'a Path, Exit> {
    given((!start.is_null()).then_some(()), name)?;
    // SAFETY: the pointer is not null, and the caller vouches for the text.
    Ok(Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(start) }.to_bytes())))
}

/// # Safety
/// As for [`path`].
pub unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str, Exit> {
    // SAFETY: the contract is the same.
    unsafe { path(start, name) }?.to_str().ok_or_else(|| wrong(format_args!("{name} is not UTF-8")))
}

/// Copies `text` and a zero byte into the caller's buffer.
///
/// # Safety
/// As for [`room`].
pub unsafe fn copy_text(text: &str, buffer: *mut c_char, buffer_bytes: usize) -> Result<(), Exit> {
    // SAFETY: the contract is the same.
    let buffer = unsafe { room(buffer.cast::<u8>(), buffer_bytes, text.len() + 1, "buffer") }?;
    buffer[..text.len()].copy_from_slice(text.as_bytes());
    Ok(())
}

pub fn output_name(names: &[String], index: usize) -> Result<&str, Exit> {
    let beyond = || wrong(format_args!("expected an output below {}, found {index}", names.len()));
    names.get(index).map(String::as_str).ok_or_else(beyond)
}

/// A copy of a caller's struct, whose first field must give one of the `sizes` that the struct has had. Fields
/// that the caller's header lacks keep their `defaults`.
///
/// # Safety
/// `start` is null, or points to a struct that begins with its own size as a `size_t`. No size is above that of
/// `T`, for whose fields any bytes are valid.
pub unsafe fn sized<T>(start: *const T, mut defaults: T, sizes: &[usize], name: &str) -> Result<T, Exit> {
    // SAFETY: the caller vouches for the first field.
    let size = unsafe { array(start.cast::<usize>(), 1, name) }?[0];
    check_size::<T>(size, sizes, name)?;
    // SAFETY: the struct has said that it is this large, and `defaults` is no smaller.
    unsafe { start.cast::<u8>().copy_to_nonoverlapping((&raw mut defaults).cast(), size) };
    Ok(defaults)
}

/// Stores as much of a struct as the caller's header has, if that is one of the `sizes` that it has had.
///
/// # Safety
/// `out` is null, or points to room for `size` bytes. No size is above that of `T`.
pub unsafe fn store_sized<T>(
    value: T,
    out: *mut T,
    size: usize,
    sizes: &[usize],
    name: &str,
) -> Result<(), Exit> {
    check_array(out, 1, name)?;
    check_size::<T>(size, sizes, name)?;
    // SAFETY: the pointer is not null, and both the room and the value have that many bytes.
    unsafe { out.cast::<u8>().copy_from_nonoverlapping((&raw const value).cast(), size) };
    Ok(())
}

fn check_size<T>(found: usize, sizes: &[usize], name: &str) -> Result<(), Exit> {
    if sizes.contains(&found) {
        Ok(())
    } else {
        Err(wrong(format_args!("expected a {name} of {} bytes, found {found}", size_of::<T>())))
    }
}
