//! The models that an engine serves: adding and removing them, and swapping one for another.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use crate::boundary::{call, give, give_handle};
use crate::code::{AttickCode, Exit};
use crate::control::{AttickControl, inner};
use crate::model::AttickModel;
use crate::pointers::{given, optional_path};

/// Serves one more model from the same books, and gives a handle whose subscribers, counters, swaps and
/// restores are that model's. It has a ring of its own, in the file `publish` unless that is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_control_add_model(
    control: Option<&AttickControl>,
    model: Option<&AttickModel>,
    publish: *const c_char,
    added: Option<&mut MaybeUninit<*mut AttickControl>>,
) -> AttickCode {
    give_handle(added, || {
        // SAFETY: the caller gives null or a string.
        let publish = unsafe { optional_path(publish) };
        Ok(AttickControl(inner(control)?.add_model(&given(model, "model")?.0, publish)?))
    })
}

/// Stops serving this handle's model, and closes its ring. The engine's first model stays.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_remove_model(control: Option<&AttickControl>) -> AttickCode {
    call(|| Ok(inner(control)?.remove_model()?))
}

/// A handle for one of the engine's models, counted from 0 in the order in which they were added.
/// ATTICK_EMPTY past the last.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_served(
    control: Option<&AttickControl>,
    index: usize,
    served: Option<&mut MaybeUninit<*mut AttickControl>>,
) -> AttickCode {
    give_handle(served, || {
        inner(control)?
            .models()?
            .into_iter()
            .nth(index)
            .map(AttickControl)
            .ok_or(Exit(AttickCode::AttickEmpty))
    })
}

/// This handle's model: during a swap, the one that is taking over.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_model(
    control: Option<&AttickControl>,
    model: Option<&mut MaybeUninit<*mut AttickModel>>,
) -> AttickCode {
    give_handle(model, || Ok(AttickModel(inner(control)?.model()?)))
}

/// Starts a change of model. The new one is given each tick's row too, and takes a symbol over once it is
/// warm for it. Swapping the model for itself changes nothing, and leaves no swap under way.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_swap(
    control: Option<&AttickControl>,
    model: Option<&AttickModel>,
) -> AttickCode {
    call(|| Ok(inner(control)?.swap(&given(model, "model")?.0)?))
}

/// Like attick_control_swap, but the old model goes on taking every row until attick_control_confirm_swap.
/// Until then, attick_control_roll_back restores it at once.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_swap_on_trial(
    control: Option<&AttickControl>,
    model: Option<&AttickModel>,
) -> AttickCode {
    call(|| Ok(inner(control)?.swap_on_trial(&given(model, "model")?.0)?))
}

/// Makes the symbols that a swap is still warming change over now.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_hurry_swap(control: Option<&AttickControl>) -> AttickCode {
    call(|| Ok(inner(control)?.hurry_swap()?))
}

/// Ends a trial: the old model is let go as soon as the new one has taken over every symbol.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_confirm_swap(control: Option<&AttickControl>) -> AttickCode {
    call(|| Ok(inner(control)?.confirm_swap()?))
}

/// Turns a swap round while it is under way or on trial.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_cancel_swap(control: Option<&AttickControl>) -> AttickCode {
    call(|| Ok(inner(control)?.cancel_swap()?))
}

/// Returns to the model before the last swap: by cancelling the swap or, if it is over, by swapping back.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_roll_back(control: Option<&AttickControl>) -> AttickCode {
    call(|| Ok(inner(control)?.roll_back()?))
}

/// How many symbols the leaving model still serves. ATTICK_EMPTY when no swap is under way or on trial.
#[unsafe(no_mangle)]
pub extern "C" fn attick_control_swap_remaining(
    control: Option<&AttickControl>,
    symbols: Option<&mut MaybeUninit<usize>>,
) -> AttickCode {
    give(symbols, || inner(control)?.swap_remaining().ok_or(Exit(AttickCode::AttickEmpty)))
}
