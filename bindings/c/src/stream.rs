//! Bare streams.

use std::mem::MaybeUninit;

use attick::{Model, SavedState, Stream, Workspace};

use crate::boundary::{Fragile, call, free, give_handle};
use crate::code::{AttickCode, Exit, wrong};
use crate::growing;
use crate::model::AttickModel;
use crate::options::AttickOptions;
use crate::pointers::{array, given, room};
use crate::state::AttickState;

/// One symbol's state, for a program that makes its own rows and wants no engine.
pub struct AttickStream {
    model: Model,
    state: Fragile<(Stream, Workspace)>,
}

/// Call it as attick_stream_new, which is at the end of this file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_stream_new_sized(
    model: Option<&AttickModel>,
    options: *const AttickOptions,
    options_size: usize,
    stream: Option<&mut MaybeUninit<*mut AttickStream>>,
) -> AttickCode {
    give_handle(stream, || {
        let model = given(model, "model")?.0.clone();
        // SAFETY: the caller gives null or options of that size, for whose fields any bytes are valid.
        let options = unsafe { growing::read(options, options_size, AttickOptions::default()) }?;
        let runner = model.runner(options.checked()?)?;
        Ok(AttickStream { model, state: Fragile::new((runner.stream()?, runner.workspace())) })
    })
}

/// Runs one row or several, and stores a row of answers for each. The lengths count floats, and the two
/// arrays must not overlap. A row that is not finite is an error and changes no state. Allocates nothing.
/// Answers are NaN while a window is still filling, and if all of them are, the code is ATTICK_EMPTY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_stream_run(
    stream: Option<&mut AttickStream>,
    rows: *const f32,
    rows_length: usize,
    answers: *mut f32,
    answers_length: usize,
) -> AttickCode {
    call(|| {
        let AttickStream { model, state } = given(stream, "stream")?;
        let inputs = model.inputs();
        if rows_length == 0 || !rows_length.is_multiple_of(inputs) {
            return Err(wrong(format_args!("expected rows of {inputs} values, found {rows_length} values")));
        }
        // SAFETY: the caller gives null or that many floats.
        let rows = unsafe { array(rows, rows_length, "rows") }?;
        let needed = (rows_length / inputs).saturating_mul(model.outputs());
        // An answer would change a row that has been checked and not yet run.
        let row_addresses = rows.as_ptr_range();
        if answers.cast_const() < row_addresses.end && row_addresses.start < answers.wrapping_add(needed) {
            return Err(wrong("expected rows and answers in separate memory, found that they overlap"));
        }
        // SAFETY: the caller gives null or room for that many floats, apart from the rows.
        let answers = unsafe { room(answers, answers_length, needed, "answers") }?;
        let result = state.with(|(stream, workspace)| {
            stream.run_with(workspace, rows, answers).map(|()| stream.has_answer())
        });
        result.inspect_err(|_| answers.fill(f32::NAN))?.then_some(()).ok_or(Exit(AttickCode::AttickEmpty))
    })
}

/// Takes one row in without answering it, which spares a window model most of its work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_stream_skip(
    stream: Option<&mut AttickStream>,
    row: *const f32,
    row_length: usize,
) -> AttickCode {
    call(|| {
        // SAFETY: the caller gives null or that many floats.
        let row = unsafe { array(row, row_length, "row") }?;
        given(stream, "stream")?.state.with(|(stream, _)| stream.skip(row))
    })
}

/// Does the part of a window model's next answer that does not depend on the next row. Otherwise that row's
/// run does it first.
#[unsafe(no_mangle)]
pub extern "C" fn attick_stream_work_ahead(stream: Option<&mut AttickStream>) -> AttickCode {
    call(|| given(stream, "stream")?.state.with(|(stream, _)| stream.work_ahead()))
}

/// Gives the static inputs, which a model that has some needs before its first row. The stream starts again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_stream_set_statics(
    stream: Option<&mut AttickStream>,
    statics: *const f32,
    statics_length: usize,
) -> AttickCode {
    call(|| {
        // SAFETY: the caller gives null or that many floats.
        let statics = unsafe { array(statics, statics_length, "statics") }?;
        given(stream, "stream")?.state.with(|(stream, _)| stream.set_statics(statics))
    })
}

/// Forgets all rows so far.
#[unsafe(no_mangle)]
pub extern "C" fn attick_stream_reset(stream: Option<&mut AttickStream>) -> AttickCode {
    call(|| {
        given(stream, "stream")?.state.with(|(stream, _)| {
            stream.reset();
            Ok::<_, attick::Error>(())
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn attick_stream_save(
    stream: Option<&mut AttickStream>,
    saved: Option<&mut MaybeUninit<*mut AttickState>>,
) -> AttickCode {
    give_handle(saved, || {
        let AttickStream { model, state } = given(stream, "stream")?;
        state.with(|(stream, _)| SavedState::of(model, stream).map(AttickState))
    })
}

/// Refuses a state that was saved under another model.
#[unsafe(no_mangle)]
pub extern "C" fn attick_stream_restore(
    stream: Option<&mut AttickStream>,
    saved: Option<&AttickState>,
) -> AttickCode {
    call(|| {
        let AttickStream { model, state } = given(stream, "stream")?;
        let saved = given(saved, "saved")?;
        state.with(|(stream, _)| saved.0.restore(model, stream))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn attick_stream_free(stream: Option<Box<AttickStream>>) {
    free(stream);
}
