//! Models.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use attick::market::Recipe;
use attick::{EngineError, Model};

use crate::boundary::{call, free, give_handle};
use crate::code::{AttickCode, Exit};
use crate::growing::{self, Growing};
use crate::pointers::{array, copy_text, given, name_at, path};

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
    /// The number, from 1, of a symbol's first tick that is not warming. It covers the recipe's scaler too.
    pub warm_up: u64,
    /// Whether the model has a feature recipe. Without one it takes only rows.
    pub takes_events: bool,
    /// The levels on each side that a feed must carry for the recipe; 0 without one.
    pub levels_needed: u32,
}

impl Growing for AttickModelInfo {
    const NAME: &str = "model's info";
    const EARLIER_SIZES: &[usize] = &[];
}

impl AttickModelInfo {
    fn of(model: &Model) -> Result<Self, Exit> {
        let recipe = model.recipe().map(Recipe::from_json).transpose().map_err(EngineError::from)?;
        Ok(Self {
            inputs: model.inputs(),
            outputs: model.outputs(),
            statics: model.statics(),
            window: model.window().unwrap_or(0),
            version: model.version(),
            warm_up: model.warm_up().saturating_add(recipe.as_ref().map_or(0, Recipe::warm_up)),
            takes_events: recipe.is_some(),
            levels_needed: model.levels_needed().unwrap_or(0) as u32,
        })
    }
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

/// Call it as attick_model_info, which is at the end of this file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_model_info_sized(
    model: Option<&AttickModel>,
    info: *mut AttickModelInfo,
    info_size: usize,
) -> AttickCode {
    // SAFETY: the caller gives null or room of that size.
    call(|| unsafe { growing::store(info, info_size, || AttickModelInfo::of(&given(model, "model")?.0)) })
}

/// Gives ATTICK_EMPTY if the model's inputs have no names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_model_input_name(
    model: Option<&AttickModel>,
    index: usize,
    buffer: *mut c_char,
    buffer_bytes: usize,
) -> AttickCode {
    call(|| {
        let names = given(model, "model")?.0.input_names().ok_or(Exit(AttickCode::AttickEmpty))?;
        // SAFETY: the caller gives null or a buffer of that size.
        unsafe { copy_text(name_at(names, index, "an input")?, buffer, buffer_bytes) }
    })
}

/// What was given as metadata at export, as a JSON object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_model_metadata(
    model: Option<&AttickModel>,
    buffer: *mut c_char,
    buffer_bytes: usize,
) -> AttickCode {
    call(|| {
        let metadata = serde_json::Value::from(given(model, "model")?.0.metadata().clone());
        // SAFETY: the caller gives null or a buffer of that size.
        unsafe { copy_text(&metadata.to_string(), buffer, buffer_bytes) }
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
        let name = name_at(given(model, "model")?.0.output_names(), index, "an output")?;
        // SAFETY: the caller gives null or a buffer of that size.
        unsafe { copy_text(name, buffer, buffer_bytes) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn attick_model_free(model: Option<Box<AttickModel>>) {
    free(model);
}
