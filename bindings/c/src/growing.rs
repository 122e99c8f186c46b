//! Structs that gain fields, and callers whose header is older than the library.
//!
//! Such a struct crosses the boundary with its size. Only that many bytes are read or written, so a caller
//! gets the fields that its header knows, and the library gives the others their defaults.

use crate::code::{Exit, wrong};
use crate::pointers::{array, check_array};

/// A struct to whose end a release may add fields.
pub trait Growing: Sized {
    /// As an error calls it.
    const NAME: &str;
    /// Its size in each earlier header. All are below the present one.
    const EARLIER_SIZES: &[usize];
}

#[inline]
fn check_size<T: Growing>(found: usize) -> Result<(), Exit> {
    let expected = size_of::<T>();
    if found == expected || T::EARLIER_SIZES.contains(&found) {
        return Ok(());
    }
    let advice = if found > expected { ": the program needs a newer libattick than this" } else { "" };
    Err(wrong(format_args!("expected a {} of {expected} bytes, found {found}{advice}", T::NAME)))
}

/// A copy of a caller's struct of `size` bytes. Fields that the caller's header lacks keep their `defaults`.
///
/// # Safety
/// `start` is null, or points to `size` bytes. Any bytes are valid for the fields of `T`.
pub unsafe fn read<T: Growing>(start: *const T, size: usize, mut defaults: T) -> Result<T, Exit> {
    check_array(start, 1, T::NAME)?;
    check_size::<T>(size)?;
    // SAFETY: the caller vouches for the bytes, and `defaults` is no smaller.
    unsafe { start.cast::<u8>().copy_to_nonoverlapping((&raw mut defaults).cast(), size) };
    Ok(defaults)
}

/// The same for a struct whose first field is its size.
///
/// # Safety
/// `start` is null, or points to such a struct. Any bytes are valid for the fields of `T`.
pub unsafe fn read_self_sized<T: Growing>(start: *const T, defaults: T) -> Result<T, Exit> {
    // SAFETY: the caller vouches for the first field.
    let size = unsafe { array(start.cast::<usize>(), 1, T::NAME) }?[0];
    // SAFETY: the struct has said that it is this large.
    unsafe { read(start, size, defaults) }
}

/// Stores as much of what `make` gives as the caller's header has. `make` is not called if there is no such
/// room.
///
/// # Safety
/// `out` is null, or points to room for `size` bytes.
#[inline]
pub unsafe fn store<T: Growing>(
    out: *mut T,
    size: usize,
    make: impl FnOnce() -> Result<T, Exit>,
) -> Result<(), Exit> {
    check_array(out, 1, T::NAME)?;
    check_size::<T>(size)?;
    let value = make()?;
    if size == size_of::<T>() {
        // SAFETY: the pointer is aligned and not null, and there is room for the whole value.
        unsafe { out.write(value) };
    } else {
        // SAFETY: the pointer is not null, and both the room and the value have that many bytes.
        unsafe { out.cast::<u8>().copy_from_nonoverlapping((&raw const value).cast(), size) };
    }
    Ok(())
}
