//! Models.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use attick::Model;

use crate::boundary::{call, free, give, give_handle};
use crate::code::AttickCode;
use crate::pointers::{array, copy_text, given, output_name, path};

/// A loaded model. It never changes, and no longer needs its file.
pub struct AttickModel(pub(crate) Model);

#[repr(C)]
pub struct AttickModelInfo {
    pub inputs: usize,
    pub outputs: usize,
    /// The numbers that are given once for each stream or symbol.
    pub statics: usize,
    /// The ticks that a window model takes for each answer; 0 in stream mode.
    pub window: usize,
    pub version: u64,
    /// The number, from 1, of a stream's first tick that has all its history.
    pub warm_up: u64,
    /// Whether the model has a feature recipe. Without one it takes only rows.
    pub takes_events: bool,
    /// The levels on each side that a feed must carry for the recipe; 0 without one.
    pub levels_needed: u32,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_model_load(
    file: *const c_char,
    model: Option<&mut MaybeUninit<*mut AttickModel>>,
) -> AttickCode {
    // SAFETY: the caller gives null or a string.
    give_handle(model, || Ok(AttickModel(Model::load(unsafe { path(file, "file") }?)?)))
}

/// Loads a model from the contents of its file, which may be freed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_model_from_bytes(
    bytes: *const u8,
    byte_count: usize,
    model: Option<&mut MaybeUninit<*mut AttickModel>>,
) -> AttickCode {
    // SAFETY: the caller gives null or that many bytes.
    give_handle(model, || Ok(AttickModel(Model::from_bytes(unsafe { array(bytes, byte_count, "bytes") }?)?)))
}

/// The small demonstration model, which reads only the top of the book.
#[unsafe(no_mangle)]
pub extern "C" fn attick_model_embedded(model: Option<&mut MaybeUninit<*mut AttickModel>>) -> AttickCode {
    give_handle(model, || Ok(AttickModel(Model::embedded())))
}

#[unsafe(no_mangle)]
pub extern "C" fn attick_model_info(
    model: Option<&AttickModel>,
    info: Option<&mut MaybeUninit<AttickModelInfo>>,
) -> AttickCode {
    give(info, || {
        let model = &given(model, "model")?.0;
        let (inputs, outputs, takes_events) = (model.inputs(), model.outputs(), model.recipe().is_some());
        Ok(AttickModelInfo {
            inputs,
            outputs,
            statics: model.statics(),
            window: model.window().unwrap_or(0),
            version: model.version(),
            warm_up: model.warm_up(),
            takes_events,
            levels_needed: model.levels_needed().unwrap_or(0) as u32,
        })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_model_output_name(
    model: Option<&AttickModel>,
    index: usize,
    buffer: *mut c_char,
    buffer_bytes: usize,
) -> AttickCode {
    call(|| {
        let name = output_name(given(model, "model")?.0.output_names(), index)?;
        // SAFETY: the caller gives null or a buffer of that size.
        unsafe { copy_text(name, buffer, buffer_bytes) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn attick_model_free(model: Option<Box<AttickModel>>) {
    free(model);
}
