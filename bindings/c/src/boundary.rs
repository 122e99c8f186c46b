//! What every function does at the boundary: stop panics, and hand over its result.

use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::code::AttickCode::{AttickErrorPanic, AttickOk};
use crate::code::{AttickCode, Exit, fail};
use crate::pointers::given;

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
