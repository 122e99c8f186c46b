//! Structs that gain fields, and callers whose header is older than the library.

use crate::code::{Exit, wrong};
use crate::pointers::{array, check_array};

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
