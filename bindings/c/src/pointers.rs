//! Checking a caller's pointers, and turning them into arrays, paths and text.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::code::{Exit, wrong};

pub fn given<T>(pointer: Option<T>, name: &str) -> Result<T, Exit> {
    pointer.ok_or_else(|| wrong(format_args!("{name} is null")))
}

#[inline]
pub fn check_array<T>(start: *const T, length: usize, name: &str) -> Result<(), Exit> {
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
/// `start` is null, or points to room for `length` values that nothing else uses during the call. All zeros
/// is a `T`.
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
    // SAFETY: the contract is the same.
    given(unsafe { optional_path(start) }, name)
}

/// `None` for null.
///
/// # Safety
/// As for [`path`].
pub unsafe fn optional_path<'a>(start: *const c_char) -> Option<&'a Path> {
    // SAFETY: the pointer is not null, and the caller vouches for the text.
    (!start.is_null()).then(|| Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(start) }.to_bytes())))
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

/// `what` is such as "an output".
pub fn name_at<'a>(names: &'a [String], index: usize, what: &str) -> Result<&'a str, Exit> {
    let beyond = || wrong(format_args!("expected {what} below {}, found {index}", names.len()));
    names.get(index).map(String::as_str).ok_or_else(beyond)
}
