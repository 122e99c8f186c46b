//! A day's operations, from any thread.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use attick::Control;

use crate::boundary::{call, free, give, give_handle};
use crate::code::{AttickCode, Exit};
use crate::pointers::{array, given, text};
use crate::state::AttickState;
use crate::subscriber::AttickSubscriber;

/// A handle on an engine for any thread. Its calls allocate, but never hold up a tick on another thread. A
/// change takes effect after the events that were handed in before the call.
///
/// Each handle is also for one of the engine's models. Its subscribers, counters, swaps and restores are that
/// model's, while symbols and checkpoints are the whole engine's.
pub struct AttickControl(pub(crate) Control);

pub(crate) fn inner(control: Option<&AttickControl>) -> Result<&Control, Exit> {
    Ok(&given(control, "control")?.0)
}

/// Ids count from 0, and that of a removed symbol is not given out again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_control_add_symbol(
    control: Option<&AttickControl>,
    name: *const c_char,
    symbol: Option<&mut MaybeUninit<u32>>,
) -> AttickCode {
    // SAFETY: the caller gives null or a string.
    give(symbol, || Ok(inner(control)?.add_symbol(unsafe { text(name, "name") }?)?))
}

/// Adds a symbol with its own values for the model's static inputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_control_add_symbol_with(
    control: Option<&AttickControl>,
    name: *const c_char,
    statics: *const f32,
    statics_length: usize,
    symbol: Option<&mut MaybeUninit<u32>>,
) -> AttickCode {
    give(symbol, || {
        // SAFETY: the caller gives null or a string.
        let name = unsafe { text(name, "name") }?;
        // SAFETY: the caller gives null or that many floats.
        Ok(inner(control)?.add_symbol_with(name, unsafe { array(statics, statics_length, "statics") }?)?)
    })
}

/// The id of a symbol that has been added, or ATTICK_EMPTY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_control_find_symbol(
    control: Option<&AttickControl>,
    name: *const c_char,
    symbol: Option<&mut MaybeUninit<u32>>,
) -> AttickCode {
    give(symbol, || {
        // SAFETY: the caller gives null or a string.
        let name = unsafe { text(name, "name") }?;
        inner(control)?.find_symbol(name).ok_or(Exit(AttickCode::AttickEmpty))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn attick_control_remove_symbol(control: Option<&AttickControl>, symbol: u32) -> AttickCode {
    call(|| Ok(inner(control)?.remove_symbol(symbol)?))
}

/// Makes the model and the features forget a symbol's past. Its book and its sequence go on.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_reset_symbol(control: Option<&AttickControl>, symbol: u32) -> AttickCode {
    call(|| Ok(inner(control)?.reset_symbol(symbol)?))
}

/// Gives a symbol a state that was saved under this handle's newest model, from a symbol of the same name or
/// from a bare stream.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_restore(
    control: Option<&AttickControl>,
    symbol: u32,
    saved: Option<&AttickState>,
) -> AttickCode {
    call(|| Ok(inner(control)?.restore(symbol, &given(saved, "saved")?.0)?))
}

/// A reader of the predictions, which starts with the next one.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_subscribe(
    control: Option<&AttickControl>,
    subscriber: Option<&mut MaybeUninit<*mut AttickSubscriber>>,
) -> AttickCode {
    give_handle(subscriber, || Ok(AttickSubscriber(inner(control)?.subscribe()?)))
}

#[unsafe(no_mangle)]
pub extern "C" fn attick_control_free(control: Option<Box<AttickControl>>) {
    free(control);
}
