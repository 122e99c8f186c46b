//! Saved states.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use attick::SavedState;

use crate::boundary::{call, free, give_handle};
use crate::code::{AttickCode, Exit};
use crate::pointers::{copy_text, given, path, text};

/// What a model and its features remember of one symbol.
pub struct AttickState(pub(crate) SavedState);

/// The name of the only symbol to which an engine will give the state. ATTICK_EMPTY for a state that fits
/// any: a bare stream's, or one from a file of format 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_state_symbol(
    saved: Option<&AttickState>,
    buffer: *mut c_char,
    buffer_bytes: usize,
) -> AttickCode {
    call(|| {
        let name = given(saved, "saved")?.0.symbol().ok_or(Exit(AttickCode::AttickEmpty))?;
        // SAFETY: the caller gives null or a buffer of that size.
        unsafe { copy_text(name, buffer, buffer_bytes) }
    })
}

/// A copy of the state for another symbol, as when a ticker changes or a future rolls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_state_renamed(
    saved: Option<&AttickState>,
    name: *const c_char,
    renamed: Option<&mut MaybeUninit<*mut AttickState>>,
) -> AttickCode {
    give_handle(renamed, || {
        // SAFETY: the caller gives null or a string.
        let name = unsafe { text(name, "name") }?;
        Ok(AttickState(given(saved, "saved")?.0.clone().renamed(name)))
    })
}

/// Replaces the file in one step: after a failure or a crash it holds what it held before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_state_write(saved: Option<&AttickState>, file: *const c_char) -> AttickCode {
    // SAFETY: the caller gives null or a string.
    call(|| Ok(given(saved, "saved")?.0.write(unsafe { path(file, "file") }?)?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_state_read(
    file: *const c_char,
    saved: Option<&mut MaybeUninit<*mut AttickState>>,
) -> AttickCode {
    // SAFETY: the caller gives null or a string.
    give_handle(saved, || Ok(AttickState(SavedState::read(unsafe { path(file, "file") }?)?)))
}

#[unsafe(no_mangle)]
pub extern "C" fn attick_state_free(saved: Option<Box<AttickState>>) {
    free(saved);
}
